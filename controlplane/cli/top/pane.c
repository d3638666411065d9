#include "controlplane/cli/top/pane.h"

static void free_row(void *data)
{
    struct row *row = data;

    for (size_t i = 0; i < row->cell_count; i++)
        g_free(row->cells[i].text);
    g_string_free(row->detail, TRUE);
    g_free(row);
}

struct pane pane_new(const struct pane_form *form)
{
    return (struct pane){form, g_ptr_array_new_with_free_func(free_row)};
}

void pane_clear(struct pane *pane)
{
    g_ptr_array_unref(pane->rows);
}

struct row *pane_add_row(struct pane *pane)
{
    struct row *row = g_new0(struct row, 1);

    row->detail = g_string_new(NULL);
    g_ptr_array_add(pane->rows, row);
    return row;
}

void row_add(struct row *row, enum tone tone, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    row->cells[row->cell_count++] =
        (struct cell){tone, .text = g_strdup_vprintf(format, arguments)};
    va_end(arguments);
}

void row_add_sparkline(struct row *row, const struct trend *trend, double least_scale)
{
    row->cells[row->cell_count++] =
        (struct cell){TONE_ACTIVE, .trend = trend, .least_scale = least_scale};
}

void row_explain(struct row *row, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *clause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (*clause)
        g_string_append_printf(row->detail, "%s%s", row->detail->len > 0 ? "; " : "", clause);
}
