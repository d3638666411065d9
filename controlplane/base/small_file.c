#include "controlplane/base/small_file.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

bool small_file_check(const char *path, unsigned mib_max, GError **error)
{
    g_autofree char *shown = text_escape(path);
    struct stat status;

    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return error_set(error, "cannot read %s: %s", shown, g_strerror(errno));
    if (!S_ISREG(status.st_mode))
        return error_set(error, "cannot read %s: it is not a regular file", shown);
    if (status.st_size > (off_t)mib_max << 20)
        return error_set(error, "cannot read %s: it is larger than %u MiB", shown, mib_max);
    return true;
}

char *small_file_read(const char *path, unsigned mib_max, size_t *length, GError **error)
{
    g_autoptr(GError) cause = NULL;
    char *content = NULL;

    if (small_file_check(path, mib_max, error) &&
        !g_file_get_contents(path, &content, length, &cause))
        error_set(error, "%s", cause->message);
    return content;
}
