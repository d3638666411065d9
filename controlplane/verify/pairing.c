#include "controlplane/verify/pairing.h"

#include "controlplane/store/forms.h"
#include "controlplane/store/key.h"

#include <errno.h>

static char *object_of(const char *key, enum item_type type)
{
    if (!form_has_object(key, form_of_type(type)))
        return NULL;

    g_autofree char *name = form_object_name(key, form_of_type(type));

    return strlen(name) <= KEY_MAX ? g_steal_pointer(&name) : NULL;
}

static char *file_of(const char *name)
{
    g_autofree char *key = form_tree_key(name);

    return name[0] != '\0' && key_is_valid(key) ? g_steal_pointer(&key) : NULL;
}

char *pairing_name(const struct pairing *pairing, const char *key, enum item_type type)
{
    if (!pairing_crosses(pairing))
        return g_strdup(key);
    return pairing->source_is_flat ? file_of(key) : object_of(key, type);
}

char *pairing_key(const struct pairing *pairing, const char *name, enum item_type type)
{
    struct pairing reverse = {pairing->target_is_flat, pairing->source_is_flat, false};
    char *key = pairing_name(&reverse, name, type);

    return key ? key : g_strdup("");
}

bool pairing_matches(const struct pairing *pairing, const char *key, enum item_type type,
                     const char *name)
{
    if (!pairing_crosses(pairing))
        return true;

    g_autofree char *own = pairing_name(pairing, key, type);

    return g_strcmp0(own, name) == 0;
}

/* All zeros if the key's record is of something that goes by another name. */
static struct record record_as(const struct pairing *pairing, struct catalog *catalog,
                               const char *name, enum item_type type)
{
    g_autofree char *key = pairing_key(pairing, name, type);
    struct record record = catalog_get(catalog, key);

    return pairing_matches(pairing, key, record.item.type, name) ? record : (struct record){0};
}

static bool is_live_as(const struct pairing *pairing, struct catalog *catalog, const char *name,
                       enum item_type type)
{
    struct record record = record_as(pairing, catalog, name, type);

    return !record_is_tombstone(&record);
}

bool pairing_is_owed(const struct pairing *pairing, struct catalog *catalog, const char *name,
                     enum item_type type)
{
    if (!pairing->source_is_flat || pairing->target_is_flat)
        return is_live_as(pairing, catalog, name, type);

    struct record own = record_as(pairing, catalog, name, type);
    bool is_taken = is_live_as(pairing, catalog, name, ITEM_FILE) ||
                    is_live_as(pairing, catalog, name, ITEM_DIRECTORY) ||
                    is_live_as(pairing, catalog, name, ITEM_SYMLINK);

    /* If its own object was deleted, it is in the other's way until it is moved aside. */
    if (is_taken)
        return own.number == 0 || !record_is_tombstone(&own) ||
               (type == ITEM_DIRECTORY && catalog_any_beneath(catalog, name, NULL, NULL));
    return type == ITEM_DIRECTORY && catalog_knows_beneath(catalog, name);
}

void pairing_look_up(struct store *store, bool crosses, struct store_lookup *lookups, size_t count)
{
    store->calls->stat(store, lookups, count);
    for (struct store_lookup *found = lookups; found < lookups + count; found++) {
        if (found->error == -STORE_ENAME || (crosses && found->error == -ENAMETOOLONG))
            *found = (struct store_lookup){.key = found->key};
    }
}
