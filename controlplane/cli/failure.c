#include "controlplane/cli/failure.h"

#include <errno.h>
#include <stdio.h>

bool fail(GError **error, enum exit_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_propagate_error(
        error, g_error_new_valist(g_quark_from_static_string("exit"), code, format, arguments));
    va_end(arguments);
    return false;
}

bool flush_output(GError **error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           fail(error, EXIT_FAILED, "cannot write the output: %s", g_strerror(errno));
}
