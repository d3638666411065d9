#include "controlplane/store/dir/moments.h"

#include "controlplane/base/file_io.h"
#include "controlplane/store/dir/node.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FILE_NAME "moments"
#define DRAFT_NAME "moments.new"
#define WORDS "spate journal "

enum {
    VERSION = 1,
    TEXT_MAX = 1 << 20,
};

struct spacing {
    uint64_t first;
    uint64_t every;
};

static struct spacing *spacing_at(const GArray *moments, size_t index)
{
    return &g_array_index(moments, struct spacing, index);
}

GArray *moments_new(void)
{
    return g_array_new(false, false, sizeof(struct spacing));
}

static int parse(char *text, GArray *moments)
{
    if (!g_str_has_prefix(text, WORDS))
        return -EUCLEAN;
    uint64_t version = g_ascii_strtoull(text + strlen(WORDS), &text, 10);
    if (version != VERSION)
        return version > VERSION ? -EPROTONOSUPPORT : -EUCLEAN;
    while (strcmp(text, "\n") != 0) {
        struct spacing spacing;
        spacing.first = g_ascii_strtoull(text, &text, 10);
        spacing.every = g_ascii_strtoull(text, &text, 10);
        if (spacing.first == 0 || spacing.every == 0)
            return -EUCLEAN;
        g_array_append_val(moments, spacing);
    }
    return 0;
}

int moments_read(int directory, GArray *moments)
{
    g_array_set_size(moments, 0);
    int fd = node_open_to_read(directory, FILE_NAME, 0, false);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    g_autofree char *text = g_malloc0(TEXT_MAX + 1);
    int result = or_errno(pread(fd, text, TEXT_MAX, 0));
    close(fd);
    return result < 0 ? result : parse(text, moments);
}

int moments_write(int directory, const GArray *moments)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, WORDS "%d\n", VERSION);
    for (size_t i = 0; i < moments->len; i++)
        g_string_append_printf(text, "%" PRIu64 " %" PRIu64 "\n", spacing_at(moments, i)->first,
                               spacing_at(moments, i)->every);
    int fd = or_errno(
        openat(directory, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
    int result = fd < 0 ? fd : file_write(fd, text->str, text->len, 0);
    if (result == 0)
        result = or_errno(fsync(fd));
    node_close(&fd);
    if (result == 0)
        result = or_errno(renameat(directory, DRAFT_NAME, directory, FILE_NAME));
    return result < 0 ? result : node_sync_directory(directory);
}

int moments_erase(int directory)
{
    int result = node_remove(directory, FILE_NAME);
    return result < 0 && result != -ENOENT ? result : node_sync_directory(directory);
}

uint64_t moments_last(const GArray *moments, uint64_t time)
{
    for (size_t i = moments->len; i-- > 0;) {
        const struct spacing *spacing = spacing_at(moments, i);
        if (spacing->first <= time)
            return time - (time - spacing->first) % spacing->every;
    }
    return 0;
}

uint64_t moments_first(const GArray *moments)
{
    return moments->len > 0 ? spacing_at(moments, 0)->first : 0;
}

bool moments_set_spacing(GArray *moments, uint64_t every, uint64_t now)
{
    if (moments->len > 0 && spacing_at(moments, moments->len - 1)->every == every)
        return false;
    while (moments->len > 0 && spacing_at(moments, moments->len - 1)->first > now)
        g_array_set_size(moments, moments->len - 1);
    struct spacing spacing = {(now / every + 1) * every, every};
    g_array_append_val(moments, spacing);
    return true;
}

bool moments_forget_before(GArray *moments, uint64_t moment)
{
    if (moments->len == 0 || moment <= moments_first(moments))
        return false;
    while (moments->len > 1 && spacing_at(moments, 1)->first <= moment)
        g_array_remove_index(moments, 0);
    spacing_at(moments, 0)->first = moment;
    return true;
}

uint64_t moments_horizon(const GArray *moments, uint64_t keep_seconds)
{
    uint64_t now = moments_now();
    uint64_t start = now - MIN(now, keep_seconds);
    uint64_t moment = moments_last(moments, start);
    return moment ? moment : start;
}
