#include "controlplane/feed/debouncer.h"

#include "controlplane/store/item.h"

#include <string.h>
#include <sys/stat.h>

struct wait {
    int64_t since;
    int64_t due;
    GSequenceIter *turn;
    char key[];
};

struct debouncer {
    char *location;
    GTree *waits;        /* by key, so that those of a directory lie together */
    GSequence *schedule; /* the same, by `due` */
    GPtrArray *keys;     /* the array being filled; NULL where a key gave way to a rename */
    GHashTable *places;  /* each of those keys to its index, or to IN_RENAME */
    GQueue filled;
};

#define IN_RENAME GUINT_TO_POINTER(G_MAXUINT)

static int by_key(const void *one, const void *other, void *unused)
{
    (void)unused;
    return strcmp(one, other);
}

static int by_due(const void *one, const void *other, void *unused)
{
    int64_t first = ((const struct wait *)one)->due;
    int64_t second = ((const struct wait *)other)->due;

    (void)unused;
    return (first > second) - (first < second);
}

struct debouncer *debouncer_new(const char *location)
{
    struct debouncer *debouncer = g_new0(struct debouncer, 1);

    debouncer->location = g_strdup(location);
    debouncer->waits = g_tree_new_full(by_key, NULL, NULL, g_free);
    debouncer->schedule = g_sequence_new(NULL);
    debouncer->keys = g_ptr_array_new_with_free_func(g_free);
    debouncer->places = g_hash_table_new(g_str_hash, g_str_equal);
    return debouncer;
}

void debouncer_free(struct debouncer *debouncer)
{
    g_queue_clear_full(&debouncer->filled, (GDestroyNotify)g_ptr_array_unref);
    g_hash_table_unref(debouncer->places);
    g_ptr_array_unref(debouncer->keys);
    g_sequence_free(debouncer->schedule);
    g_tree_unref(debouncer->waits);
    g_free(debouncer->location);
    g_free(debouncer);
}

static void close_array(struct debouncer *debouncer)
{
    GPtrArray *keys = debouncer->keys;
    guint kept = 0;

    for (guint i = 0; i < keys->len; i++) {
        char *key = g_steal_pointer(&keys->pdata[i]);
        if (key)
            keys->pdata[kept++] = key;
    }
    g_ptr_array_set_size(keys, (int)kept);
    g_queue_push_tail(&debouncer->filled, keys);
    g_hash_table_remove_all(debouncer->places);
    debouncer->keys = g_ptr_array_new_with_free_func(g_free);
}

static void append(struct debouncer *debouncer, const char *key, void *place)
{
    char *copy = g_strdup(key);

    g_hash_table_insert(debouncer->places, copy, place);
    g_ptr_array_add(debouncer->keys, copy);
}

/* `key` may be the wait's own. */
static void end_wait(struct debouncer *debouncer, const char *key)
{
    struct wait *wait = g_tree_lookup(debouncer->waits, key);

    if (!wait)
        return;
    g_sequence_remove(wait->turn);
    g_tree_remove(debouncer->waits, key);
}

void debouncer_hint(struct debouncer *debouncer, const char *key)
{
    if (!g_hash_table_contains(debouncer->places, key))
        append(debouncer, key, GUINT_TO_POINTER(debouncer->keys->len));
    end_wait(debouncer, key);
}

static void append_renamed(struct debouncer *debouncer, const char *key)
{
    void *place;

    if (g_hash_table_steal_extended(debouncer->places, key, NULL, &place))
        g_free(g_steal_pointer(&debouncer->keys->pdata[GPOINTER_TO_UINT(place)]));
    append(debouncer, key, IN_RENAME);
    end_wait(debouncer, key);
}

void debouncer_rename(struct debouncer *debouncer, const char *from, const char *to)
{
    if (strcmp(from, to) == 0) {
        debouncer_hint(debouncer, to);
        return;
    }
    if (g_hash_table_lookup(debouncer->places, from) == IN_RENAME ||
        g_hash_table_lookup(debouncer->places, to) == IN_RENAME)
        close_array(debouncer);
    append_renamed(debouncer, to);
    append_renamed(debouncer, from);
}

void debouncer_move_beneath(struct debouncer *debouncer, const char *from, const char *to)
{
    g_autofree char *prefix = g_strconcat(from, "/", NULL);

    for (;;) {
        GTreeNode *node = g_tree_lower_bound(debouncer->waits, prefix);
        if (!node || !g_str_has_prefix(g_tree_node_key(node), prefix))
            return;

        const char *key = g_tree_node_key(node);
        g_autofree char *moved = g_strconcat(to, key + strlen(from), NULL);
        end_wait(debouncer, key);
        if (strlen(moved) <= KEY_MAX)
            debouncer_hint(debouncer, moved);
    }
}

bool debouncer_is_waiting(const struct debouncer *debouncer, const char *key)
{
    return g_tree_lookup(debouncer->waits, key) != NULL;
}

static void begin_wait(struct debouncer *debouncer, const char *key, int64_t now, int64_t length)
{
    struct wait *wait = g_tree_lookup(debouncer->waits, key);

    /* A key that is yet to be handed over will be looked at after this change. */
    if (wait || g_hash_table_contains(debouncer->places, key))
        return;
    if (g_tree_nnodes(debouncer->waits) >= DEBOUNCE_WAITS_MAX) {
        debouncer_hint(debouncer, key);
        return;
    }

    size_t size = strlen(key) + 1;
    wait = g_malloc(sizeof(*wait) + size);
    wait->since = now;
    wait->due = now + length;
    memcpy(wait->key, key, size);
    wait->turn = g_sequence_insert_sorted(debouncer->schedule, wait, by_due, NULL);
    g_tree_insert(debouncer->waits, wait->key, wait);
}

void debouncer_entries_changed(struct debouncer *debouncer, const char *directory, int64_t now)
{
    begin_wait(debouncer, directory, now, DEBOUNCE_ENTRIES);
}

void debouncer_created(struct debouncer *debouncer, const char *key, int64_t now)
{
    begin_wait(debouncer, key, now, DEBOUNCE_CREATE);
}

void debouncer_written(struct debouncer *debouncer, const char *key, int64_t now)
{
    begin_wait(debouncer, key, now, DEBOUNCE_WRITE);
}

static struct wait *next_wait(const struct debouncer *debouncer)
{
    GSequenceIter *first = g_sequence_get_begin_iter(debouncer->schedule);

    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

int64_t debouncer_due(const struct debouncer *debouncer)
{
    const struct wait *wait = next_wait(debouncer);

    return wait ? wait->due : INT64_MAX;
}

/* A large file that is being written waits in proportion to what sending it would cost. */
static int64_t due_by_size(const struct debouncer *debouncer, const struct wait *wait)
{
    if (wait->due - wait->since < DEBOUNCE_WRITE)
        return wait->due;

    g_autofree char *path = g_build_filename(debouncer->location, wait->key, NULL);
    struct stat state;
    if (lstat(path, &state) < 0)
        return wait->due;
    return wait->since + MIN(state.st_size / DEBOUNCE_BYTES_PER_MICROSECOND, DEBOUNCE_WRITE_MAX);
}

void debouncer_expire(struct debouncer *debouncer, int64_t now)
{
    for (struct wait *wait; (wait = next_wait(debouncer)) && wait->due <= now;) {
        if (now != INT64_MAX)
            wait->due = due_by_size(debouncer, wait);
        if (wait->due > now)
            g_sequence_sort_changed(wait->turn, by_due, NULL);
        else
            debouncer_hint(debouncer, wait->key);
    }
}

bool debouncer_has_hints(const struct debouncer *debouncer)
{
    return debouncer->keys->len > 0;
}

GQueue debouncer_take(struct debouncer *debouncer)
{
    if (debouncer_has_hints(debouncer))
        close_array(debouncer);

    GQueue filled = debouncer->filled;
    g_queue_init(&debouncer->filled);
    return filled;
}
