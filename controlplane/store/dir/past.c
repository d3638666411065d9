#include "controlplane/store/dir/past.h"

#include "controlplane/store/dir/aside.h"
#include "controlplane/store/dir/beneath.h"
#include "controlplane/store/dir/journal.h"
#include "controlplane/store/dir/moments.h"
#include "controlplane/store/dir/retire.h"
#include "controlplane/store/dir/walk.h"
#include "controlplane/store/xattrs.h"

#include <string.h>
#include <unistd.h>

/* Where a file may be. */
struct place {
    const char *folder; /* from the root; empty for the tree itself */
    const char *key;
};

struct past {
    struct visit *visit;
    struct gate *gate;
    int journal;
    uint64_t moment;

    /* How far the journal has been read. */
    uint64_t log;
    uint64_t previous_log;
    uint64_t offset;
    uint64_t appends;
    uint64_t logs_begun;
    uint64_t cuts;

    GHashTable *by_key;   /* the first memo; owns it */
    GHashTable *by_inode; /* the first memo, under any of its names */
    GHashTable *children; /* by directory: an array of the keys that have memos */
    GHashTable *places;   /* by inode: an array of struct place */
    GStringChunk *text;
    uint64_t indexed_until; /* folders from before this second are among the places */
    uint64_t commits;       /* when they were indexed */
    int failure;            /* of a look, which may have hidden some content */
    struct memo *live;
};

struct indexing {
    struct past *past;
    const char *area;
    const char *folder;
    int directory;
};

struct listing {
    const char *directory;
    GHashTable *keys;
};

static void add_place(struct past *past, uint64_t inode, const char *folder, const char *key)
{
    GArray *places = g_hash_table_lookup(past->places, GSIZE_TO_POINTER(inode));
    if (!places) {
        places = g_array_new(false, false, sizeof(struct place));
        g_hash_table_insert(past->places, GSIZE_TO_POINTER(inode), places);
    }
    const struct place *last =
        places->len ? &g_array_index(places, struct place, places->len - 1) : NULL;
    if (last && strcmp(last->folder, folder) == 0 && strcmp(last->key, key) == 0)
        return;
    struct place place = {g_string_chunk_insert_const(past->text, folder),
                          g_string_chunk_insert(past->text, key)};
    g_array_append_val(places, place);
}

static char *parent_of(const char *key)
{
    const char *slash = strrchr(key, '/');
    return g_strndup(key, slash ? slash - key : 0);
}

static void add_state(struct past *past, struct memo *memo)
{
    g_hash_table_insert(past->by_key, (char *)memo->key, memo);
    void *inode = GSIZE_TO_POINTER(memo->item.fingerprint.id);
    if (memo->item.type == ITEM_ABSENT || memo->key[0] == '\0')
        return;
    if (!g_hash_table_contains(past->by_inode, inode))
        g_hash_table_insert(past->by_inode, inode, memo);
    g_autofree char *parent = parent_of(memo->key);
    GPtrArray *children = g_hash_table_lookup(past->children, parent);
    if (!children) {
        children = g_ptr_array_new();
        g_hash_table_insert(past->children, g_steal_pointer(&parent), children);
    }
    g_ptr_array_add(children, (char *)memo->key);
}

static int take_memo(void *context, struct memo *taken)
{
    struct past *past = context;
    g_autofree struct memo *memo = taken;
    uint64_t id = memo->item.fingerprint.id;
    if (!key_is_valid(memo->key) || !xattrs_are_valid(memo->xattrs))
        return -EUCLEAN;
    if (memo->kind == MEMO_BEGIN)
        return id >= past->moment && id > past->previous_log ? -ENOLINK : 0;
    if (memo->kind == MEMO_MOVE)
        add_place(past, id, "", memo->key);
    else if (!g_hash_table_contains(past->by_key, memo->key))
        add_state(past, g_steal_pointer(&memo));
    return 0;
}

/* Only the last log can have been cut short. */
static int read_log(struct past *past, bool is_last)
{
    struct statx state;
    int fd = journal_open_log(past->journal, past->log, O_RDONLY);
    if (fd < 0)
        return fd;
    g_mutex_lock(&past->gate->appending);
    int result = node_look(fd, "", &state);
    g_mutex_unlock(&past->gate->appending);
    if (result == 0)
        result = memo_read_log(fd, &past->offset, state.stx_size, take_memo, past);
    close(fd);
    return result == 0 && !is_last && past->offset < state.stx_size ? -EUCLEAN : result;
}

static int read_logs(struct past *past)
{
    g_autoptr(GArray) logs = g_array_new(false, false, sizeof(uint64_t));
    past->logs_begun = past->gate->logs_begun;
    int result = journal_list(past->journal, logs);
    for (size_t i = 0; i < logs->len && result == 0; i++) {
        uint64_t log = g_array_index(logs, uint64_t, i);
        if (log < MAX(past->moment, past->log))
            continue;
        if (log > past->log) {
            past->previous_log = past->log;
            past->log = log;
            past->offset = 0;
        }
        result = read_log(past, i + 1 == logs->len);
    }
    return result;
}

static int catch_up(struct past *past)
{
    uint64_t appends = past->gate->appends;
    if (appends == past->appends)
        return 0;
    past->appends = appends;
    uint64_t cuts = past->gate->cuts;
    if (cuts != past->cuts)
        past->offset = 0;
    past->cuts = cuts;
    return past->log == 0 || past->logs_begun != past->gate->logs_begun ? read_logs(past)
                                                                        : read_log(past, true);
}

static int note_failure(struct past *past, int result)
{
    if (store_error_may_pass(result))
        past->failure = result;
    return result;
}

static int index_entry(void *context, const struct walk_entry *entry)
{
    const struct indexing *indexing = context;
    if (S_ISREG(entry->state.stx_mode))
        add_place(indexing->past, entry->state.stx_ino, indexing->folder, entry->path);
    return 0;
}

static int index_folder(void *context, const char *name)
{
    struct indexing *indexing = context;
    uint64_t time;
    if (!aside_folder_time(name, &time) || time < indexing->past->indexed_until)
        return 0;
    g_autofree char *path = g_strconcat(KEY_RESERVED "/", indexing->area, "/", name, NULL);
    indexing->folder = path;
    struct holds *holds = indexing->past->visit->store->holds;
    int folder = beneath_open(holds, indexing->directory, name);
    /* Content that cannot be reached is reported with the key that needs it. */
    note_failure(indexing->past,
                 folder < 0 ? folder : walk_tree(holds, folder, "", index_entry, indexing));
    node_close(&folder);
    return 0;
}

/* No commit that began before `now` is still under way. */
static int index_displaced(struct past *past, uint64_t now)
{
    static const char *const areas[] = {ROOT_HISTORY, ROOT_CONFLICTS};
    int result = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(areas) && result == 0; i++) {
        struct indexing indexing = {.past = past, .area = areas[i]};
        indexing.directory =
            root_find_private(past->visit->store->holds, &past->visit->root, areas[i]);
        if (indexing.directory != -ENOENT)
            result = indexing.directory < 0
                         ? indexing.directory
                         : walk_names(NULL, indexing.directory, index_folder, &indexing);
        node_close(&indexing.directory);
    }
    past->indexed_until = MAX(now, past->moment);
    return result;
}

int past_open(struct visit *visit, int journal, uint64_t moment, struct past **opened)
{
    struct past *past = g_new(struct past, 1);
    *past = (struct past){
        .visit = visit,
        .gate = visit->store->journal->gate,
        .journal = journal,
        .moment = moment,
        .by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .by_inode = g_hash_table_new(NULL, NULL),
        .children = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                          (GDestroyNotify)g_ptr_array_unref),
        .places = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .text = g_string_chunk_new(KEY_MAX),
        .indexed_until = moment,
    };
    *opened = past;
    /* A commit that began before the moment is part of it. */
    pthread_rwlock_wrlock(&past->gate->landing);
    uint64_t now = moments_now();
    past->commits = past->gate->commits;
    past->appends = past->gate->appends;
    pthread_rwlock_unlock(&past->gate->landing);
    int result = read_logs(past);
    return result < 0 ? result : index_displaced(past, now);
}

void past_close(struct past *past)
{
    if (!past)
        return;
    g_free(past->live);
    g_string_chunk_free(past->text);
    g_hash_table_unref(past->places);
    g_hash_table_unref(past->children);
    g_hash_table_unref(past->by_inode);
    g_hash_table_unref(past->by_key);
    g_free(past);
}

static bool is_same_file(const struct item *left, const struct item *right)
{
    return left->type == right->type && left->fingerprint.id == right->fingerprint.id &&
           left->born_ns == right->born_ns && left->fingerprint.size == right->fingerprint.size;
}

int past_look(struct past *past, const char *key, const struct memo **memo)
{
    g_clear_pointer(&past->live, g_free);
    int looked =
        g_hash_table_contains(past->by_key, key) ? 0 : memo_capture(past->visit, key, &past->live);
    int result = catch_up(past);
    const struct memo *noted = g_hash_table_lookup(past->by_key, key);
    *memo = noted ? noted : past->live;
    if (result < 0 || !*memo)
        return result < 0 ? result : looked;
    /* Its attributes may have been changed earlier, through another of its names. */
    const struct item *item = &(*memo)->item;
    const struct memo *first =
        g_hash_table_lookup(past->by_inode, GSIZE_TO_POINTER(item->fingerprint.id));
    if (first && item->type != ITEM_DIRECTORY && is_same_file(&first->item, item))
        *memo = first;
    return 0;
}

static int add_child(void *context, const char *name)
{
    const struct listing *listing = context;
    g_autofree char *key = key_join(listing->directory, name);
    if (key_is_valid(key))
        g_hash_table_add(listing->keys, g_steal_pointer(&key));
    return 0;
}

int past_list(struct past *past, const char *directory, GHashTable *keys)
{
    int fd = visit_open_directory(past->visit, directory);
    int result = fd < 0 ? fd
                        : walk_names(past->visit->store->holds, fd, add_child,
                                     &(struct listing){directory, keys});
    node_close(&fd);
    if (result == 0 || visit_found_nothing(result))
        result = catch_up(past);
    const GPtrArray *noted = g_hash_table_lookup(past->children, directory);
    for (size_t i = 0; noted && i < noted->len; i++)
        g_hash_table_add(keys, g_strdup(noted->pdata[i]));
    return result;
}

/* -ENOENT unless it is the file; or, where `is_copy`, has its size. */
static int open_if_same(struct past *past, int parent, const char *name, const struct item *file,
                        bool is_copy)
{
    struct statx state;
    /* The look comes first, as merely opening a FIFO or a device has effects. */
    if (note_failure(past, node_look(parent, name, &state)) < 0 || !S_ISREG(state.stx_mode) ||
        (!is_copy && state.stx_ino != file->fingerprint.id))
        return -ENOENT;
    int fd = node_open_to_read(parent, name, 0, true);
    if (fd < 0)
        return visit_found_nothing(fd) ? -ENOENT : fd;
    if (note_failure(past, node_look(fd, "", &state)) == 0) {
        struct item found = node_item(&state, &past->visit->root.state);
        if (is_copy ? state.stx_size == file->fingerprint.size : is_same_file(&found, file))
            return fd;
    }
    close(fd);
    return -ENOENT;
}

static int open_at(struct past *past, struct place place, const struct item *file, bool is_copy)
{
    struct holds *holds = past->visit->store->holds;
    g_autofree char *path = parent_of(place.key);
    int folder = beneath_open(holds, past->visit->root.fd, place.folder);
    int parent = folder < 0 ? folder : beneath_open(holds, folder, path);
    struct hold hold = {0};
    int fd = parent >= 0 && holds_are_needed_for_access(holds)
                 ? hold_take(holds, &hold, parent, S_IXUSR)
                 : parent;
    if (fd >= 0)
        fd = open_if_same(past, parent, visit_name(place.key), file, is_copy);
    hold_release(&hold);
    node_close(&parent);
    node_close(&folder);
    return visit_found_nothing(fd) ? -ENOENT : fd;
}

static int search(struct past *past, const char *key, const struct item *file)
{
    const GArray *places =
        g_hash_table_lookup(past->places, GSIZE_TO_POINTER(file->fingerprint.id));
    /* Most files are where they were, and the look at the key has left its parent open. */
    int parent = visit_enter(past->visit, key);
    int fd = parent < 0 ? -ENOENT : open_if_same(past, parent, visit_name(key), file, false);
    if (fd < 0)
        fd = open_at(past, (struct place){"", key}, file, false);
    for (size_t i = places ? places->len : 0; fd == -ENOENT && i-- > 0;)
        fd = open_at(past, g_array_index(places, struct place, i), file, false);
    if (fd != -ENOENT)
        return fd;
    g_autofree char *copy = retire_copy_name(file);
    return open_at(past, (struct place){KEY_RESERVED "/" ROOT_LINKED, copy}, file, true);
}

int past_open_content(struct past *past, const char *key, const struct item *file)
{
    int fd = search(past, key, file);
    if (fd != -ENOENT)
        return fd;
    /* It has moved since, or is on its way. With landings held up for a moment, it stands still. */
    pthread_rwlock_wrlock(&past->gate->landing);
    int result = catch_up(past);
    if (result == 0 && past->commits != past->gate->commits)
        result = index_displaced(past, moments_now());
    past->commits = past->gate->commits;
    fd = result < 0 ? result : search(past, key, file);
    pthread_rwlock_unlock(&past->gate->landing);
    return fd == -ENOENT && past->failure ? past->failure : fd;
}
