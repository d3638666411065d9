#include "controlplane/store/s3/location.h"

#include <glib.h>
#include <string.h>

static const char *after_scheme(const char *location)
{
    return location + strlen("s3://");
}

char *location_bucket(const char *location)
{
    const char *name = after_scheme(location);

    return g_strndup(name, strcspn(name, "/"));
}

char *location_prefix(const char *location)
{
    const char *slash = strchr(after_scheme(location), '/');

    if (!slash)
        return g_strdup("");
    return g_strconcat(slash + 1, g_str_has_suffix(slash, "/") ? "" : "/", NULL);
}

char *location_canonical(const char *location)
{
    g_autofree char *bucket = location_bucket(location);
    g_autofree char *prefix = location_prefix(location);
    char *canonical = g_strconcat("s3://", bucket, "/", prefix, NULL);
    canonical[strlen(canonical) - 1] = '\0';
    return canonical;
}
