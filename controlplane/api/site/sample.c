/* A source that is to be reached another way is recognised by keys that any member has catalogued.
 */
#include "controlplane/store/sample.h"
#include "controlplane/api/entries.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/site.h"
#include "controlplane/base/text.h"
#include "controlplane/engine.h"

#define ROW "[siIIII]"

void handle_sample(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    struct sample sample = {0};
    const char *name;

    if (!request_decode(request, "{ss!}", "name", &name) || !request_require_keys(request, name))
        return;
    if (!engine_sample(request->api->engine, name, &sample, &error)) {
        request_refuse(request, error);
        return;
    }

    json_t *rows = json_array();
    for (size_t i = 0; i < sample.count; i++) {
        const struct fingerprint *print = &sample.items[i].fingerprint;
        g_autofree char *key = text_escape(sample.keys[i]);

        json_array_append_new(rows,
                              json_pack(ROW, key, sample.items[i].type, (json_int_t)print->id,
                                        (json_int_t)print->size, (json_int_t)print->modified_ns,
                                        (json_int_t)print->changed_ns));
    }
    sample_clear(&sample);
    rpc_reply(request->call, rows);
}

static void add_row(struct sample *sample, json_t *row)
{
    const char *shown;
    int type;
    json_int_t words[4];

    if (json_unpack(row, ROW, &shown, &type, &words[0], &words[1], &words[2], &words[3]) != 0)
        return;

    g_autofree char *key = text_unescape(shown);
    struct item item = {(enum item_type)type,
                        .fingerprint = {(uint64_t)words[0], (uint64_t)words[1], (uint64_t)words[2],
                                        .changed_ns = (uint64_t)words[3]}};
    if (key && strlen(key) <= KEY_MAX)
        sample_add(sample, key, &item);
}

/* An empty sample fits any bucket, so it counts only if nobody knows a key. */
static void on_samples(const struct answers *answers)
{
    struct sample sample = {0};
    g_autofree char *failure = answers_failure(answers);
    struct request request = answers->request;

    for (size_t row = 0; row < SAMPLE_MAX; row++)
        for (size_t i = 0; i < answers->count; i++)
            add_row(&sample, json_array_get(answers->each[i].result, row));
    request.sample = &sample;
    rpc_on_cancel(request.call, NULL, NULL);
    if (sample.count == 0 && failure)
        rpc_fail(request.call, CONTROL_REFUSED,
                 "cannot tell whether that leads to the same bucket, so try again: %s", failure);
    else
        handle_set(&request);
    sample_clear(&sample);
}

void site_set_with_sample(const struct request *request)
{
    gather(request,
           &(struct question){"store.sample", only_the_name, WORK_PATIENCE_MS, on_samples});
}
