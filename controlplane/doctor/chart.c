#include "controlplane/doctor/chart.h"

#include "controlplane/base/json_fields.h"

const char *chart_port(const struct chart *chart, const char *prefix)
{
    const char *nic = chart->patient->options->nic;

    return g_str_has_prefix(nic, prefix) ? nic + strlen(prefix) : NULL;
}

const json_t *chart_entry(const struct chart *chart, const char *list, const char *name)
{
    return json_find(json_object_get(chart->status, list), "name", name);
}
