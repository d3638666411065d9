#include "controlplane/replica/own_writes.h"

#include "controlplane/catalog/nodes.h"
#include "controlplane/feed/follower.h"
#include "controlplane/replica/inflow.h"

/*
 * A key that is landing shows by its claim, and one that has landed by its number. All else is
 * rare, and is marked by its hash; a collision only costs another look.
 */
enum {
    MARKS = 4096
};

struct mark {
    uint64_t ended;
    uint64_t landings; /* under way */
};

struct own_writes {
    struct steward *steward;
    uint64_t clock;
    uint64_t marked; /* the sum of the marks' landings */
    struct errand *waiters;
    GSList *under_way; /* of struct touched */
    struct mark marks[MARKS];
};

struct touched {
    GPtrArray *keys;
    GPtrArray *marks;
    GHashTable *files;
    GHashTable *above; /* the hashes of the directories that it puts something beneath */
};

struct own_writes *own_writes_new(struct steward *steward)
{
    struct own_writes *writes = g_new0(struct own_writes, 1);

    writes->steward = steward;
    return writes;
}

void own_writes_free(struct own_writes *writes)
{
    g_free(writes);
}

static void mark(struct own_writes *writes, struct touched *touched, uint64_t hash)
{
    g_ptr_array_add(touched->marks, &writes->marks[hash % MARKS]);
    writes->marks[hash % MARKS].landings++;
    writes->marked++;
}

static void forget_change_time(struct catalog *catalog, struct touched *touched, const char *key,
                               uint64_t file)
{
    struct record before = catalog_get(catalog, key);
    struct record after = before;

    if (before.item.type == ITEM_ABSENT || before.item.fingerprint.id != file)
        return;
    g_ptr_array_add(touched->keys, g_strdup(key));
    after.item.fingerprint.changed_ns = 0;
    if (before.item.fingerprint.changed_ns != 0)
        catalog_amend(catalog, key, &before, &after);
}

/* A name that comes or goes moves the ctime of all the others. The look afterwards reads it anew.
 */
static void touch_file(struct own_writes *writes, struct touched *touched, uint64_t file)
{
    struct catalog *catalog = writes->steward->catalog;

    if (!g_hash_table_add(touched->files, GSIZE_TO_POINTER(file)))
        return;
    mark(writes, touched, file);
    catalog_commit(catalog);
    g_autoptr(GPtrArray) names = nodes_names(catalog, file, SIZE_MAX);
    for (guint i = 0; i < names->len; i++)
        forget_change_time(catalog, touched, names->pdata[i], file);
}

void own_writes_note_mode(struct catalog *catalog, uint64_t file, uint32_t file_mode)
{
    catalog_commit(catalog);
    g_autoptr(GPtrArray) names = nodes_names(catalog, file, SIZE_MAX);
    for (guint i = 0; i < names->len; i++) {
        struct record before = catalog_get(catalog, names->pdata[i]);
        struct record after = before;

        after.file_mode = file_mode;
        if (before.item.fingerprint.id == file && before.file_mode != file_mode)
            catalog_amend(catalog, names->pdata[i], &before, &after);
    }
}

/* After a crash the file may have either mode. */
static void forget_mode(struct catalog *catalog, const char *key, const struct store_op *op)
{
    struct record before = catalog_get(catalog, key);
    struct record after = before;

    if (!file_modes_differ(before.file_mode, file_mode_of(op->attributes.mode)))
        return;
    after.file_mode = 0;
    catalog_amend(catalog, key, &before, &after);
    if (before.item.fingerprint.changed_ns == 0)
        own_writes_note_mode(catalog, before.item.fingerprint.id, 0);
}

static bool puts_something(const struct arrival *arrival)
{
    return step_changes_store(arrival->step) && arrival->change.op.kind != STORE_REMOVE;
}

static bool may_displace_directory(const struct arrival *arrival)
{
    return puts_something(arrival) && arrival->change.op.kind != STORE_DIRECTORY;
}

static bool is_being_uprooted(const struct steward *steward, const char *key)
{
    char path[KEY_MAX + 1];

    if (steward->store->is_flat)
        return false;
    g_strlcpy(path, key, sizeof(path));
    while (key_to_parent(path) && path[0] != '\0') {
        const struct arrival *holder = g_hash_table_lookup(steward->inflow->key_holders, path);

        if (holder && holder->is_publishing && may_displace_directory(holder))
            return true;
    }
    return false;
}

/* A key that is logged after its directory was kept aside would pass for one that a user deleted.
 */
static bool must_wait(const struct own_writes *writes, const struct arrival *arrival)
{
    const char *key = arrival->offer.key;

    if (may_displace_directory(arrival)) {
        void *hash = GSIZE_TO_POINTER(key_hash(key));

        for (const GSList *each = writes->under_way; each; each = each->next) {
            if (g_hash_table_contains(((struct touched *)each->data)->above, hash))
                return true;
        }
    }
    return puts_something(arrival) && is_being_uprooted(writes->steward, key);
}

static void note_path(struct touched *touched, const char *key)
{
    char path[KEY_MAX + 1];

    g_strlcpy(path, key, sizeof(path));
    while (key_to_parent(path) &&
           g_hash_table_add(touched->above, GSIZE_TO_POINTER(key_hash(path))))
        continue;
}

static void touch(struct own_writes *writes, struct touched *touched, struct arrival *arrival)
{
    const struct store_op *op = &arrival->change.op;
    bool displaces_directory = op->expected.type == ITEM_DIRECTORY && op->kind != STORE_DIRECTORY;

    arrival->is_publishing = true;
    g_ptr_array_add(touched->keys, g_strdup(op->key));
    if (arrival->keeps_version || (displaces_directory && op->kind != STORE_REMOVE))
        mark(writes, touched, key_hash(op->key));
    if (!step_changes_store(arrival->step))
        return;
    if (puts_something(arrival) && !writes->steward->store->is_flat)
        note_path(touched, op->key);
    /* It may have been given another name since it was judged. */
    if (op->expected.type != ITEM_ABSENT && op->expected.type != ITEM_DIRECTORY &&
        op->expected.fingerprint.changed_ns == 0)
        touch_file(writes, touched, op->expected.fingerprint.id);
    if (op->kind == STORE_LINK ||
        (op->kind == STORE_MOVE && op->link_fingerprint.changed_ns == 0)) {
        touch_file(writes, touched, op->link_fingerprint.id);
        forget_change_time(writes->steward->catalog, touched, op->link_key,
                           op->link_fingerprint.id);
    }
    if (op->kind == STORE_ADOPT || op->kind == STORE_MOVE)
        forget_mode(writes->steward->catalog, op->kind == STORE_MOVE ? op->link_key : op->key, op);
    if (op->kind == STORE_MOVE)
        g_ptr_array_add(touched->keys, g_strdup(op->link_key));
}

struct touched *own_writes_begin(struct own_writes *writes, GPtrArray *arrivals, GPtrArray *later)
{
    struct touched *touched = g_new(struct touched, 1);
    guint kept = 0;

    touched->keys = g_ptr_array_new_full(arrivals->len, g_free);
    touched->marks = g_ptr_array_new();
    touched->files = g_hash_table_new(NULL, NULL);
    touched->above = g_hash_table_new(NULL, NULL);
    writes->under_way = g_slist_prepend(writes->under_way, touched);
    for (guint i = 0; i < arrivals->len; i++) {
        struct arrival *arrival = arrivals->pdata[i];

        if (must_wait(writes, arrival)) {
            g_ptr_array_add(later, arrival);
            continue;
        }
        touch(writes, touched, arrival);
        arrivals->pdata[kept++] = arrival;
    }
    g_ptr_array_set_size(arrivals, (gint)kept);
    return touched;
}

void own_writes_end(struct own_writes *writes, struct touched *touched)
{
    struct errand *next;

    writes->clock += touched->marks->len > 0;
    writes->marked -= touched->marks->len;
    for (guint i = 0; i < touched->marks->len; i++) {
        struct mark *ended = touched->marks->pdata[i];

        ended->landings--;
        ended->ended = writes->clock;
    }
    follower_hint_all(writes->steward->follower, touched->keys);
    writes->under_way = g_slist_remove(writes->under_way, touched);
    g_hash_table_unref(touched->above);
    g_hash_table_unref(touched->files);
    g_ptr_array_unref(touched->marks);
    g_free(touched);
    for (struct errand *errand = g_steal_pointer(&writes->waiters); errand; errand = next) {
        next = errand->next;
        errand->run(errand);
    }
}

void own_writes_await(struct own_writes *writes, struct errand *errand)
{
    errand->next = writes->waiters;
    writes->waiters = errand;
}

uint64_t own_writes_clock(const struct own_writes *writes)
{
    return writes ? writes->clock : 0;
}

static enum hidden hidden_by_mark(const struct own_writes *writes, uint64_t hash, uint64_t since)
{
    const struct mark *found = &writes->marks[hash % MARKS];

    if (found->landings > 0)
        return HIDDEN_STILL;
    return found->ended > since ? HIDDEN_THEN : HIDDEN_NOT;
}

enum hidden own_writes_hide(const struct steward *steward, const char *key,
                            const struct item *found, uint64_t since)
{
    const struct own_writes *writes = steward->own_writes;
    char path[KEY_MAX + 1];

    if (!writes)
        return HIDDEN_NOT;
    const struct arrival *holder = g_hash_table_lookup(steward->inflow->key_holders, key);
    if (holder && holder->is_publishing)
        return HIDDEN_STILL;
    /* The directory may have been made since the file that displaces it was judged. */
    if (found->type == ITEM_ABSENT && is_being_uprooted(steward, key))
        return HIDDEN_STILL;
    if (writes->marked == 0 && writes->clock <= since)
        return HIDDEN_NOT;

    enum hidden hidden = hidden_by_mark(writes, found->fingerprint.id, since);
    g_strlcpy(path, key, sizeof(path));
    do {
        enum hidden here = hidden_by_mark(writes, key_hash(path), since);

        hidden = MAX(hidden, here);
    } while (key_to_parent(path) && path[0] != '\0');
    return hidden;
}
