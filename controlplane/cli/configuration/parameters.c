#include "controlplane/cli/configuration/parameters.h"

#include "controlplane/base/schedule.h"
#include "controlplane/base/suggest.h"
#include "controlplane/cli/configuration/layout.h"
#include "controlplane/cli/value.h"

#include <string.h>

static bool is_among(const char *text, const char *const *words)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);

    return g_strv_contains(words, lower);
}

static bool check_keys(const struct node *mapping, const char *noun, const char *const *keys,
                       GError **error)
{
    for (guint i = 0; i < mapping->children->len; i++) {
        const struct node *child = mapping->children->pdata[i];

        if (g_strv_contains(keys, child->key))
            continue;

        g_autoptr(GPtrArray) choices = g_ptr_array_new();
        g_autofree char *all = g_strjoinv(", ", (char **)keys);
        for (const char *const *key = keys; *key; key++)
            g_ptr_array_add(choices, (char *)*key);

        const char *meant = suggest_nearest(child->key, choices);
        if (meant)
            return fail_at(error, child->line, "a %s has no \"%.80s\"; did you mean %s?", noun,
                           child->key, meant);
        return fail_at(error, child->line,
                       "a %s has no \"%.80s\"; check its indentation, or use one of %s", noun,
                       child->key, all);
    }
    return true;
}

/* An editor puts them in, and YAML takes them for part of the value. */
static bool has_curly_quote(const struct node *node)
{
    return node->is_plain && *node->text && g_utf8_strchr("“”„‘’", -1, g_utf8_get_char(node->text));
}

/* Lines that lack their dashes, or are indented wrongly, would be joined in silence. */
static bool check_text(const struct node *node, const char *key, bool may_span, GError **error)
{
    if (node->kind != NODE_TEXT)
        return fail_at(error, node->line,
                       "%s: this is a %s, where one value belongs; put a value that has brackets "
                       "or \": \" in 'quotes'",
                       key, node->kind == NODE_LIST ? "list" : "mapping");
    if (node_is_blank(node))
        return fail_at(error, node->line,
                       "%s: the value is missing; give one, in 'quotes' if it starts with #, or "
                       "leave the line out",
                       key);
    if (has_curly_quote(node))
        return fail_at(error, node->line, "%s: curly quotes do not quote; use straight 'quotes'",
                       key);
    return may_span || !node->spans_lines ||
           fail_at(error, node->line,
                   "%s: the value runs over several lines; write it on one, and line up the items "
                   "of a list, each after a dash",
                   key);
}

/* In another program's eyes, this is what lists are made of, or the lack of a value. */
static bool check_unambiguous(const struct node *node, const struct argument *argument,
                              GError **error)
{
    if (!node->is_plain)
        return true;
    if (is_among(node->text, (const char *[]){"null", "~", NULL}))
        return fail_at(error, node->line,
                       "%s: leave the line out for none, or write '%s' if that is a name",
                       node->key, node->text);
    if (layout_is_list(argument) && (strstr(node->text, ", ") || node->text[0] == '-'))
        return fail_at(error, node->line,
                       "%s: write a list as [a, b], or with a dash and a space before each item; "
                       "or put one value in 'quotes'",
                       node->key);
    return true;
}

/* Taken for a pattern, an @FILE would exclude nothing, in silence. */
static bool check_no_file(const struct node *item, const char *key, GError **error)
{
    return item->text[0] != '@' || !g_file_test(item->text + 1, G_FILE_TEST_IS_REGULAR) ||
           fail_at(error, item->line,
                   "%s: @FILE is for the command line; write its patterns here, or \\@ if a "
                   "pattern starts with @",
                   key);
}

/* One value may stand for a list of one. */
static json_t *read_list(const struct node *node, const struct argument *argument, GError **error)
{
    json_auto_t *list = json_array();
    bool is_list = node->kind == NODE_LIST;

    for (guint i = 0; i < (is_list ? node->children->len : 1); i++) {
        const struct node *item = is_list ? node->children->pdata[i] : node;

        if (!check_text(item, node->key, false, error) ||
            (argument->type == VALUE_PATTERNS && !check_no_file(item, node->key, error)))
            return NULL;
        json_array_append_new(list, value_text(item->text));
    }
    return json_incref(list);
}

static json_t *read_flag(const char *text, GError **error)
{
    if (is_among(text, (const char *[]){"true", "yes", "on", NULL}))
        return json_true();
    if (is_among(text, (const char *[]){"false", "no", "off", NULL}))
        return json_false();
    fail(error, EXIT_FAILED, "write true or false, not \"%.80s\"", text);
    return NULL;
}

static json_t *read_limit(const char *text, GError **error)
{
    g_autofree char *line = g_strstrip(g_strdelimit(g_strdup(text), "\n", ' '));
    struct schedule schedule;

    return schedule_parse(line, &schedule, error) ? value_text(line) : NULL;
}

/* A relative path is left for the daemon to refuse: it would depend on where `apply` runs. */
static json_t *read_single(const struct argument *argument, const char *text, GError **error)
{
    switch (argument->type) {
    case VALUE_CONSTANT:
        return read_flag(text, error);
    case VALUE_LIMIT:
        return read_limit(text, error);
    case VALUE_LOCATION:
    case VALUE_PATH:
        return value_text(text);
    default:
        return value_parse(argument, text, error);
    }
}

static json_t *read_value(const struct node *node, const struct argument *argument, GError **error)
{
    g_autoptr(GError) cause = NULL;

    if (layout_is_list(argument))
        return read_list(node, argument, error);
    if (!check_text(node, node->key, argument->type == VALUE_LIMIT, error))
        return NULL;

    json_t *value = read_single(argument, node->text, &cause);
    if (!value)
        fail_at(error, node->line, "%s: %s", node->key, cause ? cause->message : "out of memory");
    return value;
}

static bool read_entry(const struct section *section, const struct node *node, json_t *entry,
                       GError **error)
{
    if (node->kind != NODE_MAPPING)
        return fail_at(error, node->line,
                       "%s %.80s needs lines such as `%s: VALUE` beneath it, indented further",
                       section->noun, node->key, section->keys[0]);
    if (!check_keys(node, section->noun, section->keys, error))
        return false;
    for (unsigned i = 0; section->keys[i]; i++) {
        const struct argument *argument = layout_argument(section, section->keys[i]);
        const struct node *child = node_child(node, section->keys[i]);
        bool is_required = i < section->required;

        if (!child && is_required)
            return fail_at(error, node->line, "%s %.80s has no %s; add `%s: VALUE` beneath it",
                           section->noun, node->key, section->keys[i], section->keys[i]);
        if (child && ((!is_required && !check_unambiguous(child, argument, error)) ||
                      json_object_set_new(entry, argument->parameter,
                                          read_value(child, argument, error)) != 0))
            return false;
    }
    return true;
}

/* A section with nothing beneath it may have been cut short, so it does not count as an empty one.
 */
static bool read_section(const struct section *section, const struct node *node, json_t *parameters,
                         GError **error)
{
    if (!node || node_is_blank(node))
        return true;
    if (node->kind == NODE_TEXT || (node->kind == NODE_LIST && node->children->len > 0))
        return fail_at(error, node->line,
                       "write each %s as `NAME:`, with no dash, and its keys indented beneath",
                       section->noun);

    json_t *entries = json_array();
    json_object_set_new(parameters, section->plural, entries);
    for (guint i = 0; i < node->children->len; i++) {
        const struct node *child = node->children->pdata[i];
        json_t *entry = json_pack("{so}", "name", value_text(child->key));

        json_array_append_new(entries, entry);
        if (!read_entry(section, child, entry, error))
            return false;
    }
    return true;
}

static bool read_word(const struct node *node, json_t *parameters, GError **error)
{
    return !node || (check_text(node, node->key, false, error) &&
                     json_object_set_new(parameters, node->key, value_text(node->text)) == 0);
}

static bool read_root(const struct node *root, json_t *parameters, GError **error)
{
    static const char *const keys[] = {"site", "key", "peers", "stores", "tasks", NULL};

    if (root->kind != NODE_MAPPING)
        return fail_at(error, root->line,
                       "this is no configuration; start from what `spate export` prints");
    if (!check_keys(root, "configuration", keys, error))
        return false;
    if (!node_child(root, "site"))
        return fail_at(error, root->line, "the file does not say whose it is; add `site: NAME`");

    bool valid = read_word(node_child(root, "site"), parameters, error) &&
                 read_word(node_child(root, "key"), parameters, error);
    for (size_t i = 0; valid && i < SECTIONS; i++)
        valid = read_section(&sections[i], node_child(root, sections[i].plural), parameters, error);
    return valid;
}

json_t *parameters_of(const struct node *root, GError **error)
{
    json_auto_t *parameters = json_object();

    return read_root(root, parameters, error) ? json_incref(parameters) : NULL;
}
