/* Carries messages to stores' feeds, and the outcomes back to the control thread. */
#include "controlplane/engine/state.h"

struct receipt {
    struct engine *engine;
    delivered_fn *done;
    void *context;
};

static void read_outcome(struct engine *engine, const struct letter *letter)
{
    g_autofree struct receipt *receipt = letter->subject;

    (void)engine;
    receipt->done(receipt->context, (enum delivery_outcome)letter->number);
}

static void report_outcome(void *context, enum delivery_outcome outcome)
{
    struct receipt *receipt = context;

    mail_send(receipt->engine, (struct letter){read_outcome, receipt, .number = outcome});
}

void engine_deliver(struct engine *engine, const struct store_config *store, GBytes *message,
                    delivered_fn *done, void *context)
{
    const struct post *post = posts_find(engine, store);
    struct receipt *receipt = g_new(struct receipt, 1);

    *receipt = (struct receipt){engine, done, context};
    if (post && post->calls == &steward_calls)
        delivery_begin(post->custodian, message, report_outcome, receipt);
    else
        report_outcome(receipt, DELIVERY_TRY_AGAIN);
}
