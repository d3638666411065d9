#include "controlplane/verify/sheet.h"

#include "controlplane/store/forms.h"
#include "controlplane/store/key.h"

enum {
    ERROR_MAX = STORE_ERRORS - 1,
    NAMES_BLOCK = 4096,
};

struct sheet *sheet_new(enum sheet_kind kind, uint64_t number, unsigned flags)
{
    struct sheet *sheet = g_new(struct sheet, 1);

    *sheet = (struct sheet){kind, number, .flags = flags};
    if (kind == SHEET_PORTRAITS) {
        sheet->portraits = g_new0(struct portrait, SHEET_ROWS);
    } else {
        sheet->keys = g_new(struct store_lookup, SHEET_ROWS);
        sheet->names = g_string_chunk_new(NAMES_BLOCK);
    }
    return sheet;
}

void sheet_free(void *data)
{
    struct sheet *sheet = data;

    if (!sheet)
        return;
    g_clear_pointer(&sheet->names, g_string_chunk_free);
    g_free(sheet->keys);
    g_free(sheet->portraits);
    g_free(sheet);
}

bool sheet_is_full(const struct sheet *sheet)
{
    return sheet->count == SHEET_ROWS || sheet->key_bytes >= SHEET_KEY_BYTES;
}

static bool is_overfull(const struct sheet *sheet)
{
    return sheet->count == SHEET_ROWS ||
           sheet->key_bytes >= SHEET_KEY_BYTES + SHEET_ROWS * sizeof(FORM_LINK_SUFFIX);
}

void sheet_add(struct sheet *sheet, const char *key, struct item item, int error)
{
    g_assert(!is_overfull(sheet));
    sheet->keys[sheet->count++] =
        (struct store_lookup){g_string_chunk_insert(sheet->names, key), item, .error = error};
    sheet->key_bytes += strlen(key);
}

struct store_lookup sheet_lookup(const struct sheet *look, size_t row)
{
    /* At the first look, nearly all that is there will be read. */
    bool will_read = !(look->flags & SHEET_CLOSELY) && portrait_is_short(&look->keys[row].item);

    return (struct store_lookup){look->keys[row].key,
                                 .aim = will_read ? LOOKUP_TO_READ : LOOKUP_EXACT};
}

struct item item_outline(const struct item *item)
{
    return (struct item){.type = item->type, .fingerprint.size = item_bytes(item)};
}

/* Most items are outlines, which take a few bytes. */
static void encode_item(struct encoder *out, const struct item *item)
{
    bool is_outline = item->fingerprint.id == 0 && item->fingerprint.modified_ns == 0;

    encode_byte(out, is_outline);
    if (is_outline) {
        encode_number(out, item->type);
        encode_number(out, item->fingerprint.size);
    } else {
        item_encode(out, item);
    }
}

static struct item decode_item(struct decoder *in)
{
    if (!decode_at_most(in, 1))
        return item_decode(in);

    struct item item = {.type = decode_at_most(in, ITEM_TYPES - 1)};

    item.fingerprint.size = decode_number(in);
    return item;
}

static void encode_portrait(struct encoder *out, const struct portrait *portrait, unsigned flags)
{
    encode_number(out, (uint64_t)-portrait->error);
    encode_item(out, &portrait->item);
    encode_number(out, portrait->dropped);
    if (flags & SHEET_CLOSELY) {
        version_encode(out, &portrait->version);
        encode_number(out, portrait->outbound);
        encode_number(out, portrait->relays);
    }
    encode_number(out, portrait->whole);
    if (!portrait->whole)
        return;
    attributes_encode(out, &portrait->attributes);
    for (size_t i = 0; i < XATTR_CLASSES; i++)
        encode_number(out, portrait->xattrs[i]);
    encode_raw(out, &portrait->content, sizeof(portrait->content));
}

static void decode_portrait(struct decoder *in, struct portrait *portrait, unsigned flags)
{
    portrait->error = -(int)decode_at_most(in, ERROR_MAX);
    portrait->item = decode_item(in);
    portrait->dropped = (unsigned)decode_at_most(in, (1U << DROPPED_KINDS) - 1);
    if (flags & SHEET_CLOSELY) {
        portrait->version = version_decode(in);
        portrait->outbound = decode_at_most(in, 1);
        portrait->relays = decode_at_most(in, 1);
    }
    portrait->whole = decode_at_most(in, 1);
    if (!portrait->whole)
        return;
    portrait->attributes = attributes_decode(in);
    for (size_t i = 0; i < XATTR_CLASSES; i++)
        portrait->xattrs[i] = decode_number(in);
    decode_raw(in, &portrait->content, sizeof(portrait->content));
}

static void encode_key(struct encoder *out, const struct store_lookup *row)
{
    encode_string(out, row->key);
    encode_item(out, &row->item);
    encode_number(out, (uint64_t)-row->error);
}

static void decode_key(struct decoder *in, struct sheet *sheet, bool is_flat)
{
    const char *key = decode_string(in, KEY_MAX);
    struct item item = decode_item(in);
    int error = -(int)decode_at_most(in, ERROR_MAX);

    in->failed |=
        !(is_flat || sheet->kind == SHEET_BOUNDS || key_is_valid(key)) || is_overfull(sheet);
    if (!in->failed)
        sheet_add(sheet, key, item, error);
}

size_t sheet_encode(const struct sheet *sheet, uint8_t *buffer)
{
    struct encoder out = encoder_over(buffer, CHUNK_PAYLOAD);

    encode_number(&out, sheet->kind);
    encode_number(&out, sheet->number);
    encode_number(&out, sheet->flags);
    if (sheet->kind == SHEET_LOOK)
        encode_raw(&out, &sheet->key, sizeof(sheet->key));
    encode_number(&out, sheet->count);
    for (size_t i = 0; i < sheet->count; i++) {
        if (sheet->portraits)
            encode_portrait(&out, &sheet->portraits[i], sheet->flags);
        else
            encode_key(&out, &sheet->keys[i]);
    }
    return encoded_length(&out);
}

struct sheet *sheet_decode(struct decoder *in, bool is_flat)
{
    enum sheet_kind kind = decode_at_most(in, SHEET_KINDS - 1);
    uint64_t number = decode_number(in);
    struct sheet *sheet = sheet_new(kind, number, (unsigned)decode_at_most(in, SHEET_FLAGS));

    if (kind == SHEET_LOOK)
        decode_raw(in, &sheet->key, sizeof(sheet->key));
    size_t count = decode_at_most(in, SHEET_ROWS);

    while (sheet->count < count && !in->failed) {
        if (sheet->portraits)
            decode_portrait(in, &sheet->portraits[sheet->count++], sheet->flags);
        else
            decode_key(in, sheet, is_flat);
    }
    if (in->failed || decoder_has_more(in))
        g_clear_pointer(&sheet, sheet_free);
    return sheet;
}

void sheet_send(struct exchange *exchange, const struct sheet *sheet)
{
    struct chunk *chunk =
        chunk_take(dataplane_send_pool(exchange->steward->host.dataplane), CHUNK_CAPACITY);
    struct encoder table = message_table(chunk, CHUNK_CAPACITY, sheet_encode(sheet, chunk->data));

    message_finish(chunk, MESSAGE_SIDELINE, &table);
    chunk = chunk_fit(chunk);
    exchange_send(exchange, chunk);
    chunk_unref(chunk);
}

struct sheet *sheet_receive(struct exchange *exchange, struct chunk *chunk, struct message *message,
                            bool is_flat)
{
    struct decoder in = decoder_over(message->payload.data, message->payload.length);
    struct sheet *sheet = message->kind == MESSAGE_SIDELINE ? sheet_decode(&in, is_flat) : NULL;

    exchange_consumed(exchange, chunk);
    return sheet;
}

bool sheet_refuse_note(struct exchange *exchange, const struct note *note)
{
    (void)exchange;
    (void)note;
    return false;
}
