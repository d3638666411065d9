#include "controlplane/api/checks.h"

#include "controlplane/api/methods.h"
#include "controlplane/doctor/doctor.h"

enum {
    BENCH_SECONDS = 5
};

void handle_doctor(const struct request *request)
{
    if (request_decode(request, "{!}"))
        doctor_examine(request->api->doctor, request->call);
}

static void on_benched(void *call, json_t *result, const char *failure)
{
    if (result)
        rpc_reply(call, result);
    else
        rpc_fail(call, CONTROL_REFUSED, "%s", failure);
}

static void cancel_bench(void *bench)
{
    bench_cancel(bench);
}

/* False ends the call. */
static bool decode_order(const struct request *request, struct bench_order *order)
{
    const char *direction = "both";
    json_int_t seconds = BENCH_SECONDS;

    if (!request_decode(request, "{ss s?I s?s!}", "peer", &order->peer, "seconds", &seconds,
                        "direction", &direction) ||
        !request_require(request, &peer_entries, order->peer))
        return false;
    order->seconds = (unsigned)seconds;
    order->sends = strcmp(direction, "send") == 0 || strcmp(direction, "both") == 0;
    order->receives = strcmp(direction, "receive") == 0 || strcmp(direction, "both") == 0;
    if (seconds < 1 || seconds > BENCH_SECONDS_MAX)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS,
                 "a bench takes from 1 to %d seconds in each direction", BENCH_SECONDS_MAX);
    else if (!order->sends && !order->receives)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS,
                 "\"direction\" must be send, receive or both");
    else
        return true;
    return false;
}

void handle_bench(const struct request *request)
{
    struct bench_order order = {.done = on_benched, .context = request->call};
    g_autoptr(GError) error = NULL;

    if (!decode_order(request, &order))
        return;

    struct bench *bench = doctor_bench(request->api->doctor, &order, &error);

    if (bench)
        rpc_on_cancel(request->call, cancel_bench, bench);
    else
        request_refuse(request, error);
}
