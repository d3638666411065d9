/* One direction of a network, for the simulator and the lab's emulator. Times are nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Chances are for each datagram. Zero turns a feature off. */
struct sim_path_shape {
    double bits_per_second;
    size_t queue_bytes; /* before the bottleneck */
    size_t framing;     /* what each datagram takes of both, beyond its length */
    uint64_t delay;
    uint64_t jitter; /* up to so much more delay, which keeps the order */
    size_t longest;  /* longer datagrams vanish */

    double loss;       /* after the bottleneck, so what is lost has used the link */
    double loss_run;   /* the mean number lost in a row; `loss` stays their share of all */
    double reordering; /* held back for up to `reorder_delay` */
    uint64_t reorder_delay;
    double duplication;
    double replay; /* comes again, up to seconds later */
    double corruption;
    double truncation;

    uint64_t outage_start;
    uint64_t outage_length;
    uint64_t change_at; /* from then on, those of the next three that are set apply */
    size_t later_longest;
    double later_bits_per_second;
    uint64_t later_delay;
};

struct sim_datagram {
    uint64_t arrival;
    uint64_t order;
    size_t length;
    size_t hollow;  /* so many more bytes took their room on the path, and were not kept */
    uint8_t *bytes; /* exactly `length` on the heap, so that ASan sees any read beyond */
};

/* The time spent in the bottleneck's queue. Zero it to start anew. */
struct sim_waits {
    uint64_t count;
    uint64_t total;
    uint64_t longest;
};

/* Set `shape` and `chance`, and zero the rest. */
struct sim_path {
    struct sim_path_shape shape;
    uint64_t chance;
    struct sim_path *bottleneck; /* another's that this one shares, or NULL */
    double busy_until;
    uint64_t last_arrival;
    bool losing;
    struct sim_datagram *heap;
    size_t count;
    size_t capacity;
    uint64_t scheduled;
    uint64_t offered;
    uint64_t overflowed;
    struct sim_waits waits;
};

void sim_path_send(struct sim_path *path, uint64_t now, const uint8_t *bytes, size_t length);
/* The same for a datagram that goes on for `hollow` bytes that do not matter. */
void sim_path_send_hollow(struct sim_path *path, uint64_t now, const uint8_t *bytes, size_t length,
                          size_t hollow);
/* Carries a packet that the caller keeps track of. Returns its arrival, or UINT64_MAX if lost. */
uint64_t sim_path_carry(struct sim_path *path, uint64_t now, size_t length);
/* UINT64_MAX if nothing is on its way. */
uint64_t sim_path_next_arrival(const struct sim_path *path);
/* The caller frees `bytes`. */
struct sim_datagram sim_path_take(struct sim_path *path);
void sim_path_clear(struct sim_path *path);
