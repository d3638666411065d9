#include "controlplane/store/sample.h"

#include "controlplane/base/error.h"
#include "controlplane/store/errors.h"

bool sample_add(struct sample *sample, const char *key, const struct item *item)
{
    if (sample->count == SAMPLE_MAX)
        return false;
    sample->keys[sample->count] = g_strdup(key);
    sample->items[sample->count] = *item;
    /* New tags make it no other object. */
    sample->items[sample->count++].fingerprint.details = 0;
    return true;
}

void sample_clear(struct sample *sample)
{
    while (sample->count > 0)
        g_free(sample->keys[--sample->count]);
}

bool sample_check(const struct sample *sample, struct store *store, GError **error)
{
    struct store_lookup lookups[SAMPLE_MAX];
    int failure = 0;

    if (sample->count == 0)
        return true;
    for (size_t i = 0; i < sample->count; i++)
        lookups[i] = (struct store_lookup){.key = sample->keys[i]};
    store->calls->stat(store, lookups, sample->count);
    for (size_t i = 0; i < sample->count; i++) {
        if (lookups[i].error)
            failure = lookups[i].error;
        else if (item_matches(&sample->items[i], &lookups[i].item))
            return true;
    }
    if (failure)
        return error_set(error, "the store's keys cannot be read that way: %s",
                         store_strerror(failure));
    return error_set(error, "that leads to another bucket, where the store's keys are missing or "
                            "differ; to copy that one, remove the store and add it anew");
}
