/* Checking a request to restore, and saying what went wrong with it. */
#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/store/dir/journal.h"
#include "controlplane/store/dir/moments.h"
#include "controlplane/store/dir/rebuild.h"
#include "controlplane/store/dir/walk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct restoring {
    struct visit visit;
    int journal;
    struct rebuild job;
    const char *to;
    char *shown_to;
    char *shown_location;
};

struct shown_time {
    char text[40];
};

static struct shown_time show(time_t seconds)
{
    struct shown_time shown = {"that time"};
    struct tm utc;
    if (gmtime_r(&seconds, &utc))
        strftime(shown.text, sizeof(shown.text), "%Y-%m-%dT%H:%M:%SZ", &utc);
    return shown;
}

static bool cannot_read(const struct restoring *work, int result, GError **error)
{
    if (result == -ENOLINK)
        return error_set(error,
                         "the history of %s has a gap after %s, as part of its journal is missing: "
                         "choose a later time",
                         work->shown_location, show(work->job.restored->at).text);
    if (result == -EUCLEAN)
        return error_set(error,
                         "the journal in %s/" KEY_RESERVED "/" ROOT_JOURNAL
                         " is damaged: try a later time",
                         work->shown_location);
    return error_set(error, "cannot read the history of %s: %s", work->shown_location,
                     store_strerror(result));
}

static bool choose_moment(struct restoring *work, int64_t at, GError **error)
{
    const struct dir_store *store = work->visit.store;
    if (at > (int64_t)moments_now())
        return error_set(error, "%s is in the future: give a time that has passed", show(at).text);
    g_autoptr(GArray) moments = moments_new();
    work->journal = root_find_private(store->holds, &work->visit.root, ROOT_JOURNAL);
    int result = work->journal < 0 ? work->journal : moments_read(work->journal, moments);
    if (result < 0 && result != -ENOENT)
        return cannot_read(work, result, error);
    if (moments->len == 0)
        return error_set(error, "the history of %s has not begun yet", work->shown_location);
    uint64_t first = MAX(moments_first(moments), moments_horizon(moments, store->keep_seconds));
    if (first > moments_now())
        return error_set(error,
                         "the history of %s begins at %s, so it has no moment to restore yet: "
                         "wait until then, or copy the present files from the replica itself",
                         work->shown_location, show(first).text);
    if (at < (int64_t)first)
        return error_set(
            error,
            "%s is before the history of %s, which begins at %s: give that time or a later one",
            show(at).text, work->shown_location, show(first).text);
    work->job.restored->at = moments_last(moments, at);
    return true;
}

static bool open_past(struct restoring *work, GError **error)
{
    struct rebuild *job = &work->job;
    const struct memo *top = NULL;
    int result = past_open(&work->visit, work->journal, job->restored->at, &job->past);
    if (result == 0 && key_is_valid(job->prefix))
        result = past_look(job->past, job->prefix, &top);
    if (result < 0)
        return cannot_read(work, result, error);
    if (top && top->item.type != ITEM_ABSENT)
        return true;
    g_autofree char *shown = text_escape(job->prefix);
    return error_set(error, "%s had no '%s' at %s: give a path from the store's root",
                     work->shown_location, shown, show(job->restored->at).text);
}

/* By the way up from it, which also sees through a symbolic link. */
/* 1 if it is, 0 if not, or why that cannot be told. Takes over `fd`, which may be an error. */
static int lies_inside(int fd, const struct statx *root)
{
    struct statx here;
    struct statx below = {0};
    int result = fd;
    while (fd >= 0 && (result = node_look(fd, "", &here)) == 0 && !node_is_same(&here, &below)) {
        result = node_is_same(&here, root);
        if (result)
            break;
        below = here;
        result = node_open_path(fd, "..");
        close(fd);
        fd = result;
    }
    node_close(&fd);
    return result;
}

static int open_nearest(const char *path)
{
    g_autofree char *nearest = g_strdup(path);
    for (;;) {
        int fd = or_errno(open(nearest, O_PATH | O_DIRECTORY | O_CLOEXEC));
        char *slash = strrchr(nearest, '/');
        if (fd != -ENOENT || !slash || slash[slash == nearest] == '\0')
            return fd;
        slash[slash == nearest] = '\0';
    }
}

static bool open_destination(struct restoring *work, GError **error)
{
    int inside = lies_inside(open_nearest(work->to), &work->visit.root.state);
    if (inside > 0)
        return error_set(error, "%s is inside the replica: restore to a directory outside it",
                         work->shown_to);
    g_autofree char *parent = g_path_get_dirname(work->to);
    int result =
        store_error_may_pass(inside) ? inside : or_errno(g_mkdir_with_parents(parent, 0755));
    if (result == 0 && mkdir(work->to, S_IRWXU) < 0 && errno != EEXIST)
        result = -errno;
    if (result == 0)
        result = work->job.to = or_errno(open(work->to, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (result >= 0)
        result = walk_expect_empty(NULL, work->job.to, "");
    if (result == -ENOTEMPTY || result == -ENOTDIR)
        return error_set(error, "%s is in use: restore to a new or empty directory",
                         work->shown_to);
    return result == 0 ||
           error_set(error, "cannot make %s: %s", work->shown_to, store_strerror(result));
}

static bool build(struct restoring *work, GError **error)
{
    struct rebuild *job = &work->job;
    int result = rebuild_tree(job);
    if (result == 0 && syncfs(job->to) < 0)
        return error_set(error, "cannot sync %s: %s", work->shown_to, store_strerror(errno));
    g_autofree char *key = text_escape(job->failed_key ? job->failed_key : "");
    if (result < 0)
        return error_set(error, "cannot restore '%s': %s; %s is incomplete", key,
                         store_strerror(result), work->shown_to);
    if (job->missing == 0)
        return true;
    return error_set(
        error, "%s lacks %" PRIu64 " of its files, such as '%s': %s; the rest is restored",
        work->shown_to, job->missing, key,
        job->missing_error == -ENOENT ? "its content was changed or removed at the replica"
                                      : store_strerror(job->missing_error));
}

static bool restore(struct restoring *work, int64_t at, GError **error)
{
    uint64_t free_bytes;
    if (work->visit.store->keep_seconds == 0)
        return error_set(error,
                         "%s keeps no earlier trees, as it has no --keep; what was deleted in the "
                         "last day is in %s/" KEY_RESERVED "/" ROOT_HISTORY,
                         work->shown_location, work->shown_location);
    if (work->visit.error < 0)
        return dir_check(&work->visit.store->store, &free_bytes, error) &&
               cannot_read(work, work->visit.error, error);
    return choose_moment(work, at, error) && open_past(work, error) &&
           open_destination(work, error) && build(work, error);
}

bool dir_restore(struct store *store, const char *prefix, int64_t at, const char *to,
                 const atomic_bool *cancelled, struct store_restored *restored, GError **error)
{
    struct dir_store *dir = dir_store_of(store);
    g_autofree char *key = g_strdup(prefix ? prefix : "");
    for (size_t length = strlen(key); length > 0 && key[length - 1] == '/'; length--)
        key[length - 1] = '\0';
    g_autofree char *destination = g_canonicalize_filename(to, NULL);
    g_autofree char *shown_to = text_escape(to);
    g_autofree char *shown_location = text_escape(dir->location);
    *restored = (struct store_restored){0};
    struct restoring work = {
        .journal = -1,
        .job = {.prefix = key, .to = -1, .cancelled = cancelled, .restored = restored},
        .to = destination,
        .shown_to = shown_to,
        .shown_location = shown_location,
    };
    dir->journal->gate->restores++;
    visit_begin(&work.visit, store);
    bool done = restore(&work, at, error);
    past_close(work.job.past);
    g_free(work.job.failed_key);
    node_close(&work.job.to);
    node_close(&work.journal);
    visit_end(&work.visit);
    dir->journal->gate->restores--;
    return done;
}
