#include "controlplane/store/dir/partials.h"

#include "controlplane/store/dir/moments.h"
#include "controlplane/store/dir/walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    PARTIALS_MAX = 64,
    KEPT_SECONDS = 7 * 24 * 60 * 60,
    NEARLY_FULL_BYTES = 64 << 20, /* left free, or a hundredth of a small disk */
};

struct partials {
    GMutex lock; /* of the list, and of each partial that is not held */
    GPtrArray *all;
    atomic_uint count; /* so that most calls need no lock */
};

typedef bool partial_test(const struct partial *partial, const void *context);

static void partial_free(void *partial)
{
    g_free(((struct partial *)partial)->bookmark.key);
    g_free(partial);
}

struct partials *partials_new(void)
{
    struct partials *partials = g_new0(struct partials, 1);
    g_mutex_init(&partials->lock);
    partials->all = g_ptr_array_new_with_free_func(partial_free);
    return partials;
}

void partials_free(struct partials *partials)
{
    g_ptr_array_unref(partials->all);
    g_mutex_clear(&partials->lock);
    g_free(partials);
}

static struct partial *partial_new(uint64_t serial)
{
    struct partial *partial = g_new0(struct partial, 1);
    snprintf(partial->content.text, sizeof(partial->content.text), "%" PRIx64, serial);
    snprintf(partial->mark.text, sizeof(partial->mark.text), "%" PRIx64 ".mark", serial);
    return partial;
}

/* Frees it if there is no place. */
static bool enlist(struct partials *partials, struct partial *partial)
{
    g_mutex_lock(&partials->lock);
    bool fits = partials->all->len < PARTIALS_MAX;
    if (fits)
        g_ptr_array_add(partials->all, partial);
    partials->count = partials->all->len;
    g_mutex_unlock(&partials->lock);
    if (!fits)
        partial_free(partial);
    return fits;
}

static void forget(struct partials *partials, struct partial *partial)
{
    g_mutex_lock(&partials->lock);
    g_ptr_array_remove(partials->all, partial);
    partials->count = partials->all->len;
    g_mutex_unlock(&partials->lock);
}

/* Of those that are not held, and pass the test if there is one. */
static struct partial *hold_oldest(struct partials *partials, partial_test *test,
                                   const void *context)
{
    struct partial *oldest = NULL;
    if (partials->count == 0)
        return NULL;
    g_mutex_lock(&partials->lock);
    for (guint i = 0; i < partials->all->len; i++) {
        struct partial *partial = partials->all->pdata[i];
        if (!partial->is_held && (!oldest || partial->used < oldest->used) &&
            (!test || test(partial, context)))
            oldest = partial;
    }
    if (oldest)
        oldest->is_held = true;
    g_mutex_unlock(&partials->lock);
    return oldest;
}

int partials_open(struct visit *visit)
{
    return visit->error < 0 ? visit->error
                            : root_find_private(visit->store->holds, &visit->root, ROOT_PARTIAL);
}

int partial_open_content(struct visit *visit, const struct partial *partial, int flags)
{
    int directory = partials_open(visit);
    int fd = directory < 0 ? directory
                           : or_errno(openat(directory, partial->content.text,
                                             flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    node_close(&directory);
    return fd;
}

void partial_let_go(struct visit *visit, struct partial *partial)
{
    g_mutex_lock(&visit->store->partials->lock);
    partial->used = (int64_t)moments_now();
    partial->is_held = false;
    g_mutex_unlock(&visit->store->partials->lock);
}

/* What cannot be removed now is met again by the next load. */
void partial_drop(struct visit *visit, struct partial *partial)
{
    int directory = partials_open(visit);
    if (directory >= 0) {
        node_remove(directory, partial->mark.text);
        node_remove(directory, partial->content.text);
        close(directory);
    }
    forget(visit->store->partials, partial);
}

static void drop_each(struct store *store, partial_test *test, const void *context)
{
    struct partial *partial;
    while ((partial = hold_oldest(dir_store_of(store)->partials, test, context))) {
        struct visit visit;
        visit_begin(&visit, store);
        partial_drop(&visit, partial);
        visit_end(&visit);
    }
}

struct partial *partials_add(struct visit *visit, const struct store_op *op)
{
    struct partials *partials = visit->store->partials;
    struct partial *oldest =
        partials->count < PARTIALS_MAX ? NULL : hold_oldest(partials, NULL, NULL);
    if (oldest)
        partial_drop(visit, oldest);
    struct partial *partial = partial_new(visit->store->serial++);
    partial->bookmark = (struct bookmark){g_strdup(op->key), op->edition, op->attributes.size,
                                          .sparse = op->attributes.sparse};
    partial->is_held = true;
    return enlist(partials, partial) ? partial : NULL;
}

static bool is_of_edition(const struct partial *partial, const void *context)
{
    const struct store_op *op = context;
    return edition_compare(&partial->bookmark.edition, &op->edition) == 0 &&
           strcmp(partial->bookmark.key, op->key) == 0;
}

/* Another master may have the same content with other holes. */
struct partial *partials_find(struct visit *visit, const struct store_op *op)
{
    struct partial *partial = hold_oldest(visit->store->partials, is_of_edition, op);
    if (!partial || (partial->bookmark.size == op->attributes.size &&
                     partial->bookmark.sparse == op->attributes.sparse))
        return partial;
    partial_drop(visit, partial);
    return NULL;
}

struct supersession {
    const char *key;
    const struct edition *edition;
    bool also_equal;
};

static bool is_superseded(const struct partial *partial, const void *context)
{
    const struct supersession *by = context;
    int order = edition_compare(&partial->bookmark.edition, by->edition);
    return (order < 0 || (order == 0 && by->also_equal)) &&
           strcmp(partial->bookmark.key, by->key) == 0;
}

void dir_drop_partials(struct store *store, const char *key, const struct edition *edition,
                       bool also_equal)
{
    drop_each(store, is_superseded, &(struct supersession){key, edition, also_equal});
}

static uint64_t idle_bytes(struct partials *partials)
{
    uint64_t bytes = 0;
    g_mutex_lock(&partials->lock);
    for (guint i = 0; i < partials->all->len; i++) {
        const struct partial *partial = partials->all->pdata[i];
        bytes += partial->is_held ? 0 : partial->disk_bytes;
    }
    g_mutex_unlock(&partials->lock);
    return bytes;
}

uint64_t partials_make_room(struct visit *visit, uint64_t bytes)
{
    struct partials *partials = visit->store->partials;
    struct partial *oldest;
    uint64_t freed = 0;
    if (idle_bytes(partials) < bytes)
        return 0;
    while (freed < bytes && (oldest = hold_oldest(partials, NULL, NULL))) {
        freed += oldest->disk_bytes;
        partial_drop(visit, oldest);
    }
    return freed;
}

void partials_give_way(struct store *store)
{
    drop_each(store, NULL, NULL);
}

/* A time far ahead is from a clock that was wrong. */
static bool has_expired(const struct partial *partial, const void *unused)
{
    (void)unused;
    return ABS((int64_t)moments_now() - partial->used) > KEPT_SECONDS;
}

static bool is_nearly_full(struct store *store)
{
    struct visit visit;
    struct statfs disk;
    bool is_known = visit_begin(&visit, store) == 0 && fstatfs(visit.root.fd, &disk) == 0;
    visit_end(&visit);
    return is_known && disk.f_bavail < disk.f_blocks / 100 &&
           disk.f_bavail * disk.f_frsize < NEARLY_FULL_BYTES;
}

void partials_expire(struct store *store)
{
    if (dir_store_of(store)->partials->count > 0)
        drop_each(store, is_nearly_full(store) ? NULL : has_expired, NULL);
}

struct loading {
    struct partials *partials;
    int directory;
    GHashTable *kept; /* names */
};

static bool read_partial(int directory, struct partial *partial)
{
    struct statx content;
    struct statx mark;
    if (node_look(directory, partial->content.text, &content) < 0 || !S_ISREG(content.stx_mode) ||
        node_look(directory, partial->mark.text, &mark) < 0 || !S_ISREG(mark.stx_mode))
        return false;
    partial->disk_bytes = content.stx_blocks * S_BLKSIZE;
    partial->used = mark.stx_mtime.tv_sec;
    return !has_expired(partial, NULL) &&
           bookmark_read(directory, partial->mark.text, &partial->bookmark);
}

static int load_one(void *context, const char *name)
{
    struct loading *loading = context;
    struct partial *partial = partial_new(g_ascii_strtoull(name, NULL, 16));
    struct partial_name content = partial->content;
    if (strcmp(name, partial->mark.text) != 0 || !read_partial(loading->directory, partial)) {
        partial_free(partial);
    } else if (enlist(loading->partials, partial)) {
        g_hash_table_add(loading->kept, g_strdup(name));
        g_hash_table_add(loading->kept, g_strdup(content.text));
    }
    return 0;
}

static int remove_unless_kept(void *context, const char *name)
{
    const struct loading *loading = context;
    if (!g_hash_table_contains(loading->kept, name))
        node_remove(loading->directory, name);
    return 0;
}

void partials_load(struct visit *visit)
{
    struct loading loading = {visit->store->partials, .directory = partials_open(visit)};
    struct partial *known;
    while ((known = hold_oldest(loading.partials, NULL, NULL)))
        forget(loading.partials, known);
    if (loading.directory < 0)
        return;
    loading.kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (walk_names(NULL, loading.directory, load_one, &loading) == 0)
        walk_names(NULL, loading.directory, remove_unless_kept, &loading);
    g_hash_table_unref(loading.kept);
    close(loading.directory);
}
