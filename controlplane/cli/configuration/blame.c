#include "controlplane/cli/configuration/blame.h"

#include "controlplane/base/text.h"
#include "controlplane/cli/configuration/layout.h"

#include <string.h>

struct search {
    const char *refusal;
    const char *earliest; /* mention so far, or NULL */
    unsigned line;
};

static bool is_in_word(char character)
{
    return g_ascii_isalnum(character) || (character && strchr("-_/", character));
}

static void look_for(struct search *search, const char *start, const char *word, unsigned line)
{
    g_autofree char *mention = g_strconcat(start, word, NULL);
    size_t length = strlen(mention);

    for (const char *at = search->refusal; *word && (at = strstr(at, mention)); at++) {
        if (is_in_word(at[length]) || (at > search->refusal && is_in_word(at[-1])))
            continue;
        if (!search->earliest || at < search->earliest)
            *search = (struct search){search->refusal, at, line};
        return;
    }
}

/* A plain word may occur by chance. A target is also named by its peer alone. */
static void look_for_value(struct search *search, const struct node *node)
{
    g_autofree char *start = g_strndup(node->text, strcspn(node->text, ":"));
    bool is_word = !node->text[strspn(node->text, G_CSET_a_2_z)];

    look_for(search, is_word ? "target " : "", node->text, node->line);
    look_for(search, "\"", start, node->line);
}

static unsigned line_within(const struct node *entry, const char *refusal)
{
    struct search search = {refusal, .line = entry->line};

    for (guint i = 0; i < entry->children->len; i++) {
        const struct node *child = entry->children->pdata[i];

        look_for(&search, "--", child->key, child->line);
        look_for(&search, "the ", child->key, child->line);
        look_for(&search, "that ", child->key, child->line);
        if (child->kind == NODE_TEXT)
            look_for_value(&search, child);
        for (guint k = 0; child->children && k < child->children->len; k++)
            look_for_value(&search, child->children->pdata[k]);
    }
    return search.line;
}

static unsigned line_in_section(const struct section *section, const struct node *node,
                                const char *refusal)
{
    for (guint i = 0; node->children && i < node->children->len; i++) {
        const struct node *entry = node->children->pdata[i];
        g_autofree char *name = text_escape(entry->key);
        g_autofree char *subject = g_strdup_printf("%s %.80s", section->noun, name);
        size_t length = strlen(subject);

        if (g_str_has_prefix(refusal, subject) && strspn(refusal + length, ": ") > 0)
            return line_within(entry, refusal + length);
    }
    return 0;
}

unsigned blame_line(const struct node *root, const char *refusal)
{
    unsigned line = g_str_has_prefix(refusal, "site ") ? node_child(root, "site")->line : 0;

    for (size_t i = 0; line == 0 && i < SECTIONS; i++) {
        const struct node *node = node_child(root, sections[i].plural);

        line = node ? line_in_section(&sections[i], node, refusal) : 0;
    }
    return line;
}
