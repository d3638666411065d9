#include "controlplane/verify/suspects.h"

#include "controlplane/feed/mint.h"
#include "controlplane/task/target.h"
#include "controlplane/verify/findings.h"
#include "controlplane/verify/verdict.h"

#include <errno.h>

/* Long enough for a feed to see a change, and for a small one to land. */
#define LOOK_PAUSE MILLISECONDS(300)
#define LANDING_POLL MILLISECONDS(10)

enum {
    SUSPECTS_MAX = 16384,
    DIRECTORIES_MAX = 65536,
    REQUESTS_OUT_MAX = REQUESTS_MAX / 4,
};

enum queue {
    TO_LOOK,
    TO_SUSPECT,
    TO_LAND,
    TO_MOVE,
    DIRECTORIES, /* extra ones, which go last */
    QUEUES,
};

struct suspect {
    struct portrait source;
    struct item held;
    struct version held_version;
    enum remedy remedy;
    int64_t due;
    uint64_t pass; /* it may have landed after this pass of retries, */
    uint64_t head; /* and when the cursor is here */
    bool waited;
    bool repaired;
    bool is_listed; /* it came from the target's listing */
    char *fault;    /* what was repaired */
    char *name;     /* at the target; NULL if it can have none there */
    char key[];
};

struct suspects {
    GQueue queues[QUEUES];
    size_t count; /* in queues and in requests */
    size_t requests;
};

static void suspect_free(void *data)
{
    struct suspect *suspect = data;

    g_free(suspect->name);
    g_free(suspect->fault);
    g_free(suspect);
}

struct suspects *suspects_new(void)
{
    return g_new0(struct suspects, 1);
}

void suspects_free(struct suspects *suspects)
{
    for (size_t i = 0; i < QUEUES; i++)
        g_queue_clear_full(&suspects->queues[i], suspect_free);
    g_free(suspects);
}

bool suspects_have_room(const struct suspects *suspects)
{
    return suspects->count - suspects->queues[DIRECTORIES].length < SUSPECTS_MAX;
}

bool suspects_are_done(const struct suspects *suspects)
{
    return suspects->count == 0;
}

static void enqueue(struct party *party, enum queue queue, struct suspect *suspect)
{
    g_queue_push_tail(&party->suspects->queues[queue], suspect);
}

static void look_later(struct party *party, struct suspect *suspect)
{
    suspect->due = loop_now() + LOOK_PAUSE;
    enqueue(party, TO_LOOK, suspect);
}

static struct suspect *add(struct party *party, const char *key, char *name)
{
    size_t size = strlen(key) + 1;
    struct suspect *suspect = g_malloc0(sizeof(*suspect) + size);

    memcpy(suspect->key, key, size);
    suspect->name = name;
    party->suspects->count++;
    look_later(party, suspect);
    return suspect;
}

void suspects_add(struct party *party, const char *key, const struct portrait *source)
{
    add(party, key, pairing_name(&party->pairing, key, source->item.type))->source = *source;
}

void suspects_add_extra(struct party *party, const char *key, const char *name)
{
    add(party, key, g_strdup(name))->is_listed = true;
}

static void conclude(struct party *party, struct suspect *suspect, enum finding finding,
                     const char *detail)
{
    if (suspect->is_listed && pairing_crosses(&party->pairing))
        findings_add(party, suspect->name, NULL, finding, detail);
    else
        findings_add(party, suspect->key, &suspect->source, finding, detail);
    party->suspects->count--;
    suspect_free(suspect);
}

static void await_landing(struct party *party, struct suspect *suspect)
{
    suspect->head = party->audit->steward->catalog->totals.head;
    enqueue(party, TO_LAND, suspect);
}

static void move_aside(struct party *party, struct suspect *suspect)
{
    if (suspect->held.type != ITEM_DIRECTORY)
        enqueue(party, TO_MOVE, suspect);
    else if (party->suspects->queues[DIRECTORIES].length < DIRECTORIES_MAX)
        enqueue(party, DIRECTORIES, suspect);
    else
        conclude(party, suspect, FINDING_EXTRA, "65,536 directories go in one run; run it again");
}

/* Returns whether something is being done about it. Each remedy is tried once. */
static bool apply_remedy(struct party *party, struct suspect *suspect,
                         const struct verdict *verdict)
{
    const struct verify_request *request = &party->audit->request;

    suspect->remedy = request->repair ? verdict->remedy : REMEDY_NONE;
    if (suspect->remedy == REMEDY_MOVE_ASIDE && request->extras) {
        move_aside(party, suspect);
    } else if ((suspect->remedy == REMEDY_OFFER || suspect->remedy == REMEDY_MINT) &&
               !suspect->repaired) {
        suspect->repaired = true;
        suspect->waited = false;
        suspect->fault =
            g_strdup(verdict->finding == FINDING_MISSING ? "missing" : verdict->detail);
        enqueue(party, TO_SUSPECT, suspect);
    } else if ((suspect->remedy == REMEDY_WAIT || suspect->repaired) && !suspect->waited) {
        /* A directory or a hard link looks wrong while the keys around it land. */
        suspect->waited = true;
        await_landing(party, suspect);
    } else {
        return false;
    }
    return true;
}

static void judge(const struct showing *showing, struct suspect *suspect,
                  const struct portrait *held)
{
    struct portrait source = suspect->source;

    /* It has taken a type that goes by another name at the target, so the wrong one was seen. */
    if (!suspect->is_listed && source.item.type != ITEM_ABSENT && !source.error &&
        !pairing_matches(&showing->party->pairing, suspect->key, source.item.type, suspect->name))
        source.error = -ESTALE;

    struct verdict verdict = verdict_on(showing, suspect->key, suspect->name, &source, held);

    suspect->held = held->item;
    suspect->held_version = held->version;
    if (verdict.finding == FINDING_EQUAL)
        conclude(showing->party, suspect, suspect->repaired ? FINDING_REPAIRED : FINDING_EQUAL,
                 suspect->fault);
    else if (!apply_remedy(showing->party, suspect, &verdict))
        conclude(showing->party, suspect, verdict.finding, verdict.detail);
    g_free(verdict.detail);
}

/* Returns whether the request's suspects are still wanted. */
static bool end_request(struct party *party, GPtrArray *batch, bool is_answered)
{
    party->suspects->requests--;
    if (!is_answered)
        g_ptr_array_set_free_func(batch, suspect_free);
    return is_answered;
}

static void looked(const struct inquiry_plan *plan, const struct showing *showing)
{
    g_autoptr(GPtrArray) batch = plan->context;

    if (!end_request(showing->party, batch, showing->portraits != NULL))
        return;
    for (guint i = 0; i < batch->len; i++) {
        struct suspect *suspect = batch->pdata[i];

        suspect->source = plan->source->portraits[i];
        judge(showing, suspect, &showing->portraits[i]);
    }
}

static bool may_ask(const struct party *party, enum queue queue)
{
    return party->suspects->queues[queue].length > 0 &&
           party->suspects->requests < REQUESTS_OUT_MAX;
}

static int64_t time_to_next_look(const struct party *party)
{
    const struct suspect *next = g_queue_peek_head(&party->suspects->queues[TO_LOOK]);

    return next ? next->due - loop_now() : LOOK_PAUSE;
}

static void look_again(struct party *party)
{
    struct inquiry_plan plan = inquiry_plan(party->audit, SHEET_CLOSELY);
    GPtrArray *batch = g_ptr_array_new();
    const char *names[SHEET_ROWS];
    size_t name_bytes = 0;

    while (!inquiry_is_full(&plan) && name_bytes < SHEET_KEY_BYTES &&
           time_to_next_look(party) <= 0) {
        struct suspect *suspect = g_queue_pop_head(&party->suspects->queues[TO_LOOK]);

        names[batch->len] = suspect->name;
        name_bytes += suspect->name ? strlen(suspect->name) : 0;
        inquiry_add(&plan, suspect->key, &suspect->source);
        g_ptr_array_add(batch, suspect);
    }
    plan.only = party;
    plan.names = names;
    plan.shown = looked;
    plan.context = batch;
    party->suspects->requests++;
    inquiry_start(party->audit, &plan);
}

/* Only now will the target keep what it has aside. */
static void offer_again(struct party *party, struct suspect *suspect)
{
    struct target *target = party_target(party);

    if (suspect->remedy == REMEDY_MINT)
        mint_above(target->steward, suspect->key, &suspect->held_version);
    retry_offer_again(target, suspect->key, "it is being repaired");
}

static void suspected(void *context, struct party *party, struct sheet *answer)
{
    g_autoptr(GPtrArray) batch = context;

    if (end_request(party, batch, answer != NULL)) {
        for (guint i = 0; i < batch->len; i++)
            offer_again(party, batch->pdata[i]);

        uint64_t pass = retry_request(party_target(party));

        for (guint i = 0; i < batch->len; i++) {
            ((struct suspect *)batch->pdata[i])->pass = pass;
            await_landing(party, batch->pdata[i]);
        }
    }
    sheet_free(answer);
}

static void conclude_move(struct party *party, struct suspect *suspect, int error)
{
    g_autofree char *why = g_strconcat("it cannot be moved aside: ", store_strerror(error), NULL);

    if (error == -ESTALE)
        conclude(party, suspect, FINDING_PENDING, "extra; it has just changed at the target");
    else
        conclude(party, suspect, error ? FINDING_EXTRA : FINDING_MOVED, error ? why : NULL);
}

static void moved(void *context, struct party *party, struct sheet *answer)
{
    g_autoptr(GPtrArray) batch = context;

    if (end_request(party, batch, answer != NULL)) {
        for (guint i = 0; i < batch->len; i++)
            conclude_move(party, batch->pdata[i], answer->keys[i].error);
    }
    sheet_free(answer);
}

static void send_order(struct party *party, enum queue queue)
{
    GQueue *waiting = &party->suspects->queues[queue];
    struct sheet *order = sheet_new(queue == TO_MOVE ? SHEET_MOVE : SHEET_SUSPECT, 0, 0);
    GPtrArray *batch = g_ptr_array_new();

    while (!sheet_is_full(order) && waiting->length > 0) {
        struct suspect *suspect = g_queue_pop_head(waiting);

        /* An extra directory may have waited for hours. */
        if (queue == TO_MOVE &&
            verdict_is_owed(party, suspect->key, suspect->name, suspect->held.type)) {
            conclude(party, suspect, FINDING_PENDING, "extra; it has just changed at the source");
            continue;
        }

        sheet_add(order, suspect->name, suspect->held, 0);
        g_ptr_array_add(batch, suspect);
    }
    party->suspects->requests++;
    party_ask(party, order, queue == TO_MOVE ? moved : suspected, batch);
    sheet_free(order);
}

/* A pass that was cut short is begun again only if something is still parked. */
static bool has_had_its_chance(const struct target *target, const struct suspect *suspect)
{
    return target_cursor(target) >= suspect->head &&
           (target->parked.count == 0 || rounds_served(&target->retry.passes, suspect->pass));
}

static void take_landed(struct party *party)
{
    GQueue *landing = &party->suspects->queues[TO_LAND];
    const struct target *target = party_target(party);
    const struct suspect *next;

    while ((next = g_queue_peek_head(landing)) && has_had_its_chance(target, next))
        look_later(party, g_queue_pop_head(landing));
    if (landing->length == 0)
        return;
    if (target->task->paused)
        party_fail(party, "the task was paused during the repair");
    else if (target->refused)
        party_fail(party, target->reason);
    timer_start(&party->audit->pump, LANDING_POLL);
}

static int children_first(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(((const struct suspect *)b)->key, ((const struct suspect *)a)->key);
}

void suspects_advance(struct party *party, bool all_found)
{
    struct suspects *suspects = party->suspects;
    GQueue *directories = &suspects->queues[DIRECTORIES];

    if (all_found && suspects->count == directories->length) {
        g_queue_sort(directories, children_first, NULL);
        while (directories->length > 0)
            enqueue(party, TO_MOVE, g_queue_pop_head(directories));
    }
    while (may_ask(party, TO_SUSPECT))
        send_order(party, TO_SUSPECT);
    while (may_ask(party, TO_MOVE))
        send_order(party, TO_MOVE);
    while (may_ask(party, TO_LOOK) && time_to_next_look(party) <= 0)
        look_again(party);
    take_landed(party);
    if (may_ask(party, TO_LOOK))
        timer_start(&party->audit->pump, MAX(time_to_next_look(party), 0));
}
