/* Putting a replica in order after a crash. */
#include "controlplane/store/dir/aside.h"
#include "controlplane/store/dir/journal.h"
#include "controlplane/store/dir/move.h"
#include "controlplane/store/dir/partials.h"
#include "controlplane/store/dir/remote.h"
#include "controlplane/store/dir/steady.h"
#include "controlplane/store/dir/sync.h"
#include "controlplane/store/dir/walk.h"

#include <string.h>
#include <unistd.h>

enum {
    COMPARE_STEP = 256 * 1024,
};

/* A key at which an op may have displaced something. */
struct claim {
    struct store_op *op;
    char key[];
};

struct recovery {
    struct visit visit;
    GHashTable *claims; /* by label */
    bool put_away;      /* something, which must be made durable */
};

static void add_claim(GHashTable *claims, struct store_op *op, size_t length, bool own_key)
{
    struct claim *claim = g_malloc0(sizeof(*claim) + length + 1);
    claim->op = op;
    memcpy(claim->key, op->key, length);
    char *label = swap_label(claim->key);
    if (own_key || !g_hash_table_contains(claims, label)) {
        g_hash_table_replace(claims, label, claim);
        return;
    }
    g_free(label);
    g_free(claim);
}

static GHashTable *collect_claims(struct store_op *const *ops, size_t count)
{
    GHashTable *claims = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (size_t i = 0; i < count; i++) {
        const char *key = ops[i]->key;
        if (ops[i]->error != 0 || !key_is_valid(key))
            continue;
        add_claim(claims, ops[i], strlen(key), true);
        for (const char *slash = strchr(key, '/'); slash; slash = strchr(slash + 1, '/'))
            add_claim(claims, ops[i], slash - key, false);
    }
    return claims;
}

/* Takes `path`. */
static void report_kept(const struct claim *claim, char *path)
{
    if (claim && path) {
        g_free(claim->op->kept_as);
        claim->op->kept_as = path;
    } else {
        g_free(path);
    }
}

static int read_note(void *context, const char *name)
{
    struct recovery *recovery = context;
    const char *label = aside_note_label(name);
    const struct claim *claim = label ? g_hash_table_lookup(recovery->claims, label) : NULL;
    if (claim)
        report_kept(claim, aside_read_note(&recovery->visit, name, claim->key));
    return 0;
}

static int finish_swap(void *context, const char *name)
{
    struct recovery *recovery = context;
    struct swap swap;
    if (!swap_parse(name, &swap))
        return 0;
    const struct claim *claim = g_hash_table_lookup(recovery->claims, swap.label);
    g_autofree char *key = claim ? g_strdup(claim->key) : swap_key_of_label(swap.label);
    struct kept kept = {0};
    int result = swap_recover(&recovery->visit, &swap, key ? key : "unknown", &kept);
    report_kept(claim, kept.path);
    g_free(kept.note);
    recovery->put_away = true;
    return result == -ENOENT ? 0 : result;
}

static int remove_litter(void *context, const char *name)
{
    struct recovery *recovery = context;
    struct swap swap;
    if (swap_parse(name, &swap))
        return 0;
    /* A directory with anything in it is not ours. */
    int result = node_remove(recovery->visit.staging, name);
    return result == -ENOENT || result == -ENOTEMPTY ? 0 : result;
}

static int for_each_staged_name(struct recovery *recovery, name_handler *handle)
{
    return walk_names(NULL, recovery->visit.staging, handle, recovery);
}

/* Swaps are judged by what else is in staging, so the litter goes last. */
static int empty_staging(struct recovery *recovery)
{
    int result = visit_staging(&recovery->visit);
    if (result >= 0)
        result = for_each_staged_name(recovery, read_note);
    if (result == 0)
        result = for_each_staged_name(recovery, finish_swap);
    if (result == 0 && recovery->put_away)
        result = sync_everything(&recovery->visit);
    recovery->put_away = false;
    return result < 0 ? result : for_each_staged_name(recovery, remove_litter);
}

static int empty_every_shard(struct recovery *recovery)
{
    struct visit *visit = &recovery->visit;
    int result = empty_staging(recovery);
    int shards =
        result < 0 ? -ENOENT : root_find_private(visit->store->holds, &visit->root, ROOT_SHARDS);
    if (shards < 0)
        return shards == -ENOENT ? result : shards;
    uint64_t present = 0;
    result = remote_list_shards(shards, &present);
    close(shards);
    for (unsigned shard = 1; shard <= REMOTE_SHARDS && result == 0; shard++) {
        visit_use_shard(visit, shard);
        if (present >> (shard - 1) & 1)
            result = empty_staging(recovery);
    }
    visit_use_shard(visit, 0);
    return result;
}

static bool have_same_bytes(int left, int right, uint64_t size)
{
    uint8_t *data = g_malloc(2 * COMPARE_STEP);
    bool same = true;
    for (uint64_t at = 0; same && at < size; at += COMPARE_STEP) {
        size_t length = MIN(size - at, COMPARE_STEP);
        same = node_read(left, data, length, at) == 0 &&
               node_read(right, data + COMPARE_STEP, length, at) == 0 &&
               memcmp(data, data + COMPARE_STEP, length) == 0;
    }
    g_free(data);
    return same;
}

/* Is this the copy that stands in for a link where there can be none? */
static bool is_copy_for_link(struct visit *visit, const struct store_op *op,
                             const struct fingerprint *found)
{
    const struct fingerprint *original = &op->link_fingerprint;
    if (!op->link_key || found->id == op->expected.fingerprint.id ||
        found->size != original->size || found->modified_ns != original->modified_ns)
        return false;
    struct statx state;
    int left = steady_open_file(visit, op->link_key, original, &state);
    int right = steady_open_file(visit, op->key, found, &state);
    bool same = left >= 0 && right >= 0 && have_same_bytes(left, right, found->size);
    node_close(&left);
    node_close(&right);
    return same;
}

static bool is_unwritten(struct fingerprint known, const struct statx *state)
{
    known.changed_ns = 0;
    return node_matches(state, &known);
}

static bool is_unwritten_or_adopted(struct fingerprint known, const struct store_op *op,
                                    const struct statx *state)
{
    if (node_has_time(state, op->attributes.modified))
        known.modified_ns = node_fingerprint(state).modified_ns;
    return is_unwritten(known, state);
}

static bool took_effect(struct visit *visit, struct store_op *op, const struct statx *state)
{
    struct fingerprint found = node_fingerprint(state);
    switch (op->kind) {
    case STORE_PUT:
        return node_type(state) == op->landed.type && is_unwritten(op->landed.fingerprint, state);
    case STORE_LINK:
        if (is_unwritten(op->link_fingerprint, state))
            return true;
        if (!is_copy_for_link(visit, op, &found))
            return false;
        op->dropped |= 1U << DROPPED_HARD_LINK;
        return true;
    case STORE_ADOPT:
        return node_type(state) == op->expected.type &&
               is_unwritten_or_adopted(op->expected.fingerprint, op, state);
    case STORE_MOVE:
        return is_unwritten_or_adopted(op->link_fingerprint, op, state);
    default:
        return false;
    }
}

/* It will be compared again, and pages that a failed sync left must not pass for the disk's. */
static void forget_cached_content(struct visit *visit, const char *key)
{
    int fd = node_open_to_read(visit->parent, visit_name(key), 0, true);
    if (fd >= 0)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    node_close(&fd);
}

static int judge(struct visit *visit, struct store_op *op)
{
    struct statx state;
    int result = op->kind == STORE_MOVE ? move_recover(visit, op) : 0;
    if (result == 0)
        result = visit_look(visit, op->key, &state);
    if (op->kind == STORE_REMOVE && visit_found_nothing(result)) {
        op->landed = (struct item){.type = ITEM_ABSENT};
        return 0;
    }
    if (result == 0 && op->kind == STORE_ADOPT && S_ISREG(state.stx_mode))
        forget_cached_content(visit, op->key);
    if (result != 0 || !took_effect(visit, op, &state))
        return store_error_may_pass(result) ? result : -ECANCELED;
    op->landed = node_item(&state, &visit->root.state);
    /* A chmod since the crash must still show as a change. */
    if ((op->kind == STORE_PUT || op->kind == STORE_MOVE) && op->dropped == 0 &&
        !S_ISLNK(state.stx_mode) && (state.stx_mode & ALLPERMS) != op->attributes.mode)
        op->landed.fingerprint.changed_ns = NEVER_CHANGED_AT;
    return 0;
}

int dir_recover(struct store *store, struct store_op *const *ops, size_t count)
{
    struct recovery recovery = {.claims = collect_claims(ops, count)};
    visit_begin(&recovery.visit, store);
    int result = recovery.visit.error;
    if (result == 0 && dir_store_of(store)->accepting) {
        /* A journal that cannot be used fails each commit, which says why. */
        journal_reload(&recovery.visit);
        partials_load(&recovery.visit);
        result = empty_every_shard(&recovery);
        dir_store_of(store)->oldest_history = 0;
    }
    for (size_t i = 0; i < count && result == 0; i++) {
        if (ops[i]->error == 0)
            ops[i]->error = judge(&recovery.visit, ops[i]);
        /* What could not be looked at may have landed. */
        if (store_error_is_shortage(ops[i]->error))
            result = ops[i]->error;
    }
    visit_end(&recovery.visit);
    g_hash_table_unref(recovery.claims);
    return result;
}

static int restore(struct visit *visit, const char *key, uint32_t mode, struct timespec modified)
{
    int fd = visit->store->accepting ? visit_open_directory(visit, key) : -EROFS;
    if (fd < 0)
        return fd;
    struct hold hold = {0};
    int result = hold_take(visit->store->holds, &hold, fd, 0);
    if (result == 0)
        result = hold_restore(&hold, mode, modified);
    hold_release(&hold);
    close(fd);
    if (result > 0)
        result = sync_directory(visit, key);
    return result > 0 ? sync_everything(visit) : result;
}

int dir_restore_directory(struct store *store, const char *key, uint32_t mode,
                          struct timespec modified)
{
    struct visit visit;
    visit_begin(&visit, store);
    int result = restore(&visit, key, mode, modified);
    visit_end(&visit);
    return result;
}
