#include "controlplane/steward/channel.h"

#include "controlplane/base/text.h"

/* Small enough that notes never cost a whole chunk of credit. */
enum {
    NOTES_MAX = CHUNK_SMALL - MESSAGE_TRAILER
};

static const char NONSENSE[] = "a message was malformed or damaged";

struct delivery {
    struct errand errand;
    struct steward *steward;
    uint64_t tag;
    enum stream_event_kind kind;
    struct chunk *message;
    char *reason;
};

static void flush_notes(void *context)
{
    struct channel *channel = context;

    if (channel->notes->len == 0)
        return;

    size_t size = channel->notes->len + MESSAGE_TRAILER;
    struct chunk *chunk = chunk_take(dataplane_send_pool(channel->steward->host.dataplane), size);
    struct encoder table = message_table(chunk, size, 0);

    encode_raw(&table, channel->notes->data, channel->notes->len);
    message_finish(chunk, MESSAGE_NOTES, &table);
    g_byte_array_set_size(channel->notes, 0);
    stream_send(channel->stream, chunk);
}

void channel_note(struct channel *channel, const struct note *note)
{
    uint8_t buffer[NOTE_ENCODED_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    if (!channel->stream)
        return;
    note_encode(&out, note);
    if (channel->notes->len + encoded_length(&out) > NOTES_MAX)
        flush_notes(channel);
    if (channel->notes->len == 0)
        timer_start(&channel->flush, 0);
    g_byte_array_append(channel->notes, buffer, (guint)encoded_length(&out));
}

void channel_send(struct channel *channel, struct chunk *chunk)
{
    flush_notes(channel);
    stream_send(channel->stream, chunk_ref(chunk));
}

void channel_consumed(struct channel *channel, struct chunk *chunk)
{
    size_t cost = chunk_cost(chunk->length);

    chunk_unref(chunk);
    if (channel->stream)
        stream_consumed(channel->stream, cost);
}

static bool receive_notes(struct channel *channel, struct decoder *table)
{
    while (decoder_has_more(table)) {
        union note_storage storage;
        struct note note;

        if (!note_decode(table, &note, &storage) || !channel->handlers->note(channel, &note))
            return false;
    }
    return true;
}

static bool receive(struct channel *channel, struct chunk *chunk)
{
    struct message message;
    bool sound = message_open(chunk, &message) &&
                 (message.kind == MESSAGE_PIECE || message_is_intact(chunk));

    if (sound && message.kind != MESSAGE_NOTES && channel->handlers->content)
        return channel->handlers->content(channel, chunk, &message);
    sound = sound && message.kind == MESSAGE_NOTES && receive_notes(channel, &message.table);
    channel_consumed(channel, chunk);
    return sound;
}

static void dispatch(struct channel *channel, const struct delivery *delivery)
{
    if (delivery->kind == STREAM_ROOM) {
        channel->handlers->room(channel);
    } else if (delivery->kind != STREAM_MESSAGE) {
        bool has_reason = delivery->reason[0] != '\0';

        channel_close(channel, NULL);
        channel->handlers->ended(channel, delivery->kind == STREAM_REFUSED && has_reason,
                                 has_reason ? delivery->reason : "the store is closed for now");
    } else if (!receive(channel, delivery->message)) {
        channel->steward->refused.message++;
        channel_close(channel, NONSENSE);
        channel->handlers->ended(channel, true, NONSENSE);
    }
}

static void run_delivery(struct errand *errand)
{
    struct delivery *delivery = CONTAINER_OF(errand, struct delivery, errand);
    struct channel *channel = g_hash_table_lookup(delivery->steward->channels, &delivery->tag);

    if (channel)
        dispatch(channel, delivery);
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

void channel_init(struct channel *channel, struct steward *steward,
                  const struct channel_handlers *handlers)
{
    *channel = (struct channel){.steward = steward, .handlers = handlers};
    timer_init(&channel->flush, steward->loop, flush_notes, channel);
}

static struct stream_listener start_listening(struct channel *channel)
{
    struct steward *steward = channel->steward;

    channel->tag = ++steward->last_tag;
    channel->notes = g_byte_array_new();
    g_hash_table_insert(steward->channels, &channel->tag, channel);
    return (struct stream_listener){deliver, steward, channel->tag};
}

void channel_open(struct channel *channel, const char *peer, const struct greeting *greeting)
{
    uint8_t buffer[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    greeting_encode(&out, greeting);
    channel->stream = stream_open(channel->steward->host.dataplane, peer, STREAM_HISTORY, buffer,
                                  encoded_length(&out), start_listening(channel));
}

void channel_accept(struct channel *channel, struct stream *stream)
{
    channel->stream = stream;
    stream_accept(stream, start_listening(channel));
}

void channel_turn_away(struct stream *stream, const char *refusal)
{
    stream_close(stream, refusal ? refusal : "");
}

void channel_close(struct channel *channel, const char *refusal)
{
    if (!channel->stream)
        return;
    channel_turn_away(g_steal_pointer(&channel->stream), refusal);
    timer_stop(&channel->flush);
    g_clear_pointer(&channel->notes, g_byte_array_unref);
    g_hash_table_remove(channel->steward->channels, &channel->tag);
}
