#include "controlplane/store/store.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/store/dir/dir.h"
#include "controlplane/store/s3/bucket.h"

bool store_is_bucket(const char *location)
{
    return g_ascii_strncasecmp(location, "s3://", strlen("s3://")) == 0;
}

bool store_is_volume(const char *location)
{
    return g_str_has_prefix(location, STORE_VOLUME_PREFIX);
}

const char *store_volume_path(const char *location)
{
    return location + strlen(STORE_VOLUME_PREFIX);
}

bool store_identify(const struct store_options *options, char **canonical, char **identity,
                    GError **error)
{
    if (store_is_bucket(options->location))
        return bucket_identify(options, canonical, identity, error);
    if (options->location[0] == '/')
        return dir_identify(options->location, options->accepting, canonical, identity, error);
    g_autofree char *shown = text_escape(options->location);
    return error_set(error,
                     "'%s' is not a store's location: give a directory's absolute path, or "
                     "s3://BUCKET[/PREFIX]",
                     shown);
}

struct store *store_open(const struct store_options *options)
{
    return store_is_bucket(options->location) ? bucket_open(options) : dir_open(options);
}
