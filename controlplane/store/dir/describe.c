/* Reading all that an offer says of a key. */
#include "controlplane/store/dir/steady.h"

#include <string.h>
#include <unistd.h>

struct describing {
    struct visit visit;
    GByteArray *xattrs; /* of the key at hand */
    uint8_t *free;      /* in the caller's buffer */
    size_t room;
    bool first;
};

/* Where the content goes, after the xattrs; NULL if they do not both fit. */
static uint8_t *place_for_content(const struct describing *work, uint64_t size)
{
    return work->xattrs->len + size <= work->room ? work->free + work->xattrs->len : NULL;
}

/* Seeking takes the inode's lock, and so also waits for a write that is under way. */
static int has_holes(int fd, uint64_t size)
{
    off_t hole = size == 0 ? 0 : lseek(fd, 0, SEEK_HOLE);
    if (hole < 0)
        return errno == EINVAL ? 0 : -errno;
    return (uint64_t)hole < size;
}

/* Returns whether it has holes. */
static int read_file(struct describing *work, struct store_description *description, int fd,
                     const struct statx *state)
{
    uint64_t size = state->stx_size;
    bool grew = steady_has_grown(state, &description->expected.fingerprint);
    int sparse = description->is_hasty ? 0 : has_holes(fd, size);
    int result = sparse < 0 ? sparse : node_read_xattrs((struct node){fd, false}, work->xattrs);
    if (result < 0 || sparse || grew || !description->want_content)
        return result < 0 ? result : sparse;
    uint8_t *content = place_for_content(work, size);
    if (!content)
        return work->first ? 0 : -ENOBUFS;
    description->content = (struct bytes){content, size};
    description->has_content = true;
    return node_read(fd, content, size, 0);
}

static int read_target(struct describing *work, struct store_description *description, int fd)
{
    char target[PATH_MAX];
    int length = or_errno(readlinkat(fd, "", target, sizeof(target)));
    if (length < 0)
        return length;
    uint8_t *content = place_for_content(work, length);
    if (!content)
        return -ENOBUFS;
    description->content = (struct bytes){memcpy(content, target, length), length};
    description->has_content = true;
    return 0;
}

static int read_held_directory(struct describing *work, int fd, struct statx *state)
{
    struct hold hold = {0};
    int result = hold_take(work->visit.store->holds, &hold, fd, S_IRUSR);
    if (result == 0)
        result = hold_describe(&hold, state, work->xattrs);
    hold_release(&hold);
    return result;
}

/* Returns whether it has holes. */
static int read_item(struct describing *work, struct store_description *description, int fd,
                     struct statx *state)
{
    enum item_type type = description->expected.type;
    if (node_type(state) != type)
        return -ESTALE;

    /* A busy directory has moved on from the caller's fingerprint, which is the one that counts. */
    const struct fingerprint *fingerprint = &description->expected.fingerprint;
    steady_wait(fd, fingerprint->changed_ns ? fingerprint->changed_ns
                                            : node_fingerprint(state).changed_ns);
    if (type == ITEM_DIRECTORY && work->visit.store->holds)
        return read_held_directory(work, fd, state);
    int result = type == ITEM_FILE ? read_file(work, description, fd, state)
                                   : node_read_xattrs((struct node){fd, true}, work->xattrs);
    if (result == 0 && type == ITEM_SYMLINK)
        result = read_target(work, description, fd);
    return steady_confirm(fd, fingerprint, description->may_grow, state, result);
}

/* A wrapped time cannot be told from a later one, so only those since 1970 are taken. */
static bool take_time_of(const struct fingerprint *fingerprint, struct statx *state)
{
    if (fingerprint->modified_ns > INT64_MAX)
        return false;
    state->stx_mtime.tv_sec = (int64_t)(fingerprint->modified_ns / NANOSECONDS_A_SECOND);
    state->stx_mtime.tv_nsec = fingerprint->modified_ns % NANOSECONDS_A_SECOND;
    return true;
}

/*
 * A source's directory has changed since its version. A power cut could take that change back and
 * leave no news for a scan, so it must not travel unless it is durable. New entries move only the
 * time, which can be left out; that spares a busy directory the sync.
 */
static int as_outlasts_power_cut(int fd, const struct fingerprint *expected, struct statx *state)
{
    struct fingerprint found = node_fingerprint(state);
    bool has_only_new_entries =
        found.changed_ns == found.modified_ns && node_access_digest(state) == expected->details;
    return has_only_new_entries && take_time_of(expected, state) ? 0 : node_sync_directory(fd);
}

static int as_before_growth(struct store_description *description, struct statx *state)
{
    const struct item *expected = &description->expected;
    if ((expected->born_ns != 0 && expected->born_ns != node_born(state)) ||
        !take_time_of(&expected->fingerprint, state))
        return -ESTALE;
    state->stx_size = expected->fingerprint.size;
    description->content = (struct bytes){0};
    description->has_content = false;
    return 0;
}

static int open_item(struct visit *visit, const struct store_description *description,
                     struct statx *state)
{
    const struct fingerprint *fingerprint = &description->expected.fingerprint;

    if (description->expected.type != ITEM_FILE)
        return steady_open_path(visit, description->key, fingerprint, state);
    if (description->is_fresh && fingerprint->changed_ns != 0)
        return steady_open_fresh(visit, description->key, fingerprint, state);
    return steady_open_growing(visit, description->key, fingerprint, description->may_grow, state);
}

static bool is_other_name(const struct store_description *description,
                          const struct store_description *earlier)
{
    const struct item *file = &description->expected;
    return earlier && earlier->error == 0 && file->type == ITEM_FILE && file->link_group != 0 &&
           file->link_group == earlier->expected.link_group && file->fingerprint.changed_ns != 0 &&
           item_matches(file, &earlier->expected) && !description->want_content;
}

/* All that was read under the one name holds for the other, if that has the same fingerprint. */
static int describe_as(struct describing *work, struct store_description *description,
                       const struct store_description *earlier)
{
    struct statx state;
    if (earlier->xattrs.length > 0 || visit_look(&work->visit, description->key, &state) < 0 ||
        !node_matches(&state, &description->expected.fingerprint))
        return -ESTALE;
    description->attributes = earlier->attributes;
    return 0;
}

/* -ENOBUFS if it does not fit. */
static int describe(struct describing *work, struct store_description *description)
{
    const struct item *expected = &description->expected;
    struct statx state;
    int fd = open_item(&work->visit, description, &state);
    if (fd < 0)
        return fd;
    int sparse = read_item(work, description, fd, &state);
    if (sparse >= 0 && expected->type == ITEM_DIRECTORY && !work->visit.store->accepting &&
        !node_matches(&state, &expected->fingerprint))
        sparse = as_outlasts_power_cut(fd, &expected->fingerprint, &state);
    close(fd);
    if (sparse >= 0 && steady_has_grown(&state, &expected->fingerprint))
        sparse = sparse ? -ESTALE : as_before_growth(description, &state);
    if (sparse < 0)
        return sparse;
    if (!place_for_content(work, 0))
        return -ENOBUFS;

    description->attributes = node_attributes(&state);
    description->attributes.sparse = sparse;
    if (expected->type == ITEM_SYMLINK)
        description->attributes.size = description->content.length;
    description->xattrs = (struct bytes){work->free, work->xattrs->len};
    if (work->xattrs->len > 0)
        memcpy(work->free, work->xattrs->data, work->xattrs->len);
    work->free += description->xattrs.length + description->content.length;
    work->room -= description->xattrs.length + description->content.length;
    return 0;
}

static void clear_answer(struct store_description *description, int error)
{
    description->attributes = (struct attributes){0};
    description->xattrs = description->content = (struct bytes){0};
    description->has_content = false;
    description->error = error;
}

size_t dir_describe(struct store *store, struct store_description *descriptions, size_t count,
                    uint8_t *buffer, size_t *length)
{
    struct describing work = {.xattrs = g_byte_array_new(), .free = buffer, .room = *length};
    visit_begin(&work.visit, store);
    size_t done = 0;
    for (; done < count; done++) {
        work.first = done == 0;
        clear_answer(&descriptions[done], 0);
        const struct store_description *earlier = done > 0 ? &descriptions[done - 1] : NULL;
        if (is_other_name(&descriptions[done], earlier) &&
            describe_as(&work, &descriptions[done], earlier) == 0)
            continue;
        int result = describe(&work, &descriptions[done]);
        if (result == -ENOBUFS && !work.first) {
            clear_answer(&descriptions[done], 0);
            break;
        }
        if (result < 0)
            clear_answer(&descriptions[done], result == -ENOBUFS ? -E2BIG : result);
    }
    visit_end(&work.visit);
    g_byte_array_unref(work.xattrs);
    *length -= work.room;
    return done;
}
