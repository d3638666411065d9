#include "controlplane/feed/fresh_names.h"

#include "dataplane/checksum.h"

#include <string.h>

enum {
    KEPT_MICROSECONDS = 2 * G_USEC_PER_SEC, /* at least; and at most twice that */
    MADE = 1,
    WRITTEN = 2,
};

static void *entry_of(const char *key)
{
    return GSIZE_TO_POINTER(checksum(0, key, strlen(key)));
}

/* Returns what was known of the name, or 0. */
static unsigned take(struct fresh_names *names, const char *key)
{
    void *state = NULL;

    if (key && !g_hash_table_steal_extended(names->recent, entry_of(key), NULL, &state))
        g_hash_table_steal_extended(names->older, entry_of(key), NULL, &state);
    return GPOINTER_TO_UINT(state);
}

static void put(struct fresh_names *names, const char *key, unsigned state)
{
    g_hash_table_insert(names->recent, entry_of(key), GUINT_TO_POINTER(state));
}

void fresh_names_init(struct fresh_names *names)
{
    *names =
        (struct fresh_names){g_hash_table_new(NULL, NULL), .older = g_hash_table_new(NULL, NULL)};
}

void fresh_names_clear(struct fresh_names *names)
{
    g_hash_table_unref(names->recent);
    g_hash_table_unref(names->older);
}

void fresh_names_age(struct fresh_names *names, int64_t now)
{
    if (now - names->turned < KEPT_MICROSECONDS)
        return;
    if (now - names->turned >= 2L * KEPT_MICROSECONDS)
        g_hash_table_remove_all(names->recent);
    g_hash_table_unref(names->older);
    names->older = names->recent;
    names->recent = g_hash_table_new(NULL, NULL);
    names->turned = now;
}

void fresh_names_made(struct fresh_names *names, const char *key)
{
    put(names, key, MADE);
}

void fresh_names_written(struct fresh_names *names, const char *key)
{
    if (take(names, key) != 0)
        put(names, key, WRITTEN);
}

void fresh_names_seen(struct fresh_names *names, const char *key)
{
    take(names, key);
}

void fresh_names_moved(struct fresh_names *names, const char *from, const char *to)
{
    unsigned state = from ? take(names, from) : MADE;
    unsigned gone = to ? take(names, to) : state;

    names->doubts += gone == WRITTEN;
    names->stirs += gone == MADE;
    if (to && state != 0)
        put(names, to, state);
}

void fresh_names_directory_left(struct fresh_names *names)
{
    names->doubts += g_hash_table_size(names->recent) + g_hash_table_size(names->older) > 0;
}
