#include "controlplane/store/dir/history.h"

#include "controlplane/store/dir/journal.h"
#include "controlplane/store/dir/memo.h"
#include "controlplane/store/dir/moments.h"
#include "controlplane/store/dir/stage.h"
#include "controlplane/store/dir/staged.h"
#include "controlplane/store/dir/walk.h"

#include <string.h>

struct noting {
    struct visit *visit;
    struct journal *journal;
    GByteArray *memos;
    GHashTable *keys;     /* that are among them */
    const char *last_key; /* whose ancestors have all been noted */
};

static bool is_noted(struct noting *noting, const char *key)
{
    if (g_hash_table_contains(noting->keys, key))
        return true;
    g_mutex_lock(&noting->journal->gate->appending);
    bool noted = g_hash_table_contains(noting->journal->noted, key);
    g_mutex_unlock(&noting->journal->gate->appending);
    return noted;
}

/* If another worker changes the key meanwhile, its memo comes first, and the first one counts. */
static int note_key(struct noting *noting, const char *key)
{
    if (is_noted(noting, key))
        return 0;
    g_autofree struct memo *memo = NULL;
    int result = memo_capture(noting->visit, key, &memo);
    if (result < 0)
        return result;
    memo_encode(memo, noting->memos);
    g_hash_table_add(noting->keys, g_strdup(key));
    return 0;
}

/* An op can make any parent, or displace what stands there. */
static int note_path(struct noting *noting, const char *key)
{
    size_t shared = 0;
    while (key[shared] != '\0' && key[shared] == noting->last_key[shared])
        shared++;
    int result = 0;
    for (const char *slash = strchr(key + shared, '/'); slash && result == 0;
         slash = strchr(slash + 1, '/')) {
        g_autofree char *ancestor = g_strndup(key, slash - key);
        result = note_key(noting, ancestor);
    }
    if (result < 0)
        return result;
    noting->last_key = key;
    return note_key(noting, key);
}

static int note_entry(void *noting, const struct walk_entry *entry)
{
    return key_is_valid(entry->path) ? note_key(noting, entry->path) : 0;
}

static int note_displaced_tree(struct noting *noting, const char *key)
{
    struct visit *visit = noting->visit;
    struct statx found;
    int result = visit_look(visit, key, &found);
    if (result < 0 || !S_ISDIR(found.stx_mode))
        return visit_found_nothing(result) ? 0 : result;
    return walk_tree(visit->store->holds, visit->root.fd, key, note_entry, noting);
}

static void note_fresh(struct journal *journal, const struct op_state *state)
{
    if (!state || !state->content.complete)
        return;
    g_mutex_lock(&journal->gate->appending);
    g_hash_table_add(journal->fresh, GSIZE_TO_POINTER(state->content.fingerprint.id));
    g_mutex_unlock(&journal->gate->appending);
}

static int note_op(struct noting *noting, const struct store_op *op)
{
    bool has_source = op->kind == STORE_LINK || op->kind == STORE_MOVE;
    int result = op->kind == STORE_PUT ? 0 : stage_check_op(op);
    if (result == 0)
        result = note_path(noting, op->key);
    if (result == 0 && has_source)
        result = note_path(noting, op->link_key);
    if (result == 0 && (has_source || op->kind == STORE_PUT))
        result = note_displaced_tree(noting, op->key);
    if (result == 0 && op->kind == STORE_MOVE)
        memo_encode(&(struct memo){.kind = MEMO_MOVE,
                                   .key = op->key,
                                   .item.fingerprint = op->link_fingerprint},
                    noting->memos);
    if (op->kind == STORE_PUT)
        note_fresh(noting->journal, op->staged);
    return result;
}

static int note_ops(struct visit *visit, struct store_op *const *ops, size_t count)
{
    g_autoptr(GByteArray) memos = g_byte_array_new();
    g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct noting noting = {visit, visit->store->journal, memos, keys, ""};
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->error == 0)
            ops[i]->error = note_op(&noting, ops[i]);
    }
    visit_leave_parent(visit);
    return journal_append(visit, memos, keys);
}

static int enter_and_note(struct visit *visit, struct store_op *const *ops, size_t count)
{
    struct journal *journal = visit->store->journal;
    int result = journal_enter(visit);
    if (result < 0 || journal->moment == 0)
        return result;
    result = note_ops(visit, ops, count);
    if (result < 0)
        journal_leave(journal);
    return result;
}

int history_begin(struct visit *visit, struct store_op *const *ops, size_t count)
{
    int result = enter_and_note(visit, ops, count);
    if (result != -ENOENT)
        return result;
    /* Somebody has removed the journal or its log, so the history begins anew. */
    result = journal_restart(visit);
    return result < 0 ? result : enter_and_note(visit, ops, count);
}

void history_end(struct visit *visit)
{
    visit->store->journal->gate->commits++;
    journal_leave(visit->store->journal);
}

bool history_needs(struct visit *visit, const struct statx *displaced)
{
    struct journal *journal = visit->store->journal;
    if (journal->moment == 0)
        return false;
    g_mutex_lock(&journal->gate->appending);
    bool fresh = g_hash_table_contains(journal->fresh, GSIZE_TO_POINTER(displaced->stx_ino));
    g_mutex_unlock(&journal->gate->appending);
    return !fresh;
}

uint64_t history_time(const struct visit *visit)
{
    return MAX(moments_now(), visit->store->journal->moment);
}
