#include "controlplane/base/secret_file.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    SECRET_FILE_MAX = 4096
};

static char *only_line(const char *text)
{
    g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", -1);
    const char *found = NULL;

    for (char **line = lines; *line; line++) {
        if ((*line)[strspn(*line, " \t")] == 0)
            continue;
        if (found)
            return NULL;
        found = *line;
    }
    return g_strdup(found);
}

char *secret_file_read(const char *path, GError **error)
{
    g_autofree char *shown = text_escape(path);
    char text[SECRET_FILE_MAX + 2] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = file < 0 ? -1 : read(file, text, SECRET_FILE_MAX + 1);
    int cause = errno;

    if (file >= 0)
        close(file);
    if (length < 0) {
        error_set(error, "cannot read %s: %s", shown, g_strerror(cause));
        return NULL;
    }

    char *secret = NULL;
    if (length <= SECRET_FILE_MAX && g_utf8_validate(text, length, NULL))
        secret = only_line(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0));
    if (!secret)
        error_set(error, "%s must hold the secret alone, as one line of UTF-8 within %d bytes",
                  shown, SECRET_FILE_MAX);
    return secret;
}
