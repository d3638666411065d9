/* A tree as text, read without the store's help. */
#include "tests/unit/store/yard.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/xattr.h>

static void add_content(GString *text, const char *path, const struct stat *state)
{
    char target[PATH_MAX] = "";
    if (S_ISLNK(state->st_mode)) {
        assert_true(readlink(path, target, sizeof(target) - 1) > 0);
        g_string_append_printf(text, " -> %s", target);
    }
    if (!S_ISREG(state->st_mode))
        return;
    g_autofree char *data = NULL;
    size_t length;
    assert_true(g_file_get_contents(path, &data, &length, NULL));
    g_autofree char *hash = g_compute_checksum_for_data(G_CHECKSUM_MD5, (uint8_t *)data, length);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_string_append_printf(text, " %zu bytes %s hole at %ld", length, hash,
                           lseek(fd, 0, SEEK_HOLE));
    close(fd);
}

static void add_line(GString *text, const char *path, const char *key, GHashTable *first_names)
{
    struct stat state = yard_stat(path);
    char value[64] = "";
    lgetxattr(path, "user.note", value, sizeof(value) - 1);
    g_string_append_printf(text, "%s %o %u:%u %ld.%09ld [%s]", key, state.st_mode, state.st_uid,
                           state.st_gid, state.st_mtim.tv_sec, state.st_mtim.tv_nsec, value);
    add_content(text, path, &state);
    const char *first = g_hash_table_lookup(first_names, GSIZE_TO_POINTER(state.st_ino));
    if (first)
        g_string_append_printf(text, " = %s", first);
    else
        g_hash_table_insert(first_names, GSIZE_TO_POINTER(state.st_ino), g_strdup(key));
    g_string_append_c(text, '\n');
}

static int is_shown(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

char *yard_snapshot(const char *path)
{
    GString *text = g_string_new(NULL);
    g_autoptr(GHashTable) first_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    GQueue waiting = G_QUEUE_INIT;
    for (char *next = g_strdup(path); next; next = g_queue_pop_head(&waiting)) {
        add_line(text, next, next + strlen(path), first_names);
        struct dirent **entries = NULL;
        int count =
            S_ISDIR(yard_stat(next).st_mode) ? scandir(next, &entries, is_shown, alphasort) : 0;
        assert_return_code(count, errno);
        for (int i = 0; i < count; i++) {
            g_queue_push_tail(&waiting, g_build_filename(next, entries[i]->d_name, NULL));
            free(entries[i]);
        }
        free(entries);
        g_free(next);
    }
    return g_string_free(text, false);
}
