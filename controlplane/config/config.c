#include "controlplane/config/config.h"

#include "controlplane/config/entry.h"

#include <string.h>

struct config *config_new(const char *site)
{
    struct config *config = g_new0(struct config, 1);

    config->site = g_strdup(site);
    config->peers = g_ptr_array_new_with_free_func(peer_entries.free);
    config->stores = g_ptr_array_new_with_free_func(store_entries.free);
    config->tasks = g_ptr_array_new_with_free_func(task_entries.free);
    return config;
}

struct config *config_copy(const struct config *config)
{
    struct config *copy = config_new(config->site);

    for (size_t k = 0; k < ENTRY_KINDS; k++) {
        const struct entry_kind *kind = entry_kinds[k];
        const GPtrArray *entries = entry_list(kind, config);

        for (guint i = 0; i < entries->len; i++)
            g_ptr_array_add(entry_list(kind, copy), entry_copy(kind, entries->pdata[i]));
    }
    return copy;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t k = 0; k < ENTRY_KINDS; k++)
        g_ptr_array_unref(entry_list(entry_kinds[k], config));
    g_free(config->site);
    g_free(config);
}

void *config_find(const GPtrArray *entries, const char *name)
{
    for (guint i = 0; i < entries->len; i++)
        if (strcmp(entry_name(entries->pdata[i]), name) == 0)
            return entries->pdata[i];
    return NULL;
}

struct store_config *config_find_store(const struct config *config, uint64_t id)
{
    for (guint i = 0; i < config->stores->len; i++) {
        struct store_config *store = config->stores->pdata[i];

        if (store->id == id)
            return store;
    }
    return NULL;
}

struct store_options config_store_options(const struct store_config *store)
{
    return (struct store_options){
        .location = store->location,
        .access = store->access,
        .identity = store->identity,
        .accepting = store->accept[0] != NULL,
        .writable = store->writable,
        .privileged = store->privileged,
        .keep_seconds = store->keep_seconds,
        .keep_every_seconds = store->keep_every_seconds,
    };
}
