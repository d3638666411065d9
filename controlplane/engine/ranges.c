/* What a member has leased. It is kept here, and told again to each steward that starts. */
#include "controlplane/engine_ranges.h"

#include "controlplane/catalog/tenures.h"
#include "controlplane/engine/state.h"
#include "controlplane/steward/range_calls.h"

/* Of one source. */
struct ledger {
    uint64_t store;
    GArray *leases;   /* as tenures */
    GArray *given_up; /* and not taken since */
};

struct handover {
    struct engine *engine;
    uint64_t store;
    GArray *keys;
    void (*done)(void *context);
    void *context;
};

void ranges_free_ledger(void *data)
{
    struct ledger *ledger = data;

    g_array_unref(ledger->given_up);
    g_array_unref(ledger->leases);
    g_free(ledger);
}

static struct ledger *ledger_of(struct engine *engine, uint64_t store)
{
    struct ledger *ledger = g_hash_table_lookup(engine->ledgers, &store);

    if (!ledger) {
        ledger = g_new(struct ledger, 1);
        *ledger = (struct ledger){store, tenures_new(), key_ranges_new()};
        g_hash_table_insert(engine->ledgers, &ledger->store, ledger);
    }
    return ledger;
}

static gboolean is_of_removed_store(void *store, void *ledger, void *config)
{
    (void)ledger;
    return !config_find_store(config, *(const uint64_t *)store);
}

void ranges_drop_removed(struct engine *engine)
{
    g_hash_table_foreach_remove(engine->ledgers, is_of_removed_store, engine->config);
}

/* NULL unless the post, which may be NULL, is that of a running store of this role. */
static struct steward *steward_at(const struct post *post, bool of_source)
{
    bool is_wanted = post && !post->stopping && post->calls == &steward_calls &&
                     !post->options->accept[0] == of_source;

    return is_wanted ? post->custodian : NULL;
}

static struct steward *source_of(const struct engine *engine, uint64_t store)
{
    return steward_at(posts_find(engine, config_find_store(engine->config, store)), true);
}

static void brief_source(struct engine *engine, struct steward *steward, uint64_t store)
{
    const struct ledger *ledger = ledger_of(engine, store);

    steward_suspend(steward, engine->suspension);
    for (guint i = 0; i < ledger->given_up->len; i++)
        steward_give_up_range(steward, &g_array_index(ledger->given_up, struct key_range, i), false,
                              NULL, NULL);
    for (guint i = 0; i < ledger->leases->len; i++)
        steward_take_range(steward, &tenure_at(ledger->leases, i)->lease);
}

static void brief_replica(void *store, void *ledger, void *steward)
{
    steward_forget_landed(steward, *(const uint64_t *)store,
                          ((const struct ledger *)ledger)->given_up);
}

void ranges_brief(struct engine *engine, const struct post *post)
{
    if (engine->membership && steward_at(post, true))
        brief_source(engine, post->custodian, post->store);
    else if (steward_at(post, false))
        g_hash_table_foreach(engine->ledgers, brief_replica, post->custodian);
}

void engine_enlist(struct engine *engine, const struct membership *membership)
{
    engine->membership = membership;
}

void engine_take_range(struct engine *engine, uint64_t store, const struct lease *lease)
{
    struct ledger *ledger = ledger_of(engine, store);
    struct steward *steward = source_of(engine, store);
    g_autoptr(GArray) replaced = tenures_cut(ledger->leases, &lease->keys);

    for (guint i = 0; i < replaced->len; i++) {
        if (tenure_at(replaced, i)->lease.since != lease->since)
            waits_lose_keys(engine, store, &tenure_at(replaced, i)->lease.keys);
    }
    tenures_put(ledger->leases, &(struct tenure){.lease = *lease});
    key_ranges_remove(ledger->given_up, &lease->keys);
    if (steward)
        steward_take_range(steward, lease);
}

/* Only now, so that replicas forget what has landed meanwhile too. */
static void read_handed_over(struct engine *engine, const struct letter *letter)
{
    g_autofree struct handover *handover = letter->subject;
    g_autoptr(GArray) lost =
        key_ranges_common(handover->keys, ledger_of(engine, handover->store)->given_up);

    for (guint i = 0; i < engine->posts->len; i++) {
        struct steward *replica = steward_at(engine->posts->pdata[i], false);

        if (replica)
            steward_forget_landed(replica, handover->store, lost);
    }
    g_array_unref(handover->keys);
    if (handover->done)
        handover->done(handover->context);
}

static void handed_over(void *handover)
{
    mail_send(((struct handover *)handover)->engine,
              (struct letter){read_handed_over, .subject = handover});
}

void engine_give_up_range(struct engine *engine, uint64_t store, const struct key_range *keys,
                          bool gently, void (*done)(void *context), void *context)
{
    struct ledger *ledger = ledger_of(engine, store);
    struct steward *steward = source_of(engine, store);
    struct handover *handover = g_new(struct handover, 1);

    *handover = (struct handover){engine, store, key_ranges_new(), done, context};
    key_ranges_add(handover->keys, keys);
    key_ranges_add(ledger->given_up, keys);
    g_array_unref(tenures_cut(ledger->leases, keys));
    waits_lose_keys(engine, store, keys);
    if (steward)
        steward_give_up_range(steward, keys, gently, handed_over, handover);
    else
        handed_over(handover);
}

void engine_suspend(struct engine *engine, const char *reason)
{
    g_free(engine->suspension);
    engine->suspension = g_strdup(reason);
    for (guint i = 0; i < engine->posts->len; i++) {
        struct steward *steward = steward_at(engine->posts->pdata[i], true);

        if (steward)
            steward_suspend(steward, reason);
    }
}

bool engine_weigh_ranges(struct engine *engine, uint64_t store, const struct key_range *ranges,
                         size_t count, struct range_load *loads)
{
    struct steward *steward = source_of(engine, store);

    if (steward && count > 0)
        steward_weigh_ranges(steward, ranges, count, loads);
    return steward != NULL;
}

unsigned engine_count_reach(struct engine *engine, uint64_t store)
{
    struct steward *steward = source_of(engine, store);

    return steward ? steward_count_reach(steward) : 0;
}

char *engine_find_split(struct engine *engine, uint64_t store, const struct key_range *keys,
                        enum range_measure measure, double share)
{
    struct steward *steward = source_of(engine, store);

    return steward ? steward_find_split(steward, keys, measure, share) : NULL;
}

struct deletes_review engine_review_deletes(struct engine *engine, uint64_t store, uint64_t ticket)
{
    struct steward *steward = source_of(engine, store);

    return steward ? steward_review_deletes(steward, ticket) : (struct deletes_review){0};
}

void engine_judge_deletes(struct engine *engine, uint64_t store, uint64_t up_to, bool are_held)
{
    struct steward *steward = source_of(engine, store);

    if (steward)
        steward_judge_deletes(steward, up_to, are_held);
}

GArray *engine_held_keys(struct engine *engine, uint64_t store)
{
    if (!engine->membership)
        return key_ranges_all();
    return tenures_keys(ledger_of(engine, store)->leases, 0, 0);
}
