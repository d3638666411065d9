#include "controlplane/task/recheck.h"

#include "controlplane/feed/sighting.h"
#include "controlplane/store/content_sum.h"
#include "controlplane/task/target.h"

#include <errno.h>

struct recheck {
    struct job job;
    struct flight *flight;
    struct parcel *last;
    uint64_t sum;
    atomic_bool cancelled;
    int error;
};

static void read_again(struct job *job)
{
    struct recheck *recheck = CONTAINER_OF(job, struct recheck, job);
    struct steward *steward = recheck->last->steward;
    const struct parcel_entry *file = &recheck->last->entries[0];
    uint64_t sum;
    uint64_t tail = file->record.tail;

    recheck->error = parcel_sum_file(steward, file, &recheck->cancelled, &sum);
    if (!recheck->error && (file->record.flags & RECORD_GROWING))
        recheck->error = sighting_read_tail(steward->store, file->key, &file->record.item, &tail);
    if (!recheck->error && (sum != recheck->sum || tail != file->record.tail))
        recheck->error = -ESTALE;
}

static void conclude(const struct recheck *recheck)
{
    struct flight *flight = recheck->flight;

    flight->recheck = NULL;
    if (recheck->error) {
        lane_fail_flight(flight, recheck->error);
        return;
    }
    packing_send(flight->lane, recheck->last);
    flight_sent_to(flight, recheck->last->end);
}

static void was_read_again(struct job *job)
{
    g_autofree struct recheck *recheck = CONTAINER_OF(job, struct recheck, job);

    if (!recheck->cancelled)
        conclude(recheck);
    parcel_unref(recheck->last);
}

static struct recheck *start(struct flight *flight, struct parcel *last)
{
    struct recheck *recheck = g_new0(struct recheck, 1);

    recheck->flight = flight;
    recheck->last = parcel_ref(last);
    recheck->sum = flight->sum;
    workers_submit(last->steward->hashers, &recheck->job, read_again, was_read_again);
    return recheck;
}

bool recheck_holds_back(struct flight *flight, struct parcel *parcel)
{
    flight->sum = content_sum_join(flight->sum, parcel->sum, parcel->read_bytes);
    if (parcel->end < item_bytes(&flight->record.item) || !(parcel->grew || flight->is_unproven))
        return false;
    flight->recheck = start(flight, parcel);
    return true;
}

void recheck_cancel(struct recheck *recheck)
{
    recheck->cancelled = true;
}
