#include "controlplane/config/file.h"

#include "controlplane/base/error.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/base/small_file.h"
#include "controlplane/config/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1,
    FILE_MIB_MAX = 32,
};

static const char file_name[] = "config.json";
static const char draft_name[] = "config.json.new";

/* Stores that are added again have new ids, so the old catalog would only take room. */
#define START_AFRESH "the catalog away, start again, and `spate apply` the last export"

bool config_report_damage(const char *home, const char *cause, GError **error)
{
    return error_set(error, "%s/%s is damaged: %s; mend it, or move it and " START_AFRESH, home,
                     file_name, cause);
}

bool config_check_present(const struct home *home, GError **error)
{
    return home_has(home, file_name) ||
           error_set(error,
                     "%s/%s is missing, though the site has had stores; put it back, or "
                     "move " START_AFRESH,
                     home->path, file_name);
}

static bool read_entries(const struct entry_kind *kind, const json_t *root, struct config *config,
                         GError **error)
{
    const json_t *array = json_object_get(root, kind->plural);

    if (!json_is_array(array))
        return error_set(error, "\"%s\" must be an array", kind->plural);
    for (size_t i = 0; i < json_array_size(array); i++) {
        void *entry = entry_new(kind);

        g_ptr_array_add(entry_list(kind, config), entry);
        if (!entry_read(kind, entry, json_array_get(array, i), ENTRY_STORED, error))
            return false;
    }
    return true;
}

struct config *config_from_json(const json_t *root, GError **error)
{
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    const char *site = json_text(root, "site");

    if (version != FORMAT_VERSION || !site) {
        error_set(error, "it lacks its \"version\" or its \"site\"");
        return NULL;
    }

    g_autoptr(owned_config) config = config_new(site);
    for (size_t k = 0; k < ENTRY_KINDS; k++)
        if (!read_entries(entry_kinds[k], root, config, error))
            return NULL;
    return g_steal_pointer(&config);
}

static bool read_config(const char *home, const json_t *root, struct config **config,
                        GError **error)
{
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    g_autoptr(GError) cause = NULL;

    if (version > FORMAT_VERSION)
        return error_set(error,
                         "%s/%s is of version %lld, and this spated reads version %d; "
                         "run a newer spated",
                         home, file_name, version, FORMAT_VERSION);
    *config = config_from_json(root, &cause);
    return *config || config_report_damage(home, cause->message, error);
}

bool config_load(const char *home, struct config **config, GError **error)
{
    g_autofree char *path = g_build_filename(home, file_name, NULL);
    g_autoptr(GError) cause = NULL;
    json_error_t syntax;
    size_t length;

    *config = NULL;
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT)
        return true;

    g_autofree char *text = small_file_read(path, FILE_MIB_MAX, &length, &cause);
    if (!text)
        return config_report_damage(home, cause->message, error);

    json_auto_t *root = json_loadb(text, length, JSON_REJECT_DUPLICATES, &syntax);
    if (root)
        return read_config(home, root, config, error);

    g_autofree char *where = g_strdup_printf("line %d: %s", syntax.line, syntax.text);
    return config_report_damage(home, where, error);
}

json_t *config_to_json(const struct config *config)
{
    json_t *root = json_pack("{si ss}", "version", FORMAT_VERSION, "site", config->site);

    for (size_t k = 0; k < ENTRY_KINDS; k++)
        json_object_set_new(root, entry_kinds[k]->plural,
                            entry_list_to_json(entry_kinds[k], config, ENTRY_STORED));
    return root;
}

/* NULL if it is too large, with its last line's end. */
static char *format(const struct config *config)
{
    json_auto_t *root = config_to_json(config);
    g_autofree char *text = json_dumps(root, JSON_INDENT(2));

    return strlen(text) >= (size_t)FILE_MIB_MAX << 20 ? NULL : g_steal_pointer(&text);
}

static bool refuse_size(GError **error)
{
    return error_set(error, "the configuration would pass its limit of %d MiB; use fewer patterns",
                     FILE_MIB_MAX);
}

bool config_check_size(const struct config *config, GError **error)
{
    g_autofree char *text = format(config);

    return text || refuse_size(error);
}

static int write_draft(int directory, const char *text)
{
    int fd =
        openat(directory, draft_name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    int result = dprintf(fd, "%s\n", text) < 0 || fsync(fd) != 0 ? -errno : 0;
    return close(fd) != 0 && result == 0 ? -errno : result;
}

/* The new name is not yet durable. */
static int publish(int directory, const struct config *config)
{
    g_autofree char *text = format(config);
    int result = text ? write_draft(directory, text) : -E2BIG;

    if (result == 0 && renameat(directory, draft_name, directory, file_name) != 0)
        result = -errno;
    if (result != 0)
        unlinkat(directory, draft_name, 0);
    return result;
}

static int replace(int directory, const struct config *config, const struct config *previous)
{
    int result = publish(directory, config);

    if (result != 0 || fsync(directory) == 0)
        return result;
    /* The caller will report a failure, so the next start must not find the change. */
    result = -errno;
    if (previous)
        publish(directory, previous);
    else
        unlinkat(directory, file_name, 0);
    return result;
}

bool config_save(const char *home, const struct config *config, const struct config *previous,
                 GError **error)
{
    int directory = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = directory < 0 ? -errno : replace(directory, config, previous);

    if (directory >= 0)
        close(directory);
    if (result == -E2BIG)
        return refuse_size(error);
    if (result != 0)
        return error_set(error, "cannot save %s/%s: %s; nothing was changed", home, file_name,
                         g_strerror(-result));
    return true;
}
