#include "controlplane/metrics/exposition.h"

#include "controlplane/base/json_fields.h"
#include "controlplane/metrics/table.h"

#include <string.h>

static json_t *field_at(const json_t *object, const char *path)
{
    size_t length = strcspn(path, ".");
    json_t *field = json_object_getn(object, path, length);

    return path[length] ? json_object_get(field, path + length + 1) : field;
}

/* Nearly all are small and whole, and those need no printf(). */
static void add_value(GString *text, double value)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];

    if (value >= 0 && value <= 9 && value == (int)value)
        g_string_append_c(text, (char)('0' + (int)value));
    else
        g_string_append(text, g_ascii_formatd(digits, sizeof digits, "%.15g", value));
}

static void add_sample(GString *text, const struct metric *metric, const char *labels, double value)
{
    g_string_append(text, metric->name);
    g_string_append_c(text, '{');
    g_string_append(text, labels);
    g_string_append(text, "} ");
    add_value(text, value / (metric->divisor ?: 1));
    g_string_append_c(text, '\n');
}

static void add_labelled(GString *text, const struct metric *metric, const struct subject *subject,
                         const char *label_value, double value)
{
    g_autofree char *labels = labels_with(subject->labels, metric->label, label_value);

    add_sample(text, metric, labels, value);
}

static void add_counts(GString *text, const struct metric *metric, const struct subject *subject,
                       json_t *counts)
{
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        add_labelled(text, metric, subject, json_object_iter_key(at),
                     json_number_value(json_object_iter_value(at)));
}

static void add_choices(GString *text, const struct metric *metric, const struct subject *subject,
                        const char *chosen)
{
    g_auto(GStrv) choices = g_strsplit(metric->choices, " ", -1);

    for (GStrv choice = choices; *choice; choice++)
        add_labelled(text, metric, subject, *choice, g_strcmp0(*choice, chosen) == 0);
}

static void add_info(GString *text, const struct metric *metric, const struct subject *subject)
{
    g_auto(GStrv) fields = g_strsplit(metric->field, " ", -1);
    g_autofree char *labels = g_strdup(subject->labels);

    for (GStrv field = fields; *field; field++) {
        g_autofree char *before = labels;

        labels = labels_with(before, *field, json_text(subject->fields, *field) ?: "");
    }
    add_sample(text, metric, labels, 1);
}

static double value_of(const struct metric *metric, const json_t *field)
{
    if (metric->form == FORM_TIME) {
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_string_value(field), NULL);

        return time ? (double)g_date_time_to_unix(time) : 0;
    }
    if (metric->form == FORM_LENGTH)
        return (double)json_array_size(field);
    if (metric->form == FORM_IS)
        return g_strcmp0(json_string_value(field), metric->choices) == 0;
    return json_is_true(field) ? 1 : json_number_value(field);
}

static void add_samples(GString *text, const struct metric *metric, const struct subject *subject)
{
    json_t *field = field_at(subject->fields, metric->field);

    if (metric->form == FORM_INFO)
        add_info(text, metric, subject);
    else if (metric->form == FORM_COUNTS)
        add_counts(text, metric, subject, field);
    else if (field && metric->form == FORM_CHOICE)
        add_choices(text, metric, subject, json_string_value(field));
    else if (field && !json_is_null(field))
        add_sample(text, metric, subject->labels, value_of(metric, field));
}

GBytes *exposition_of(json_t *status)
{
    struct subjects subjects = subjects_find(status);
    GString *text = g_string_new(NULL);

    for (const struct metric *metric = metrics; metric->name; metric++) {
        const GArray *all = subjects.of_kind[metric->subject];

        g_string_append_printf(text, "# HELP %s %s.\n# TYPE %s %s\n", metric->name, metric->help,
                               metric->name,
                               g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
        for (guint i = 0; i < all->len; i++) {
            const struct subject *subject = &g_array_index(all, struct subject, i);

            if ((subject->traits & metric->needs) == metric->needs)
                add_samples(text, metric, subject);
        }
    }
    subjects_clear(&subjects);
    return g_string_free_to_bytes(text);
}
