#include "controlplane/verify/sweep.h"

#include "controlplane/task/target.h"
#include "controlplane/verify/findings.h"
#include "controlplane/verify/inquiry.h"
#include "controlplane/verify/suspects.h"
#include "controlplane/verify/tour.h"

#include <errno.h>

enum {
    SWEEPS_MAX = REQUESTS_MAX / 2,
    PAGES_AT_ONCE = 8,
};

/* A target's page, held against the source. */
struct sifting {
    struct job job;
    struct party *party;
    struct sheet *page;
    size_t count; /* of its keys that the task could carry */
    size_t rows[SHEET_ROWS];
    struct store_lookup lookups[SHEET_ROWS];
};

static void compare(const struct inquiry_plan *plan, const struct showing *showing)
{
    struct party *party = showing->party;

    for (size_t i = 0; showing->portraits && i < plan->keys->count; i++) {
        const char *key = plan->keys->keys[i].key;
        const struct portrait *source = &plan->source->portraits[i];

        party->keys += key_tally(key);
        party->bytes += item_bytes(&source->item);
        if (portraits_differ(source, &showing->portraits[i], party->writable))
            suspects_add(party, key, source);
        else
            findings_add(party, key, source, FINDING_EQUAL, NULL);
    }
}

static void sweep_ended(struct audit *audit)
{
    audit->sweeps--;
}

static void report_unlisted(struct party *party, const struct store_lookup *directory,
                            const char *side)
{
    g_autofree char *detail =
        g_strdup_printf("cannot be listed at the %s: %s", side, store_strerror(directory->error));

    findings_add(party, directory->key, NULL, FINDING_ERROR, detail);
}

/* What could not be looked at may be either. */
static bool may_pass(const struct filter *filter, const struct store_lookup *found)
{
    return filter_passes(filter, found->key, found->item.type == ITEM_DIRECTORY) ||
           (found->item.type == ITEM_ABSENT && filter_passes(filter, found->key, true));
}

static void take_up(struct audit *audit, struct inquiry_plan *plan, const struct filter *filter,
                    const struct store_lookup *found)
{
    audit_note_error(audit, found->error);
    if (found->error) {
        for (size_t i = 0; i < audit->party_count && !audit->failure; i++)
            report_unlisted(&audit->parties[i], found, "source");
    } else if (may_pass(filter, found)) {
        /* The second look finds out what is wrong with a key that has no item. */
        struct portrait known = {found->item.type == ITEM_ABSENT ? -ESTALE : 0,
                                 .item = found->item};

        inquiry_add(plan, found->key, &known);
        if (found->item.type == ITEM_DIRECTORY)
            tour_enter(audit->tour, found->key);
    }
}

static bool has_room(const struct audit *audit)
{
    for (size_t i = 0; i < audit->party_count; i++) {
        if (!audit->parties[i].failure && !party_has_room(&audit->parties[i]))
            return false;
    }
    return audit->sweeps < SWEEPS_MAX;
}

static void start_sweep(struct audit *audit, struct inquiry_plan *plan)
{
    if (plan->keys->count == 0) {
        sheet_free(plan->keys);
        sheet_free(plan->source);
        return;
    }
    plan->shown = compare;
    plan->ended = sweep_ended;
    audit->sweeps++;
    inquiry_start(audit, plan);
}

/* No listing holds the root. */
static void sweep_root(struct audit *audit)
{
    struct inquiry_plan plan = inquiry_plan(audit, SHEET_CLOSELY);

    inquiry_add(&plan, "", &(struct portrait){.item.type = ITEM_DIRECTORY});
    start_sweep(audit, &plan);
}

void sweep_source(struct audit *audit, const struct filter *filter)
{
    if (!audit->tour) {
        audit->tour = tour_start(audit->steward, &audit->pump, false);
        sweep_root(audit);
    }
    while (has_room(audit) && tour_peek(audit->tour)) {
        struct inquiry_plan plan = inquiry_plan(audit, 0);
        const struct store_lookup *found;

        for (; !inquiry_is_full(&plan) && (found = tour_peek(audit->tour)); tour_pass(audit->tour))
            take_up(audit, &plan, filter, found);
        start_sweep(audit, &plan);
    }
}

static void look_up(struct job *job)
{
    struct sifting *sifting = CONTAINER_OF(job, struct sifting, job);
    struct store *store = sifting->party->audit->steward->store;

    store->calls->stat(store, sifting->lookups, sifting->count);
}

/* What the source cannot look at, its own listing reports. */
static void answer_page(struct party *party, const struct sifting *sifting)
{
    struct sheet *answer = sheet_new(SHEET_DESCEND, sifting->page->number, 0);

    while (answer->count < sifting->page->count)
        sheet_add(answer, "", (struct item){0}, 0);
    for (size_t i = 0; i < sifting->count; i++) {
        const struct store_lookup *at_source = &sifting->lookups[i];

        if (at_source->error)
            continue;
        answer->keys[sifting->rows[i]].item.type = ITEM_DIRECTORY;
        if (at_source->item.type == ITEM_ABSENT)
            suspects_add(party, at_source->key, &(struct portrait){0});
    }
    sheet_send(&party->exchange, answer);
    sheet_free(answer);
}

static void looked_up(struct job *job)
{
    g_autofree struct sifting *sifting = CONTAINER_OF(job, struct sifting, job);
    struct party *party = sifting->party;

    for (size_t i = 0; i < sifting->count; i++)
        audit_note_error(party->audit, sifting->lookups[i].error);
    if (party_is_live(party))
        answer_page(party, sifting);
    party->page_count--;
    sheet_free(sifting->page);
    audit_wake(party->audit);
    audit_unref(party->audit);
}

static void sift(struct party *party, struct sheet *page)
{
    const struct filter *filter = party_target(party)->task->filter;
    struct sifting *sifting = g_new(struct sifting, 1);

    sifting->party = party;
    sifting->page = page;
    sifting->count = 0;
    for (size_t i = 0; i < page->count; i++) {
        const struct store_lookup *row = &page->keys[i];

        if (row->error) {
            report_unlisted(party, row, "target");
        } else if (may_pass(filter, row)) {
            sifting->rows[sifting->count] = i;
            sifting->lookups[sifting->count++].key = row->key;
        }
    }
    workers_submit(audit_ref(party->audit)->steward->lookers, &sifting->job, look_up, looked_up);
}

void sweep_pages(struct party *party)
{
    while (party->pages.length > 0 && party->page_count - party->pages.length < PAGES_AT_ONCE &&
           party_has_room(party))
        sift(party, g_queue_pop_head(&party->pages));
}
