#include "controlplane/doctor/chart.h"

const char *chart_port(const struct chart *chart, const char *prefix)
{
    const char *nic = chart->patient->options->nic;

    return g_str_has_prefix(nic, prefix) ? nic + strlen(prefix) : NULL;
}

const json_t *chart_entry(const struct chart *chart, const char *list, const char *name)
{
    const json_t *entries = json_object_get(chart->status, list);

    for (size_t i = 0; i < json_array_size(entries); i++)
        if (strcmp(chart_text(json_array_get(entries, i), "name"), name) == 0)
            return json_array_get(entries, i);
    return NULL;
}

const char *chart_text(const json_t *entry, const char *field)
{
    const char *text = json_string_value(json_object_get(entry, field));

    return text ? text : "";
}
