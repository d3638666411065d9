#include "controlplane/store/s3/profile.h"

#include "controlplane/base/error.h"
#include "controlplane/base/small_file.h"
#include "controlplane/base/text.h"

#include <errno.h>
#include <sys/stat.h>

static const char *unless_empty(const char *text)
{
    return text && *text ? text : NULL;
}

const char *profile_variable(const char *name)
{
    return unless_empty(g_getenv(name));
}

const char *profile_get(const struct profile *profile, const char *setting)
{
    return unless_empty(g_hash_table_lookup(profile->settings, setting));
}

static char *path_of(const char *variable, const char *usual_name)
{
    const char *path = profile_variable(variable);
    if (!path)
        return g_build_filename(g_get_home_dir(), ".aws", usual_name, NULL);
    return g_str_has_prefix(path, "~/") ? g_build_filename(g_get_home_dir(), path + 2, NULL)
                                        : g_strdup(path);
}

static char *decode(const char *bytes, size_t length)
{
    if (g_str_has_prefix(bytes, "\xff\xfe") || g_str_has_prefix(bytes, "\xfe\xff"))
        return g_convert(bytes, (gssize)length, "UTF-8", "UTF-16", NULL, NULL, NULL);
    return g_strdup(bytes + (g_str_has_prefix(bytes, "\xef\xbb\xbf") ? 3 : 0));
}

static char *load(const char *variable, const char *usual_name, GError **error)
{
    g_autofree char *path = path_of(variable, usual_name);
    struct stat state;
    bool is_there = stat(path, &state) == 0;
    /* The home of a daemon is often one that it may not enter. */
    if (is_there ? S_ISCHR(state.st_mode) : errno != EACCES || !profile_variable(variable))
        return g_strdup("");
    size_t length;
    g_autofree char *bytes = small_file_read(path, CREDENTIALS_FILE_MIB_MAX, &length, error);
    if (!bytes)
        return NULL;
    char *text = decode(bytes, length);
    g_autofree char *shown = text_escape(path);
    if (!text)
        error_set(error, "cannot read %s: it is not a text file", shown);
    return text;
}

/* A comment begins a line, or follows a blank. */
static void cut_comment(char *line)
{
    for (char *at = line; *at; at++) {
        if ((*at == '#' || *at == ';') && (at == line || g_ascii_isspace(at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static char *unquote(char *text)
{
    size_t length = strlen(g_strstrip(text));
    if (length < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + length - 1)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

/* `heading` is what follows the bracket. `kind` may be NULL. */
static bool is_section(char *heading, const char *kind, const char *name)
{
    heading[strcspn(heading, "]")] = '\0';
    g_strstrip(heading);
    if (kind && g_str_has_prefix(heading, kind) && g_ascii_isspace(heading[strlen(kind)]))
        return strcmp(unquote(heading + strlen(kind)), name) == 0;
    return (!kind || strcmp(name, "default") == 0) && strcmp(heading, name) == 0;
}

/* Adds the settings of the sections `[kind name]`. Returns whether there is one. */
static bool read_section(GHashTable *settings, const char *text, const char *kind, const char *name)
{
    g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", -1);
    bool is_found = false, is_inside = false;
    const char *block = NULL;
    size_t block_indent = 0;
    for (char **each = lines; *each; each++) {
        cut_comment(*each);
        size_t indent = strspn(*each, " \t");
        char *line = *each + indent, *equals = strchr(line, '=');
        if (*line == '[') {
            is_inside = is_section(line + 1, kind, name);
            is_found |= is_inside;
            block = NULL;
        } else if (is_inside && equals) {
            *equals = '\0';
            bool is_command = strcmp(g_strchomp(line), "credential_process") == 0;
            const char *value = is_command ? g_strstrip(equals + 1) : unquote(equals + 1);
            bool is_nested = block && indent > block_indent;
            g_autofree char *setting =
                is_nested ? g_strconcat(block, ".", line, NULL) : g_strdup(line);
            g_hash_table_insert(settings, g_ascii_strdown(setting, -1), g_strdup(value));
            if (!is_nested) {
                block = *value ? NULL : line;
                block_indent = indent;
            }
        }
    }
    return is_found;
}

bool profile_read(struct profile *profile, const char *name, GError **error)
{
    name = name ? name : profile_variable("AWS_PROFILE");
    *profile = (struct profile){
        .name = g_strdup(name ? name : "default"),
        .is_named = name != NULL,
        .settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    g_autofree char *config = load("AWS_CONFIG_FILE", "config", error);
    g_autofree char *keys =
        config ? load("AWS_SHARED_CREDENTIALS_FILE", "credentials", error) : NULL;
    if (!keys)
        return false;
    bool exists = read_section(profile->settings, config, "profile", profile->name);
    g_autofree char *services = g_strdup(profile_get(profile, "services"));
    if (services)
        read_section(profile->settings, config, "services", services);
    exists |= read_section(profile->settings, keys, NULL, profile->name);
    if (exists || !profile->is_named)
        return true;
    g_autofree char *shown = text_escape(profile->name);
    return error_set(
        error, "there is no profile '%s' in the daemon's AWS credentials or config file", shown);
}

void profile_clear(struct profile *profile)
{
    g_clear_pointer(&profile->name, g_free);
    g_clear_pointer(&profile->settings, g_hash_table_unref);
}
