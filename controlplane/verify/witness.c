#include "controlplane/verify/witness.h"

#include "controlplane/steward/health.h"
#include "controlplane/verify/scope.h"
#include "controlplane/verify/tour.h"
#include "controlplane/verify/verify.h"

enum {
    WITNESSES_MAX = 8, /* of one sender at one store, beside parts */
    LOOKS_PER_WORKER = 4,
};

struct admission {
    struct steward *steward;
    struct stream *stream;
    const char *sender;
    bool is_part;
};

static struct witness *witness_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct witness, exchange);
}

struct witness *witness_ref(struct witness *witness)
{
    return g_rc_box_acquire(witness);
}

void witness_unref(struct witness *witness)
{
    g_rc_box_release(witness);
}

static void stop(struct sideline *sideline, const char *reason)
{
    struct witness *witness = CONTAINER_OF(sideline, struct witness, sideline);

    witness->closed = true;
    exchange_close(&witness->exchange, reason);
    sideline_leave(witness->steward, sideline);
    timer_stop(&witness->pump);
    g_clear_pointer(&witness->tour, tour_free);
    for (size_t i = 0; i < PAGES_MAX; i++)
        sheet_free(witness->pages[i]);
    g_queue_clear_full(&witness->looks, sheet_free);
    g_queue_clear_full(&witness->orders, sheet_free);
    workers_free(witness->workers);
    g_free(witness->sender);
    witness_unref(witness);
}

static void send_empty(struct witness *witness, enum sheet_kind kind, unsigned flags)
{
    sheet_send(&witness->exchange, &(struct sheet){kind, .flags = flags});
}

static void send_page(struct witness *witness)
{
    size_t number = 0;

    while (witness->pages[number])
        number++;

    struct sheet *page = witness->pages[number] = sheet_new(SHEET_PAGE, number, 0);
    const struct store_lookup *found;

    for (; !sheet_is_full(page) && (found = tour_peek(witness->tour)); tour_pass(witness->tour))
        sheet_add(page, found->key, item_outline(&found->item), found->error);
    witness->page_count++;
    sheet_send(&witness->exchange, page);
}

static void list_store(struct witness *witness)
{
    while (witness->page_count < PAGES_MAX && tour_peek(witness->tour))
        send_page(witness);
    if (witness->page_count == 0 && tour_is_over(witness->tour)) {
        g_clear_pointer(&witness->tour, tour_free);
        send_empty(witness, SHEET_LISTED, 0);
    }
}

/* Answers must not pile up before a master that does not read them. */
static void begin_requests(struct witness *witness)
{
    if (stream_room(witness->exchange.stream) == 0) {
        stream_want_room(witness->exchange.stream, 1);
        return;
    }
    while (witness->looks.length > 0 &&
           witness->looking < (size_t)LOOKS_PER_WORKER * steward_workers(witness->steward))
        witness_look(witness, g_queue_pop_head(&witness->looks));
    if (witness->orders.length > 0 && !witness->has_order &&
        witness->steward->health.state == STORE_READY)
        witness_obey(witness, g_queue_pop_head(&witness->orders));
}

static void pump(void *context)
{
    struct witness *witness = context;
    struct steward *steward = witness->steward;

    if (!rounds_served(&steward->health.checks, witness->check))
        return;
    if (steward->health.state == STORE_MISSING) {
        stop(&witness->sideline, steward->health.reason);
        return;
    }
    if (!witness->welcomed) {
        witness->welcomed = true;
        if (!witness->is_part)
            witness->tour = tour_start(steward, &witness->pump, true, NULL);
        send_empty(witness, SHEET_WELCOME,
                   (steward->mints ? SHEET_WRITABLE : 0) |
                       (steward->store->is_flat ? SHEET_FLAT : 0));
    }
    begin_requests(witness);
    if (witness->tour)
        list_store(witness);
}

/* Only what this store itself has listed is entered. */
static bool descend(struct witness *witness, const struct sheet *answer)
{
    struct sheet *page = answer->number < PAGES_MAX ? witness->pages[answer->number] : NULL;

    if (!page || page->count != answer->count)
        return false;
    for (size_t i = 0; i < page->count; i++) {
        const struct store_lookup *row = &page->keys[i];

        if (row->item.type == ITEM_DIRECTORY && !row->error &&
            answer->keys[i].item.type == ITEM_DIRECTORY)
            tour_enter(witness->tour, row->key);
    }
    g_clear_pointer(&witness->pages[answer->number], sheet_free);
    witness->page_count--;
    return true;
}

static bool take_bounds(struct witness *witness, const struct sheet *bounds)
{
    if (!witness->is_part || !witness->welcomed || witness->has_bounds)
        return false;

    g_autoptr(GArray) keys = scope_from_sheet(bounds);
    witness->has_bounds = true;
    witness->tour = tour_start(witness->steward, &witness->pump, true, keys);
    return true;
}

static GQueue *queue_for(struct witness *witness, enum sheet_kind kind)
{
    if (!witness->welcomed || witness->looks.length + witness->orders.length >= REQUESTS_MAX)
        return NULL;
    if (kind == SHEET_LOOK)
        return &witness->looks;
    /* What goes from a writable store is a delete, and would travel. */
    if (kind == SHEET_SUSPECT || (kind == SHEET_MOVE && !witness->steward->mints))
        return &witness->orders;
    return NULL;
}

static bool receive(struct exchange *exchange, struct chunk *chunk, struct message *message)
{
    struct witness *witness = witness_of(exchange);
    struct sheet *sheet = sheet_receive(exchange, chunk, message, witness->steward->store->is_flat);
    GQueue *queue = sheet ? queue_for(witness, sheet->kind) : NULL;

    timer_start(&witness->pump, 0);
    if (queue) {
        g_queue_push_tail(queue, sheet);
        return true;
    }

    bool is_sound = sheet && ((sheet->kind == SHEET_DESCEND && descend(witness, sheet)) ||
                              (sheet->kind == SHEET_BOUNDS && take_bounds(witness, sheet)));

    sheet_free(sheet);
    return is_sound;
}

static void has_room(struct exchange *exchange)
{
    timer_start(&witness_of(exchange)->pump, 0);
}

static void ended(struct exchange *exchange, bool refused, const char *reason)
{
    (void)refused;
    stop(&witness_of(exchange)->sideline, reason);
}

static const struct exchange_handlers handlers = {sheet_refuse_note, receive, has_room, ended};

static size_t count_witnesses(const struct admission *like)
{
    size_t count = 0;

    for (const GList *link = like->steward->sidelines.head; link; link = link->next) {
        struct sideline *sideline = link->data;

        count += sideline->stop == stop && strcmp(sideline->sender, like->sender) == 0 &&
                 CONTAINER_OF(sideline, struct witness, sideline)->is_part == like->is_part;
    }
    return count;
}

static void admit(void *context)
{
    const struct admission *admission = context;
    struct steward *steward = admission->steward;
    size_t most = admission->is_part ? VERIFY_PARTS_MAX : WITNESSES_MAX;

    if (count_witnesses(admission) >= most) {
        g_autofree char *refusal = g_strdup_printf(
            "%zu verifies of the store are running; try again when one has ended", most);

        exchange_turn_away(admission->stream, refusal);
        return;
    }

    struct witness *witness = g_rc_box_new0(struct witness);

    witness->steward = steward;
    witness->is_part = admission->is_part;
    witness->sender = g_strdup(admission->sender);
    witness->sideline = (struct sideline){witness->sender, stop, .wake = &witness->pump};
    witness->workers = workers_new(steward->loop, steward_workers(steward));
    witness->check = health_check(steward);
    timer_init(&witness->pump, steward->loop, pump, witness);
    sideline_join(steward, &witness->sideline);
    exchange_init(&witness->exchange, steward, &handlers);
    exchange_accept(&witness->exchange, admission->stream);
}

void verify_admit(struct steward *steward, struct stream *stream, const char *sender, bool is_part)
{
    loop_call(steward->loop, admit, &(struct admission){steward, stream, sender, is_part});
}
