#include "controlplane/task/filter.h"

#include "controlplane/base/path.h"
#include "controlplane/config/globs.h"

#include <string.h>

/* What a pattern without wildcards matches. */
enum {
    MATCHES_DIRECTORY = 1,
    MATCHES_FILE = 2,
};

/* Patterns without wildcards are looked up, so that a long list of them costs little. */
struct rules {
    GHashTable *names;
    GTree *paths;
    struct globs *globs; /* or NULL */
};

struct filter {
    char *prefix; /* NULL for none, as are the rules */
    struct rules *include;
    struct rules *exclude;
};

static int compare_paths(const void *left, const void *right, void *unused)
{
    (void)unused;
    return strcmp(left, right);
}

/* Takes the pattern's body. */
static void add_literal(struct rules *rules, const struct pattern *pattern)
{
    unsigned kinds = MATCHES_DIRECTORY | (pattern->only_directories ? 0 : MATCHES_FILE);

    if (pattern->anchored) {
        kinds |= GPOINTER_TO_UINT(g_tree_lookup(rules->paths, pattern->body));
        g_tree_replace(rules->paths, pattern->body, GUINT_TO_POINTER(kinds));
    } else {
        kinds |= GPOINTER_TO_UINT(g_hash_table_lookup(rules->names, pattern->body));
        g_hash_table_replace(rules->names, pattern->body, GUINT_TO_POINTER(kinds));
    }
}

static void clear_pattern(void *pattern)
{
    g_free(((struct pattern *)pattern)->body);
}

static struct rules *rules_new(GStrv texts)
{
    if (!texts[0])
        return NULL;

    struct rules *rules = g_new0(struct rules, 1);
    g_autoptr(GArray) wild = g_array_new(FALSE, FALSE, sizeof(struct pattern));

    g_array_set_clear_func(wild, clear_pattern);
    rules->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    rules->paths = g_tree_new_full(compare_paths, NULL, g_free, NULL);
    for (; *texts; texts++) {
        struct pattern pattern = pattern_parse(*texts);
        if (pattern.literal)
            add_literal(rules, &pattern);
        else
            g_array_append_val(wild, pattern);
    }
    if (wild->len > 0)
        rules->globs = globs_new(&g_array_index(wild, struct pattern, 0), wild->len);
    return rules;
}

static void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    g_hash_table_unref(rules->names);
    g_tree_unref(rules->paths);
    globs_free(rules->globs);
    g_free(rules);
}

static bool names_literal(const struct rules *rules, const char *path, const char *name,
                          unsigned kind)
{
    unsigned kinds = GPOINTER_TO_UINT(g_hash_table_lookup(rules->names, name)) |
                     GPOINTER_TO_UINT(g_tree_lookup(rules->paths, path));

    return (kinds & kind) != 0;
}

static bool has_path_beneath(const struct rules *rules, const char *directory)
{
    g_autofree char *start = g_strconcat(directory, "/", NULL);
    GTreeNode *next = g_tree_lower_bound(rules->paths, start);

    return next && g_str_has_prefix(g_tree_node_key(next), start);
}

static enum glob_match match_literals(const struct rules *rules, const char *key, bool is_directory)
{
    bool has_names = g_hash_table_size(rules->names) > 0;

    if (!has_names && g_tree_nnodes(rules->paths) == 0)
        return GLOB_MISSES;

    g_autofree char *path = g_strdup(key);
    char *name = path;
    for (char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        if (names_literal(rules, path, name, MATCHES_DIRECTORY))
            return GLOB_MATCHES;
        *slash = '/';
    }
    if (names_literal(rules, path, name, is_directory ? MATCHES_DIRECTORY : MATCHES_FILE))
        return GLOB_MATCHES;
    if (is_directory && (has_names || has_path_beneath(rules, key)))
        return GLOB_MAY_MATCH_BENEATH;
    return GLOB_MISSES;
}

static enum glob_match match_rules(const struct rules *rules, const char *key, bool is_directory)
{
    enum glob_match literal = match_literals(rules, key, is_directory);

    if (literal == GLOB_MATCHES || !rules->globs)
        return literal;

    enum glob_match wild = globs_match(rules->globs, key, is_directory);
    return MAX(literal, wild);
}

struct filter *filter_new(const struct task_config *task)
{
    struct filter *filter = g_new0(struct filter, 1);
    g_autofree char *prefix = path_tidy(task->prefix);

    filter->prefix = *prefix ? g_steal_pointer(&prefix) : NULL;
    filter->include = rules_new(task->include);
    filter->exclude = rules_new(task->exclude);
    return filter;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    g_free(filter->prefix);
    rules_free(filter->include);
    rules_free(filter->exclude);
    g_free(filter);
}

static bool passes_prefix(const char *prefix, const char *key, bool is_directory)
{
    return path_beneath(key, prefix) || (is_directory && path_beneath(prefix, key));
}

bool filter_passes(const struct filter *filter, const char *key, bool is_directory)
{
    if (!*key)
        return true;
    if (filter->prefix && !passes_prefix(filter->prefix, key, is_directory))
        return false;
    if (filter->exclude && match_rules(filter->exclude, key, is_directory) == GLOB_MATCHES)
        return false;
    return !filter->include || match_rules(filter->include, key, is_directory) != GLOB_MISSES;
}
