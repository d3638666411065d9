#include "controlplane/base/error.h"

#include "controlplane/base/text.h"

bool error_set(GError **error, const char *format, ...)
{
    va_list arguments;

    if (!error)
        return false;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = text_printable(message);
    g_set_error_literal(error, g_quark_from_static_string("spate"), 0, line);
    return false;
}
