/* The configuration as JSON: config.json, and the parameters of `apply`, `add` and `set`. */
#include "controlplane/config/draft.h"
#include "controlplane/config/entry.h"
#include "controlplane/config/file.h"
#include "controlplane/config/validate.h"
#include "controlplane/config/volumes.h"
#include "controlplane/task/filter.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

static json_t *load(struct bytes input)
{
    return json_loadb((const char *)input.data, input.length, JSON_REJECT_DUPLICATES, NULL);
}

static char *dump(const struct config *config)
{
    json_auto_t *root = config_to_json(config);

    return json_dumps(root, JSON_COMPACT);
}

/* What passes must be fit for use. */
static bool validate(const struct config *config, GError **error)
{
    if (!config_validate_and_blame(config, "", error))
        return false;
    for (guint i = 0; i < config->tasks->len; i++) {
        struct filter *filter = filter_new(config->tasks->pdata[i]);

        filter_passes(filter, "x/a.tmp", false);
        filter_free(filter);
        g_free(config_task_notice(config->tasks->pdata[i], config));
    }
    return true;
}

static bool read_file(struct bytes input, struct encoder *again)
{
    json_auto_t *root = load(input);
    GError *error = NULL;
    g_autoptr(owned_config) config = config_from_json(root, &error);

    if (config)
        fuzz_put_text(again, dump(config));
    return fuzz_verdict(config && validate(config, &error), &error);
}

static void sow_file(struct encoder *out)
{
    g_autoptr(owned_config) buckets = sample_config(SAMPLE_BUCKETS);
    g_autoptr(owned_config) directories = sample_config(SAMPLE_DIRECTORIES);

    fuzz_put_text(out, dump(buckets));
    fuzz_seed_encoded(out);
    fuzz_put_text(out, dump(directories));
    fuzz_seed_encoded(out);
}

static const struct config *current_config(void)
{
    static struct config *config;

    if (!config)
        config = sample_config(SAMPLE_DIRECTORIES);
    return config;
}

static bool read_draft(struct bytes input, struct encoder *again)
{
    json_auto_t *parameters = load(input);
    const struct config *current = current_config();
    GError *error = NULL;
    g_autoptr(owned_config) draft = draft_read(parameters, current, &error);
    bool is_valid = draft && draft_check_changes(draft, current, &error) && validate(draft, &error);

    (void)again;
    if (is_valid)
        json_decref(draft_list_changes(draft, current));
    return fuzz_verdict(is_valid, &error);
}

static void sow_draft(struct encoder *out)
{
    g_autoptr(GString) renamed = g_string_new(SAMPLE_BUCKETS);

    (void)out;
    fuzz_seed_text(SAMPLE_DIRECTORIES);
    g_string_replace(renamed, "\"a\"", "\"c\"", 0);
    g_string_replace(renamed, "\"dr\"", "\"up\"", 0);
    fuzz_seed_text(renamed->str);
}

/* Adds an entry, or changes the first. */
static bool take_entry(const struct entry_kind *kind, json_t *parameters, enum entry_form form)
{
    g_autoptr(owned_config) config = config_copy(current_config());
    GPtrArray *entries = entry_list(kind, config);
    const void *before = entry_list(kind, current_config())->pdata[0];
    GError *error = NULL;

    if (form == ENTRY_ADDED)
        g_ptr_array_insert(entries, 0, entry_new(kind));

    void *entry = entries->pdata[0];
    bool is_valid = entry_read(kind, entry, parameters, form, &error) &&
                    config_normalize(kind, entry, config, &error) &&
                    (form == ENTRY_ADDED ||
                     config_check_change(kind, current_config(), before, entry, &error)) &&
                    validate(config, &error);

    if (is_valid)
        json_decref(entry_to_json(kind, entry, ENTRY_SHOWN));
    return fuzz_verdict(is_valid, &error);
}

static bool read_entry(struct bytes input, struct encoder *again)
{
    json_auto_t *parameters = load(input);
    bool is_taken = false;

    (void)again;
    for (size_t k = 0; k < ENTRY_KINDS && json_is_object(parameters); k++) {
        is_taken |= take_entry(entry_kinds[k], parameters, ENTRY_ADDED);
        is_taken |= take_entry(entry_kinds[k], parameters, ENTRY_SET);
    }
    return is_taken;
}

static void sow_entry(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("{\"name\":\"tokyo\",\"address\":null,\"limit\":\"1Gbit\"}");
    fuzz_seed_text(
        "{\"name\":\"c\",\"location\":\"s3://b\",\"accept\":[\"tokyo\"],"
        "\"writable\":true,\"feed\":\"mongodb://127.0.0.1/d.c\",\"ca_file\":\"/\\\\n\"}");
    fuzz_seed_text("{\"name\":\"t\",\"source\":\"a\",\"targets\":[\"b\"],\"include\":[\"/x/**\"]}");
}

const struct fuzz_parser fuzz_parsers[] = {
    {"file", read_file, sow_file},
    {"draft", read_draft, sow_draft},
    {"entry", read_entry, sow_entry},
    {0},
};
