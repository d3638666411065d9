#include "controlplane/verify/sweep.h"

#include "controlplane/store/forms.h"
#include "controlplane/task/target.h"
#include "controlplane/verify/findings.h"
#include "controlplane/verify/inquiry.h"
#include "controlplane/verify/scope.h"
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
    struct store_lookup lookups[SHEET_ROWS]; /* it owns their keys */
    bool is_shared[SHEET_ROWS];              /* by the page's rows: SCOPE_SHARED */
};

static void compare(const struct inquiry_plan *plan, const struct showing *showing)
{
    struct party *party = showing->party;

    for (size_t i = 0; showing->portraits && i < plan->keys->count; i++) {
        const char *key = plan->keys->keys[i].key;
        const struct portrait *source = &plan->source->portraits[i];

        party->keys += key_tally(key);
        party->bytes += item_bytes(&source->item);
        if (portraits_differ(source, &showing->portraits[i], &party->pairing))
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

/* No listing of a tree holds its root. */
static void sweep_root(struct audit *audit)
{
    struct inquiry_plan plan = inquiry_plan(audit, SHEET_CLOSELY);

    inquiry_add(&plan, "", &(struct portrait){.item.type = ITEM_DIRECTORY});
    start_sweep(audit, &plan);
}

void sweep_source(struct audit *audit, const struct filter *filter)
{
    if (!audit->tour) {
        audit->tour = tour_start(audit->steward, &audit->pump, false, audit->keys);
        if (!audit->steward->store->is_flat)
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
    const struct party *party = sifting->party;

    pairing_look_up(party->audit->steward->store, pairing_crosses(&party->pairing),
                    sifting->lookups, sifting->count);
}

/* What a tree holds in place of another form of the name is reported with the source's keys. */
static bool seems_extra(const struct party *party, const struct store_lookup *row,
                        const struct store_lookup *at_source)
{
    const struct pairing *pairing = &party->pairing;

    if (at_source->item.type != ITEM_ABSENT)
        return !pairing_matches(pairing, at_source->key, at_source->item.type, row->key);
    return !pairing->source_is_flat || pairing->target_is_flat ||
           !pairing_is_owed(pairing, party->audit->steward->catalog, row->key, row->item.type);
}

/* What is closed to the source, its own listing reports. What it cannot name, it has not got. */
static bool is_failure_told_elsewhere(int error)
{
    return error == -EACCES || error == -EINVAL || error == -ENAMETOOLONG || error == -STORE_ENAME;
}

static void answer_page(struct party *party, const struct sifting *sifting)
{
    struct sheet *answer = sheet_new(SHEET_DESCEND, sifting->page->number, 0);

    while (answer->count < sifting->page->count)
        sheet_add(
            answer, "",
            (struct item){.type = sifting->is_shared[answer->count] ? ITEM_DIRECTORY : ITEM_ABSENT},
            0);
    for (size_t i = 0; i < sifting->count; i++) {
        const struct store_lookup *at_source = &sifting->lookups[i];
        const struct store_lookup *row = &sifting->page->keys[sifting->rows[i]];

        if (at_source->error && !is_failure_told_elsewhere(at_source->error))
            report_unlisted(party, at_source, "source");
        if (at_source->error)
            continue;
        answer->keys[sifting->rows[i]].item.type = ITEM_DIRECTORY;
        if (seems_extra(party, row, at_source))
            suspects_add_extra(party, at_source->key, row->key);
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
    for (size_t i = 0; i < sifting->count; i++)
        g_free((char *)sifting->lookups[i].key);
    sheet_free(sifting->page);
    audit_wake(party->audit);
    audit_unref(party->audit);
}

/* The filter speaks of the source's keys. */
static bool is_in_task(const struct party *party, const struct store_lookup *row, const char *key)
{
    const struct filter *filter = party_target(party)->task->filter;

    if (!pairing_crosses(&party->pairing))
        return may_pass(filter, row);
    if (party->pairing.source_is_flat)
        return row->item.type == ITEM_SYMLINK ? filter_passes(filter, key, false)
                                              : may_pass(filter, row);
    return strcmp(row->key, FORM_ROOT_MARKER) == 0 ||
           filter_passes(filter, key[0] ? key : row->key, form_of_object(row->key) == FORM_MARKER);
}

static void sift(struct party *party, struct sheet *page)
{
    struct sifting *sifting = g_new(struct sifting, 1);

    sifting->party = party;
    sifting->page = page;
    sifting->count = 0;
    for (size_t i = 0; i < page->count; i++) {
        const struct store_lookup *row = &page->keys[i];
        g_autofree char *key = pairing_key(&party->pairing, row->key, row->item.type);
        enum scope_claim claim = scope_claim(party->audit->keys, row, key);

        sifting->is_shared[i] = claim == SCOPE_SHARED && is_in_task(party, row, key);
        if (row->error) {
            report_unlisted(party, row, "target");
        } else if (claim == SCOPE_INSIDE && is_in_task(party, row, key)) {
            sifting->rows[sifting->count] = i;
            sifting->lookups[sifting->count++] =
                (struct store_lookup){g_steal_pointer(&key), .aim = LOOKUP_LISTED};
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
