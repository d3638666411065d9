#include "controlplane/replica/examine.h"

#include <errno.h>

struct examiner {
    struct steward *steward;
    struct chunk *scratch;
};

/* Content that came with its offer is compared byte for byte; what cannot be read differs. */
static enum likeness compare_directly(struct examiner *examiner, const struct offer *offer,
                                      const struct item *found)
{
    struct store *store = examiner->steward->store;
    struct store_description own = {.key = offer->key, .expected = *found, .want_content = true};
    size_t room = CHUNK_CAPACITY;

    if (offer->attributes.size == 0)
        return LIKENESS_SAME;
    if (!examiner->scratch)
        examiner->scratch =
            chunk_take(dataplane_send_pool(examiner->steward->host.dataplane), room);
    store->calls->describe(store, &own, 1, examiner->scratch->data, &room);
    if (!own.error && !own.has_content)
        return LIKENESS_UNKNOWN;

    bool same = !own.error && own.content.length == offer->content.length &&
                memcmp(own.content.data, offer->content.data, own.content.length) == 0;

    return same ? LIKENESS_SAME : LIKENESS_DIFFERENT;
}

/* A comparison holds only for what was there when it began. */
static enum likeness known_likeness(const struct arrival *arrival, const struct item *found)
{
    const struct comparison *comparison = arrival->comparison;

    if (!comparison)
        return LIKENESS_UNKNOWN;
    return item_matches(&comparison->subject, found) ? comparison->likeness : LIKENESS_DIFFERENT;
}

static bool sibling_is_intact(struct store *store, const struct arrival *arrival)
{
    const struct store_op *op = &arrival->change.op;
    struct store_lookup sibling = {.key = op->link_key};
    struct item known = {.type = arrival->offer.attributes.type,
                         .fingerprint = op->link_fingerprint};

    store->calls->stat(store, &sibling, 1);
    return !sibling.error && item_matches(&known, &sibling.item);
}

/* A file that a master put there gives way only to the offer of its own key. */
static bool path_is_held_by_a_file(const struct catalog *catalog, const char *key)
{
    g_autofree char *ancestor = g_strdup(key);

    for (char *slash; (slash = strrchr(ancestor, '/'));) {
        *slash = '\0';

        enum item_type held = catalog_peek(catalog, ancestor).item.type;

        if (held != ITEM_ABSENT && held != ITEM_DIRECTORY)
            return true;
    }
    return false;
}

static bool content_differs(const struct item *held, const struct attributes *offered)
{
    if (held->type != offered->type)
        return true;
    return held->type != ITEM_DIRECTORY &&
           (held->fingerprint.size != offered->size ||
            held->fingerprint.modified_ns != wrapped_ns(offered->modified));
}

static void plan_op(struct arrival *arrival, const struct evidence *evidence)
{
    const struct offer *offer = &arrival->offer;
    struct store_op *op = &arrival->change.op;

    op->attributes = offer->attributes;
    op->xattrs = offer->xattrs;
    op->content = offer->content;
    op->expected = evidence->found;
    op->keep_displaced = arrival->change.conflict != CONFLICT_NONE;
    /* Landing another name moves the ctime, and that is no user's write. */
    if (op->expected.link_group != 0 || evidence->held_link_group != 0)
        op->expected.fingerprint.changed_ns = 0;

    switch (arrival->step) {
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
        op->dropped = arrival->sibling_dropped;
        break;
    case STEP_DIRECTORY:
        op->kind = STORE_DIRECTORY;
        break;
    case STEP_RECORD:
        /* What was there stays, and is still Spate's if it was. */
        op->landed = overwrite_is_foreign(evidence) ? (struct item){0} : evidence->held_item;
        op->dropped =
            1U << (offer->attributes.type == ITEM_DEVICE ? DROPPED_DEVICE : DROPPED_SOCKET);
        arrival->change.link = (struct link_mark){0};
        break;
    default:
        arrival->differs = content_differs(&evidence->held_item, &offer->attributes);
        break;
    }
}

static int check_path(const struct examiner *examiner, struct arrival *arrival, int obstacle)
{
    if (!step_changes_store(arrival->step) || obstacle == 0)
        return 0;
    if (obstacle != -ENOTDIR ||
        path_is_held_by_a_file(examiner->steward->catalog, arrival->offer.key))
        return obstacle;
    arrival->change.op.clear_path = true;
    return 0;
}

static int examine_one(struct examiner *examiner, struct arrival *arrival,
                       const struct store_lookup *lookup)
{
    struct steward *steward = examiner->steward;
    struct record held = catalog_peek(steward->catalog, lookup->key);
    struct evidence evidence = {
        .offer = &arrival->offer,
        .lineage = arrival->change.lineage,
        .held = held.pedigree.version,
        .held_item = held.item,
        .held_link_group = held.link.group,
        .held_in_part = held.dropped != 0,
        .found = lookup->item,
        .likeness = known_likeness(arrival, &lookup->item),
        .has_sibling = arrival->change.op.link_key != NULL,
    };
    struct ruling ruling = overwrite_rule(&evidence);

    if (ruling.step == STEP_COMPARE && arrival->offer.has_content) {
        evidence.likeness = compare_directly(examiner, &arrival->offer, &lookup->item);
        ruling = overwrite_rule(&evidence);
    }
    arrival->step = ruling.step;
    arrival->change.conflict = ruling.conflict;
    arrival->sibling_stale =
        ruling.step == STEP_LINK && !sibling_is_intact(steward->store, arrival);
    plan_op(arrival, &evidence);
    return check_path(examiner, arrival, lookup->obstacle);
}

void examine(struct steward *steward, struct arrival *const *arrivals, size_t count)
{
    struct store *store = steward->store;
    struct examiner examiner = {steward, NULL};
    g_autofree struct store_lookup *lookups = g_new0(struct store_lookup, count);
    g_autofree struct store_op **ops = g_new(struct store_op *, count);
    size_t op_count = 0;

    for (size_t i = 0; i < count; i++)
        lookups[i].key = arrivals[i]->offer.key;
    store->calls->stat(store, lookups, count);
    for (size_t i = 0; i < count; i++) {
        struct arrival *arrival = arrivals[i];
        struct store_op *op = &arrival->change.op;

        op->error =
            lookups[i].error ? lookups[i].error : examine_one(&examiner, arrival, &lookups[i]);
        if (!op->error && step_changes_store(arrival->step) && !arrival->sibling_stale)
            ops[op_count++] = op;
    }
    chunk_unref(examiner.scratch);
    if (op_count > 0)
        store->calls->stage(store, ops, op_count);
}
