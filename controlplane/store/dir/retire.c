#include "controlplane/store/dir/retire.h"

#include "controlplane/store/dir/aside.h"

#include <inttypes.h>
#include <unistd.h>

char *retire_copy_name(const struct item *item)
{
    const struct fingerprint *file = &item->fingerprint;
    return g_strdup_printf("%" PRIx64 "-%" PRIx64 "-%" PRIx64, file->id,
                           item->born_ns ? item->born_ns : file->modified_ns, file->size);
}

static int make_copy(struct visit *visit, struct staged *copy, const char *name,
                     const struct statx *state)
{
    bool is_file = S_ISREG(state->stx_mode);
    int fd = is_file ? node_open_to_read(visit->staging, name, 0, true)
                     : node_open_path(visit->staging, name);
    struct attributes attributes = node_attributes(state);
    struct store_op outcome = {0};
    g_autoptr(GByteArray) xattrs = g_byte_array_new();
    int result = fd < 0 ? fd : node_read_xattrs((struct node){fd, !is_file}, xattrs);
    if (result == 0)
        result = staged_copy_open(visit, copy, fd, state, NULL);
    node_close(&fd);
    if (result == 0)
        result = staged_complete(visit->store, copy, &outcome, &attributes, bytes_of_array(xattrs));
    if (result == 0 && is_file)
        result = or_errno(fsync(copy->fd));
    if (result == 0 && !copy->named)
        result = node_link(copy->fd, visit->staging, staged_name(copy->serial).text);
    copy->named |= result == 0;
    node_close(&copy->fd);
    return result;
}

/* Gives a name in staging to the copy that an earlier name of the file left, or to a new one. */
static int stage_copy(struct visit *visit, struct staged *copy, const char *known, bool is_there,
                      const char *name, const struct statx *state)
{
    int linked = visit->linked;
    copy->serial = visit->store->serial++;
    copy->named =
        is_there && linkat(linked, known, visit->staging, staged_name(copy->serial).text, 0) == 0;
    if (copy->named)
        return 0;
    int result = make_copy(visit, copy, name, state);
    if (result < 0)
        return result;
    /* A copy with another time will expire sooner than this one. */
    unlinkat(linked, known, 0);
    result = or_errno(linkat(visit->staging, staged_name(copy->serial).text, linked, known, 0));
    return result == -EEXIST ? 0 : result;
}

static int retire_copy(struct visit *visit, const char *name, const struct statx *state,
                       const char *key, uint64_t time)
{
    if (visit->linked < 0)
        visit->linked = root_open_private(visit->store->holds, &visit->root, ROOT_LINKED);
    if (visit->linked < 0)
        return visit->linked;
    struct item item = node_item(state, &visit->root.state);
    g_autofree char *known = retire_copy_name(&item);
    struct statx earlier;
    bool is_there = node_look(visit->linked, known, &earlier) == 0 &&
                    node_has_time(&earlier, node_modified(state));
    if (is_there && aside_link_in_history(visit, visit->linked, known, key, time) == 0)
        return 0;
    struct staged copy = staged_nothing;
    int result = stage_copy(visit, &copy, known, is_there, name, state);
    if (result == 0)
        result = aside_keep_in_history(visit, staged_name(copy.serial).text, key, time);
    copy.named &= result < 0;
    staged_discard(visit, &copy);
    return result;
}

int retire(struct visit *visit, const char *name, const struct statx *state, const char *key,
           uint64_t time)
{
    /* Where no copy can be made, sharing is better than losing it. */
    if (state->stx_nlink > 1 && node_type(state) <= ITEM_FIFO &&
        (aside_is_in_history(visit, name, key, time) ||
         retire_copy(visit, name, state, key, time) == 0))
        return node_remove(visit->staging, name);
    return aside_keep_in_history(visit, name, key, time);
}
