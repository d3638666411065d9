#include "controlplane/overwrite/precedent.h"

#include "controlplane/overwrite/message.h"

enum {
    SIGNAL_LENGTH = 1 + MESSAGE_TRAILER
};

static enum series series_of(const struct chunk *message)
{
    struct message opened;

    if (!message_open(message, &opened) || opened.kind == MESSAGE_NOTES)
        return SERIES_NONE;
    return opened.kind == MESSAGE_OFFERS ? SERIES_OFFERS : SERIES_CONTENT;
}

void precedents_add(struct precedents *precedents, struct chunk *message)
{
    enum series series = precedents->are_kept ? series_of(message) : SERIES_NONE;

    if (series == SERIES_NONE)
        return;

    struct chunk **messages = precedents->messages[series];

    chunk_unref(messages[PRECEDENTS_MAX - 1]);
    for (size_t i = PRECEDENTS_MAX - 1; i > 0; i--)
        messages[i] = messages[i - 1];
    messages[0] = chunk_ref(message);
}

struct precedents precedents_copy(const struct precedents *precedents)
{
    for (enum series series = SERIES_OFFERS; series < SERIES_NONE; series++) {
        for (size_t i = 0; i < PRECEDENTS_MAX && precedents->messages[series][i]; i++)
            chunk_ref(precedents->messages[series][i]);
    }
    return *precedents;
}

void precedents_clear(struct precedents *precedents)
{
    for (enum series series = SERIES_OFFERS; series < SERIES_NONE; series++) {
        for (size_t i = 0; i < PRECEDENTS_MAX; i++)
            g_clear_pointer(&precedents->messages[series][i], chunk_unref);
    }
    precedents->are_kept = false;
}

struct reference precedents_for(const struct precedents *precedents, const struct chunk *message)
{
    struct reference all = {.series = series_of(message)};

    if (all.series == SERIES_NONE)
        return (struct reference){0};
    while (all.depth < PRECEDENTS_MAX && precedents->messages[all.series][all.depth])
        all.depth++;
    return all;
}

bool precedents_agree(const struct precedents *one, const struct precedents *other,
                      struct reference reference)
{
    for (unsigned i = 0; i < reference.depth; i++) {
        if (one->messages[reference.series][i] != other->messages[reference.series][i])
            return false;
    }
    return true;
}

uint8_t *precedents_join(const struct precedents *precedents, struct reference reference,
                         size_t *length)
{
    uint8_t *joined = g_malloc_n(reference.depth, CHUNK_CAPACITY);

    *length = 0;
    for (unsigned i = reference.depth; i-- > 0;) {
        const struct chunk *message = precedents->messages[reference.series][i];

        if (!message)
            continue;
        memcpy(joined + *length, message->data, message->length);
        *length += message->length;
    }
    return joined;
}

struct chunk *precedents_signal(struct chunk_pool *pool, bool keep)
{
    struct chunk *signal = chunk_take(pool, SIGNAL_LENGTH);
    struct encoder table = message_table(signal, SIGNAL_LENGTH, 0);

    encode_byte(&table, keep);
    message_finish(signal, MESSAGE_SLICE, &table);
    return signal;
}

bool precedents_read_signal(const struct chunk *message, bool *keep)
{
    struct message opened;

    if (message->length != SIGNAL_LENGTH || !message_open(message, &opened) ||
        opened.kind != MESSAGE_SLICE || opened.payload.length > 0)
        return false;
    *keep = decode_byte(&opened.table);
    return message_is_intact(message);
}
