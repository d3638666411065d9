#include "controlplane/store/appearance.h"

#include "controlplane/store/xattrs.h"
#include "dataplane/checksum.h"

#include <string.h>

/* An SELinux label is each machine's own. */
static bool can_be_set(const char *name, bool privileged)
{
    return xattr_is_ordinary(name) || (privileged && strcmp(name, "security.selinux") != 0);
}

struct appearance appearance_of(const struct attributes *attributes, struct bytes xattrs,
                                bool privileged)
{
    uint32_t numbers[] = {attributes->mode, attributes->owner, attributes->group};
    uint64_t sum = checksum(0, numbers, sizeof(numbers));
    struct xattr xattr;

    while (xattrs_next(&xattrs, &xattr)) {
        if (!can_be_set(xattr.name, privileged))
            continue;
        sum = checksum(sum, xattr.name, strlen(xattr.name) + 1);
        sum = checksum(sum, xattr.value.data, xattr.value.length);
    }
    return (struct appearance){MAX(sum, 1), attributes->mode, .modified = attributes->modified};
}

struct appearance appearance_read(struct store *store, const char *key,
                                  const struct item *directory, bool privileged)
{
    struct store_description description = {.key = key, .expected = *directory};
    size_t room = XATTRS_MAX;
    uint8_t *buffer = g_malloc(room);
    struct appearance appearance = {0};

    if (store->calls->describe(store, &description, 1, buffer, &room) == 1 && !description.error)
        appearance = appearance_of(&description.attributes, description.xattrs, privileged);
    appearance.error = description.error;
    g_free(buffer);
    return appearance;
}
