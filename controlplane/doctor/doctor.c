#include "controlplane/doctor/doctor.h"

#include "controlplane/doctor/examination.h"
#include "controlplane/engine.h"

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
    doctor->attendant = attendant_new(&patient->wiring, patient->peers);
    doctor->examiner = examiner_new(&doctor->patient);
    engine_on_probe(patient->engine, admit_probe, doctor->attendant);
    return doctor;
}

void doctor_free(struct doctor *doctor)
{
    if (!doctor)
        return;
    engine_on_probe(doctor->patient.engine, NULL, NULL);
    examiner_free(doctor->examiner);
    attendant_free(doctor->attendant);
    g_free(doctor);
}

void doctor_examine(struct doctor *doctor, struct rpc_call *call)
{
    examiner_answer(doctor->examiner, call);
}

struct bench *doctor_bench(struct doctor *doctor, const struct bench_order *order, GError **error)
{
    return bench_start(&doctor->patient.wiring, doctor->patient.peers, doctor->attendant, order,
                       error);
}
