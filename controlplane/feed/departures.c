#include "controlplane/feed/departures.h"

/*
 * Entries are kept by hash, as a collision only adds doubt. That of a key and an inode holds the
 * serial of the watch that left. That of a key and one of these stands for a fact about the key.
 */
#define SOME_MOVED UINT64_MAX
#define SOME_UNWATCHED (UINT64_MAX - 1)
#define SEVERAL_SERIALS GSIZE_TO_POINTER(G_MAXSIZE)

static void *entry_of(const char *key, uint64_t inode)
{
    uint64_t hash = inode * 0x9e3779b97f4a7c15;

    for (; *key; key++)
        hash = (hash ^ (uint8_t)*key) * 0x100000001b3;
    return GSIZE_TO_POINTER(hash);
}

static void *look_up(const struct departures *departures, const char *key, uint64_t inode)
{
    void *entry = entry_of(key, inode);
    void *found = g_hash_table_lookup(departures->recent, entry);

    return found ? found : g_hash_table_lookup(departures->older, entry);
}

static void add(struct departures *departures, const char *key, uint64_t inode, void *serial)
{
    void *before = look_up(departures, key, inode);

    g_hash_table_insert(departures->recent, entry_of(key, inode),
                        before && before != serial ? SEVERAL_SERIALS : serial);
}

void departures_init(struct departures *departures)
{
    departures->recent = g_hash_table_new(NULL, NULL);
    departures->older = g_hash_table_new(NULL, NULL);
    departures->turned = g_get_monotonic_time();
}

void departures_clear(struct departures *departures)
{
    g_hash_table_unref(departures->recent);
    g_hash_table_unref(departures->older);
}

void departures_note(struct departures *departures, const char *key, const struct watch *watch,
                     bool moved)
{
    if (watch && watch->id)
        add(departures, key, watch->inode, GUINT_TO_POINTER(watch->serial));
    else
        add(departures, key, SOME_UNWATCHED, SEVERAL_SERIALS);
    if (moved)
        add(departures, key, SOME_MOVED, SEVERAL_SERIALS);
}

enum arrival_doubt departures_judge(const struct departures *departures, const char *key,
                                    const struct watch *watch, bool moved)
{
    void *serial = look_up(departures, key, watch->inode);

    if (!serial)
        return look_up(departures, key, SOME_UNWATCHED) ? DOUBT_ENTRIES : DOUBT_NONE;
    /* A directory that was made here may have been blamed for its forerunner's departure. */
    if (look_up(departures, key, SOME_MOVED) &&
        (moved || serial != GUINT_TO_POINTER(watch->serial)))
        return DOUBT_ALL;
    return DOUBT_ENTRIES;
}

bool departures_age(struct departures *departures, int64_t now)
{
    int64_t periods = (now - departures->turned) / G_USEC_PER_SEC / DEPARTURES_KEPT_SECONDS;

    if (periods == 0 && g_hash_table_size(departures->recent) < DEPARTURES_MAX)
        return true;
    if (periods > 1)
        g_hash_table_remove_all(departures->recent);
    g_hash_table_unref(departures->older);
    departures->older = departures->recent;
    departures->recent = g_hash_table_new(NULL, NULL);
    departures->turned = now;
    return periods > 0;
}
