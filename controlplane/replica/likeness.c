#include "controlplane/replica/likeness.h"

#include "controlplane/steward/sha256.h"
#include "dataplane/stream.h"

#include <string.h>

enum {
    GROUP_MAX = 64
};

static enum likeness likeness_if(bool same)
{
    return same ? LIKENESS_SAME : LIKENESS_DIFFERENT;
}

static void compare(struct likeness_question *questions, const struct store_description *own,
                    size_t count)
{
    struct bytes unsummed[GROUP_MAX];
    struct likeness_question *waiting[GROUP_MAX];
    struct sha256 sums[GROUP_MAX];
    size_t to_sum = 0;

    for (size_t i = 0; i < count; i++) {
        const struct offer *offer = questions[i].offer;
        struct bytes content = own[i].content;

        if (!own[i].error && !own[i].has_content) {
            questions[i].answer = LIKENESS_UNKNOWN;
        } else if (own[i].error || content.length != offer->attributes.size) {
            questions[i].answer = LIKENESS_DIFFERENT;
        } else if (offer->has_content) {
            questions[i].answer =
                likeness_if(memcmp(content.data, offer->content.data, content.length) == 0);
        } else if (content.length <= SHA256_SHORT_MAX) {
            unsummed[to_sum] = content;
            waiting[to_sum++] = &questions[i];
        }
    }
    if (to_sum > 0)
        sha256_many(unsummed, to_sum, sums);
    for (size_t i = 0; i < to_sum; i++)
        waiting[i]->answer =
            likeness_if(memcmp(&sums[i], waiting[i]->offer->sum, sizeof(sums[i])) == 0);
}

void likeness_answer(struct steward *steward, struct likeness_question *questions, size_t count)
{
    struct chunk *buffer = chunk_take(dataplane_send_pool(steward->host.dataplane), CHUNK_CAPACITY);
    struct store_description own[GROUP_MAX];

    for (size_t done; count > 0; questions += done, count -= done) {
        size_t group = MIN(count, GROUP_MAX);
        size_t room = CHUNK_CAPACITY;

        for (size_t i = 0; i < group; i++)
            own[i] = (struct store_description){questions[i].key, questions[i].found,
                                                .want_content = true, .is_fresh = true};
        done = steward->store->calls->describe(steward->store, own, group, buffer->data, &room);
        compare(questions, own, done);
    }
    chunk_unref(buffer);
}
