/* A steward as a custodian. */
#include "controlplane/custodian.h"

#include "controlplane/task/cascade.h"

static void configure(void *steward, const struct config *config, size_t share_memory)
{
    steward_configure(steward, config, share_memory);
}

static void admit(void *steward, struct stream *stream, const char *sender,
                  const struct greeting *greeting)
{
    if (greeting->purpose == PURPOSE_CASCADE)
        cascade_admit(steward, stream, sender);
    else if (greeting->purpose == PURPOSE_VERIFY || greeting->purpose == PURPOSE_VERIFY_RANGES)
        verify_admit(steward, stream, sender, greeting->purpose == PURPOSE_VERIFY_RANGES);
    else
        steward_admit(steward, stream, sender, greeting);
}

static void count_refused_sender(void *steward)
{
    steward_count_refused_sender(steward);
}

static void link_up(void *steward, const char *peer)
{
    steward_link_up(steward, peer);
}

static void ask_status(void *steward, struct status_request *request)
{
    status_ask(steward, request);
}

static void take_status(void *steward, struct status_request *request)
{
    (void)request;
    status_await(steward);
}

static void begin_wait(void *steward, uint64_t wait, const char *task, bool cascade)
{
    (cascade ? cascade_begin_wait : steward_begin_wait)(steward, wait, task);
}

static void begin_verify(void *steward, const struct verify_request *request)
{
    verify_begin(steward, request);
}

static void resume_verify(void *steward, uint64_t number)
{
    verify_resume(steward, number);
}

static void begin_role_step(void *steward, const struct store_config *store,
                            const struct role_request *request)
{
    role_step_begin(steward, store, request);
}

static void cancel(void *steward, uint64_t number)
{
    steward_cancel_wait(steward, number);
    verify_cancel(steward, number);
    role_step_cancel(steward, number);
}

static void stop(void *steward, const char *reason)
{
    steward_stop(steward, reason);
}

static void release(void *steward)
{
    steward_free(steward);
}

const struct custodian_calls steward_calls = {
    .configure = configure,
    .admit = admit,
    .count_refused_sender = count_refused_sender,
    .link_up = link_up,
    .ask_status = ask_status,
    .take_status = take_status,
    .begin_wait = begin_wait,
    .begin_verify = begin_verify,
    .resume_verify = resume_verify,
    .begin_role_step = begin_role_step,
    .cancel = cancel,
    .stop = stop,
    .free = release,
};
