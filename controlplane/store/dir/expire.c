/* Dropping the history that is older than what is kept. */
#include "controlplane/store/dir/aside.h"
#include "controlplane/store/dir/beneath.h"
#include "controlplane/store/dir/journal.h"
#include "controlplane/store/dir/moments.h"
#include "controlplane/store/dir/partials.h"
#include "controlplane/store/dir/walk.h"

#include <unistd.h>

enum {
    DELETED_KEPT_SECONDS = 24 * 60 * 60,
    REMOVALS_A_CALL = 4096,
    MORE_IS_LEFT = 1,
};

struct expiry {
    struct visit visit;
    uint64_t horizon; /* what is from before this goes */
    uint64_t oldest;  /* of what stays */
    size_t removals;
    int failure; /* the first; one folder that will not go holds back no other */
    int directory;
    GPtrArray *directories; /* in the folder at hand, parents first */
};

static int remove_name(struct expiry *expiry, int directory, const char *name)
{
    int result = node_remove(directory, name);
    if (result < 0 && result != -ENOENT && expiry->failure == 0)
        expiry->failure = result;
    return result == 0 && ++expiry->removals >= REMOVALS_A_CALL ? MORE_IS_LEFT : 0;
}

static int remove_entry(void *context, const struct walk_entry *entry)
{
    struct expiry *expiry = context;
    if (!S_ISDIR(entry->state.stx_mode))
        return remove_name(expiry, entry->directory, entry->name);
    g_ptr_array_add(expiry->directories, g_strdup(entry->path));
    return 0;
}

/* Removes the directories that have become empty even if it stops early, so no call meets them
 * again. */
static int empty_folder(struct expiry *expiry, int folder)
{
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
    expiry->directories = directories;
    int result = walk_tree(NULL, folder, "", remove_entry, expiry);
    for (size_t i = directories->len; i-- > 0;) {
        const char *path = directories->pdata[i];
        g_autofree char *parent_path = g_path_get_dirname(path);
        int parent = beneath_open(NULL, folder, parent_path);
        expiry->removals += unlinkat(parent, visit_name(path), AT_REMOVEDIR) == 0;
        node_close(&parent);
    }
    return result;
}

static int expire_folder(void *context, const char *name)
{
    struct expiry *expiry = context;
    uint64_t time;
    if (!aside_folder_time(name, &time))
        return 0;
    if (time >= expiry->horizon) {
        expiry->oldest = MIN(expiry->oldest, time);
        return 0;
    }
    int folder = beneath_open(NULL, expiry->directory, name);
    int result = folder < 0 ? 0 : empty_folder(expiry, folder);
    node_close(&folder);
    return result == MORE_IS_LEFT ? result : remove_name(expiry, expiry->directory, name);
}

static int expire_folders(struct expiry *expiry)
{
    return walk_names(NULL, expiry->directory, expire_folder, expiry);
}

static int expire_copy(void *context, const char *name)
{
    struct expiry *expiry = context;
    struct gate *gate = expiry->visit.store->journal->gate;
    struct statx state;
    if (node_look(expiry->directory, name, &state) < 0 || state.stx_nlink > 1)
        return 0;
    /* A commit may be about to give it a name in the history again. */
    pthread_rwlock_wrlock(&gate->landing);
    bool unused = node_look(expiry->directory, name, &state) == 0 && state.stx_nlink == 1;
    int result = unused ? remove_name(expiry, expiry->directory, name) : 0;
    pthread_rwlock_unlock(&gate->landing);
    return result;
}

static int expire_copies(struct expiry *expiry)
{
    return walk_names(NULL, expiry->directory, expire_copy, expiry);
}

static int expire_logs(struct expiry *expiry)
{
    g_autoptr(GArray) logs = g_array_new(false, false, sizeof(uint64_t));
    int result = journal_list(expiry->directory, logs);
    for (size_t i = 0; i < logs->len && result == 0; i++) {
        uint64_t moment = g_array_index(logs, uint64_t, i);
        if (moment < expiry->horizon)
            result = journal_remove_log(expiry->directory, moment);
        else
            expiry->oldest = MIN(expiry->oldest, moment);
    }
    return result;
}

static int expire_in(struct expiry *expiry, const char *area, int (*expire)(struct expiry *))
{
    expiry->directory = root_find_private(expiry->visit.store->holds, &expiry->visit.root, area);
    if (expiry->directory < 0)
        return expiry->directory == -ENOENT ? 0 : expiry->directory;
    int result = expire(expiry);
    close(expiry->directory);
    return result;
}

/* The caller holds `landing`. */
static uint64_t horizon_of(const struct dir_store *store)
{
    return moments_horizon(store->journal->moments,
                           store->keep_seconds ? store->keep_seconds : DELETED_KEPT_SECONDS);
}

static int expire(struct expiry *expiry)
{
    struct dir_store *store = expiry->visit.store;
    int result = journal_enter(&expiry->visit);
    if (result < 0)
        return result;
    expiry->horizon = horizon_of(store);
    /* Nothing that comes later is filed under an earlier time than this. */
    expiry->oldest = store->journal->moment ? store->journal->moment : moments_now() - 1;
    journal_leave(store->journal);
    /* A restore that starts from here on refuses what is about to go. */
    if (store->journal->gate->restores > 0)
        return 0;
    result = journal_forget_before(&expiry->visit, expiry->horizon);
    if (result == 0)
        result = expire_in(expiry, ROOT_JOURNAL, expire_logs);
    if (result == 0)
        result = expire_in(expiry, ROOT_HISTORY, expire_folders);
    if (result == 0)
        result = expire_in(expiry, ROOT_LINKED, expire_copies);
    if (result == 0 && expiry->failure == 0)
        store->oldest_history = expiry->oldest;
    return result == 0 ? expiry->failure : result;
}

static bool is_due(const struct dir_store *store)
{
    pthread_rwlock_rdlock(&store->journal->gate->landing);
    bool due = !store->journal->loaded || store->oldest_history < horizon_of(store);
    pthread_rwlock_unlock(&store->journal->gate->landing);
    return due;
}

int dir_expire(struct store *store)
{
    partials_expire(store);
    if (!dir_store_of(store)->accepting || !is_due(dir_store_of(store)))
        return 0;
    struct expiry expiry = {0};
    visit_begin(&expiry.visit, store);
    int result = expire(&expiry);
    visit_end(&expiry.visit);
    return result;
}
