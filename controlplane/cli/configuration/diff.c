#include "controlplane/cli/configuration/diff.h"

#include "controlplane/cli/configuration/emit.h"
#include "controlplane/cli/configuration/layout.h"
#include "controlplane/cli/fields.h"

/* As the file has that key and its value, but not indented. */
static GStrv lines_of(const char *key, json_t *value)
{
    json_auto_t *pair = json_pack("{sO*}", key, value);
    g_autofree char *text = value ? emit_yaml(pair) : g_strdup("");

    return g_strsplit(g_strchomp(text), "\n", -1);
}

static GHashTable *set_of(GStrv lines)
{
    GHashTable *set = g_hash_table_new(g_str_hash, g_str_equal);

    for (; *lines; lines++)
        g_hash_table_add(set, *lines);
    return set;
}

/* Those that `others` lacks. Returns how many. */
static size_t print_lines(char sign, int depth, GStrv lines, GStrv others)
{
    g_autoptr(GHashTable) known = set_of(others ? others : (char *[]){NULL});
    size_t count = 0;

    for (; *lines; lines++) {
        if (g_hash_table_contains(known, *lines))
            continue;
        printf("%c %*s%s\n", sign, 2 * depth, "", *lines);
        count++;
    }
    return count;
}

/* A list may be long, so what stays in it is left out, unless only its order changes. */
static void print_key_change(const char *key, json_t *before, json_t *after)
{
    g_auto(GStrv) old = lines_of(key, before);
    g_auto(GStrv) new = lines_of(key, after);
    size_t heading = json_is_array(before) && json_is_array(after);

    if (heading)
        printf("      %s\n", old[0]);

    size_t gone = print_lines('-', 2, old, new);
    if (gone + print_lines('+', 2, new, old) > 0)
        return;
    print_lines('-', 2, old + heading, NULL);
    print_lines('+', 2, new + heading, NULL);
}

static void print_change(const struct section *section, const json_t *change)
{
    json_auto_t *before = layout_spell(section, json_object_get(change, "before"));
    json_auto_t *after = layout_spell(section, json_object_get(change, "after"));
    bool is_removed = json_object_size(after) == 0;
    g_auto(GStrv) whole = lines_of(text_of(change, "name"), is_removed ? before : after);

    if (is_removed || json_object_size(before) == 0) {
        print_lines(is_removed ? '-' : '+', 1, whole, NULL);
        return;
    }
    printf("    %s\n", whole[0]);
    for (const char *const *key = section->keys; *key; key++) {
        json_t *old = json_object_get(before, *key);
        json_t *new = json_object_get(after, *key);

        if ((old || new) && !json_equal(old, new))
            print_key_change(*key, old, new);
    }
}

void print_diff(const json_t *changes)
{
    for (const struct section *section = sections; section < sections + SECTIONS; section++) {
        size_t printed = 0;

        for (size_t i = 0; i < json_array_size(changes); i++) {
            if (!has_text(json_array_get(changes, i), "kind", section->noun))
                continue;
            if (printed++ == 0)
                printf("  %s:\n", section->plural);
            print_change(section, json_array_get(changes, i));
        }
    }
}
