/* A connection that hears a peer who has the keys, and strangers who do not. */
#include "dataplane/link/connection.h"
#include "dataplane/link/frames.h"
#include "tests/fuzz/fuzz.h"

#include <netinet/in.h>

enum {
    BURSTS_MAX = 16,
    FIRST_CHANNEL = WIRE_GENERATION_STEP,
};

/* An input is a script: each step is one of these, and a field. */
enum step {
    STEP_FRAMES,
    STEP_FRAGMENT, /* the field is a route, and then the payload */
    STEP_MOVED,    /* frames from another address */
    STEP_UNSEALED,
    STEP_WAIT,
    STEP_SEND,
    STEP_CLOSE,
    STEPS,
};

struct rig {
    struct connection *connection;
    struct sealer *peer;
    uint64_t number;
    uint64_t now;
    struct channel *own;
    bool was_heard;
};

static const struct seal_secret PEER_SECRET = {{2}};

static void deliver(struct rig *rig, struct bytes datagram, bool has_moved)
{
    struct sockaddr_storage elsewhere = {.ss_family = AF_INET};
    g_autofree uint8_t *copy = g_memdup2(datagram.data, datagram.length);

    ((struct sockaddr_in *)&elsewhere)->sin_port = 9;
    if (!copy)
        return;

    size_t taken = has_moved ? connection_receive_from(rig->connection, rig->now, &elsewhere, copy,
                                                       datagram.length)
                             : connection_receive(rig->connection, rig->now, copy, datagram.length);

    g_assert(taken <= datagram.length);
    rig->was_heard |= taken > 0;
}

static void deliver_sealed(struct rig *rig, enum step step, struct bytes field)
{
    size_t route = step == STEP_FRAGMENT ? sizeof(struct wire_route) : 0;
    uint8_t packet[WIRE_DATAGRAM_MIN];

    if (field.length < route)
        return;

    size_t length = field.length - route;
    uint8_t flags = (route ? WIRE_FRAGMENT : 0) | (length % 2 ? WIRE_ACK_NOW : 0);
    struct wire_header header = {WIRE_VERSION, flags, length, 0, rig->number};
    struct seal_header sealed = {packet, sizeof(header) + route, rig->number++, 0};

    memcpy(mempcpy(packet, &header, sizeof(header)), field.data, route);
    sealer_seal(rig->peer, &sealed, field.data + route, length, packet + sealed.size);
    deliver(rig, (struct bytes){packet, sealed.size + length + SEAL_TAG_SIZE}, step == STEP_MOVED);
}

static void send_message(struct rig *rig, size_t length)
{
    if (!rig->own)
        rig->own = channel_open(rig->connection, 0, "hello", 5, NULL);
    if (!rig->own)
        return;

    struct chunk *message = chunk_take(fuzz_pool, length);

    memset(message->data, 1, length);
    message->length = length;
    channel_send(rig->own, message);
}

static void take_events(struct rig *rig)
{
    for (struct link_event event; connection_next_event(rig->connection, &event);) {
        if (event.kind == LINK_CHANNEL_OPENED) {
            g_assert(event.greeting_length <= STREAM_GREETING_MAX);
        } else if (event.kind == LINK_CHANNEL_MESSAGE) {
            g_assert(event.message->length > 0 && event.message->length <= CHUNK_CAPACITY);
            channel_consumed(event.channel, chunk_cost(event.message->length));
            chunk_unref(event.message);
        } else if (event.kind == LINK_CHANNEL_CLOSED) {
            g_assert(strlen(event.reason) < STREAM_REASON_MAX);
            rig->own = event.channel == rig->own ? NULL : rig->own;
            channel_close(event.channel, NULL);
        }
    }
}

static void transmit(struct rig *rig)
{
    static uint8_t datagram[WIRE_DATAGRAM_MAX];
    size_t length;

    for (int i = 0; i < BURSTS_MAX && connection_plan(rig->connection, rig->now).count > 0; i++)
        connection_fill(rig->connection, rig->now, &(uint8_t *){datagram}, 1, &length);
}

static void take_step(struct rig *rig, enum step step, struct bytes field)
{
    uint64_t amount = field.length > 0 ? field.data[0] : 0;

    if (step == STEP_UNSEALED) {
        deliver(rig, field, false);
    } else if (step == STEP_WAIT) {
        rig->now += amount * amount * amount * 1000;
    } else if (step == STEP_SEND) {
        send_message(rig, 1 + amount * 64);
    } else if (step != STEP_CLOSE) {
        deliver_sealed(rig, step, field);
    } else if (rig->own) {
        channel_close(g_steal_pointer(&rig->own), "done");
    }
}

static bool read_script(struct bytes input, struct encoder *again)
{
    struct link_budgets budgets = {{.limit = 4 << 20}, {.limit = 4 << 20}};
    struct connection_settings settings = {
        .remote_id = 1,
        .address.ss_family = AF_INET,
        .send_secret = {{1}},
        .receive_secret = PEER_SECRET,
        .receive_pool = fuzz_pool,
        .budgets = &budgets,
    };
    struct rig rig = {connection_new(&settings, 0), sealer_new(&PEER_SECRET, NULL)};

    (void)again;
    for (struct decoder in = fuzz_decoder(input); decoder_has_more(&in); rig.now += 100000) {
        enum step step = decode_byte(&in) % STEPS;

        transmit(&rig);
        take_step(&rig, step, fuzz_take_field(&in));
        take_events(&rig);
    }
    transmit(&rig);

    bool is_alive = connection_deadline(rig.connection) != UINT64_MAX;

    connection_free(rig.connection);
    sealer_free(rig.peer);
    g_assert(budgets.receive.reserved == 0 && budgets.send.reserved == 0);
    return is_alive && rig.was_heard;
}

static void put_step(struct encoder *out, enum step step, const void *field, size_t length)
{
    encode_byte(out, step);
    fuzz_put_field(out, field, length);
}

static void put_frame(struct encoder *out, enum step step, struct frame frame)
{
    uint8_t payload[UINT8_MAX];
    struct cursor cursor = {payload, sizeof(payload)};

    frames_write(&cursor, &frame);
    put_step(out, step, payload, cursor.next - payload);
}

static void put_fragment(struct encoder *out, struct wire_route route, const char *payload)
{
    encode_byte(out, STEP_FRAGMENT);
    encode_byte(out, sizeof(route) + strlen(payload));
    encode_raw(out, &route, sizeof(route));
    encode_raw(out, payload, strlen(payload));
}

static void sow_script(struct encoder *out)
{
    uint32_t own = FIRST_CHANNEL | WIRE_OPENED_BY_RECEIVER;

    put_frame(out, STEP_FRAMES, (struct frame){WIRE_ACK, .ack = {0, 1, {{0, 1}}}});
    put_fragment(out, (struct wire_route){FIRST_CHANNEL, 0, 3, 0}, "\1hi");
    put_fragment(out, (struct wire_route){FIRST_CHANNEL, 1, 4, 2}, "cd");
    put_fragment(out, (struct wire_route){FIRST_CHANNEL, 1, 4, 0}, "ab");
    fuzz_seed(out->start, encoded_length(out));
    put_step(out, STEP_SEND, "\xff", 1);
    put_step(out, STEP_WAIT, "\x20", 1);
    put_frame(out, STEP_FRAMES, (struct frame){WIRE_ACK, .ack = {1000, 2, {{0, 1}, {2, 3}}}});
    put_frame(out, STEP_FRAMES, (struct frame){WIRE_CREDIT, .credit = {own, 1 << 20, 0, 0}});
    put_frame(out, STEP_MOVED, (struct frame){WIRE_CHALLENGE, .token = {7}});
    put_frame(out, STEP_MOVED, (struct frame){WIRE_ANSWER, .token = {7}});
    put_frame(out, STEP_FRAMES, (struct frame){WIRE_CLOSE, .close = {FIRST_CHANNEL, "bye"}});
    put_step(out, STEP_UNSEALED, (uint8_t[40]){WIRE_VERSION}, 40);
    put_step(out, STEP_CLOSE, "", 0);
    fuzz_seed(out->start, encoded_length(out));
}

static bool read_frames(struct bytes input, struct encoder *again)
{
    struct cursor in = {(uint8_t *)input.data, input.length};
    struct cursor out = {again->at, again->end - again->at};
    struct frame frame;
    int result;

    while ((result = frames_read(&in, &frame)) > 0)
        g_assert_true(frames_write(&out, &frame));
    again->at = out.next;
    return result == 0;
}

static void sow_frames(struct encoder *out)
{
    struct cursor cursor = {out->at, WIRE_DATAGRAM_MIN};

    frames_write(&cursor, &(struct frame){WIRE_ACK, .ack = {5000, 2, {{0, 4}, {6, 9}}}});
    frames_write(&cursor, &(struct frame){WIRE_END, .close.reason = "stopping"});
    out->at = cursor.next;
    fuzz_seed_encoded(out);
}

const struct fuzz_parser fuzz_parsers[] = {
    {"connection", read_script, sow_script},
    {"frames", read_frames, sow_frames},
    {0},
};
