#include "controlplane/verify/verdict.h"

#include "controlplane/feed/follower.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/steward/losses.h"
#include "controlplane/task/target.h"

#include <errno.h>

/* All that is known of one key. */
struct facts {
    const char *key;
    const char *name;
    const struct item *found;      /* under the key, at the source */
    const struct portrait *source; /* absent if that goes by another name at the target */
    const struct portrait *held;
    const struct party *party;
    struct target *target;
    struct record record;
    bool is_unsettled; /* the record, when the look began */
    int order;         /* of the target's version, against the record's */
};

static struct verdict pending(enum remedy remedy, const char *why)
{
    return (struct verdict){FINDING_PENDING, remedy, g_strdup(why)};
}

static struct verdict unreadable(const char *side, int error, enum remedy remedy)
{
    return (struct verdict){
        FINDING_ERROR, remedy,
        g_strdup_printf("cannot be read at the %s: %s", side, store_strerror(error))};
}

bool verdict_is_as_recorded(const struct steward *steward, const struct record *record,
                            const struct item *found)
{
    /* Where keys land, a directory's fingerprint moves with each of them. */
    if (found->type == ITEM_DIRECTORY && steward->inflow)
        return record->item.type == ITEM_DIRECTORY;
    return item_matches(&record->item, found);
}

bool verdict_is_owed(const struct party *party, const char *key, const char *name,
                     enum item_type held)
{
    const struct steward *steward = party->audit->steward;

    return pairing_is_owed(&party->pairing, steward->catalog, name, held) ||
           (steward->inflow && key_set_has(&steward->inflow->mending.wanted, key));
}

static bool source_is_as_recorded(const struct facts *facts)
{
    return verdict_is_as_recorded(facts->target->steward, &facts->record, facts->found);
}

/* A rename takes the old name away, even where deletes do not travel. */
static bool is_on_its_way(const struct facts *facts)
{
    bool may_be_renamed = record_is_tombstone(&facts->record) && !facts->target->task->paused;

    return facts->is_unsettled && facts->order < 0 &&
           (may_be_renamed || target_carries(facts->target, facts->key, &facts->record));
}

/* FINDING_EQUAL if nothing about the key is in motion. */
static struct verdict find_motion(const struct facts *facts)
{
    struct steward *steward = facts->target->steward;

    if (steward->mints && !source_is_as_recorded(facts)) {
        follower_hint(steward->follower, facts->key);
        return pending(REMEDY_WAIT, "it has just changed at the source");
    }
    if (key_set_has(&facts->target->held, facts->key))
        return pending(REMEDY_NONE,
                       losses_are_undecided(steward->losses)
                           ? "its delete waits until every member has counted its own"
                           : "its delete is held for `spate task resume --confirm-deletes`");
    if (facts->held->outbound)
        return pending(REMEDY_NONE, "the target has a change of its own to send");
    if (facts->held->relays && facts->order > 0)
        return pending(REMEDY_NONE, "the target has a newer version that it has yet to pass on");
    if (is_on_its_way(facts))
        return pending(REMEDY_WAIT, facts->target->task->paused
                                        ? "its change waits for the paused task"
                                        : "its change is on its way");
    return (struct verdict){0};
}

/* A store that was added while its disk was away seems to have lost all that it once sent. */
static bool source_seems_unmounted(const struct facts *facts)
{
    const struct audit *audit = facts->party->audit;
    const struct steward *steward = audit->steward;
    bool has_content =
        audit->keys ? audit->glance.shows_content : steward->catalog->totals.bytes > 0;
    /* A member's catalog may know nothing of what is in a target of its own site. */
    bool may_have_been_sent = audit->keys || version_exists(&facts->held->version);

    return steward->mints && !has_content && may_have_been_sent &&
           !version_exists(&facts->record.pedigree.version);
}

static struct verdict damage(const struct facts *facts)
{
    struct target *target = facts->target;
    g_autofree char *parked = key_set_reason(&target->parked, facts->key);
    struct verdict verdict = {facts->held->item.type == ITEM_ABSENT ? FINDING_MISSING
                                                                    : FINDING_DIFFERENT,
                              REMEDY_NONE, NULL};

    if (facts->source->item.type == ITEM_ABSENT &&
        verdict_is_owed(facts->party, facts->key, facts->name, facts->held->item.type))
        return pending(REMEDY_NONE, "the source is a replica, and has lost it");
    if (facts->source->item.type == ITEM_ABSENT && source_seems_unmounted(facts))
        return (struct verdict){
            FINDING_EXTRA, REMEDY_NONE,
            g_strdup(
                "it stays, as the source holds no content; is it the right one, and mounted?")};
    if (facts->source->item.type == ITEM_ABSENT)
        return (struct verdict){FINDING_EXTRA, REMEDY_MOVE_ASIDE, NULL};
    if (!source_is_as_recorded(facts)) {
        verdict.detail = g_strdup("the source is a replica, and this was changed there by hand");
    } else if (record_is_tombstone(&facts->record)) {
        verdict.detail = g_strdup("it is only left over at the source, and does not travel");
    } else if (!target_carries(target, facts->key, &facts->record)) {
        verdict.detail = g_strdup("the task's --only leaves it out");
    } else if (facts->order > 0 && !target->steward->mints) {
        verdict.detail = g_strdup("the target holds a newer version; repair it from the source");
    } else if (version_is_far_ahead(&facts->held->version, loop_wall_clock_ns())) {
        verdict.detail = g_strdup("the target holds a version from the far future");
    } else if (facts->order > 0) {
        verdict.detail = g_strdup("the target holds a newer version");
        verdict.remedy = REMEDY_MINT;
    } else {
        verdict.detail = parked ? g_strconcat("parked: ", parked, NULL) : NULL;
        verdict.remedy = facts->name ? REMEDY_OFFER : REMEDY_NONE;
    }
    return verdict;
}

/* The caller g_free()s it. NULL where the finding says it all. */
static char *symptom(const struct facts *facts, enum finding finding, unsigned difference)
{
    bool is_pending = finding == FINDING_PENDING;

    if (facts->source->item.type == ITEM_ABSENT)
        return g_strdup(is_pending ? "extra" : NULL);
    if (facts->held->item.type == ITEM_ABSENT)
        return g_strdup(is_pending ? "missing" : NULL);
    return difference_text(difference);
}

static struct verdict explain(const struct facts *facts, unsigned difference)
{
    struct verdict verdict = find_motion(facts);

    if (verdict.finding == FINDING_EQUAL)
        verdict = damage(facts);

    g_autofree char *cause = verdict.detail;
    g_autofree char *what = symptom(facts, verdict.finding, difference);

    verdict.detail =
        what && cause ? g_strconcat(what, "; ", cause, NULL) : g_strdup(what ? what : cause);
    return verdict;
}

/* A file system that checks its blocks reports bit rot as an I/O error. */
static enum remedy remedy_for_unreadable(const struct facts *facts)
{
    if (facts->held->error != -EIO || facts->held->item.type != ITEM_FILE ||
        facts->source->item.type == ITEM_ABSENT)
        return REMEDY_NONE;

    struct verdict verdict = explain(facts, 0);

    g_free(verdict.detail);
    return verdict.remedy;
}

/* A directory that was made to hold an object has no attributes of its own, and no marker. */
static bool is_bare_parent(const struct facts *facts)
{
    bool is_flat = facts->party->pairing.target_is_flat;

    return facts->source->item.type == ITEM_DIRECTORY && !facts->target->steward->mints &&
           (is_flat ? record_is_tombstone(&facts->record)
                    : facts->record.item.type == ITEM_ABSENT) &&
           facts->held->item.type == (is_flat ? ITEM_ABSENT : ITEM_DIRECTORY);
}

struct verdict verdict_on(const struct showing *showing, const char *key, const char *name,
                          const struct portrait *found, const struct portrait *target)
{
    static const struct portrait nothing;
    const struct party *party = showing->party;
    bool stands_for_it =
        found->error || pairing_matches(&party->pairing, key, found->item.type, name);
    const struct portrait *source = stands_for_it ? found : &nothing;
    unsigned difference = portraits_differ(source, target, &party->pairing);
    struct facts facts = {
        key, name, &found->item, source, target, party, .target = party_target(party)};

    if (difference == 0)
        return (struct verdict){0};
    facts.record = catalog_get(party->audit->steward->catalog, key);
    facts.is_unsettled = facts.record.number > showing->settled;
    facts.order = version_compare(&target->version, &facts.record.pedigree.version);
    if (source->error && source->error != -ESTALE)
        return unreadable("source", source->error, REMEDY_NONE);
    if (target->error && target->error != -ESTALE)
        return unreadable("target", target->error,
                          source->error ? REMEDY_NONE : remedy_for_unreadable(&facts));
    if (difference == DIFFERENCE_UNKNOWN)
        return pending(REMEDY_WAIT, "it changed while it was being read");
    return is_bare_parent(&facts) ? (struct verdict){0} : explain(&facts, difference);
}
