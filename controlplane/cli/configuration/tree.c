#include "controlplane/cli/configuration/tree.h"

#include "controlplane/cli/failure.h"
#include "controlplane/cli/text_file.h"

#include <string.h>
#include <yaml.h>

#define QUOTE_IT "put a value that starts with one of * & ! @ [ { in 'quotes'"
#define BASE64 G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/= \n"

struct reader {
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event; /* the one that is being looked at */
    unsigned nodes;
};

bool fail_at(GError **error, unsigned line, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, EXIT_FAILED, "%u: %s", line, message);
}

void node_free(struct node *node)
{
    g_free(node->key);
    g_free(node->text);
    g_clear_pointer(&node->children, g_ptr_array_unref);
    g_free(node);
}

const struct node *node_child(const struct node *mapping, const char *key)
{
    for (guint i = 0; mapping && mapping->kind == NODE_MAPPING && i < mapping->children->len; i++) {
        const struct node *child = mapping->children->pdata[i];

        if (strcmp(child->key, key) == 0)
            return child;
    }
    return NULL;
}

bool node_is_blank(const struct node *node)
{
    return node->is_plain && !*node->text;
}

/* libyaml says what its grammar missed; these say what to do about it. */
static const struct remedy {
    const char *symptom;
    const char *advice;
    bool is_at_start; /* the fault is where libyaml began to read, not where it gave up */
} remedies[] = {
    {"tab character", "indent with spaces, not tabs", false},
    {"cannot start any token", "indent with spaces, not tabs, and " QUOTE_IT, false},
    {"alias", QUOTE_IT, false},
    {"anchor", QUOTE_IT, false},
    {"a tag", QUOTE_IT, false},
    {"escape", "write a value with backslashes in 'single quotes'", false},
    {"quoted scalar", "close the quote that opens here", true},
    {"flow sequence", "close the [ that opens here, and put commas between its items", true},
    {"flow mapping", "close the { that opens here, and put commas between its items", true},
    {"simple key", "write `key: value`, with a space after the colon", true},
    {"mapping values", "check the indentation and the colons, here and on the line above", false},
    {"", "indent the line like the others of its level, and " QUOTE_IT, false},
};

/* What comes along when a file is copied from a web page, on that line or the one above. */
static bool check_not_pasted(const char *text, unsigned line, GError **error)
{
    static const char *const strays[][2] = {
        {"\u00a0", "this line has a no-break space; type a plain one"},
        {"```", "this line is Markdown's; remove it"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(strays); i++) {
        const char *stray = strstr(text, strays[i][0]);
        unsigned found = stray ? text_line_at(text, stray - text) : 0;

        if (stray && (found == line || found + 1 == line))
            return fail_at(error, found, "%s", strays[i][1]);
    }
    return true;
}

static bool explain_syntax(const struct reader *reader, GError **error)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    g_autofree char *symptoms = g_strconcat(problem, " ", parser->context, NULL);
    const struct remedy *remedy = remedies;

    if (parser->error == YAML_READER_ERROR)
        return fail_at(error, text_line_at(reader->text, parser->problem_offset),
                       "%s; remove that character", problem);
    if (!check_not_pasted(reader->text, parser->problem_mark.line + 1, error))
        return false;
    while (!strstr(symptoms, remedy->symptom))
        remedy++;
    return fail_at(error,
                   (remedy->is_at_start ? parser->context_mark : parser->problem_mark).line + 1,
                   "this is not YAML (%s); %s", problem, remedy->advice);
}

static bool advance(struct reader *reader, GError **error)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) || explain_syntax(reader, error);
}

static bool read_text(const yaml_event_t *event, struct node *node, GError **error)
{
    const char *tag = (const char *)event->data.scalar.tag;
    yaml_scalar_style_t style = event->data.scalar.style;
    gsize length = event->data.scalar.length;

    node->text = g_strndup((const char *)event->data.scalar.value, length);
    node->is_plain = !tag && style == YAML_PLAIN_SCALAR_STYLE;
    if (g_strcmp0(tag, "tag:yaml.org,2002:binary") == 0) {
        if (length < 4 || strspn(node->text, BASE64) != length)
            return fail_at(error, node->line, "!!binary must be followed by Base64");
        g_base64_decode_inplace(node->text, &length);
        node->text[length] = '\0';
    } else if (tag && strcmp(tag, YAML_STR_TAG) != 0) {
        return fail_at(error, node->line, "the tag %.80s means nothing here; " QUOTE_IT, tag);
    } else if (style != YAML_SINGLE_QUOTED_SCALAR_STYLE &&
               style != YAML_DOUBLE_QUOTED_SCALAR_STYLE) {
        node->spans_lines = event->start_mark.line != event->end_mark.line;
    }
    return strlen(node->text) == length ||
           fail_at(error, node->line, "a value cannot have a NUL; remove it");
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than TREE_DEPTH_MAX */
static struct node *read_node(struct reader *reader, unsigned depth, GError **error);

static bool check_key(const struct node *key, GHashTable *known, GError **error)
{
    if (key->kind != NODE_TEXT)
        return fail_at(error, key->line, "a key must be a word; " QUOTE_IT);

    const struct node *first = g_hash_table_lookup(known, key->text);
    return !first ||
           fail_at(error, key->line, "\"%.80s\" is on line %u already; keep one of the two",
                   key->text, first->line);
}

static struct node *read_pair(struct reader *reader, unsigned depth, GHashTable *known,
                              GError **error)
{
    struct node *key = read_node(reader, depth, error);

    if (!key)
        return NULL;

    struct node *value = check_key(key, known, error) && advance(reader, error)
                             ? read_node(reader, depth, error)
                             : NULL;
    if (value) {
        value->key = g_steal_pointer(&key->text);
        value->line = key->line;
        g_hash_table_insert(known, value->key, value);
    }
    node_free(key);
    return value;
}

static bool read_children(struct reader *reader, struct node *node, unsigned depth, GError **error)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);

    if (depth > TREE_DEPTH_MAX)
        return fail_at(error, node->line,
                       "this is nested more than %d deep; see `spate export` for the layout",
                       TREE_DEPTH_MAX);
    node->children = g_ptr_array_new_with_free_func((GDestroyNotify)node_free);
    while (advance(reader, error)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT ||
            reader->event.type == YAML_MAPPING_END_EVENT)
            return true;

        struct node *child = node->kind == NODE_LIST ? read_node(reader, depth, error)
                                                     : read_pair(reader, depth, known, error);
        if (!child)
            break;
        g_ptr_array_add(node->children, child);
    }
    return false;
}

static bool fill_node(struct reader *reader, struct node *node, unsigned depth, GError **error)
{
    const yaml_event_t *event = &reader->event;

    if (++reader->nodes > TREE_NODES_MAX)
        return fail_at(error, node->line,
                       "a file may have at most %d keys and values; use fewer patterns",
                       TREE_NODES_MAX);
    if (event->type == YAML_ALIAS_EVENT ||
        (event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor))
        return fail_at(error, node->line,
                       "anchors and aliases are not read; write the value out, and " QUOTE_IT);
    if (event->type == YAML_SCALAR_EVENT)
        return read_text(event, node, error);
    node->kind = event->type == YAML_SEQUENCE_START_EVENT ? NODE_LIST : NODE_MAPPING;
    return read_children(reader, node, depth + 1, error);
}

/* From the event that is being looked at, to the node's last. */
static struct node *read_node(struct reader *reader, unsigned depth, GError **error)
{
    struct node *node = g_new0(struct node, 1);

    node->line = reader->event.start_mark.line + 1;
    if (fill_node(reader, node, depth, error))
        return node;
    node_free(node);
    return NULL;
}
/* NOLINTEND(misc-no-recursion) */

/* Stops at the next node, or the end. */
static bool skip_markers(struct reader *reader, GError **error)
{
    while (advance(reader, error)) {
        const yaml_event_t *event = &reader->event;
        bool is_empty = event->type == YAML_SCALAR_EVENT && event->data.scalar.length == 0;

        if (!is_empty && event->type != YAML_STREAM_START_EVENT &&
            event->type != YAML_DOCUMENT_START_EVENT && event->type != YAML_DOCUMENT_END_EVENT)
            return true;
    }
    return false;
}

static bool read_end(struct reader *reader, GError **error)
{
    return skip_markers(reader, error) &&
           (reader->event.type == YAML_STREAM_END_EVENT ||
            fail_at(error, reader->event.start_mark.line + 1,
                    "a second document starts here; give each site a file of its own"));
}

static struct node *read_document(struct reader *reader, GError **error)
{
    if (!skip_markers(reader, error))
        return NULL;
    if (reader->event.type == YAML_STREAM_END_EVENT) {
        fail_at(error, 1, "the file is empty; start from what `spate export` prints");
        return NULL;
    }

    struct node *root = read_node(reader, 0, error);
    if (!root || read_end(reader, error))
        return root;
    node_free(root);
    return NULL;
}

/* To libyaml, a tab is a fault even where nothing follows it. */
static void blank_trailing_tabs(char *text)
{
    bool is_trailing = true;

    for (size_t at = strlen(text); at-- > 0;) {
        if (text[at] == '\t' && is_trailing)
            text[at] = ' ';
        else if (text[at] != ' ')
            is_trailing = text[at] == '\n';
    }
}

struct node *tree_read(const char *path, GError **error)
{
    static const struct text_advice advice = {
        .if_unreadable = "give a file as `spate export` prints it",
        .if_not_utf8 = "write that value as !!binary",
    };
    g_autofree char *text = text_file_read(path, &advice, error);
    struct reader reader = {.text = text};

    if (!text)
        return NULL;
    blank_trailing_tabs(text);
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));

    struct node *root = read_document(&reader, error);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    if (!root)
        g_prefix_error(error, "%s:", path);
    return root;
}
