/* Aligned columns, with notes beneath their rows. All text passes text_printable(). */
#pragma once

#include <glib.h>

struct table;

/* Cells are separated by tabs, here and in rows. */
struct table *table_new(const char *headings);
void table_row(struct table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_note(struct table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Prints on standard output, nothing if there are no rows, and frees the table. */
void table_print(struct table *table);
