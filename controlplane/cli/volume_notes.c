#include "controlplane/cli/volume_notes.h"

#include "controlplane/base/units.h"
#include "controlplane/cli/fields.h"

#include <math.h>

static void note_position(struct table *table, const char *lead, const json_t *copy)
{
    table_note(table, "%sepoch %.0f, watermark %.0f, %s", lead, number_of(copy, "epoch"),
               number_of(copy, "watermark"),
               flag_of(copy, "consistent") ? "consistent" : "not consistent");
}

static void note_recovery(struct table *table, const json_t *copy)
{
    double candidates = number_of(copy, "candidate_bytes");
    double checked = MIN(number_of(copy, "checked_bytes"), candidates);
    struct units_text repaired = units_size(number_of(copy, "repaired_bytes"));

    if (candidates == 0)
        return;
    if (flag_of(copy, "consistent"))
        table_note(table, "last recovery: %s checked, %s copied", units_size(checked).text,
                   repaired.text);
    else
        table_note(table, "recovery: %.0f%%, %s of %s checked, %s copied",
                   floor(100 * checked / candidates), units_size(checked).text,
                   units_size(candidates).text, repaired.text);
}

static void note_service(struct table *table, const json_t *volume)
{
    table_note(table, "served to %s; last write %.0f; copies in sync: %.0f, needed: %.0f",
               count_of(number_of(volume, "clients"), "connection").text,
               number_of(volume, "sequence"), number_of(volume, "copies_in_sync"),
               number_of(volume, "min_copies"));
}

void note_volume(struct table *table, const json_t *volume)
{
    if (number_of(volume, "size") == 0)
        return;
    note_position(table, "", volume);
    if (flag_of(volume, "served"))
        note_service(table, volume);
    if (!has_text(volume, "role", "replica"))
        return;
    note_recovery(table, volume);
    if (flag_of(volume, "promotable"))
        table_note(table, "its primary has handed over; `spate promote` needs no --force");
}

void note_volume_target(struct table *table, const json_t *volume)
{
    g_autofree char *lead = g_strdup_printf("%s replica: ", text_of(volume, "mode"));

    if (number_of(volume, "size") == 0) {
        table_note(table, "%snot heard from", lead);
        return;
    }
    note_position(table, lead, volume);
    note_recovery(table, volume);
}
