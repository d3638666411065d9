#include "controlplane/store/dir/aside.h"

#include "controlplane/store/dir/beneath.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define NOTE_PREFIX "kept-"
#define FOLDER_FORMAT "%Y%m%dT%H%M%SZ"

enum {
    FOLDERS_A_SECOND_MAX = 100000,
};

struct folder_name {
    char text[32];
};

static struct folder_name folder_name(time_t seconds)
{
    struct tm utc = {0};
    struct folder_name name;
    gmtime_r(&seconds, &utc);
    strftime(name.text, sizeof(name.text), FOLDER_FORMAT, &utc);
    return name;
}

static char *path_of(const char *folder, const char *key)
{
    return g_strconcat(KEY_RESERVED "/" ROOT_CONFLICTS "/", folder, "/", key, NULL);
}

static int open_part(int directory, const char *part)
{
    return or_errno(openat(directory, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

/* Part by part, as the whole may be longer than a path can be. Takes over `directory`. */
static int descend_to_parent(int directory, const char *path, bool make)
{
    g_autofree char *parts = g_strdup(path);
    for (char *rest = parts; directory >= 0 && strchr(rest, '/');) {
        const char *part = strsep(&rest, "/");
        int next = open_part(directory, part);
        if (next == -ENOENT && make)
            next = mkdirat(directory, part, S_IRWXU) < 0 && errno != EEXIST
                       ? -errno
                       : open_part(directory, part);
        close(directory);
        directory = next;
    }
    return directory;
}

static int open_parent(struct visit *visit, const char *area, const char *folder, const char *key,
                       bool make)
{
    g_autofree char *path = g_strconcat(folder, "/", key, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    int base = root_open_private(visit->store->holds, &visit->root, area);
    int directory = base < 0 ? base : beneath_open(NULL, base, parent);
    if (directory < 0)
        return descend_to_parent(base, path, make);
    close(base);
    return directory;
}

static bool is_occupied(int result)
{
    return result == -EEXIST || result == -ENOTDIR || result == -ELOOP;
}

static bool are_one_file(int directory, const char *name, int other_directory, const char *other)
{
    struct statx left;
    struct statx right;
    return node_look(directory, name, &left) == 0 &&
           node_look(other_directory, other, &right) == 0 && left.stx_ino == right.stx_ino;
}

static int keep_in(struct visit *visit, const char *area, const char *folder, const char *name,
                   const char *key, const char *note)
{
    int parent = open_parent(visit, area, folder, key, true);
    if (parent < 0)
        return parent;
    /* The note is a courtesy: the content is kept even where there can be none. */
    bool noted = note && symlinkat(folder, visit->staging, note) == 0;
    int result = visit_move_from_staging(visit, name, parent, visit_name(key));
    /* A move made of a link and an unlink can be cut in two. */
    if (result == -EEXIST && are_one_file(visit->staging, name, parent, visit_name(key)))
        result = node_remove(visit->staging, name);
    if (result < 0 && noted)
        unlinkat(visit->staging, note, 0);
    close(parent);
    return result;
}

/* Gives the folder that took it, which the caller frees in any case. */
static int keep_in_free_folder(struct visit *visit, const char *area, const char *name,
                               const char *key, time_t seconds, const char *note, char **folder)
{
    struct folder_name time = folder_name(seconds);
    int result = -EEXIST;
    for (unsigned number = 1; number <= FOLDERS_A_SECOND_MAX; number++) {
        g_free(*folder);
        *folder = number == 1 ? g_strdup(time.text) : g_strdup_printf("%s.%u", time.text, number);
        result = keep_in(visit, area, *folder, name, key, note);
        /* A read-only tree that was kept in the same second can stand in the way too. */
        if (!is_occupied(result) && !(result == -EACCES && number == 1))
            break;
    }
    return result;
}

int aside_keep(struct visit *visit, const char *name, const char *key, const struct swap *swap,
               struct kept *kept)
{
    g_autofree char *folder = NULL;
    g_autofree char *note =
        g_strdup_printf(NOTE_PREFIX "%" PRIx64 "-%s", swap->serial, swap->label);
    int result = keep_in_free_folder(visit, ROOT_CONFLICTS, name, key, swap->time, note, &folder);
    if (result == 0)
        *kept = (struct kept){path_of(folder, key), g_steal_pointer(&note)};
    return result;
}

/* A tree's keys go one after another, so their directory in the history stays open. */
static int enter_history(struct visit *visit, const char *key, uint64_t time)
{
    bool is_near = visit->history >= 0 && time == visit->history_time &&
                   g_str_has_prefix(key, visit->history_path);
    const char *rest = is_near ? key + strlen(visit->history_path) : key;
    if (is_near && rest == visit_name(key))
        return visit->history;
    if (!is_near)
        node_close(&visit->history);
    visit->history = is_near ? descend_to_parent(visit->history, rest, true)
                             : open_parent(visit, ROOT_HISTORY, folder_name(time).text, key, true);
    g_free(visit->history_path);
    visit->history_path = g_strndup(key, visit_name(key) - key);
    visit->history_time = time;
    return visit->history;
}

int aside_keep_in_history(struct visit *visit, const char *name, const char *key, uint64_t time)
{
    int parent = enter_history(visit, key, time);
    int result =
        parent < 0 ? parent : visit_move_from_staging(visit, name, parent, visit_name(key));
    if (!is_occupied(result) && result != -EACCES && result != -ENOENT)
        return result;
    /* Its place is taken, or the directory has expired since it was opened. */
    node_close(&visit->history);
    g_autofree char *folder = NULL;
    return keep_in_free_folder(visit, ROOT_HISTORY, name, key, time, NULL, &folder);
}

int aside_link_in_history(struct visit *visit, int directory, const char *name, const char *key,
                          uint64_t time)
{
    int parent = enter_history(visit, key, time);
    return parent < 0 ? parent : or_errno(linkat(directory, name, parent, visit_name(key), 0));
}

bool aside_is_in_history(struct visit *visit, const char *name, const char *key, uint64_t time)
{
    int parent = enter_history(visit, key, time);
    return parent >= 0 && are_one_file(parent, visit_name(key), visit->staging, name);
}

bool aside_folder_time(const char *folder, uint64_t *time)
{
    struct tm utc = {0};
    const char *rest = strptime(folder, FOLDER_FORMAT, &utc);
    *time = timegm(&utc);
    return rest && (*rest == '\0' || *rest == '.');
}

const char *aside_note_label(const char *name)
{
    const char *dash =
        g_str_has_prefix(name, NOTE_PREFIX) ? strchr(name + strlen(NOTE_PREFIX), '-') : NULL;
    return dash ? dash + 1 : NULL;
}

char *aside_read_note(struct visit *visit, const char *note, const char *key)
{
    char folder[NAME_MAX + 1] = "";
    if (readlinkat(visit->staging, note, folder, NAME_MAX) <= 0 || !key_is_valid(folder))
        return NULL;
    struct statx state;
    int parent = open_parent(visit, ROOT_CONFLICTS, folder, key, false);
    bool arrived = parent >= 0 && node_look(parent, visit_name(key), &state) == 0;
    node_close(&parent);
    return arrived ? path_of(folder, key) : NULL;
}
