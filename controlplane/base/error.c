#include "controlplane/base/error.h"

#include "controlplane/base/text.h"

enum {
    CODE_OUTAGE = 1
};

static GQuark error_domain(void)
{
    return g_quark_from_static_string("spate");
}

bool error_set(GError **error, const char *format, ...)
{
    va_list arguments;

    if (!error)
        return false;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = text_printable(message);
    g_set_error_literal(error, error_domain(), 0, line);
    return false;
}

bool error_mark_outage(GError **error)
{
    if (error && *error)
        (*error)->code = CODE_OUTAGE;
    return false;
}

bool error_is_outage(const GError *error)
{
    return g_error_matches(error, error_domain(), CODE_OUTAGE);
}
