#include "controlplane/cli/configuration/export.h"

#include "controlplane/base/control.h"
#include "controlplane/cli/configuration/emit.h"
#include "controlplane/cli/configuration/layout.h"
#include "controlplane/cli/fields.h"

#include <string.h>

static json_t *spell_section(const struct section *section, const json_t *configuration)
{
    json_t *entries = json_object();
    const json_t *entry;

    for (size_t i = 0; (entry = element_of(configuration, section->plural, i)); i++)
        json_object_set_new(entries, text_of(entry, "name"), layout_spell(section, entry));
    return entries;
}

void print_export(const json_t *configuration)
{
    json_auto_t *file = json_pack("{ss ss}", "site", text_of(configuration, "site"), "key",
                                  text_of(configuration, "key"));

    for (size_t i = 0; i < SECTIONS; i++)
        json_object_set_new(file, sections[i].plural, spell_section(&sections[i], configuration));

    g_autofree char *text = emit_yaml(file);
    fputs(text, stdout);
    if (strlen(text) > (size_t)CONTROL_REQUEST_MIB_MAX << 20)
        fprintf(
            stderr,
            "spate: this is more than the %d MiB that `spate apply` reads; use fewer patterns\n",
            CONTROL_REQUEST_MIB_MAX);
}
