/* One profile of AWS's shared credentials and config files. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct profile {
    char *name;
    bool is_named;        /* by `--profile` or AWS_PROFILE, so it must exist */
    GHashTable *settings; /* by name in lower case; a nested one as "s3.name" */
};

/* `name` may be NULL. A missing file is empty. Clear the profile even after a failure. */
bool profile_read(struct profile *profile, const char *name, GError **error);
void profile_clear(struct profile *profile);
/* NULL if it is missing or empty. */
const char *profile_get(const struct profile *profile, const char *setting);
/* The same of a variable of the environment. */
const char *profile_variable(const char *name);
