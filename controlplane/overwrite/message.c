#include "controlplane/overwrite/message.h"

#include "controlplane/config/config.h"
#include "controlplane/delta/block.h"
#include "controlplane/store/content_sum.h"
#include "dataplane/checksum.h"

enum {
    CHECKSUM_LENGTH = 8,
    OFFER_OVERHEAD = 832,
    NANOSECONDS_MAX = 999999999,
};

void greeting_encode(struct encoder *out, const struct greeting *greeting)
{
    encode_word(out, greeting->route);
    encode_number(out, greeting->workers);
    encode_number(out, greeting->live);
    encode_number(out, greeting->deletes);
    encode_string(out, greeting->store);
    encode_number(out, greeting->purpose);
    encode_number(out, greeting->is_flat);
}

bool greeting_decode(struct decoder *in, struct greeting *greeting)
{
    greeting->route = decode_word(in);
    greeting->workers = (unsigned)decode_at_most(in, CONFIG_WORKERS_MAX);
    greeting->live = decode_at_most(in, 1);
    greeting->deletes = decode_at_most(in, 1);
    greeting->store = decode_string(in, CONFIG_NAME_MAX);
    greeting->purpose = decode_at_most(in, PURPOSES - 1);
    greeting->is_flat = decode_at_most(in, 1);
    return !in->failed;
}

struct encoder message_table(struct chunk *chunk, size_t size, size_t payload_length)
{
    return encoder_over(chunk->data + payload_length, size - payload_length);
}

uint64_t message_finish(struct chunk *chunk, enum message_kind kind, struct encoder *table)
{
    uint32_t payload_length = htole32((uint32_t)(table->start - chunk->data));
    uint64_t sum = checksum(0, chunk->data, (size_t)(table->start - chunk->data));

    encode_raw(table, &payload_length, sizeof(payload_length));
    encode_byte(table, kind);
    encode_word(table, checksum(sum, table->start, encoded_length(table)));
    chunk->length = (uint32_t)(table->at - chunk->data);
    return sum;
}

bool message_open(const struct chunk *chunk, struct message *message)
{
    if (chunk->length < MESSAGE_TRAILER)
        return false;

    size_t body = chunk->length - MESSAGE_TRAILER;
    struct decoder trailer = decoder_over(chunk->data + body, MESSAGE_TRAILER);
    uint32_t payload_length;

    decode_raw(&trailer, &payload_length, sizeof(payload_length));
    payload_length = le32toh(payload_length);
    if (payload_length > body)
        return false;
    message->kind = decode_byte(&trailer);
    message->payload = (struct bytes){chunk->data, payload_length};
    message->table = decoder_over(chunk->data + payload_length, body - payload_length);
    return true;
}

/* `sum` is that of its first `summed` bytes. */
static bool rest_is_intact(const struct chunk *chunk, size_t summed, uint64_t sum)
{
    size_t covered = chunk->length - CHECKSUM_LENGTH;
    struct decoder trailer = decoder_over(chunk->data + covered, CHECKSUM_LENGTH);

    return decode_word(&trailer) == checksum(sum, chunk->data + summed, covered - summed);
}

bool message_is_intact(const struct chunk *chunk)
{
    return rest_is_intact(chunk, 0, 0);
}

static void object_facts_encode(struct encoder *out, const struct object_facts *facts)
{
    encode_raw(out, facts->etag.digest, sizeof(facts->etag.digest));
    encode_number(out, facts->etag.parts);
    encode_number(out, facts->has_md5 | (unsigned)facts->is_of_tree << 1);
    encode_number(out, facts->part_size);
}

static struct object_facts object_facts_decode(struct decoder *in)
{
    struct object_facts facts = {0};

    decode_raw(in, facts.etag.digest, sizeof(facts.etag.digest));
    facts.etag.parts = (uint32_t)decode_at_most(in, UINT32_MAX);

    uint64_t flags = decode_at_most(in, 3);

    facts.has_md5 = flags & 1;
    facts.is_of_tree = flags >> 1;
    facts.part_size = decode_at_most(in, INT64_MAX);
    return facts;
}

void attributes_encode(struct encoder *out, const struct attributes *attributes)
{
    encode_number(out, attributes->type);
    encode_number(out, attributes->mode);
    encode_number(out, attributes->owner);
    encode_number(out, attributes->group);
    encode_number(out, (uint64_t)attributes->modified.tv_sec);
    encode_number(out, (uint64_t)attributes->modified.tv_nsec);
    encode_number(out, attributes->size);
    bool is_object = etag_exists(&attributes->object.etag);

    encode_number(out, attributes->sparse | (unsigned)is_object << 1);
    if (is_object)
        object_facts_encode(out, &attributes->object);
}

struct attributes attributes_decode(struct decoder *in)
{
    struct attributes attributes = {0};

    attributes.type = decode_at_most(in, ITEM_TYPES - 1);
    attributes.mode = (uint32_t)decode_at_most(in, 07777);
    attributes.owner = (uint32_t)decode_at_most(in, UINT32_MAX);
    attributes.group = (uint32_t)decode_at_most(in, UINT32_MAX);
    attributes.modified.tv_sec = (time_t)decode_number(in);
    attributes.modified.tv_nsec = (long)decode_at_most(in, NANOSECONDS_MAX);
    attributes.size = decode_at_most(in, INT64_MAX);
    uint64_t flags = decode_at_most(in, 3);

    attributes.sparse = flags & 1;
    if (flags >> 1)
        attributes.object = object_facts_decode(in);
    return attributes;
}

void link_mark_encode(struct encoder *out, const struct link_mark *link)
{
    encode_number(out, link->group);
    if (link->group != 0)
        encode_word(out, link->state);
}

struct link_mark link_mark_decode(struct decoder *in)
{
    struct link_mark link = {.group = decode_number(in)};

    if (link.group != 0)
        link.state = decode_word(in);
    return link;
}

static void encode_span(struct encoder *table, const uint8_t *payload, struct bytes span)
{
    encode_number(table, span.length);
    if (span.length > 0)
        encode_number(table, (uint64_t)(span.data - payload));
}

static struct bytes decode_span(struct message *message, size_t longest)
{
    struct bytes payload = message->payload;
    size_t length = decode_at_most(&message->table, MIN(longest, payload.length));
    size_t offset = length > 0 ? decode_at_most(&message->table, payload.length - length) : 0;

    return (struct bytes){payload.data + offset, length};
}

void move_encode(struct encoder *out, const struct move *move)
{
    encode_string(out, move->from ? move->from : "");
    if (!move->from)
        return;
    pedigree_encode(out, &move->tombstone);
    encode_number(out, move->intact | move->is_copy << 1);
}

struct move move_decode(struct decoder *in)
{
    struct move move = {.from = decode_string(in, KEY_MAX)};

    if (move.from[0] == '\0')
        return (struct move){0};
    move.tombstone = pedigree_decode(in);

    uint64_t bits = decode_at_most(in, 3);

    move.intact = bits & 1;
    move.is_copy = bits & 2;
    return move;
}

void offer_encode(struct encoder *table, const uint8_t *payload, const struct offer *offer)
{
    encode_number(table, offer->number);
    encode_string(table, offer->key);
    pedigree_encode(table, &offer->pedigree);
    attributes_encode(table, &offer->attributes);
    link_mark_encode(table, &offer->link);
    move_encode(table, &offer->move);
    encode_number(table, offer->dropped);
    if (offer->dropped)
        encode_number(table, offer->minted_so);
    if (offer->attributes.type == ITEM_ABSENT) {
        encode_number(table, offer->vacated);
        encode_number(table, offer->is_left_over);
    }
    encode_number(table, offer->is_final | (unsigned)offer->may_grow << 1 |
                             (unsigned)offer->has_bare_parents << 2);
    encode_span(table, payload, offer->xattrs);
    encode_number(table, offer->has_content);
    if (offer->has_content)
        encode_span(table, payload, offer->content);
    encode_number(table, offer->has_sum);
    if (offer->has_sum)
        encode_raw(table, &offer->sum, sizeof(offer->sum));
}

static bool pedigree_is_coherent(const struct pedigree *pedigree)
{
    return version_exists(&pedigree->version) &&
           version_compare(&pedigree->version, &pedigree->parent) > 0;
}

static bool offer_is_coherent(const struct offer *offer)
{
    const struct attributes *attributes = &offer->attributes;

    if (!pedigree_is_coherent(&offer->pedigree) ||
        (offer->move.from && !pedigree_is_coherent(&offer->move.tombstone)))
        return false;
    if (offer->has_content && offer->content.length != attributes->size)
        return false;
    if (attributes->type == ITEM_FILE)
        return true;
    if (attributes->type == ITEM_SYMLINK)
        return offer->has_content && attributes->size <= KEY_MAX;
    return attributes->size == 0;
}

bool offer_decode(struct message *message, struct offer *offer)
{
    struct decoder *table = &message->table;

    offer->number = decode_number(table);
    offer->key = decode_string(table, KEY_MAX);
    offer->pedigree = pedigree_decode(table);
    offer->attributes = attributes_decode(table);
    offer->link = link_mark_decode(table);
    offer->move = move_decode(table);
    offer->dropped = (unsigned)decode_at_most(table, (1U << DROPPED_DEVICE) - 1);
    offer->minted_so = offer->dropped && decode_at_most(table, 1);
    offer->vacated = offer->attributes.type == ITEM_ABSENT && decode_at_most(table, 1);
    offer->is_left_over = offer->attributes.type == ITEM_ABSENT && decode_at_most(table, 1);
    uint64_t flags = decode_at_most(table, 7);

    offer->is_final = flags & 1;
    offer->may_grow = flags >> 1 & 1;
    offer->has_bare_parents = flags >> 2;
    offer->xattrs = decode_span(message, XATTRS_MAX);
    offer->has_content = decode_at_most(table, 1);
    offer->content = offer->has_content ? decode_span(message, PUSH_MAX) : (struct bytes){0};
    offer->has_sum = decode_at_most(table, 1);
    if (offer->has_sum)
        decode_raw(table, &offer->sum, sizeof(offer->sum));
    /* Nothing is ever asked for that has no bytes. */
    offer->has_content |= offer->attributes.size == 0;
    return !table->failed && offer_is_coherent(offer);
}

size_t offer_weight(const struct offer *offer)
{
    size_t link_target = offer->attributes.type == ITEM_SYMLINK ? offer->content.length : 0;

    size_t from = offer->move.from ? strlen(offer->move.from) : 0;

    return OFFER_OVERHEAD + strlen(offer->key) + from + offer->xattrs.length + link_target;
}

void layout_encode(struct encoder *table, const struct store_piece *piece)
{
    encode_number(table, piece->offset);
    encode_number(table, piece->end);
    encode_number(table, piece->run_count);
    for (size_t i = 0; i < piece->run_count; i++) {
        encode_number(table, piece->runs[i].offset);
        encode_number(table, piece->runs[i].length);
    }
}

bool layout_decode(struct decoder *table, struct store_piece *piece)
{
    piece->offset = decode_at_most(table, INT64_MAX);
    piece->end = decode_at_most(table, INT64_MAX);
    piece->run_count = decode_at_most(table, STORE_RUNS_MAX);
    piece->length = 0;

    uint64_t reached = piece->offset;

    for (size_t i = 0; i < piece->run_count; i++) {
        struct store_run *run = &piece->runs[i];

        run->offset = decode_at_most(table, INT64_MAX);
        run->length = (uint32_t)decode_at_most(table, CHUNK_PAYLOAD);
        if (run->offset < reached)
            return false;
        reached = run->offset + run->length;
        piece->length += run->length;
    }
    return !table->failed && piece->offset < piece->end && reached <= piece->end;
}

void piece_encode(struct encoder *table, uint64_t number, const struct store_piece *piece)
{
    encode_number(table, number);
    layout_encode(table, piece);
}

bool piece_decode(struct message *message, uint64_t *number, struct store_piece *piece)
{
    *number = decode_number(&message->table);
    piece->data = (uint8_t *)message->payload.data;
    return layout_decode(&message->table, piece) && piece->length == message->payload.length;
}

uint64_t piece_sum(const struct store_piece *piece, uint64_t *sum)
{
    const uint8_t *data = piece->data;
    uint64_t payload_sum = 0;
    uint64_t at = piece->offset;

    for (size_t i = 0; i < piece->run_count; i++) {
        const struct store_run *run = &piece->runs[i];
        uint64_t run_sum = checksum(0, data, run->length);

        payload_sum = content_sum_join(payload_sum, run_sum, run->length);
        *sum = content_sum_join(content_sum_skip(*sum, run->offset - at), run_sum, run->length);
        data += run->length;
        at = run->offset + run->length;
    }
    *sum = content_sum_skip(*sum, piece->end - at);
    return payload_sum;
}

bool piece_is_intact(const struct chunk *chunk, const struct store_piece *piece, uint64_t *sum)
{
    return rest_is_intact(chunk, piece->length, piece_sum(piece, sum));
}

void positions_encode(struct encoder *out, const struct positions *positions)
{
    encode_number(out, positions->count);
    for (size_t i = 0; i < positions->count; i++) {
        origin_encode(out, &positions->list[i].origin);
        encode_number(out, positions->list[i].number);
    }
}

void positions_decode(struct decoder *in, struct positions *positions)
{
    positions->count = decode_at_most(in, POSITIONS_MAX);
    for (size_t i = 0; i < positions->count; i++) {
        positions->list[i].origin = origin_decode(in);
        positions->list[i].number = decode_number(in);
    }
}

static void want_encode(struct encoder *table, const struct note *note)
{
    encode_number(table, note->held.offset);
    if (note->held.offset > 0) {
        encode_word(table, note->held.sum);
        encode_number(table, note->held.is_unproven);
    }
    encode_number(table, note->base.kept);
    encode_number(table, note->base.size);
    if (note->base.size > 0)
        encode_number(table, note->base.is_unlike | (unsigned)note->base.is_remote << 1);
}

static void want_decode(struct decoder *table, struct note *note)
{
    note->held.offset = decode_at_most(table, INT64_MAX);
    note->held.sum = note->held.offset > 0 ? decode_word(table) : 0;
    note->held.is_unproven = note->held.offset > 0 && decode_at_most(table, 1);
    note->base.kept = decode_at_most(table, note->held.offset);
    note->base.size = decode_at_most(table, INT64_MAX);

    uint64_t flags = note->base.size > 0 ? decode_at_most(table, 3) : 0;

    note->base.is_unlike = flags & 1;
    note->base.is_remote = flags >> 1;
}

static void sums_encode(struct encoder *table, const struct sums *sums)
{
    encode_number(table, sums->round);
    encode_number(table, sums->first);
    encode_number(table, sums->count);
    encode_raw(table, sums->words, sums->count * BLOCK_SUM_SIZE);
}

static struct sums sums_decode(struct decoder *table, uint8_t *words)
{
    struct sums sums = {.round = decode_number(table), .words = words};

    sums.first = decode_at_most(table, INT64_MAX / DELTA_BLOCK);
    sums.count = decode_at_most(table, SUMS_MAX);
    decode_raw(table, words, sums.count * BLOCK_SUM_SIZE);
    return sums;
}

static void title_encode(struct encoder *table, const struct title *title)
{
    encode_word(table, title->family);
    encode_word(table, title->since);
    encode_string(table, title->keys.low);
    encode_string(table, title->keys.high ? title->keys.high : "");
    encode_number(table, title->is_whole | (unsigned)title->is_survey << 1);
}

static struct title title_decode(struct decoder *table)
{
    struct title title = {.family = decode_word(table)};

    title.since = decode_word(table);
    title.keys.low = (char *)decode_string(table, BOUND_MAX);

    const char *high = decode_string(table, BOUND_MAX);
    uint64_t flags = decode_at_most(table, 3);

    title.keys.high = *high ? (char *)high : NULL;
    title.is_whole = flags & 1;
    title.is_survey = flags >> 1;
    table->failed |= *high && strcmp(title.keys.low, high) >= 0;
    return title;
}

void note_encode(struct encoder *table, const struct note *note)
{
    encode_byte(table, note->kind);
    encode_number(table, note->number);
    switch (note->kind) {
    case NOTE_WELCOME:
        positions_encode(table, note->positions);
        origin_encode(table, &note->origin);
        break;
    case NOTE_WANT_OFFER:
    case NOTE_NO_OFFER:
    case NOTE_IN_STOCK:
        encode_string(table, note->key);
        break;
    case NOTE_ACKNOWLEDGE:
    case NOTE_STOCK_ENDS:
        encode_number(table, note->outcome);
        if (note->outcome == OUTCOME_FAILED)
            encode_number(table, ABS(note->error));
        break;
    case NOTE_REPORT:
        encode_number(table, note->report->conflicts);
        for (size_t kind = 0; kind < DROPPED_KINDS; kind++)
            encode_number(table, note->report->dropped[kind]);
        break;
    case NOTE_LINEAGE:
        lineage_encode(table, note->lineage);
        break;
    case NOTE_DIGEST:
        encode_raw(table, note->digest->content, sizeof(note->digest->content));
        encode_word(table, note->digest->layout);
        break;
    case NOTE_CURSOR:
        origin_encode(table, &note->origin);
        encode_number(table, note->is_whole);
        break;
    case NOTE_WANT_CONTENT:
    case NOTE_WANT_AGAIN:
        want_encode(table, note);
        break;
    case NOTE_WANT_SUMS:
        encode_number(table, note->request.round);
        encode_number(table, note->request.first);
        encode_number(table, note->request.count);
        break;
    case NOTE_SUMS:
        sums_encode(table, &note->sums);
        break;
    case NOTE_WANT_DIGEST:
        encode_number(table, note->wanted.is_of_head);
        encode_raw(table, &note->wanted.key, sizeof(note->wanted.key));
        break;
    case NOTE_WITHDRAW:
        encode_number(table, note->is_outdated);
        break;
    case NOTE_TITLE:
    case NOTE_WANT_STOCK:
        title_encode(table, &note->title);
        break;
    default:
        break;
    }
}

bool note_decode(struct decoder *table, struct note *note, union note_storage *storage)
{
    note->kind = decode_byte(table);
    note->number = decode_number(table);
    switch (note->kind) {
    case NOTE_WELCOME:
        positions_decode(table, &storage->positions);
        note->positions = &storage->positions;
        note->origin = origin_decode(table);
        break;
    case NOTE_WANT_OFFER:
    case NOTE_NO_OFFER:
    case NOTE_IN_STOCK:
        note->key = decode_string(table, KEY_MAX);
        break;
    case NOTE_ACKNOWLEDGE:
    case NOTE_STOCK_ENDS:
        note->outcome = decode_at_most(table, OUTCOMES - 1);
        note->error =
            note->outcome == OUTCOME_FAILED ? -(int)decode_at_most(table, STORE_ERRORS - 1) : 0;
        break;
    case NOTE_REPORT:
        storage->report.conflicts = decode_at_most(table, INT64_MAX);
        for (size_t kind = 0; kind < DROPPED_KINDS; kind++)
            storage->report.dropped[kind] = decode_at_most(table, INT64_MAX);
        note->report = &storage->report;
        break;
    case NOTE_LINEAGE:
        lineage_decode(table, &storage->lineage);
        note->lineage = &storage->lineage;
        break;
    case NOTE_DIGEST:
        decode_raw(table, storage->digest.content, sizeof(storage->digest.content));
        storage->digest.layout = decode_word(table);
        note->digest = &storage->digest;
        break;
    case NOTE_CURSOR:
        note->origin = origin_decode(table);
        note->is_whole = decode_at_most(table, 1);
        break;
    case NOTE_WANT_CONTENT:
    case NOTE_WANT_AGAIN:
        want_decode(table, note);
        break;
    case NOTE_WANT_SUMS:
        note->request.round = decode_number(table);
        note->request.first = decode_at_most(table, INT64_MAX / DELTA_BLOCK);
        note->request.count = decode_number(table);
        break;
    case NOTE_SUMS:
        note->sums = sums_decode(table, storage->sums);
        break;
    case NOTE_WANT_DIGEST:
        note->wanted.is_of_head = decode_at_most(table, 1);
        decode_raw(table, &note->wanted.key, sizeof(note->wanted.key));
        break;
    case NOTE_WITHDRAW:
        note->is_outdated = decode_at_most(table, 1);
        break;
    case NOTE_TITLE:
    case NOTE_WANT_STOCK:
        note->title = title_decode(table);
        break;
    case NOTE_STOCK_STALE:
    case NOTE_WANT_SCAN:
    case NOTE_QUERY:
    case NOTE_REWOUND:
    case NOTE_CONFIRM:
        break;
    default:
        return false;
    }
    return !table->failed;
}
