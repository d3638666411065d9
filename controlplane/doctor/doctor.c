#include "controlplane/doctor/doctor.h"

#include "controlplane/api/methods.h"
#include "controlplane/doctor/examination.h"
#include "controlplane/engine.h"
#include "controlplane/probe/bench.h"

enum {
    BENCH_SECONDS = 5
};

struct doctor {
    struct patient patient;
    struct attendant *attendant;
    struct examiner *examiner;
};

static void admit_probe(void *attendant, struct stream *stream, const char *peer,
                        struct decoder *rest)
{
    attendant_admit(attendant, stream, peer, rest);
}

struct doctor *doctor_new(const struct patient *patient)
{
    struct doctor *doctor = g_new(struct doctor, 1);

    doctor->patient = *patient;
    doctor->attendant = attendant_new(&patient->wiring, patient->api->peers);
    doctor->examiner = examiner_new(&doctor->patient);
    engine_on_probe(patient->api->engine, admit_probe, doctor->attendant);
    return doctor;
}

void doctor_free(struct doctor *doctor)
{
    if (!doctor)
        return;
    engine_on_probe(doctor->patient.api->engine, NULL, NULL);
    examiner_free(doctor->examiner);
    attendant_free(doctor->attendant);
    g_free(doctor);
}

void handle_doctor(const struct request *request)
{
    if (request_decode(request, "{!}"))
        examiner_answer(request->api->doctor->examiner, request->call);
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
    const struct doctor *doctor = request->api->doctor;
    struct bench_order order = {.done = on_benched, .context = request->call};
    g_autoptr(GError) error = NULL;

    if (!decode_order(request, &order))
        return;

    struct bench *bench = bench_start(&doctor->patient.wiring, request->api->peers,
                                      doctor->attendant, &order, &error);
    if (bench)
        rpc_on_cancel(request->call, cancel_bench, bench);
    else
        request_refuse(request, error);
}
