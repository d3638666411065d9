#include "controlplane/volume/nbd/handshake.h"

enum {
    HANDSHAKE_FLAGS = NBD_FLAG_FIXED_NEWSTYLE | NBD_FLAG_NO_ZEROES,
    /* Several connections are safe, since a flush covers the whole volume. */
    TRANSMISSION_FLAGS = NBD_FLAG_HAS_FLAGS | NBD_FLAG_SEND_FLUSH | NBD_FLAG_SEND_FUA |
                         NBD_FLAG_SEND_TRIM | NBD_FLAG_SEND_WRITE_ZEROES | NBD_FLAG_CAN_MULTI_CONN,
    EXPORT_NAME_PADDING = 124,
};

static void await(struct nbd_handshake *handshake, enum nbd_handshake_phase phase, uint32_t length)
{
    handshake->phase = phase;
    handshake->length = length;
    handshake->received = 0;
}

static void end(struct nbd_handshake *handshake, const char *fault)
{
    handshake->fault = g_strdup(fault);
    await(handshake, NBD_HAS_ENDED, 0);
}

static void begin_reply(struct nbd_handshake *handshake, uint32_t type, size_t length)
{
    nbd_append(handshake->output, NBD_OPTION_REPLY_MAGIC, 8);
    nbd_append(handshake->output, handshake->option, 4);
    nbd_append(handshake->output, type, 4);
    nbd_append(handshake->output, length, 4);
}

static void refuse(struct nbd_handshake *handshake, uint32_t type, const char *reason)
{
    char *text = g_utf8_make_valid(reason, (gssize)strnlen(reason, NBD_NAME_MAX / 4));

    begin_reply(handshake, type, strlen(text));
    g_byte_array_append(handshake->output, (const uint8_t *)text, strlen(text));
    g_free(text);
}

static void list_volumes(struct nbd_handshake *handshake)
{
    char **names = handshake->catalog.list(handshake->catalog.context);

    for (char **name = names; *name; name++) {
        size_t length = strlen(*name);

        begin_reply(handshake, NBD_REP_SERVER, 4 + length);
        nbd_append(handshake->output, length, 4);
        g_byte_array_append(handshake->output, (const uint8_t *)*name, length);
    }
    begin_reply(handshake, NBD_REP_ACK, 0);
    g_strfreev(names);
}

static uint32_t find_volume(struct nbd_handshake *handshake, const uint8_t *name, size_t length,
                            char **reason)
{
    if (length > NBD_NAME_MAX) {
        *reason = g_strdup_printf("an export's name has at most %d bytes", NBD_NAME_MAX);
        return NBD_REP_ERR_TOO_BIG;
    }
    if (memchr(name, 0, length)) {
        *reason = g_strdup("an export's name cannot hold a NUL");
        return NBD_REP_ERR_INVALID;
    }

    char *text = g_strndup((const char *)name, length);
    bool is_chosen = handshake->option != NBD_OPT_INFO;
    uint32_t result = handshake->catalog.find(handshake->catalog.context, text, is_chosen,
                                              &handshake->size, reason);
    if (result == NBD_REP_ACK && is_chosen)
        await(handshake, NBD_HAS_CHOSEN, 0);
    g_free(text);
    return result;
}

static void append_size_and_flags(struct nbd_handshake *handshake)
{
    nbd_append(handshake->output, handshake->size, 8);
    nbd_append(handshake->output, TRANSMISSION_FLAGS, 2);
}

static void answer_export_name(struct nbd_handshake *handshake, uint32_t length)
{
    static const uint8_t padding[EXPORT_NAME_PADDING];
    char *reason = NULL;

    if (find_volume(handshake, handshake->input, length, &reason) != NBD_REP_ACK) {
        end(handshake, reason);
        g_free(reason);
        return;
    }
    append_size_and_flags(handshake);
    if (!(handshake->client_flags & NBD_FLAG_NO_ZEROES))
        g_byte_array_append(handshake->output, padding, sizeof padding);
}

/* The block sizes bind a client to nothing new, so they go to one that did not ask, too. */
static void describe_volume(struct nbd_handshake *handshake)
{
    begin_reply(handshake, NBD_REP_INFO, 2 + 8 + 2);
    nbd_append(handshake->output, NBD_INFO_EXPORT, 2);
    append_size_and_flags(handshake);

    begin_reply(handshake, NBD_REP_INFO, 2 + 3 * 4);
    nbd_append(handshake->output, NBD_INFO_BLOCK_SIZE, 2);
    nbd_append(handshake->output, 1, 4);
    nbd_append(handshake->output, NBD_PREFERRED_BLOCK, 4);
    nbd_append(handshake->output, NBD_PAYLOAD_MAX, 4);

    begin_reply(handshake, NBD_REP_ACK, 0);
}

/* The data is a counted name, and then a counted list of 16-bit requests. */
static bool decode_name(struct decoder in, const uint8_t **name, size_t *length)
{
    *length = nbd_decode(&in, 4);
    *name = in.at;
    if (*length > decoder_left(&in))
        return false;
    in.at += *length;

    size_t requests = nbd_decode(&in, 2);
    return !in.failed && 2 * requests == decoder_left(&in);
}

static void answer_info_or_go(struct nbd_handshake *handshake, uint32_t length)
{
    const uint8_t *name;
    size_t name_length;
    char *reason = NULL;

    if (length > NBD_OPTION_MAX) {
        refuse(handshake, NBD_REP_ERR_TOO_BIG, "the option is too long");
        return;
    }
    if (!decode_name(decoder_over(handshake->input, length), &name, &name_length)) {
        refuse(handshake, NBD_REP_ERR_INVALID, "the lengths in the option do not add up");
        return;
    }

    uint32_t result = find_volume(handshake, name, name_length, &reason);
    if (result == NBD_REP_ACK)
        describe_volume(handshake);
    else
        refuse(handshake, result, reason);
    g_free(reason);
}

static void answer_option(struct nbd_handshake *handshake, uint32_t length)
{
    uint32_t option = handshake->option;

    await(handshake, NBD_AWAITS_OPTION, NBD_OPTION_HEADER);
    if (option == NBD_OPT_EXPORT_NAME) {
        answer_export_name(handshake, length);
    } else if (option == NBD_OPT_INFO || option == NBD_OPT_GO) {
        answer_info_or_go(handshake, length);
    } else if (option == NBD_OPT_ABORT) {
        begin_reply(handshake, NBD_REP_ACK, 0);
        end(handshake, NULL);
    } else if (option != NBD_OPT_LIST && option != NBD_OPT_STARTTLS) {
        refuse(handshake, NBD_REP_ERR_UNSUP, "the option is not supported");
    } else if (length > 0) {
        refuse(handshake, NBD_REP_ERR_INVALID, "the option takes no data");
    } else if (option == NBD_OPT_STARTTLS) {
        refuse(handshake, NBD_REP_ERR_POLICY, "this local socket has no TLS; connect without it");
    } else {
        list_volumes(handshake);
    }
}

static void take_flags(struct nbd_handshake *handshake, struct decoder in)
{
    handshake->client_flags = nbd_decode(&in, 4);
    if (handshake->client_flags & ~(uint32_t)HANDSHAKE_FLAGS)
        end(handshake, "it set flags that were not offered");
    else
        await(handshake, NBD_AWAITS_OPTION, NBD_OPTION_HEADER);
}

static void take_option_header(struct nbd_handshake *handshake, struct decoder in)
{
    uint64_t magic = nbd_decode(&in, 8);

    handshake->option = nbd_decode(&in, 4);
    uint32_t length = nbd_decode(&in, 4);
    if (magic != NBD_OPTION_MAGIC)
        end(handshake, "an option had the wrong magic number");
    else if (length == 0)
        answer_option(handshake, 0);
    else
        await(handshake, NBD_AWAITS_OPTION_DATA, length);
}

void nbd_handshake_init(struct nbd_handshake *handshake, struct nbd_catalog catalog)
{
    *handshake = (struct nbd_handshake){.catalog = catalog, .output = g_byte_array_new()};
    nbd_append(handshake->output, NBD_GREETING_MAGIC, 8);
    nbd_append(handshake->output, NBD_OPTION_MAGIC, 8);
    nbd_append(handshake->output, HANDSHAKE_FLAGS, 2);
    await(handshake, NBD_AWAITS_FLAGS, 4);
}

void nbd_handshake_clear(struct nbd_handshake *handshake)
{
    g_byte_array_unref(handshake->output);
    g_free(handshake->fault);
}

size_t nbd_handshake_wants(const struct nbd_handshake *handshake)
{
    return handshake->length - handshake->received;
}

void nbd_handshake_take(struct nbd_handshake *handshake, const uint8_t *bytes, size_t length)
{
    g_assert(length > 0 && length <= nbd_handshake_wants(handshake));
    if (handshake->length <= sizeof handshake->input)
        memcpy(handshake->input + handshake->received, bytes, length);
    handshake->received += length;
    if (nbd_handshake_wants(handshake) > 0)
        return;

    if (handshake->phase == NBD_AWAITS_FLAGS)
        take_flags(handshake, decoder_over(handshake->input, handshake->length));
    else if (handshake->phase == NBD_AWAITS_OPTION)
        take_option_header(handshake, decoder_over(handshake->input, handshake->length));
    else
        answer_option(handshake, handshake->length);
}
