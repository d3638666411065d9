#include "controlplane/base/text.h"
#include "controlplane/base/units.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/print.h"
#include "controlplane/cli/table.h"

#include <string.h>

/* Nothing for a fact that is empty. */
static void print_fact(const char *label, const char *text)
{
    g_autofree char *printable = text_printable(text);

    if (*printable)
        printf("%-12s%s\n", label, printable);
}

static void print_targets(const json_t *facts)
{
    struct table *table = table_new("TASK\tTARGET\tSTATE");
    const json_t *target;

    if (element_of(facts, "targets", 0))
        putchar('\n');
    for (size_t i = 0; (target = element_of(facts, "targets", i)); i++) {
        table_row(table, "%s\t%s\t%s", text_of(target, "task"), text_of(target, "target"),
                  text_of(target, "state"));
        if (*text_of(target, "reason"))
            table_note(table, "%s", text_of(target, "reason"));
    }
    table_print(table);
}

void print_key(const json_t *facts)
{
    print_fact("Store:", text_of(facts, "store"));
    print_fact("Key:", key_of(facts, "key"));
    print_fact("Type:", text_of(facts, "type"));
    if (strcmp(text_of(facts, "type"), "file") == 0)
        print_fact("Size:", units_size(number_of(facts, "size")).text);
    print_fact("Version:", text_of(facts, "version"));
    print_fact("Origin:", text_of(facts, "origin"));
    print_fact("Seen:", text_of(facts, "seen"));
    print_fact("Moved from:", text_of(facts, "moved_from"));
    print_fact("Member:", text_of(facts, "member"));
    print_targets(facts);
}

void print_restored(const json_t *restored)
{
    g_autofree char *to = text_printable(text_of(restored, "to"));

    printf("Restored %s as of %s to %s: %s, %s\n", text_of(restored, "store"),
           local_time_of(restored, "at").text, to,
           count_of(number_of(restored, "keys"), "key").text,
           units_size(number_of(restored, "bytes")).text);
}
