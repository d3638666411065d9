#include "controlplane/store/s3/xml.h"

#include <expat.h>

enum {
    DEPTH_MAX = 16
};

struct reading {
    XML_Parser parser;
    GString *path;
    GString *text;
    size_t parents[DEPTH_MAX]; /* the length of the path before each open element */
    size_t depth;
    bool is_refused;
    xml_visitor_fn *visit;
    void *context;
};

static void refuse(struct reading *reading)
{
    reading->is_refused = true;
    XML_StopParser(reading->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct reading *reading = context;
    if (reading->depth == DEPTH_MAX) {
        refuse(reading);
        return;
    }
    reading->parents[reading->depth++] = reading->path->len;
    if (reading->path->len > 0)
        g_string_append_c(reading->path, '/');
    const char *colon = strchr(name, ':');
    g_string_append(reading->path, colon ? colon + 1 : name);
    g_string_truncate(reading->text, 0);
}

static void on_end(void *context, const char *name)
{
    (void)name;
    struct reading *reading = context;
    if (reading->is_refused)
        return;
    reading->visit(reading->context, reading->path->str, reading->text->str);
    g_string_truncate(reading->path, reading->parents[--reading->depth]);
    g_string_truncate(reading->text, 0);
}

static void on_text(void *context, const char *text, int length)
{
    struct reading *reading = context;
    g_string_append_len(reading->text, text, length);
}

static void on_type(void *context, const char *name, const char *system_id, const char *public_id,
                    int has_subset)
{
    (void)name;
    (void)system_id;
    (void)public_id;
    (void)has_subset;
    refuse(context);
}

bool xml_visit(struct bytes document, xml_visitor_fn *visit, void *context)
{
    /* A server sends blanks while it works, even before the declaration. */
    while (document.length > 0 && g_ascii_isspace(document.data[0])) {
        document.data++;
        document.length--;
    }
    if (document.length == 0 || document.length > INT_MAX)
        return false;
    struct reading reading = {
        .parser = XML_ParserCreate(NULL),
        .path = g_string_new(NULL),
        .text = g_string_new(NULL),
        .visit = visit,
        .context = context,
    };
    XML_SetUserData(reading.parser, &reading);
    XML_SetElementHandler(reading.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reading.parser, on_text);
    XML_SetStartDoctypeDeclHandler(reading.parser, on_type);
    bool is_whole = XML_Parse(reading.parser, (const char *)document.data, (int)document.length,
                              XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(reading.parser);
    g_string_free(reading.path, true);
    g_string_free(reading.text, true);
    return is_whole;
}

struct search {
    const char *path;
    char *text;
};

static void keep_first(void *context, const char *path, const char *text)
{
    struct search *search = context;
    if (!search->text && strcmp(path, search->path) == 0)
        search->text = g_strdup(text);
}

char *xml_find(struct bytes document, const char *path)
{
    struct search search = {path, NULL};
    if (!xml_visit(document, keep_first, &search))
        g_clear_pointer(&search.text, g_free);
    return search.text;
}
