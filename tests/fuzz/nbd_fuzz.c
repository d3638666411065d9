/* All that an NBD client sends: the negotiation, and then its requests. */
#include "controlplane/volume/nbd/handshake.h"
#include "controlplane/volume/nbd/session.h"
#include "tests/fuzz/fuzz.h"

enum {
    VOLUME_SIZE = 40 << 20
};

static char **list_volumes(void *context)
{
    (void)context;
    return g_strsplit("disk other", " ", -1);
}

static uint32_t find_volume(void *context, const char *name, bool is_chosen, uint64_t *size,
                            char **reason)
{
    (void)context;
    (void)is_chosen;
    *size = VOLUME_SIZE;
    if (strcmp(name, "disk") == 0)
        return NBD_REP_ACK;
    *reason = g_strdup("there is no such volume");
    return NBD_REP_ERR_UNKNOWN;
}

/* The first byte of either input says how many bytes arrive at a time. */
static struct decoder take_arrival(struct decoder *in, size_t most)
{
    struct decoder arrival = decoder_over(in->at, MIN(most, decoder_left(in)));

    in->at = arrival.end;
    return arrival;
}

static bool read_handshake(struct bytes input, struct encoder *again)
{
    g_autofree struct nbd_handshake *handshake = g_new(struct nbd_handshake, 1);
    struct decoder in = fuzz_decoder(input);
    size_t step = decode_byte(&in) + 1;

    (void)again;
    nbd_handshake_init(handshake, (struct nbd_catalog){list_volumes, find_volume, NULL});
    while (decoder_has_more(&in) && nbd_handshake_wants(handshake) > 0) {
        struct decoder arrival = take_arrival(&in, MIN(step, nbd_handshake_wants(handshake)));

        nbd_handshake_take(handshake, arrival.at, arrival.end - arrival.at);
    }

    bool has_chosen = handshake->phase == NBD_HAS_CHOSEN;

    nbd_handshake_clear(handshake);
    return has_chosen;
}

static void put_option(struct encoder *out, uint32_t option, const char *data, size_t length)
{
    nbd_encode(out, NBD_OPTION_MAGIC, 8);
    nbd_encode(out, option, 4);
    nbd_encode(out, length, 4);
    encode_raw(out, data, length);
}

static void sow_handshake(struct encoder *out)
{
    encode_byte(out, 200);
    nbd_encode(out, NBD_FLAG_FIXED_NEWSTYLE, 4);
    put_option(out, NBD_OPT_LIST, "", 0);
    put_option(out, NBD_OPT_INFO, "\0\0\0\1x\0\0", 7);

    uint8_t *before_choice = out->at;

    put_option(out, NBD_OPT_GO, "\0\0\0\4disk\0\1\0\3", 12);
    fuzz_seed(out->start, encoded_length(out));
    out->at = before_choice;
    put_option(out, NBD_OPT_EXPORT_NAME, "disk", 4);
    fuzz_seed(out->start, encoded_length(out));
}

static void submit(void *waiting, struct volume_request *request)
{
    if (request->action != VOLUME_FLUSH)
        g_assert(request->length > 0 && request->offset <= VOLUME_SIZE &&
                 request->length <= VOLUME_SIZE - request->offset);
    g_queue_push_tail(waiting, request);
}

/* Requests at odd offsets fail. Returns whether there was any. */
static bool serve(GQueue *waiting)
{
    bool has_work = waiting->length > 0;

    for (struct volume_request *request; (request = g_queue_pop_head(waiting));)
        request->done(request, request->offset % 2 ? -EIO : 0);
    return has_work;
}

static bool drain(struct nbd_session *session, GQueue *waiting)
{
    bool has_work = serve(waiting) || !nbd_outbox_is_empty(&session->outbox);

    nbd_outbox_clear(&session->outbox);
    return has_work;
}

static bool read_requests(struct bytes input, struct encoder *again)
{
    GQueue waiting = G_QUEUE_INIT;
    struct nbd_volume volume = {"disk", NULL, fuzz_pool, 2 << 20, submit, &waiting};
    struct nbd_budget budget = {.limit = volume.memory};
    struct nbd_session session;
    struct decoder in = fuzz_decoder(input);
    size_t step = decode_byte(&in) + 1;
    struct decoder buffered = decoder_over(in.at, 0);

    (void)again;
    nbd_session_init(&session, &volume, &budget, VOLUME_SIZE);
    while (decoder_has_more(&in)) {
        buffered.end = take_arrival(&in, step).end;
        do
            nbd_session_advance(&session, &buffered);
        while (drain(&session, &waiting));
    }

    bool is_sound = session.need == NBD_NEEDS_NOTHING;

    nbd_session_end(&session);
    do
        nbd_session_advance(&session, &buffered);
    while (drain(&session, &waiting));
    g_assert(session.commands == 0);
    nbd_session_clear(&session);
    g_assert(budget.used == 0);
    return is_sound;
}

static void put_request(struct encoder *out, struct nbd_request request)
{
    nbd_encode(out, NBD_REQUEST_MAGIC, 4);
    nbd_encode(out, request.flags, 2);
    nbd_encode(out, request.type, 2);
    nbd_encode(out, request.cookie, 8);
    nbd_encode(out, request.offset, 8);
    nbd_encode(out, request.length, 4);
}

static void sow_requests(struct encoder *out)
{
    encode_byte(out, 50);
    put_request(out, (struct nbd_request){NBD_CMD_FLAG_FUA, NBD_CMD_WRITE, 1, 512, 6});
    encode_string(out, "hello");
    put_request(out, (struct nbd_request){0, NBD_CMD_READ, 2, 0, 600000});
    put_request(out, (struct nbd_request){NBD_CMD_FLAG_NO_HOLE, NBD_CMD_WRITE_ZEROES, 3, 8, 99});
    put_request(out, (struct nbd_request){0, NBD_CMD_TRIM, 4, 0, VOLUME_SIZE});
    put_request(out, (struct nbd_request){0, NBD_CMD_FLUSH, 5, 0, 0});
    put_request(out, (struct nbd_request){0, NBD_CMD_DISC, 6, 0, 0});
    fuzz_seed(out->start, encoded_length(out));
}

const struct fuzz_parser fuzz_parsers[] = {
    {"handshake", read_handshake, sow_handshake},
    {"requests", read_requests, sow_requests},
    {0},
};
