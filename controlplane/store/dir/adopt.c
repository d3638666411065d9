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
    int result = dress(&dressing);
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

int adopt(struct visit *visit, struct store_op *op)
{
    struct statx state;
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
