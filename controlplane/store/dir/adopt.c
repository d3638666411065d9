#include "controlplane/store/dir/adopt.h"

#include "controlplane/store/dir/steady.h"
#include "controlplane/store/dir/writers.h"

#include <unistd.h>

static struct dressing dressing_for(const struct visit *visit, const struct store_op *op)
{
    return (struct dressing){
        .wanted = op->attributes,
        .xattrs = op->xattrs,
        .privileged = visit->store->privileged,
    };
}

int adopt_directory(struct visit *visit, struct store_op *op, int fd)
{
    struct dressing dressing = dressing_for(visit, op);
    struct hold hold = {0};
    int result = hold_take(visit->store->holds, &hold, fd, 0);
    if (result == 0)
        result = hold_dress(&hold, &dressing);
    hold_release(&hold);
    visit->has_left_trace |= dressing.is_half_done;
    if (result == 0) {
        op->landed = node_item(&dressing.state, &visit->root.state);
        op->dropped |= dressing.dropped;
    }
    return result;
}

static int adopt_file(struct visit *visit, struct store_op *op, int fd, const struct statx *state)
{
    struct dressing dressing = dressing_for(visit, op);
    dressing.node = (struct node){fd, true};
    dressing.state = *state;
    op->key_touch.has_happened = true;
    int result = dress(&dressing);
    /* A move that fails later leaves its file with the new time. */
    visit->has_left_trace |=
        dressing.is_half_done || node_digest(&dressing.state) != node_digest(state);
    if (result < 0)
        return result;
    if (dressing.state.stx_size != state->stx_size ||
        !node_has_time(&dressing.state, dressing.modified))
        return -ESTALE;
    op->landed = node_item(&dressing.state, &visit->root.state);
    op->dropped |= dressing.dropped;
    return 0;
}

/*
 * Setting the time would hide a write made just before, so writers are kept out by a lease where
 * one can be had. -EAGAIN while somebody has the file open for writing.
 */
static int adopt_with_new_time(struct visit *visit, struct store_op *op, int fd)
{
    struct statx state;
    int leased = steady_open_file(visit, op->key, &op->expected.fingerprint, &state);
    int result = leased >= 0 ? writers_keep_out(visit, leased) : 0;
    result = steady_confirm(fd, &op->expected.fingerprint, false, &state, result);
    if (result == 0)
        result = adopt_file(visit, op, fd, &state);
    node_close(&leased);
    return result;
}

/* Any change of xattrs since their description has moved the change time. */
static bool needs_nothing(struct visit *visit, const struct store_op *op, struct statx *state)
{
    const struct attributes *wanted = &op->attributes;
    const struct fingerprint *expected = &op->expected.fingerprint;

    /* Whether set-id bits may stay is for dress() to say. */
    if (!op->has_xattrs_already || expected->changed_ns == 0 || op->expected.type != ITEM_FILE ||
        wanted->type != ITEM_FILE || (wanted->mode & (S_ISUID | S_ISGID)))
        return false;
    return visit_look(visit, op->key, state) == 0 && node_matches(state, expected) &&
           state->stx_mode == (S_IFREG | wanted->mode) && state->stx_uid == wanted->owner &&
           state->stx_gid == wanted->group && node_has_time(state, wanted->modified);
}

int adopt(struct visit *visit, struct store_op *op)
{
    struct statx state;
    if (needs_nothing(visit, op, &state)) {
        op->landed = node_item(&state, &visit->root.state);
        return 0;
    }
    int fd = steady_open_path(visit, op->key, &op->expected.fingerprint, &state);
    if (fd < 0)
        return fd;
    int result;
    if (node_type(&state) != op->expected.type || op->expected.type != op->attributes.type)
        result = -ESTALE;
    else if (S_ISDIR(state.stx_mode))
        result = adopt_directory(visit, op, fd);
    else if (S_ISREG(state.stx_mode) && !node_has_time(&state, op->attributes.modified))
        result = adopt_with_new_time(visit, op, fd);
    else
        result = adopt_file(visit, op, fd, &state);
    close(fd);
    return result;
}
