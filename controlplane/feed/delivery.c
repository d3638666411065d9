#include "controlplane/feed/delivery.h"

#include "controlplane/feed/follower.h"
#include "controlplane/steward/sideline.h"

#define PATIENCE SECONDS(20)

struct delivery {
    struct errand errand;
    struct sideline sideline;
    struct steward *steward;
    GBytes *message;
    delivered_fn *done; /* NULL once it has run */
    void *context;
    struct timer deadline;
    struct timer wake;
    uint64_t head; /* of the oplog, once its keys are minted */
    bool is_looking;
};

static void end(struct delivery *delivery, enum delivery_outcome outcome)
{
    sideline_leave(delivery->steward, &delivery->sideline);
    timer_stop(&delivery->deadline);
    timer_stop(&delivery->wake);
    delivery->done(delivery->context, outcome);
    delivery->done = NULL;
    if (!delivery->is_looking)
        g_free(delivery);
}

static void give_up(void *delivery)
{
    end(delivery, DELIVERY_TRY_AGAIN);
}

static void stop(struct sideline *sideline, const char *reason)
{
    (void)reason;
    give_up(CONTAINER_OF(sideline, struct delivery, sideline));
}

static void end_if_durable(void *context)
{
    struct delivery *delivery = context;

    if (delivery->steward->durable >= delivery->head)
        end(delivery, DELIVERY_DURABLE);
}

/* Even a look that found no news waits: the same event may have been minted a moment ago. */
static void looked(void *context, int error)
{
    struct delivery *delivery = context;

    delivery->is_looking = false;
    if (!delivery->done) {
        g_free(delivery);
    } else if (error) {
        give_up(delivery);
    } else {
        delivery->head = delivery->steward->catalog->totals.head;
        delivery->sideline.wake = &delivery->wake;
        steward_sync_oplog(delivery->steward);
        end_if_durable(delivery);
    }
}

static void take_in(struct delivery *delivery, struct bytes message)
{
    struct follower *follower = delivery->steward->follower;
    struct feed *feed = follower ? follower_feed_with_room(follower) : NULL;
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

    if (!feed) {
        give_up(delivery);
    } else if (!feed_receive(feed, message, keys)) {
        end(delivery, DELIVERY_MALFORMED);
    } else if (keys->len == 0) {
        end(delivery, DELIVERY_DURABLE);
    } else {
        delivery->is_looking = true;
        follower_look(follower, keys, looked, delivery);
    }
}

static void begin(struct errand *errand)
{
    struct delivery *delivery = CONTAINER_OF(errand, struct delivery, errand);
    g_autoptr(GBytes) message = g_steal_pointer(&delivery->message);

    timer_init(&delivery->deadline, delivery->steward->loop, give_up, delivery);
    timer_init(&delivery->wake, delivery->steward->loop, end_if_durable, delivery);
    timer_start(&delivery->deadline, PATIENCE);
    sideline_join(delivery->steward, &delivery->sideline);
    take_in(delivery, (struct bytes){g_bytes_get_data(message, NULL), g_bytes_get_size(message)});
}

void delivery_begin(struct steward *steward, GBytes *message, delivered_fn *done, void *context)
{
    struct delivery *delivery = g_new(struct delivery, 1);

    *delivery = (struct delivery){{.run = begin},       {.stop = stop}, steward,
                                  g_bytes_ref(message), done,           .context = context};
    loop_post(steward->loop, &delivery->errand);
}
