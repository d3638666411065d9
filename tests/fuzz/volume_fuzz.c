/* A primary and a replica of a volume, with the fuzzer on the line between them. */
#include "controlplane/volume/mirror.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/memory_disk.h"

enum {
    VOLUME_SIZE = 1024,
    STEPS_MAX = 64,
};

enum side {
    PRIMARY,
    REPLICA,
    SIDES
};

/* An input is a script: each step is one of these, and a field. Most act on one side. */
enum step {
    STEP_CONNECT,
    STEP_RUN,    /* passes up to so many messages, both ways */
    STEP_ALTER,  /* the next message: pairs of a distance from its end and a byte */
    STEP_INJECT, /* the field is a message */
    STEP_REQUEST,
    STEP_VERIFY,
    STEP_GROW,
    STEP_DAMAGE, /* a byte of the image */
    STEP_WAIT,
    STEPS,
};

/* One end. */
struct line {
    bool is_open;
    GQueue sent;
};

struct copy {
    struct memory_disk disk;
    struct mirror *mirror;
    struct line line;
};

struct rig {
    struct copy copies[SIDES];
    struct mirror_target *target;
    struct volume_request requests[STEPS_MAX];
    size_t request_count;
    uint64_t chance;
    int64_t now;
    bool is_verifying;
    bool is_growing;
};

static struct rig rig;

static uint64_t draw(void *context)
{
    (void)context;
    return ++rig.chance;
}

static void send_message(struct line *line, struct chunk *message)
{
    g_queue_push_tail(&line->sent, message);
}

static size_t room(struct line *line)
{
    (void)line;
    return 4 * CHUNK_CAPACITY;
}

static size_t backlog(struct line *line)
{
    return line->sent.length;
}

static void ignore_cost(struct line *line, size_t cost)
{
    (void)line;
    (void)cost;
}

static void close_line(struct line *line, enum line_end end, const char *reason)
{
    (void)end;
    (void)reason;
    line->is_open = false;
}

static void ignore_change(void *context)
{
    (void)context;
}

static void tell(void *context, bool is_trouble, const char *text)
{
    (void)context;
    (void)is_trouble;
    g_assert(*text);
}

static void end_order(void *is_under_way, const char *failure)
{
    (void)failure;
    *(bool *)is_under_way = false;
}

static void ignore_range(void *context, uint64_t offset, uint64_t length, bool is_left)
{
    (void)context;
    (void)is_left;
    g_assert(offset + length <= MEMORY_DISK_MAX);
}

static void ignore_progress(void *context, uint64_t bytes)
{
    (void)context;
    (void)bytes;
}

static void ignore_answer(struct volume_request *request, int error)
{
    (void)request;
    (void)error;
}

static bool open_copy(enum side side, struct bytes state)
{
    struct copy *copy = &rig.copies[side];
    struct mirror_host host = {
        &copy->disk.disk, fuzz_pool, "disk",      1 << 20, NULL,        draw,
        send_message,     room,      ignore_cost, backlog, ignore_cost, close_line,
        ignore_change,    tell};
    GError *error = NULL;

    memory_disk_init(&copy->disk, VOLUME_SIZE);
    memset(copy->disk.image, side == PRIMARY, VOLUME_SIZE / 4);
    copy->disk.disk.state = state.data;
    copy->disk.disk.state_length = state.length;
    copy->mirror = mirror_open(&host, (struct mirror_options){side == PRIMARY, true}, &error);
    if (copy->mirror && side == PRIMARY)
        rig.target = mirror_add_target(copy->mirror, "tokyo:disk", false);
    return fuzz_verdict(copy->mirror != NULL, &error);
}

static void empty_line(struct line *line)
{
    g_queue_clear_full(&line->sent, (GDestroyNotify)chunk_unref);
}

static void close_rig(void)
{
    for (struct copy *copy = rig.copies; copy < rig.copies + SIDES; copy++) {
        g_clear_pointer(&copy->mirror, mirror_free);
        empty_line(&copy->line);
        memory_disk_clear(&copy->disk);
    }
    for (size_t i = 0; i < rig.request_count; i++)
        chunk_unref(rig.requests[i].chunk);
    memset(&rig, 0, sizeof(rig));
}

static void settle(void)
{
    for (struct copy *copy = rig.copies; copy < rig.copies + SIDES; copy++) {
        do
            mirror_end_turn(copy->mirror);
        while (memory_disk_work(&copy->disk));
    }
}

static void connect_anew(void)
{
    for (struct copy *copy = rig.copies; copy < rig.copies + SIDES; copy++) {
        if (copy->line.is_open)
            mirror_lost(copy->mirror, &copy->line);
        copy->line.is_open = false;
        empty_line(&copy->line);
    }
    settle();
    if (!mirror_status(rig.copies[PRIMARY].mirror).served)
        return;
    rig.copies[PRIMARY].line.is_open = rig.copies[REPLICA].line.is_open = true;
    mirror_admit(rig.copies[REPLICA].mirror, &rig.copies[REPLICA].line);
    mirror_connect(rig.target, &rig.copies[PRIMARY].line);
}

static void deliver(enum side to, struct bytes message, struct bytes changes)
{
    struct copy *copy = &rig.copies[to];

    if (!copy->line.is_open || message.length == 0)
        return;

    struct chunk *chunk = fuzz_chunk(message);

    for (size_t i = 0; i + 1 < changes.length; i += 2)
        chunk->data[chunk->length - 1 - changes.data[i] % chunk->length] = changes.data[i + 1];
    mirror_receive(copy->mirror, &copy->line, chunk);
    settle();
}

static bool pass_message(enum side to, struct bytes changes)
{
    struct chunk *message = g_queue_pop_head(&rig.copies[!to].line.sent);

    if (!message)
        return false;
    deliver(to, (struct bytes){message->data, message->length}, changes);
    chunk_unref(message);
    return true;
}

static void run(unsigned count)
{
    while (count > 0 &&
           (pass_message(PRIMARY, (struct bytes){0}) || pass_message(REPLICA, (struct bytes){0})))
        count--;
}

static void submit_request(struct decoder *in)
{
    struct volume_request *request = &rig.requests[rig.request_count++];

    request->action = decode_byte(in) % (VOLUME_FLUSH + 1);
    request->offset = decode_byte(in) * 4;
    request->length = decode_byte(in) + 1;
    request->chunk = chunk_take(fuzz_pool, request->length + VOLUME_TRAILER);
    request->done = ignore_answer;
    memset(request->chunk->data, (int)rig.request_count, request->length);
    mirror_submit(rig.copies[PRIMARY].mirror, request);
}

static void take_step(enum step step, enum side side, struct bytes field)
{
    struct decoder in = fuzz_decoder(field);

    if (step == STEP_CONNECT) {
        connect_anew();
    } else if (step == STEP_RUN) {
        run(decode_byte(&in));
    } else if (step == STEP_ALTER) {
        pass_message(side, field);
    } else if (step == STEP_INJECT) {
        deliver(side, field, (struct bytes){0});
    } else if (step == STEP_REQUEST) {
        submit_request(&in);
    } else if (step == STEP_VERIFY && !rig.is_verifying) {
        rig.is_verifying = true;
        mirror_verify(
            rig.target, decode_byte(&in) % (REPAIR_FORCED + 1),
            (struct mirror_verifier){ignore_range, ignore_progress, end_order, &rig.is_verifying});
    } else if (step == STEP_GROW && !rig.is_growing) {
        rig.is_growing = true;
        mirror_grow(rig.copies[PRIMARY].mirror, 2 * VOLUME_SIZE, end_order, &rig.is_growing);
    } else if (step == STEP_DAMAGE) {
        rig.copies[side].disk.image[decode_byte(&in) * 4]++;
    } else if (step == STEP_WAIT) {
        rig.now += (int64_t)decode_byte(&in) * 2 * MIRROR_TICK_US;
        mirror_tick(rig.copies[side].mirror, rig.now);
    }
}

/* Returns whether the replica ends in sync. */
static bool play(struct bytes script)
{
    struct decoder in = fuzz_decoder(script);

    settle();
    for (int i = 0; i < STEPS_MAX && decoder_has_more(&in); i++) {
        uint8_t choice = decode_byte(&in);

        take_step(choice / SIDES % STEPS, choice % SIDES, fuzz_take_field(&in));
        settle();
    }
    mirror_status(rig.copies[REPLICA].mirror);
    return mirror_target_status(rig.target).state == TARGET_IN_SYNC;
}

static bool read_script(struct bytes input, struct encoder *again)
{
    (void)again;
    open_copy(PRIMARY, (struct bytes){0});
    open_copy(REPLICA, (struct bytes){0});

    bool is_in_sync = play(input);

    close_rig();
    return is_in_sync;
}

static void put_step(struct encoder *out, enum step step, enum side side, const char *field)
{
    encode_byte(out, step * SIDES + side);
    fuzz_put_field(out, field, strlen(field));
}

/* Each message that follows is passed by a step of its own, which a mutation can fill. */
static void put_exchange(struct encoder *out, unsigned rounds)
{
    for (unsigned i = 0; i < SIDES * rounds; i++)
        put_step(out, STEP_ALTER, !(i % SIDES), "\2");
    put_step(out, STEP_RUN, PRIMARY, "\xff");
    fuzz_seed(out->start, encoded_length(out));
}

static void put_start(struct encoder *out)
{
    out->at = out->start;
    put_step(out, STEP_CONNECT, PRIMARY, "");
    put_step(out, STEP_RUN, PRIMARY, "\xff");
    put_step(out, STEP_REQUEST, PRIMARY, "\1\2\x70");
}

static void sow_script(struct encoder *out)
{
    put_step(out, STEP_CONNECT, PRIMARY, "");
    put_exchange(out, 8);
    put_start(out);
    put_step(out, STEP_REQUEST, PRIMARY, "\2\x20\x70");
    put_step(out, STEP_REQUEST, PRIMARY, "\3\1\1");
    put_step(out, STEP_GROW, PRIMARY, "");
    put_step(out, STEP_WAIT, PRIMARY, "\x20");
    put_exchange(out, 5);
    put_start(out);
    put_step(out, STEP_CONNECT, PRIMARY, "");
    put_exchange(out, 8);
    for (enum side side = PRIMARY; side < SIDES; side++) {
        put_start(out);
        put_step(out, STEP_RUN, PRIMARY, "\xff");
        put_step(out, STEP_DAMAGE, side, "\3");
        put_step(out, STEP_VERIFY, PRIMARY, "\2");
        put_exchange(out, 8);
    }
}

static bool read_state(enum side side, struct bytes state)
{
    uint8_t script[32];
    struct encoder out = encoder_over(script, sizeof(script));
    bool is_accepted = open_copy(side, state);

    open_copy(!side, (struct bytes){0});
    put_start(&out);
    if (is_accepted)
        play((struct bytes){script, encoded_length(&out)});
    close_rig();
    return is_accepted;
}

static bool read_either_state(struct bytes input, struct encoder *again)
{
    (void)again;
    return read_state(PRIMARY, input) && read_state(REPLICA, input);
}

static void sow_state(struct encoder *out)
{
    GByteArray *states[SIDES];

    open_copy(PRIMARY, (struct bytes){0});
    open_copy(REPLICA, (struct bytes){0});
    put_start(out);
    put_step(out, STEP_RUN, PRIMARY, "\xff");
    play((struct bytes){out->start, encoded_length(out)});
    for (enum side side = PRIMARY; side < SIDES; side++)
        states[side] = g_byte_array_ref(rig.copies[side].disk.saved);
    close_rig();
    for (enum side side = PRIMARY; side < SIDES; side++) {
        fuzz_seed(states[side]->data, states[side]->len);
        g_byte_array_unref(states[side]);
    }
}

const struct fuzz_parser fuzz_parsers[] = {
    {"messages", read_script, sow_script},
    {"state", read_either_state, sow_state},
    {0},
};
