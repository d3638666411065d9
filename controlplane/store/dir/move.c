#include "controlplane/store/dir/move.h"

#include "controlplane/store/dir/adopt.h"
#include "controlplane/store/dir/publish.h"
#include "controlplane/store/dir/stage.h"
#include "controlplane/store/dir/steady.h"

#include <stdio.h>
#include <unistd.h>

static bool holds(struct visit *visit, const char *key, const struct statx *file)
{
    struct statx found;
    return visit_look(visit, key, &found) == 0 && node_is_same(&found, file);
}

/* Or nothing. A look that fails shows neither. */
static bool holds_another(struct visit *visit, const char *key, const struct statx *file)
{
    struct statx found;
    int result = visit_look(visit, key, &found);
    return result == 0 ? !node_is_same(&found, file) : visit_found_nothing(result);
}

/* Gives a descriptor of the old name's parent, held for change, and enters the new one's. */
static int enter_both(struct visit *visit, const struct store_op *op, int *from, struct hold *hold)
{
    int result = visit_enter(visit, op->link_key);
    *from = result < 0 ? result : node_open_path(result, "");
    result = *from < 0 ? *from : hold_take(visit->store->holds, hold, *from, S_IWUSR | S_IXUSR);
    hold->changed_entries = true;
    if (result == 0)
        result = visit_enter(visit, op->key);
    return result < 0 ? result : visit_change_parent(visit);
}

static int rename_from(struct visit *visit, struct store_op *op, int from, const struct statx *file)
{
    const char *old = visit_name(op->link_key);
    const char *new = visit_name(op->key);
    struct statx found;
    struct kept kept = {0};
    int result = visit_look(visit, op->key, &found);
    if (result == 0)
        publish_note_touched(visit, op, &found);
    if (result == -ENOENT)
        result = node_move(from, old, visit->parent, new);
    else if (result == 0 && node_is_same(&found, file))
        result = or_errno(renameat(from, old, visit->parent, new));
    else if (result == 0)
        result = swap_move_over(visit, from, old, op->key, &found, publish_fate(visit, op, &found),
                                &kept);
    publish_note_kept(op, kept);
    /* A user may have put something else at the old name at the last moment. */
    if (result == 0 && holds_another(visit, op->key, file)) {
        node_move(visit->parent, new, from, old);
        return -ESTALE;
    }
    return result;
}

static int take_by_rename(struct visit *visit, struct store_op *op, const struct statx *file)
{
    int from = -1;
    struct hold hold = {0};
    int result = enter_both(visit, op, &from, &hold);
    if (result == 0)
        result = rename_from(visit, op, from, file);
    visit_release(visit, &hold);
    node_close(&from);
    return result;
}

/* For a file that has both names. */
static int drop_old_name(struct visit *visit, struct store_op *op, const struct statx *file)
{
    struct statx old;
    int result = visit_look(visit, op->link_key, &old);
    if (result < 0 || !node_is_same(&old, file))
        return visit_found_nothing(result) ? 0 : result;
    /* Where case is ignored, the two can be spellings of one name. */
    if (old.stx_nlink < 2)
        return holds(visit, op->key, file) ? take_by_rename(visit, op, file) : -ESTALE;
    struct kept kept = {0};
    result = visit_change_parent(visit);
    if (result == 0)
        result = swap_remove_name(visit, op->link_key, &old, &kept);
    publish_note_kept(op, kept);
    return result == -ENOENT ? 0 : result;
}

/* Closes `*fd` before the old name goes, or a server would keep that as a hidden one. */
static int take_key(struct visit *visit, struct store_op *op, int *fd, const struct statx *file)
{
    struct statx found;
    int result = visit_look(visit, op->key, &found);
    bool is_free = result == -ENOENT;
    if (result == 0 && !node_is_same(&found, file)) {
        result = publish_link(visit, op, *fd, file);
        visit->has_left_trace |= result == 0;
    }
    node_close(fd);
    if (is_free || node_link_was_refused(result))
        return take_by_rename(visit, op, file);
    return result < 0 ? result : drop_old_name(visit, op, file);
}

/* Opens it with O_PATH once it has the op's attributes. */
static int dress_and_open(struct visit *visit, struct store_op *op, struct statx *file)
{
    struct store_op adoption = *op;
    adoption.key = op->link_key;
    adoption.expected =
        (struct item){.type = op->attributes.type, .fingerprint = op->link_fingerprint};
    int result = adopt(visit, &adoption);
    op->dropped = adoption.dropped;
    op->link_key_touch.has_happened = result == 0 || adoption.key_touch.has_happened;
    return result < 0 ? result
                      : steady_open_path(visit, op->link_key, &adoption.landed.fingerprint, file);
}

int move_commit(struct visit *visit, struct store_op *op)
{
    struct statx file;
    int result = visit_look(visit, op->link_key, &file);
    if (result < 0)
        return visit_found_nothing(result) ? -ESTALE : result;
    if (!node_matches(&file, &op->link_fingerprint) || key_is_beneath(op->key, op->link_key) ||
        key_is_beneath(op->link_key, op->key))
        return -ESTALE;
    result = publish_reach_parent(visit, op);
    int fd = result < 0 ? result : dress_and_open(visit, op, &file);
    result = fd < 0 ? fd : take_key(visit, op, &fd, &file);
    if (result < 0)
        return result == -ENOENT || result == -EEXIST ? -ESTALE : result;
    struct staged moved = publish_stand_in(&file);
    visit_enter(visit, op->key);
    publish_note_landed(visit, op, &moved);
    return 0;
}

int move_recover(struct visit *visit, struct store_op *op)
{
    struct statx file;
    struct statx old;
    int result = stage_check_op(op);
    if (result == 0)
        result = visit_look(visit, op->key, &file);
    if (result != 0)
        return result;
    if (file.stx_ino != op->link_fingerprint.id)
        return -ECANCELED;
    if (op->expected.type == ITEM_ABSENT || op->expected.fingerprint.id != file.stx_ino)
        return drop_old_name(visit, op, &file);
    /* It had both names from the start, so nothing else shows that it has taken its attributes. */
    result = visit_look(visit, op->link_key, &old);
    if (result < 0)
        return visit_found_nothing(result) ? 0 : result;
    return node_is_same(&old, &file) ? -ECANCELED : 0;
}
