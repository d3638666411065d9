#include "controlplane/replica/examine.h"

#include "controlplane/catalog/nodes.h"
#include "controlplane/feed/news.h"
#include "controlplane/replica/crossing.h"
#include "controlplane/replica/inherit.h"
#include "controlplane/replica/likeness.h"
#include "controlplane/replica/stand_in.h"
#include "controlplane/replica/strangers.h"

#include <errno.h>

/* A file that is never left alone for a look is overwritten in the end, and kept aside. */
enum {
    MINTS_AWAITED_MAX = 4
};

/* One arrival's, while it is examined. */
struct inquest {
    const struct store_lookup *lookup;
    struct record held;
    enum likeness likeness; /* these two as far as what came in the offer tells */
    enum likeness old_name_likeness;
    struct item old_name_read; /* a likeness holds only for what was read */
    bool has_same_xattrs;      /* the key, when it was read */
    bool asked_of_key;
    bool asked_of_old_name;
};

/* A comparison holds only for what was there when it began. */
static enum likeness known_likeness(const struct arrival *arrival, const struct item *found)
{
    const struct comparison *comparison = arrival->comparison;

    if (!comparison)
        return LIKENESS_UNKNOWN;
    return item_matches(&comparison->subject, found) ? comparison->likeness : LIKENESS_DIFFERENT;
}

/* In one call, since each call has the store check its root. */
static void check_siblings(struct store *store, struct arrival *const *arrivals, size_t count)
{
    struct store_lookup *siblings = g_new(struct store_lookup, count);
    struct arrival **linking = g_new(struct arrival *, count);
    size_t links = 0;

    for (size_t i = 0; i < count; i++) {
        if (!arrivals[i]->change.op.error && arrivals[i]->step == STEP_LINK) {
            siblings[links] = (struct store_lookup){.key = arrivals[i]->sibling};
            linking[links++] = arrivals[i];
        }
    }
    if (links > 0)
        store->calls->stat(store, siblings, links);
    for (size_t i = 0; i < links; i++) {
        struct item known = {.type = linking[i]->offer.attributes.type,
                             .fingerprint = linking[i]->sibling_fingerprint};

        if (store_error_may_pass(siblings[i].error))
            linking[i]->change.op.error = siblings[i].error;
        linking[i]->sibling_stale = siblings[i].error || !item_matches(&known, &siblings[i].item);
    }
    g_free(linking);
    g_free(siblings);
}

/* A file that a master put there gives way only to the offer of its own key. */
static bool path_is_held_by_a_file(const struct catalog *catalog, const char *key)
{
    g_autofree char *ancestor = g_strdup(key);

    while (key_to_parent(ancestor)) {

        enum item_type held = catalog_peek(catalog, ancestor).item.type;

        if (held != ITEM_ABSENT && held != ITEM_DIRECTORY)
            return true;
    }
    return false;
}

static bool content_differs(const struct item *held, const struct attributes *offered, bool is_flat)
{
    if (offered->type == ITEM_ABSENT)
        return false;
    if (held->type != offered->type)
        return true;
    return held->type != ITEM_DIRECTORY &&
           (held->fingerprint.size != offered->size ||
            (!is_flat && held->fingerprint.modified_ns != wrapped_ns(offered->modified)));
}

/*
 * Landing another of a file's names moves its ctime, and that is no user's write. Such a name can
 * still be on its way when a later version has made this the only one.
 */
static struct item as_judged(struct item found, const struct record *held, bool is_flat)
{
    bool may_gain_name = !is_flat && found.type != ITEM_DIRECTORY &&
                         nodes_same(&held->item, &found) && held->item.fingerprint.changed_ns == 0;

    if (found.link_group != 0 || held->link.group != 0 || may_gain_name)
        found.fingerprint.changed_ns = 0;
    return found;
}

static void plan_vacating(struct arrival *arrival, const struct item *found)
{
    struct change *change = &arrival->change;

    g_clear_pointer(&change->lineage, g_free);
    peek_clear(&arrival->peek);
    *change = (struct change){
        .op = {STORE_REMOVE, .key = arrival->offer.move.from, .expected = *found},
        .pedigree = arrival->offer.move.tombstone,
        .flags = change->flags & RECORD_LIVE,
    };
    arrival->keeps_version = false;
}

static unsigned flags_for(const struct arrival *arrival)
{
    const struct offer *offer = &arrival->offer;
    unsigned flags = arrival->slave->dock->is_live ? RECORD_LIVE : 0;

    if (offer->attributes.type != ITEM_ABSENT)
        return flags | (offer->has_bare_parents ? RECORD_BARE_PARENTS : 0);
    if (offer->vacated)
        return flags | RECORD_LEFTOVER | RECORD_WAS_DIRECTORY | RECORD_VACATED;
    return flags | RECORD_LEFTOVER | (arrival->slave->deletes ? 0 : RECORD_GOES_NO_FURTHER);
}

/* What the catalog will know. */
static void plan_change(struct arrival *arrival, const struct record *held, bool privileged)
{
    const struct offer *offer = &arrival->offer;
    struct change *change = &arrival->change;

    arrival->keeps_version = version_compare(&offer->pedigree.version, &arrival->held) <= 0;
    change->pedigree = arrival->keeps_version ? held->pedigree : offer->pedigree;
    change->flags = flags_for(arrival) | (arrival->step == STEP_LEFTOVER ? RECORD_LEFTOVER : 0);
    change->link = offer->link;
    change->move = offer->move;
    change->dropped_before = offer->dropped;
    change->appearance = offer->attributes.type == ITEM_DIRECTORY || arrival->step == STEP_LEFTOVER
                             ? appearance_of(&offer->attributes, offer->xattrs, privileged)
                             : held->appearance;
}

/* What was there stays. Only an ancestor may pass for this version, which the next will replace. */
static void plan_record(struct arrival *arrival, const struct evidence *evidence)
{
    struct store_op *op = &arrival->change.op;
    enum item_type type = arrival->offer.attributes.type;

    if (evidence->found.type == ITEM_DIRECTORY)
        op->landed = evidence->found;
    else
        op->landed = overwrite_may_replace(evidence) ? evidence->held_item : (struct item){0};
    if (type != ITEM_ABSENT)
        op->dropped = 1U << (type == ITEM_DEVICE ? DROPPED_DEVICE : DROPPED_SOCKET);
    arrival->change.link = (struct link_mark){0};
}

static void plan_op(struct arrival *arrival, const struct evidence *evidence,
                    const struct record *held, const struct record *old)
{
    const struct offer *offer = &arrival->offer;
    struct store_op *op = &arrival->change.op;
    bool is_flat = arrival->slave->inflow->steward->store->is_flat;
    struct item old_file = as_judged(evidence->old_name.found, old, is_flat);

    op->attributes = offer->attributes;
    op->xattrs = offer->xattrs;
    op->content = offer->content;
    op->expected = as_judged(evidence->found, held, is_flat);
    op->keep_displaced = arrival->change.conflict != CONFLICT_NONE;
    op->deletes_displaced = evidence->deletes;
    op->has_bare_parents = offer->has_bare_parents;
    op->edition = version_edition(&offer->pedigree.version);

    switch (arrival->step) {
    case STEP_COMPARE_OLD_NAME:
        op->expected = old_file;
        break;
    case STEP_TRANSFER:
        op->kind = STORE_PUT;
        op->content_from = offer->has_content ? CONTENT_GIVEN : CONTENT_WRITTEN;
        break;
    case STEP_COPY:
        op->kind = STORE_PUT;
        op->content_from = CONTENT_EXISTING;
        break;
    case STEP_ADOPT:
        op->kind = STORE_ADOPT;
        break;
    case STEP_LINK:
        op->kind = STORE_LINK;
        op->link_key = arrival->sibling;
        op->link_fingerprint = arrival->sibling_fingerprint;
        op->dropped = arrival->sibling_dropped;
        break;
    case STEP_MOVE:
        op->kind = STORE_MOVE;
        op->link_key = offer->move.from;
        op->link_fingerprint = old_file.fingerprint;
        break;
    case STEP_COPY_OLD_NAME:
        op->kind = STORE_PUT;
        op->content_from = CONTENT_ELSEWHERE;
        op->link_key = offer->move.from;
        op->link_fingerprint = old_file.fingerprint;
        break;
    case STEP_VACATE:
        plan_vacating(arrival, &old_file);
        break;
    case STEP_REMOVE:
        op->kind = STORE_REMOVE;
        break;
    case STEP_LEFTOVER:
    case STEP_DIRECTORY:
        op->kind = STORE_DIRECTORY;
        op->attributes.type = ITEM_DIRECTORY;
        break;
    case STEP_RECORD:
        plan_record(arrival, evidence);
        break;
    default:
        arrival->differs = content_differs(&evidence->held_item, &offer->attributes, is_flat);
        break;
    }
}

static struct old_name look_at_old_name(struct store *store, const struct arrival *arrival,
                                        const struct record *old, int *error)
{
    struct store_lookup lookup = {.key = arrival->offer.move.from};

    if (old->item.type == ITEM_ABSENT)
        return (struct old_name){0};
    /* The rename of one object says nothing of another that has the same key here. */
    if (arrival->crossing && !store->is_flat && !crossing_is_same_form(arrival, old))
        return (struct old_name){0};
    store->calls->stat(store, &lookup, 1);
    if (store_error_may_pass(lookup.error))
        *error = lookup.error;
    return (struct old_name){old->pedigree.version, old->item, old->link.group, lookup.item,
                             known_likeness(arrival, &lookup.item)};
}

static int check_path(const struct steward *steward, struct arrival *arrival, int obstacle)
{
    if (!step_changes_store(arrival->step) || arrival->step == STEP_VACATE || obstacle == 0)
        return 0;
    /* In a writable store it is a user's, and will have a version of its own. */
    if (obstacle != -ENOTDIR || steward->mints ||
        path_is_held_by_a_file(steward->catalog, arrival->offer.key))
        return obstacle;
    arrival->change.op.clear_path = true;
    return 0;
}

static int look_for_local_change(const struct steward *steward, struct arrival *arrival,
                                 const struct record *held, struct evidence *evidence)
{
    const struct item *found = &evidence->found;
    struct appearance seen = held->appearance;

    if (found->type == ITEM_DIRECTORY && !news_is_ruled_out(held, found, true) &&
        (steward->mints || held->number != 0 || arrival->offer.is_left_over))
        seen = appearance_read(steward->store, arrival->offer.key, found, steward->privileged);
    arrival->appearance_seen =
        steward->mints && found->type == ITEM_DIRECTORY && !appearance_is_placeholder(&seen)
            ? seen.sum
            : 0;
    evidence->redressed = seen.sum == 0 || !appearance_equal(&held->appearance, &seen);
    evidence->is_placeholder = found->type == ITEM_DIRECTORY && appearance_is_placeholder(&seen);
    evidence->has_unminted_change = steward->mints && arrival->mints_awaited < MINTS_AWAITED_MAX &&
                                    news_is_a_change(news_of(held, found, &seen, true), held);
    return store_error_may_pass(seen.error) ? seen.error : 0;
}

static void take_known_likenesses(const struct inquest *inquest, struct evidence *evidence)
{
    /* Nothing is read of what has no bytes. */
    if (evidence->offer->attributes.size == 0)
        evidence->likeness = evidence->old_name.likeness = LIKENESS_SAME;
    if (inquest->likeness != LIKENESS_UNKNOWN)
        evidence->likeness = inquest->likeness;
    if (inquest->old_name_likeness != LIKENESS_UNKNOWN)
        evidence->old_name.likeness =
            item_matches(&inquest->old_name_read, &evidence->old_name.found)
                ? inquest->old_name_likeness
                : LIKENESS_DIFFERENT;
}

static struct record record_for(const struct steward *steward, const struct arrival *arrival,
                                const struct inquest *inquest)
{
    if (!steward->host.membership)
        return inquest->held;
    return stand_in_record(&inquest->held, inquest->lookup, &arrival->offer.pedigree);
}

static int examine_one(struct steward *steward, struct arrival *arrival,
                       const struct inquest *inquest)
{
    const struct store_lookup *lookup = inquest->lookup;
    struct record held = record_for(steward, arrival, inquest);
    bool is_flat = steward->store->is_flat;
    const char *from = arrival->offer.move.from;
    struct record old = from ? catalog_peek(steward->catalog, from) : (struct record){0};
    int failure = 0;
    struct evidence evidence = {
        .offer = &arrival->offer,
        .lineage = arrival->change.lineage,
        .held = held.pedigree.version,
        .held_item = held.item,
        .held_link_group = held.link.group,
        .held_dropped = arrival->has_landed ? 0 : held.dropped,
        .held_is_tombstone = record_is_tombstone(&held),
        .held_is_suspect = held.flags & RECORD_SUSPECT,
        .found = lookup->item,
        .likeness = known_likeness(arrival, &lookup->item),
        .has_sibling = arrival->sibling != NULL,
        .sibling_id = arrival->sibling_fingerprint.id,
        .old_name = look_at_old_name(steward->store, arrival, &old, &failure),
        /* A directory's marker goes with its rename. */
        .deletes = arrival->slave->deletes || (is_flat && arrival->offer.vacated),
    };
    int meeting = arrival->crossing && !is_flat ? crossing_meet(arrival, &held) : 0;

    if (meeting < 0)
        return meeting;
    if (!failure)
        failure = look_for_local_change(steward, arrival, &held, &evidence);
    if (failure)
        return failure;
    take_known_likenesses(inquest, &evidence);
    if (is_flat)
        likeness_of_object(&held, &lookup->imprint, &evidence);
    else
        likeness_of_file(&evidence);
    struct ruling ruling = overwrite_rule(&evidence);

    /* If a user has touched what just landed, the old name had better stay. */
    if (meeting > 0 || (arrival->has_landed && ruling.step != STEP_VACATE))
        ruling.step = STEP_DUPLICATE;
    arrival->vacates = ruling.step != STEP_MOVE && ruling.step != STEP_VACATE &&
                       step_changes_store(ruling.step) && overwrite_can_vacate(&evidence);
    arrival->step = ruling.step;
    arrival->held = held.pedigree.version;
    arrival->old_name_held = old.pedigree.version;
    arrival->found_foreign =
        !steward->mints && !record_is_tombstone(&held) && overwrite_is_foreign(&evidence);
    arrival->change.conflict = ruling.conflict;
    arrival->sibling_stale = false;
    plan_change(arrival, &held, steward->privileged);
    plan_op(arrival, &evidence, &held, &old);
    if (step_changes_store(ruling.step) && ruling.step != STEP_VACATE && !is_flat) {
        bool is_renamed = ruling.step == STEP_MOVE || arrival->vacates ||
                          (arrival->offer.move.is_copy && overwrite_holds_old_name(&evidence));
        int error =
            inherit(steward, arrival, is_renamed ? from : lookup->key, is_renamed ? &old : &held);

        if (error)
            return error;
    }
    arrival->change.op.spares_writers = steward->mints;
    /* Inherited ones are not those that were compared. */
    arrival->change.op.has_xattrs_already = inquest->has_same_xattrs && !arrival->xattrs;
    return check_path(steward, arrival, lookup->obstacle);
}

/* Returns whether the offer itself can answer what the rule asks. */
static bool pose_question(const struct arrival *arrival, struct inquest *inquest,
                          struct likeness_question *question)
{
    const struct offer *offer = &arrival->offer;
    bool of_key = arrival->step == STEP_COMPARE;
    bool *asked = of_key ? &inquest->asked_of_key : &inquest->asked_of_old_name;

    if (arrival->change.op.error || (!of_key && arrival->step != STEP_COMPARE_OLD_NAME) ||
        (!offer->has_content && !offer->has_sum) || *asked)
        return false;
    *asked = true;
    if (!of_key)
        inquest->old_name_read = arrival->change.op.expected;
    *question = (struct likeness_question){offer, of_key ? offer->key : offer->move.from,
                                           arrival->change.op.expected, .answer = LIKENESS_UNKNOWN};
    return true;
}

/* Goes on until the rule wants what only the master can tell. Files are read in batches. */
static void compare_directly(struct steward *steward, struct arrival *const *arrivals,
                             struct inquest *inquests, size_t count)
{
    struct likeness_question *questions = g_new(struct likeness_question, count);
    size_t *askers = g_new(size_t, count);
    size_t posed;

    do {
        posed = 0;
        for (size_t i = 0; i < count; i++) {
            if (pose_question(arrivals[i], &inquests[i], &questions[posed]))
                askers[posed++] = i;
        }
        if (posed > 0)
            likeness_answer(steward, questions, posed);
        for (size_t i = 0; i < posed; i++) {
            struct arrival *arrival = arrivals[askers[i]];
            struct inquest *inquest = &inquests[askers[i]];

            if (arrival->step == STEP_COMPARE) {
                inquest->likeness = questions[i].answer;
                inquest->has_same_xattrs = questions[i].has_same_xattrs;
            } else {
                inquest->old_name_likeness = questions[i].answer;
            }
            arrival->change.op.error =
                questions[i].error ? questions[i].error : examine_one(steward, arrival, inquest);
        }
    } while (posed > 0);
    g_free(askers);
    g_free(questions);
}

static bool may_yet_transfer(enum step step)
{
    return step == STEP_TRANSFER || step == STEP_MINT || step == STEP_QUERY ||
           step == STEP_COMPARE || step == STEP_COMPARE_OLD_NAME;
}

/* Before staging, which may need their room. */
static void drop_superseded_partials(struct store *store, const struct arrival *arrival)
{
    const struct offer *offer = &arrival->offer;
    struct edition offered = version_edition(&offer->pedigree.version);
    struct edition vacating = version_edition(&offer->move.tombstone.version);

    store->calls->drop_partials(store, offer->key, &offered,
                                !arrival->change.op.error && !may_yet_transfer(arrival->step));
    if (offer->move.from && !offer->move.is_copy)
        store->calls->drop_partials(store, offer->move.from, &vacating, false);
}

/* After the looks, so that what a look shows of a landing or a mint is in the record too. */
static void open_inquests(const struct steward *steward, struct arrival *const *arrivals,
                          const struct store_lookup *lookups, struct inquest *inquests,
                          size_t count)
{
    uint64_t clock = steward->catalog->committed_clock;
    struct reader *reader = reader_new(steward->host.database);

    for (size_t i = 0; i < count; i++) {
        inquests[i].lookup = &lookups[i];
        inquests[i].held = catalog_peek_next(steward->catalog, reader, lookups[i].key);
        peek_clear(&arrivals[i]->peek);
        arrivals[i]->peek = peek_of(&inquests[i].held, clock);
    }
    reader_free(reader);
}

void examine(struct steward *steward, struct arrival *const *arrivals, size_t count)
{
    struct store *store = steward->store;
    struct store_lookup *lookups = g_new0(struct store_lookup, count);
    struct inquest *inquests = g_new0(struct inquest, count);
    struct store_op **ops = g_new(struct store_op *, count);
    size_t op_count = 0;

    for (size_t i = 0; i < count; i++)
        lookups[i].key = arrivals[i]->offer.key;
    strangers_stat(steward, arrivals, lookups, count);
    open_inquests(steward, arrivals, lookups, inquests, count);
    for (size_t i = 0; i < count; i++) {
        arrivals[i]->change.op.error =
            lookups[i].error ? lookups[i].error : examine_one(steward, arrivals[i], &inquests[i]);
    }
    compare_directly(steward, arrivals, inquests, count);
    check_siblings(store, arrivals, count);
    for (size_t i = 0; i < count; i++) {
        struct arrival *arrival = arrivals[i];

        drop_superseded_partials(store, arrival);
        if (!arrival->change.op.error && step_changes_store(arrival->step) &&
            !arrival->sibling_stale)
            ops[op_count++] = &arrival->change.op;
    }
    if (op_count > 0)
        store->calls->stage(store, ops, op_count);
    g_free(ops);
    g_free(inquests);
    g_free(lookups);
}
