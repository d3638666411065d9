#include "controlplane/verify/inquiry.h"

#include "controlplane/task/target.h"

enum {
    JOB_BYTES = 4 * 1024 * 1024
};

struct reply {
    bool asked;
    uint64_t settled;
    struct sheet *sheet;
    bool is_nameless[SHEET_ROWS]; /* the target cannot have it, so its answer is of the root */
};

struct inquiry {
    struct job job;
    struct audit *audit;
    struct inquiry_plan plan;
    bool crosses; /* for some party */
    size_t awaited;
    struct reply replies[]; /* by party */
};

struct inquiry_plan inquiry_plan(const struct audit *audit, unsigned flags)
{
    struct sheet *keys =
        sheet_new(SHEET_LOOK, 0, flags | (audit->request.report ? SHEET_PLAIN : 0));

    keys->key = audit->key;
    return (struct inquiry_plan){.keys = keys, .source = sheet_new(SHEET_PORTRAITS, 0, 0)};
}

void inquiry_add(struct inquiry_plan *plan, const char *key, const struct portrait *source)
{
    sheet_add(plan->keys, key, item_outline(&source->item), 0);
    plan->source->portraits[plan->source->count++] = *source;
    plan->bytes += item_bytes(&source->item);
}

bool inquiry_is_full(const struct inquiry_plan *plan)
{
    return sheet_is_full(plan->keys) || plan->bytes >= JOB_BYTES;
}

static void count_down(struct inquiry *inquiry)
{
    struct audit *audit = inquiry->audit;

    if (--inquiry->awaited > 0)
        return;
    for (size_t i = 0; i < inquiry->plan.source->count; i++)
        audit_note_error(audit, inquiry->plan.source->portraits[i].error);
    for (size_t i = 0; i < audit->party_count; i++) {
        const struct reply *reply = &inquiry->replies[i];
        struct showing showing = {&audit->parties[i], NULL, reply->settled};

        if (reply->sheet && party_is_live(showing.party))
            showing.portraits = reply->sheet->portraits;
        if (reply->asked)
            inquiry->plan.shown(&inquiry->plan, &showing);
        sheet_free(reply->sheet);
    }
    if (inquiry->plan.ended)
        inquiry->plan.ended(audit);
    sheet_free(inquiry->plan.keys);
    sheet_free(inquiry->plan.source);
    audit_wake(audit);
    audit_unref(audit);
    g_free(inquiry);
}

static void look_up_anew(struct store *store, bool crosses, const struct sheet *keys,
                         struct portrait *portraits)
{
    struct store_lookup found[SHEET_ROWS];

    for (size_t i = 0; i < keys->count; i++)
        found[i] = sheet_lookup(keys, i);
    pairing_look_up(store, crosses, found, keys->count);
    for (size_t i = 0; i < keys->count; i++) {
        bool may_be_torn = !store->is_flat && portrait_is_short(&portraits[i].item);

        if (found[i].error || !portraits[i].whole || may_be_torn ||
            found[i].item.type != ITEM_FILE || !item_matches(&portraits[i].item, &found[i].item))
            portraits[i] = (struct portrait){found[i].error, .item = found[i].item};
    }
}

static void look_at_source(struct job *job)
{
    const struct inquiry *inquiry = CONTAINER_OF(job, struct inquiry, job);
    struct audit *audit = inquiry->audit;
    const struct sheet *keys = inquiry->plan.keys;
    struct portrait *portraits = inquiry->plan.source->portraits;
    bool wanted[SHEET_ROWS];

    if (audit->closed)
        return;
    /* A listing does not tell a bucket that what it remembers of an object's tags is out of date.
     */
    if ((keys->flags & SHEET_CLOSELY) || audit->steward->store->is_flat)
        look_up_anew(audit->steward->store, inquiry->crosses, keys, portraits);
    memset(wanted, true, sizeof(wanted));
    portraits_take(audit->steward, keys, wanted, portraits, &audit->closed);
}

static void source_shown(struct job *job)
{
    count_down(CONTAINER_OF(job, struct inquiry, job));
}

static void target_shown(void *context, struct party *party, struct sheet *answer)
{
    struct inquiry *inquiry = context;
    struct reply *reply = &inquiry->replies[party->index];

    reply->sheet = answer;
    for (size_t i = 0; answer && i < answer->count; i++) {
        if (reply->is_nameless[i])
            answer->portraits[i] = (struct portrait){0};
    }
    count_down(inquiry);
}

static void ask_by_other_names(struct inquiry *inquiry, struct party *party)
{
    const struct inquiry_plan *plan = &inquiry->plan;
    struct sheet *names = sheet_new(SHEET_LOOK, 0, plan->keys->flags | SHEET_CROSSING);

    names->key = plan->keys->key;
    for (size_t i = 0; i < plan->keys->count; i++) {
        const struct store_lookup *row = &plan->keys->keys[i];
        g_autofree char *name = plan->names
                                    ? g_strdup(plan->names[i])
                                    : pairing_name(&party->pairing, row->key, row->item.type);

        inquiry->replies[party->index].is_nameless[i] = !name;
        sheet_add(names, name ? name : "", row->item, 0);
    }
    inquiry->crosses = true;
    party_ask(party, names, target_shown, inquiry);
    sheet_free(names);
}

void inquiry_start(struct audit *audit, const struct inquiry_plan *plan)
{
    struct inquiry *inquiry =
        g_malloc0(sizeof(*inquiry) + audit->party_count * sizeof(struct reply));

    inquiry->audit = audit_ref(audit);
    inquiry->plan = *plan;
    inquiry->awaited = 1;
    for (size_t i = 0; i < audit->party_count; i++) {
        struct party *party = &audit->parties[i];

        if (plan->only ? party != plan->only : party->failure != NULL)
            continue;
        inquiry->replies[i] = (struct reply){true, .settled = target_cursor(party_target(party))};
        inquiry->awaited++;
        if (pairing_crosses(&party->pairing))
            ask_by_other_names(inquiry, party);
        else
            party_ask(party, plan->keys, target_shown, inquiry);
    }
    workers_submit(audit->workers, &inquiry->job, look_at_source, source_shown);
}
