#include "controlplane/feed/backlog.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/catalog/hints.h"
#include "controlplane/steward/holding.h"

#include <errno.h>

#define RETRY_PAUSE_SHORTEST MILLISECONDS(100)
#define RETRY_PAUSE_LONGEST SECONDS(5)
#define WARNING_PAUSE SECONDS(60)
#define YIELDING SECONDS(1)

enum {
    TAKEN_KEYS_MAX = 16384,
    /* After so many, keys that fail go to the back, to make room for others. */
    TRIES_IN_PLACE = 7,
    /* Below this the targets keep up, and an exact look fetches a small object for them too. */
    LISTED_FROM_BACKLOG = 2048,
    LISTED_FROM_KEYS = 128,
};

/* A bundle that is being looked at. */
struct taken {
    GList in_order;
    struct backlog *backlog;
    struct bundle bundle;
    GPtrArray *failed;
    int error;
    unsigned orders; /* that the glances have yet to end */
    unsigned tries;
    int64_t pause;
    struct timer retry;
};

struct mark {
    uint64_t ticket;
    uint64_t serial; /* it passes with the last bundle before this one */
};

struct backlog {
    struct steward *steward;
    struct glances_listener listener;
    struct hints hints;
    struct glances *glances; /* NULL while it is stopped */
    GQueue taken;
    size_t taken_keys;
    GQueue marks;
    struct timer advancing;
    int64_t yields_until;
    int64_t next_trickle;
    int64_t next_warning;
};

static void taken_free(struct taken *taken)
{
    struct backlog *backlog = taken->backlog;

    g_queue_unlink(&backlog->taken, &taken->in_order);
    backlog->taken_keys -= taken->bundle.keys->len;
    timer_stop(&taken->retry);
    g_ptr_array_unref(taken->bundle.keys);
    g_ptr_array_unref(taken->failed);
    g_free(taken);
}

static void warn_of_failure(const struct taken *taken)
{
    struct backlog *backlog = taken->backlog;
    g_autofree char *key = text_escape(taken->failed->pdata[0]);

    if (loop_now() < backlog->next_warning)
        return;
    backlog->next_warning = loop_now() + WARNING_PAUSE;
    log_warning("store %s: cannot look at /%s, and will try again: %s", backlog->steward->name, key,
                store_strerror(taken->error));
}

/* Whoever waits is better served by the cause, which a scan reports, than by waiting for ever. */
static void send_to_back(struct taken *taken)
{
    struct backlog *backlog = taken->backlog;

    warn_of_failure(taken);
    for (guint i = 0; backlog->marks.length > 0 && i < taken->failed->len; i++)
        backlog->listener.failed(backlog->listener.context, taken->failed->pdata[i]);
    hints_add(&backlog->hints, taken->failed, taken->bundle.is_doubted, taken->bundle.hinted_at);
    /* No scan stands in for a forced look. */
    for (const GList *link = backlog->marks.head; link && taken->bundle.is_doubted;
         link = link->next)
        ((struct mark *)link->data)->serial = backlog->hints.next;
}

/* What was minted is ahead of the removal in the catalog's log, so no crash keeps that alone. */
static void glanced(void *context, int error)
{
    struct taken *taken = context;
    struct backlog *backlog = taken->backlog;

    taken->error = error ? error : taken->error;
    if (--taken->orders > 0 || taken->error == -ECANCELED)
        return;
    if (taken->failed->len > 0 && ++taken->tries < TRIES_IN_PLACE) {
        timer_start(&taken->retry,
                    back_off(&taken->pause, RETRY_PAUSE_SHORTEST, RETRY_PAUSE_LONGEST));
        return;
    }
    if (taken->failed->len > 0)
        send_to_back(taken);
    hints_remove(&backlog->hints, &taken->bundle);
    taken_free(taken);
    timer_start(&backlog->advancing, 0);
}

static void order(struct taken *taken, const GPtrArray *keys, enum glance_manner manner)
{
    taken->orders += keys->len > 0;
    glances_add(taken->backlog->glances, keys,
                (struct glance_order){manner, taken->failed, glanced, taken});
}

/*
 * A listing shows no change of tags or metadata, and may be older than a record. Neither matters
 * for a key that has none, since it is described before it is offered.
 */
static void look_at(struct taken *taken, const GPtrArray *keys)
{
    struct backlog *backlog = taken->backlog;
    g_autoptr(GPtrArray) listed = g_ptr_array_new();
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    bool is_doubted = taken->bundle.is_doubted;
    bool may_list =
        !is_doubted && keys->len >= LISTED_FROM_KEYS && backlog->hints.keys >= LISTED_FROM_BACKLOG;

    for (guint i = 0; i < keys->len; i++) {
        char *key = keys->pdata[i];

        if (!holding_has(backlog->steward->holding, key))
            continue;
        bool is_new = may_list && catalog_get(backlog->steward->catalog, key).number == 0;

        g_ptr_array_add(is_new ? listed : others, key);
    }
    taken->orders = 1;
    order(taken, listed, listed->len >= LISTED_FROM_KEYS ? GLANCE_LISTED : GLANCE_EXACT);
    order(taken, others, is_doubted ? GLANCE_FORCED : GLANCE_EXACT);
    glanced(taken, 0);
}

static void try_again(void *context)
{
    struct taken *taken = context;
    g_autoptr(GPtrArray) keys = taken->failed;

    taken->failed = g_ptr_array_new_with_free_func(g_free);
    look_at(taken, keys);
}

static void take(struct backlog *backlog, struct bundle bundle)
{
    struct taken *taken = g_new(struct taken, 1);

    *taken = (struct taken){
        {.data = taken}, backlog, bundle, .failed = g_ptr_array_new_with_free_func(g_free)};
    timer_init(&taken->retry, backlog->steward->loop, try_again, taken);
    g_queue_push_tail_link(&backlog->taken, &taken->in_order);
    backlog->taken_keys += bundle.keys->len;
    look_at(taken, bundle.keys);
}

static const struct taken *first_taken(const struct backlog *backlog)
{
    return backlog->taken.head ? backlog->taken.head->data : NULL;
}

static void pass_marks(struct backlog *backlog)
{
    const struct taken *first = first_taken(backlog);
    uint64_t oldest = first ? first->bundle.serial : backlog->hints.untaken;
    uint64_t ticket = 0;
    struct mark *mark;

    while ((mark = g_queue_peek_head(&backlog->marks)) && mark->serial <= oldest) {
        ticket = MAX(ticket, mark->ticket);
        g_free(g_queue_pop_head(&backlog->marks));
    }
    if (ticket != 0)
        backlog->listener.passed(backlog->listener.context, ticket);
}

/* A turn's work is bounded, also where bundles end at once because none of their keys is held. */
static void take_until(struct backlog *backlog, size_t enough)
{
    struct bundle bundle;

    for (size_t keys = backlog->taken_keys;
         keys < enough && hints_take(&backlog->hints, &bundle);) {
        keys += bundle.keys->len;
        take(backlog, bundle);
    }
}

static void trickle(struct backlog *backlog, int64_t now)
{
    if (now >= backlog->next_trickle) {
        backlog->next_trickle = now + YIELDING;
        take_until(backlog, 1);
    }
    timer_start(&backlog->advancing, MIN(backlog->yields_until, backlog->next_trickle) - now);
}

static void advance(void *context)
{
    struct backlog *backlog = context;
    int64_t now = loop_now();

    if (now < backlog->yields_until)
        trickle(backlog, now);
    else
        take_until(backlog, TAKEN_KEYS_MAX);
    pass_marks(backlog);
}

void backlog_yield(struct backlog *backlog, bool yields)
{
    backlog->yields_until = yields ? loop_now() + YIELDING : 0;
}

void backlog_add(struct backlog *backlog, const GPtrArray *keys, bool is_doubted)
{
    g_autoptr(GPtrArray) held = g_ptr_array_sized_new(keys->len);

    /* No bucket has an empty key or one so long, and the catalog could not hold it. */
    for (guint i = 0; i < keys->len; i++) {
        size_t length = strlen(keys->pdata[i]);

        if (length > 0 && length <= KEY_MAX &&
            holding_has(backlog->steward->holding, keys->pdata[i]))
            g_ptr_array_add(held, keys->pdata[i]);
    }
    hints_add(&backlog->hints, held, is_doubted, loop_wall_clock_seconds());
    if (backlog->glances)
        timer_start(&backlog->advancing, 0);
}

void backlog_mark(struct backlog *backlog, uint64_t ticket)
{
    struct mark mark = {ticket, backlog->hints.next};

    g_queue_push_tail(&backlog->marks, g_memdup2(&mark, sizeof(mark)));
    pass_marks(backlog);
}

bool backlog_is_empty(const struct backlog *backlog)
{
    return backlog->taken.length == 0 && backlog->hints.untaken == backlog->hints.next;
}

struct backlog_size backlog_size(const struct backlog *backlog)
{
    struct bundle next;
    uint64_t since = hints_peek(&backlog->hints, &next) ? next.hinted_at : UINT64_MAX;

    g_clear_pointer(&next.keys, g_ptr_array_unref);
    for (const GList *link = backlog->taken.head; link; link = link->next)
        since = MIN(since, ((const struct taken *)link->data)->bundle.hinted_at);
    return (struct backlog_size){backlog->hints.keys, since == UINT64_MAX ? 0 : since};
}

void backlog_start(struct backlog *backlog, struct glances *glances)
{
    backlog->glances = glances;
    timer_start(&backlog->advancing, 0);
}

void backlog_stop(struct backlog *backlog)
{
    if (backlog->taken.length > 0)
        backlog->hints.untaken = first_taken(backlog)->bundle.serial;
    for (GList *link = backlog->taken.head, *next; link; link = next) {
        next = link->next;
        taken_free(link->data);
    }
    g_queue_clear_full(&backlog->marks, g_free);
    timer_stop(&backlog->advancing);
    backlog->glances = NULL;
}

struct backlog *backlog_new(struct steward *steward, struct glances_listener listener)
{
    struct backlog *backlog = g_new(struct backlog, 1);

    *backlog = (struct backlog){steward, .listener = listener};
    hints_open(&backlog->hints, steward->catalog);
    timer_init(&backlog->advancing, steward->loop, advance, backlog);
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    backlog_stop(backlog);
    g_free(backlog);
}
