#include "controlplane/base/log.h"

#include "controlplane/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

G_GNUC_PRINTF(2, 0) static void log_line(const char *level, const char *format, va_list arguments)
{
    int callers_errno = errno;
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_autofree char *printable = text_printable(message);
    time_t now = time(NULL);
    struct tm calendar;
    char stamp[32];

    (void)strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &calendar));
    g_autofree char *line = g_strconcat(stamp, " ", level, printable, "\n", NULL);
    /* One write, so that lines of several threads or daemons do not mix. */
    (void)fputs(line, stderr);
    errno = callers_errno;
}

void log_info(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line("warning: ", format, arguments);
    va_end(arguments);
}
