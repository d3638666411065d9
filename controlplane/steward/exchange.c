#include "controlplane/steward/exchange.h"

#include "controlplane/base/text.h"
#include "controlplane/steward/unpacker.h"

enum {
    /* Small enough that notes never cost a whole chunk of credit. */
    NOTES_MAX = CHUNK_SMALL - MESSAGE_TRAILER,
    /* Precedents lie outside windows and credit, so only so many streams of a site keep them. */
    SEATS = 4,
    /* A trickle of short slices would gain nothing by them. */
    INVITING_LENGTH = CHUNK_SMALL / 2,
    /* Notes ignore the window. This is more than the answers to all the offers that may be out. */
    OVERDRAFT_MAX = 16 * 1024 * 1024,
};

static atomic_uint seats_taken;

static const char NONSENSE[] = "a message was malformed or damaged";
static const char BAD_PACKING[] =
    "a compressed message was damaged, cut short, or larger than it said";
static const char DEAF[] = "too many answers were left unread";

struct delivery {
    struct errand errand;
    struct steward *steward;
    uint64_t tag;
    enum stream_event_kind kind;
    struct chunk *message;
    char *reason;
};

size_t exchange_overdraft(const struct exchange *exchange)
{
    if (!exchange->stream || stream_room(exchange->stream) > 0)
        return 0;
    return MIN(exchange->overdraft, stream_backlog(exchange->stream));
}

static void flush_notes(struct exchange *exchange)
{
    if (exchange->notes->len == 0)
        return;

    size_t size = exchange->notes->len + MESSAGE_TRAILER;
    struct chunk *chunk = chunk_take(dataplane_send_pool(exchange->steward->host.dataplane), size);
    struct encoder table = message_table(chunk, size, 0);

    encode_raw(&table, exchange->notes->data, exchange->notes->len);
    message_finish(chunk, MESSAGE_NOTES, &table);
    g_byte_array_set_size(exchange->notes, 0);
    exchange->overdraft = exchange_overdraft(exchange) + chunk_cost(chunk->length);
    stream_send(exchange->stream, chunk);
}

bool exchange_object(struct exchange *exchange, const char *objection)
{
    exchange->objection = objection;
    return false;
}

static bool is_heard(struct exchange *exchange)
{
    return exchange->overdraft <= OVERDRAFT_MAX || exchange_object(exchange, DEAF);
}

static void refuse(struct exchange *exchange, const char *usual)
{
    const char *refusal = exchange->objection ? exchange->objection : usual;

    exchange->steward->refused.message++;
    exchange_close(exchange, refusal);
    exchange->handlers->ended(exchange, true, refusal);
}

static void end_turn(void *context)
{
    flush_notes(context);
    if (!is_heard(context))
        refuse(context, NULL);
}

void exchange_note(struct exchange *exchange, const struct note *note)
{
    uint8_t buffer[NOTE_ENCODED_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    if (!exchange->stream)
        return;
    note_encode(&out, note);
    if (exchange->notes->len + encoded_length(&out) > NOTES_MAX)
        flush_notes(exchange);
    if (exchange->notes->len == 0)
        timer_start(&exchange->flush, 0);
    g_byte_array_append(exchange->notes, buffer, (guint)encoded_length(&out));
}

void exchange_send(struct exchange *exchange, struct chunk *chunk)
{
    flush_notes(exchange);
    stream_send(exchange->stream, chunk_ref(chunk));
    if (!exchange->unpacks)
        precedents_add(&exchange->precedents, chunk);
}

void exchange_send_packed(struct exchange *exchange, const struct packed *packed,
                          struct chunk *plain)
{
    flush_notes(exchange);
    for (size_t i = 0; i < packed->count; i++)
        stream_send(exchange->stream, chunk_ref(packed->slices[i]));
    precedents_add(&exchange->precedents, plain);
    exchange->may_be_invited = true;
}

static bool take_seat(struct exchange *exchange)
{
    unsigned taken = seats_taken;

    while (!exchange->has_seat && taken < SEATS)
        exchange->has_seat = atomic_compare_exchange_weak(&seats_taken, &taken, taken + 1);
    return exchange->has_seat;
}

static void leave_seat(struct exchange *exchange)
{
    precedents_clear(&exchange->precedents);
    if (exchange->has_seat)
        seats_taken--;
    exchange->has_seat = false;
}

static void send_signal(struct exchange *exchange, bool keep)
{
    struct chunk_pool *pool = dataplane_send_pool(exchange->steward->host.dataplane);

    stream_send(exchange->stream, precedents_signal(pool, keep));
    exchange->may_be_invited = false;
}

void exchange_drop_precedents(struct exchange *exchange)
{
    if (exchange->has_seat)
        send_signal(exchange, false);
    leave_seat(exchange);
}

/* A master answers an invitation, and a slave does as its master says. */
static bool receive_signal(struct exchange *exchange, bool keep)
{
    if (!exchange->unpacks) {
        if (!keep || !exchange->may_be_invited || exchange->has_seat)
            return false;
        exchange->precedents.are_kept = take_seat(exchange);
        send_signal(exchange, exchange->has_seat);
        exchange->handlers->room(exchange);
        return true;
    }
    if (!keep)
        leave_seat(exchange);
    exchange->precedents.are_kept = exchange->has_seat;
    return keep == exchange->has_seat;
}

void exchange_consumed(struct exchange *exchange, struct chunk *chunk)
{
    size_t cost = chunk_cost(chunk->length);
    bool was_packed = exchange->unpacker && unpacker_consumed(exchange->unpacker, chunk);

    chunk_unref(chunk);
    if (exchange->stream && !was_packed)
        stream_consumed(exchange->stream, cost);
}

static bool receive_notes(struct exchange *exchange, struct decoder *table)
{
    while (decoder_has_more(table)) {
        union note_storage storage;
        struct note note;

        if (!note_decode(table, &note, &storage) || !exchange->handlers->note(exchange, &note) ||
            !is_heard(exchange))
            return false;
    }
    return true;
}

static bool receive(struct exchange *exchange, struct chunk *chunk)
{
    struct message message;
    bool keep;

    if (precedents_read_signal(chunk, &keep)) {
        exchange_consumed(exchange, chunk);
        return receive_signal(exchange, keep);
    }
    if (exchange->unpacks)
        precedents_add(&exchange->precedents, chunk);

    bool sound = message_open(chunk, &message) &&
                 (message.kind == MESSAGE_PIECE || message_is_intact(chunk));

    if (sound && message.kind != MESSAGE_NOTES && exchange->handlers->content)
        return exchange->handlers->content(exchange, chunk, &message);
    sound = sound && message.kind == MESSAGE_NOTES && receive_notes(exchange, &message.table);
    exchange_consumed(exchange, chunk);
    return sound;
}

static void receive_or_refuse(void *context, struct chunk *plain)
{
    if (!plain)
        refuse(context, BAD_PACKING);
    else if (!receive(context, plain))
        refuse(context, NONSENSE);
}

static void return_credit(void *exchange, size_t cost)
{
    stream_consumed(((struct exchange *)exchange)->stream, cost);
}

static void take_message(struct exchange *exchange, struct chunk *chunk)
{
    struct steward *steward = exchange->steward;
    bool is_packed = exchange->unpacks && packed_is_slice(chunk);

    if (is_packed && chunk->length >= INVITING_LENGTH && !exchange->has_seat && take_seat(exchange))
        send_signal(exchange, true);
    if (is_packed && !exchange->unpacker)
        exchange->unpacker =
            unpacker_new(steward->loop, dataplane_send_pool(steward->host.dataplane),
                         (struct unpacker_owner){receive_or_refuse, return_credit, exchange,
                                                 &exchange->precedents});
    if (exchange->unpacker)
        unpacker_add(exchange->unpacker, chunk);
    else
        receive_or_refuse(exchange, chunk);
}

const char *exchange_explain_end(enum stream_event_kind kind, const char *told, bool *refused)
{
    bool is_outage = g_str_has_prefix(told, EXCHANGE_OUTAGE);

    *refused = kind == STREAM_REFUSED && told[0] && !is_outage;
    return told[0] ? told + is_outage : "the store is closed for now";
}

static void dispatch(struct exchange *exchange, const struct delivery *delivery)
{
    if (delivery->kind == STREAM_ROOM) {
        exchange->handlers->room(exchange);
    } else if (delivery->kind != STREAM_MESSAGE) {
        bool refused;
        const char *reason = exchange_explain_end(delivery->kind, delivery->reason, &refused);

        exchange_close(exchange, NULL);
        exchange->handlers->ended(exchange, refused, reason);
    } else {
        take_message(exchange, delivery->message);
    }
}

static void run_delivery(struct errand *errand)
{
    struct delivery *delivery = CONTAINER_OF(errand, struct delivery, errand);
    struct exchange *exchange = g_hash_table_lookup(delivery->steward->exchanges, &delivery->tag);

    if (exchange)
        dispatch(exchange, delivery);
    else
        chunk_unref(delivery->message);
    g_free(delivery->reason);
    g_free(delivery);
}

static void deliver(void *context, uint64_t tag, const struct stream_event *event)
{
    struct steward *steward = context;
    struct delivery *delivery = g_new(struct delivery, 1);

    *delivery = (struct delivery){{.run = run_delivery}, steward, tag, event->kind, NULL, NULL};
    if (event->kind == STREAM_MESSAGE)
        delivery->message = event->message;
    else if (event->kind != STREAM_ROOM)
        delivery->reason = text_printable(event->reason ? event->reason : "");
    loop_post(steward->loop, &delivery->errand);
}

void exchange_init(struct exchange *exchange, struct steward *steward,
                   const struct exchange_handlers *handlers)
{
    *exchange = (struct exchange){.steward = steward, .handlers = handlers};
    timer_init(&exchange->flush, steward->loop, end_turn, exchange);
}

static struct stream_listener start_listening(struct exchange *exchange)
{
    struct steward *steward = exchange->steward;

    exchange->tag = ++steward->last_tag;
    exchange->notes = g_byte_array_new();
    exchange->overdraft = 0;
    exchange->objection = NULL;
    g_hash_table_insert(steward->exchanges, &exchange->tag, exchange);
    return (struct stream_listener){deliver, steward, exchange->tag};
}

void exchange_open(struct exchange *exchange, const char *peer, const struct greeting *greeting)
{
    uint8_t buffer[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    greeting_encode(&out, greeting);
    exchange->stream = stream_open(exchange->steward->host.dataplane, peer,
                                   greeting->live ? STREAM_LIVE : STREAM_HISTORY, buffer,
                                   encoded_length(&out), start_listening(exchange));
}

void exchange_accept(struct exchange *exchange, struct stream *stream)
{
    exchange->stream = stream;
    stream_accept(stream, start_listening(exchange));
}

void exchange_turn_away(struct stream *stream, const char *refusal)
{
    stream_close(stream, refusal ? refusal : "");
}

void exchange_close(struct exchange *exchange, const char *refusal)
{
    if (!exchange->stream)
        return;
    g_clear_pointer(&exchange->unpacker, unpacker_free);
    leave_seat(exchange);
    exchange->may_be_invited = false;
    exchange_turn_away(g_steal_pointer(&exchange->stream), refusal);
    timer_stop(&exchange->flush);
    g_clear_pointer(&exchange->notes, g_byte_array_unref);
    g_hash_table_remove(exchange->steward->exchanges, &exchange->tag);
}
