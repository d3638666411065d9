#include "controlplane/verify/findings.h"

#include "controlplane/steward/fields.h"

#define TELLING_PAUSE MILLISECONDS(200)

enum {
    BATCH_ROWS = 1024,
    UNTOLD_MAX = 4 * BATCH_ROWS,
};

static const char *const NAMES[FINDINGS] = {"equal", "missing", "different", "extra",
                                            "error", "pending", "repaired",  "moved"};

static size_t count_untold(const struct audit *audit)
{
    return json_array_size(audit->findings) + json_array_size(audit->files);
}

static json_t *describe_party(const struct party *party)
{
    json_t *entry = json_object();

    field_text(entry, "target", party->name);
    field_number(entry, "keys", party->keys);
    field_number(entry, "bytes", party->bytes);
    for (size_t finding = FINDING_MISSING; finding < FINDINGS; finding++)
        field_number(entry, NAMES[finding], party->counts[finding]);
    field_text(entry, "failure", party->failure);
    return entry;
}

static json_t *take_batch(struct audit *audit, bool done)
{
    json_t *targets = json_array();

    for (size_t i = 0; i < audit->party_count; i++)
        json_array_append_new(targets, describe_party(&audit->parties[i]));

    json_t *batch = json_pack("{so so so sb}", "findings", audit->findings, "files", audit->files,
                              "targets", targets, "done", done);

    audit->findings = json_array();
    audit->files = json_array();
    return batch;
}

static void deliver(const struct audit *audit, json_t *batch)
{
    audit->request.deliver(audit->request.context, audit->request.number, batch);
}

static void tell(void *context)
{
    struct audit *audit = context;

    if (audit->awaits_resume)
        return;
    audit->awaits_resume = true;
    deliver(audit, take_batch(audit, false));
    audit_wake(audit);
}

void findings_resume(struct audit *audit)
{
    audit->awaits_resume = false;
    timer_start(&audit->teller, count_untold(audit) >= BATCH_ROWS ? 0 : TELLING_PAUSE);
}

void findings_open(struct audit *audit)
{
    audit->findings = json_array();
    audit->files = json_array();
    timer_init(&audit->teller, audit->steward->loop, tell, audit);
    findings_resume(audit);
}

void findings_close(struct audit *audit)
{
    timer_stop(&audit->teller);
    json_decref(audit->findings);
    json_decref(audit->files);
}

bool findings_have_room(const struct audit *audit)
{
    return count_untold(audit) < UNTOLD_MAX;
}

static json_t *append_row(json_t *rows, const struct party *party, const char *key)
{
    json_t *row = json_object();

    field_text(row, "target", party->name);
    field_key(row, "key", key);
    json_array_append_new(rows, row);
    return row;
}

static void add_file(const struct party *party, const char *key, const struct portrait *source,
                     enum finding finding)
{
    static const char digits[] = "0123456789abcdef";
    json_t *row = append_row(party->audit->files, party, key);
    char hex[2 * sizeof(source->content) + 1] = "";

    for (size_t i = 0; i < sizeof(source->content); i++) {
        hex[2 * i] = digits[source->content.bytes[i] >> 4];
        hex[2 * i + 1] = digits[source->content.bytes[i] & 0xf];
    }
    field_number(row, "size", item_bytes(&source->item));
    field_text(row, "sha256", source->whole && source->item.type == ITEM_FILE ? hex : NULL);
    field_text(row, "state", NAMES[finding]);
}

void findings_add(struct party *party, const char *key, const struct portrait *source,
                  enum finding finding, const char *detail)
{
    struct audit *audit = party->audit;

    if (party->failure)
        return;
    party->counts[finding]++;
    if (finding != FINDING_EQUAL) {
        json_t *row = append_row(audit->findings, party, key);

        field_text(row, "kind", NAMES[finding]);
        field_text(row, "detail", detail);
    }
    if (audit->request.report && key[0] != '\0' && source &&
        (source->item.type != ITEM_ABSENT || source->error))
        add_file(party, key, source, finding);
    if (count_untold(audit) >= BATCH_ROWS && !audit->awaits_resume)
        timer_start(&audit->teller, 0);
}

static bool is_equal(const struct party *party)
{
    for (size_t finding = FINDING_MISSING; finding <= FINDING_PENDING; finding++) {
        if (party->counts[finding] > 0)
            return false;
    }
    return !party->failure;
}

void findings_tell_last(struct audit *audit)
{
    json_t *batch = take_batch(audit, true);
    bool equal = !audit->failure;

    for (size_t i = 0; i < audit->party_count; i++)
        equal = equal && is_equal(&audit->parties[i]);
    json_object_set_new(batch, "equal", json_boolean(equal));
    field_text(batch, "failure", audit->failure);
    if (audit->has_lost_keys)
        json_object_set_new(batch, "keys_lost", json_true());
    deliver(audit, batch);
}
