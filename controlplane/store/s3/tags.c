#include "controlplane/store/s3/tags.h"

#include "controlplane/store/s3/xml.h"

enum {
    TAGS_MAX = 10,
    NAME_CHARACTERS_MAX = 128,
    VALUE_CHARACTERS_MAX = 256,
};

struct tag_reader {
    GTree *tags;
    char *name;
    char *value;
    bool is_tagging;
};

static int compare_names(const void *left, const void *right, void *unused)
{
    (void)unused;
    return strcmp(left, right);
}

static GTree *tags_new(void)
{
    return g_tree_new_full(compare_names, NULL, g_free, g_free);
}

static char *write_query(GTree *tags)
{
    GString *query = g_string_new(NULL);

    for (GTreeNode *tag = g_tree_node_first(tags); tag; tag = g_tree_node_next(tag)) {
        if (query->len > 0)
            g_string_append_c(query, '&');
        g_string_append_uri_escaped(query, g_tree_node_key(tag), NULL, false);
        g_string_append_c(query, '=');
        g_string_append_uri_escaped(query, g_tree_node_value(tag), NULL, false);
    }
    return g_string_free(query, false);
}

/* NULL if it is malformed, or has a name twice. */
static GTree *read_query(const char *query)
{
    g_autoptr(GTree) tags = tags_new();
    g_auto(GStrv) pairs = g_strsplit(query, "&", 0);

    for (char **pair = pairs; *pair; pair++) {
        const char *equals = strchrnul(g_strdelimit(*pair, "+", ' '), '=');
        g_autofree char *name = g_uri_unescape_segment(*pair, equals, NULL);
        g_autofree char *value = g_uri_unescape_string(*equals ? equals + 1 : "", NULL);

        if (!name || !value || g_tree_lookup(tags, name))
            return NULL;
        g_tree_insert(tags, g_steal_pointer(&name), g_steal_pointer(&value));
    }
    return g_steal_pointer(&tags);
}

static void read_element(void *context, const char *path, const char *text)
{
    struct tag_reader *reader = context;

    if (strcmp(path, "Tagging/TagSet/Tag/Key") == 0) {
        g_free(reader->name);
        reader->name = g_strdup(text);
    } else if (strcmp(path, "Tagging/TagSet/Tag/Value") == 0) {
        g_free(reader->value);
        reader->value = g_strdup(text);
    } else if (strcmp(path, "Tagging/TagSet/Tag") == 0 && reader->name) {
        g_tree_insert(reader->tags, reader->name, reader->value ? reader->value : g_strdup(""));
        reader->name = reader->value = NULL;
    }
    reader->is_tagging = strcmp(path, "Tagging") == 0;
}

char *tags_of_document(struct bytes document)
{
    g_autoptr(GTree) tags = tags_new();
    struct tag_reader reader = {.tags = tags};
    bool is_sound = xml_visit(document, read_element, &reader) && reader.is_tagging;

    g_free(reader.name);
    g_free(reader.value);
    return is_sound ? write_query(tags) : NULL;
}

static bool is_allowed(const char *text, long characters_max)
{
    for (const char *at = text; *at; at++) {
        if (g_ascii_iscntrl(*at))
            return false;
    }
    return g_utf8_validate(text, -1, NULL) && g_utf8_strlen(text, -1) <= characters_max;
}

char *tags_of_query(struct bytes query)
{
    g_autofree char *text = g_strndup(query.length ? (const char *)query.data : "", query.length);
    g_autoptr(GTree) tags = strlen(text) == query.length ? read_query(text) : NULL;

    if (!tags || g_tree_nnodes(tags) > TAGS_MAX || g_tree_lookup(tags, ""))
        return NULL;
    for (GTreeNode *tag = g_tree_node_first(tags); tag; tag = g_tree_node_next(tag)) {
        if (!is_allowed(g_tree_node_key(tag), NAME_CHARACTERS_MAX) ||
            !is_allowed(g_tree_node_value(tag), VALUE_CHARACTERS_MAX))
            return NULL;
    }
    return write_query(tags);
}
