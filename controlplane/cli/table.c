#include "controlplane/cli/table.h"

#include "controlplane/base/text.h"

#include <stdio.h>

enum {
    COLUMNS_MAX = 8
};

struct table {
    GPtrArray *lines; /* GStrv; a line of one cell has no part in the widths */
    int widths[COLUMNS_MAX];
};

static int width_of(const char *text)
{
    int width = 0;

    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        if (g_ascii_isprint(*text))
            width++;
        else if (!g_unichar_iszerowidth(character))
            width += 1 + g_unichar_iswide(character);
    }
    return width;
}

static void add_line(struct table *table, const char *line, int columns)
{
    GStrv cells = g_strsplit(line, "\t", columns);

    for (size_t i = 0; cells[i]; i++) {
        g_autofree char *given = cells[i];

        cells[i] = text_printable(given);
        if (cells[i + 1])
            table->widths[i] = MAX(table->widths[i], width_of(cells[i]));
    }
    g_ptr_array_add(table->lines, cells);
}

struct table *table_new(const char *headings)
{
    struct table *table = g_new0(struct table, 1);

    table->lines = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    add_line(table, headings, COLUMNS_MAX);
    return table;
}

void table_row(struct table *table, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    add_line(table, line, COLUMNS_MAX);
}

void table_note(struct table *table, const char *format, ...)
{
    g_autoptr(GString) line = g_string_new("  ");
    va_list arguments;

    va_start(arguments, format);
    g_string_append_vprintf(line, format, arguments);
    va_end(arguments);
    add_line(table, line->str, 1);
}

void table_print(struct table *table)
{
    for (guint line = 0; table->lines->len > 1 && line < table->lines->len; line++) {
        GStrv cells = table->lines->pdata[line];

        for (size_t i = 0; cells[i]; i++)
            printf("%s%*s", cells[i], cells[i + 1] ? table->widths[i] - width_of(cells[i]) + 2 : 0,
                   "");
        putchar('\n');
    }
    g_ptr_array_unref(table->lines);
    g_free(table);
}
