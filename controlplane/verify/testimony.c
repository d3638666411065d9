/* How a target answers a master's requests. */
#include "controlplane/verify/witness.h"

#include "controlplane/feed/follower.h"
#include "controlplane/replica/aside.h"
#include "controlplane/replica/mend.h"

#include "controlplane/steward/health.h"
#include "controlplane/task/target.h"
#include "controlplane/verify/verdict.h"

#include <errno.h>

struct testimony {
    struct job job;
    struct witness *witness;
    struct sheet *request;
    struct sheet *answer;
    bool reads_records;
    uint64_t numbers[SHEET_ROWS]; /* of a move: the records', when it began */
};

static struct testimony *testimony_new(struct witness *witness, struct sheet *request,
                                       enum sheet_kind answer)
{
    struct testimony *testimony = g_new0(struct testimony, 1);

    testimony->witness = witness_ref(witness);
    testimony->request = request;
    testimony->answer = sheet_new(answer, request->number, request->flags);
    return testimony;
}

static void give(struct testimony *testimony)
{
    struct witness *witness = testimony->witness;

    if (!witness->closed) {
        sheet_send(&witness->exchange, testimony->answer);
        timer_start(&witness->pump, 0);
    }
    sheet_free(testimony->answer);
    sheet_free(testimony->request);
    witness_unref(witness);
    g_free(testimony);
}

/* The catalog comes first, so that the store is at least as new as the version that is told. */
static void look(struct job *job)
{
    struct testimony *testimony = CONTAINER_OF(job, struct testimony, job);
    struct witness *witness = testimony->witness;
    struct steward *steward = witness->steward;
    const struct sheet *request = testimony->request;
    struct portrait *portraits = testimony->answer->portraits;
    struct store_lookup found[SHEET_ROWS];
    bool wanted[SHEET_ROWS];
    bool is_own[SHEET_ROWS] = {0};
    bool crosses = request->flags & SHEET_CROSSING;

    if (witness->closed || request->count == 0)
        return;
    for (size_t i = 0; i < request->count; i++) {
        found[i] = sheet_lookup(request, i);
        if (!testimony->reads_records)
            continue;

        struct record record = catalog_peek(steward->catalog, found[i].key);

        portraits[i].version = record.pedigree.version;
        portraits[i].dropped = record.dropped;
        is_own[i] = record.flags & RECORD_OWN;
    }
    pairing_look_up(steward->store, crosses, found, request->count);
    for (size_t i = 0; i < request->count; i++) {
        portraits[i].item = found[i].item;
        portraits[i].error = found[i].error;
        wanted[i] = portrait_same_shape(&found[i].item, &request->keys[i].item) ||
                    (crosses && portrait_is_short(&found[i].item));
    }
    portraits_take(steward, request, wanted, portraits, &witness->closed);
    /* A user's own object has lost no attributes: it never had any. */
    for (size_t i = 0; i < request->count; i++)
        portraits[i].dropped |= is_own[i] ? portraits[i].unstated : 0;
    testimony->answer->count = request->count;
}

static bool is_unsent(const struct outflow *outflow, const char *key, const struct record *record)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        const struct target *target = outflow->targets->pdata[i];

        if (target_carries(target, key, record) &&
            (record->number > target_cursor(target) || key_set_has(&target->parked, key)))
            return true;
    }
    return false;
}

/* A change that is not minted yet counts, and so does one that was minted during the look. */
static void note_unsent(struct steward *steward, const char *key, struct portrait *portrait)
{
    struct record record = catalog_get(steward->catalog, key);

    portrait->relays = is_unsent(steward->outflow, key, &record);
    if (!steward->mints)
        return;
    portrait->outbound = version_compare(&record.pedigree.version, &portrait->version) != 0 ||
                         ((record.flags & RECORD_OWN) && portrait->relays);
    if (!portrait->error && !verdict_is_as_recorded(steward, &record, &portrait->item)) {
        follower_hint(steward->follower, key);
        portrait->outbound = true;
    }
}

static void looked(struct job *job)
{
    struct testimony *testimony = CONTAINER_OF(job, struct testimony, job);
    struct witness *witness = testimony->witness;
    struct steward *steward = witness->steward;

    for (size_t i = 0; i < testimony->answer->count && !witness->closed; i++) {
        struct portrait *portrait = &testimony->answer->portraits[i];

        health_note_error(steward, portrait->error);
        if (!(testimony->request->flags & SHEET_CLOSELY))
            portrait->item = item_outline(&portrait->item);
        else
            note_unsent(steward, testimony->request->keys[i].key, portrait);
    }
    witness->looking--;
    give(testimony);
}

static bool has_dropped_anything(const struct catalog_totals *totals)
{
    for (size_t kind = 0; kind < DROPPED_KINDS; kind++) {
        if (totals->dropped[kind] > 0)
            return true;
    }
    return false;
}

void witness_look(struct witness *witness, struct sheet *request)
{
    struct testimony *testimony = testimony_new(witness, request, SHEET_PORTRAITS);

    testimony->reads_records = (request->flags & (SHEET_CLOSELY | SHEET_CROSSING)) ||
                               has_dropped_anything(&witness->steward->catalog->totals);
    witness->looking++;
    workers_submit(witness->workers, &testimony->job, look, looked);
}

/*
 * A record without its file would be mended for ever, and a new tombstone would travel on, so it is
 * forgotten. One that landed meanwhile may have been taken for the extra, and is asked for again.
 */
static void forget_moved(struct steward *steward, const char *key, uint64_t number)
{
    struct record record = catalog_get(steward->catalog, key);
    struct record gone = record;

    if (record.item.type == ITEM_ABSENT)
        return;
    if (record.number != number) {
        mend_ask(steward, key);
        return;
    }
    mend_stop_asking(steward, key);
    gone.item = (struct item){0};
    gone.flags &= ~(unsigned)RECORD_LEFTOVER;
    if (record_is_tombstone(&record) && version_exists(&record.pedigree.version))
        catalog_amend(steward->catalog, key, &record, &gone);
    else
        catalog_forget(steward->catalog, key, &record);
}

static void moved(void *context, const struct aside_key *keys, size_t count)
{
    struct testimony *testimony = context;

    for (size_t i = 0; i < count; i++) {
        if (!keys[i].error)
            forget_moved(testimony->witness->steward, keys[i].key, testimony->numbers[i]);
        sheet_add(testimony->answer, "", (struct item){0}, keys[i].error);
    }
    testimony->witness->has_order = false;
    give(testimony);
}

static void move(struct testimony *testimony)
{
    struct steward *steward = testimony->witness->steward;
    const struct sheet *request = testimony->request;
    struct aside_key keys[SHEET_ROWS];

    for (size_t i = 0; i < request->count; i++) {
        keys[i] = (struct aside_key){request->keys[i].key, request->keys[i].item, 0};
        testimony->numbers[i] = catalog_get(steward->catalog, keys[i].key).number;
    }
    testimony->witness->has_order = true;
    aside_start(steward, keys, request->count, CONFLICT_EXTRA, moved, testimony);
}

void witness_obey(struct witness *witness, struct sheet *request)
{
    struct testimony *testimony = testimony_new(witness, request, SHEET_OUTCOMES);

    if (request->kind == SHEET_MOVE && request->count > 0) {
        move(testimony);
        return;
    }
    for (size_t i = 0; i < request->count; i++) {
        mend_suspect(witness->steward, request->keys[i].key);
        sheet_add(testimony->answer, "", (struct item){0}, 0);
    }
    give(testimony);
}
