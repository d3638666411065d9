/* One direction of a simulated network, in virtual nanoseconds. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Chances are for each datagram. Zero turns a feature off. */
struct sim_path_shape {
    double bits_per_second;
    size_t queue_bytes; /* before the bottleneck */
    uint64_t delay;
    size_t longest; /* longer datagrams vanish */

    double loss;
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
    uint8_t *bytes; /* exactly `length` on the heap, so that ASan sees any read beyond */
};

/* Set `shape` and `chance`, and zero the rest. */
struct sim_path {
    struct sim_path_shape shape;
    uint64_t chance;
    double busy_until;
    struct sim_datagram *heap;
    size_t count;
    size_t capacity;
    uint64_t scheduled;
    uint64_t offered;
    uint64_t overflowed;
};

void sim_path_send(struct sim_path *path, uint64_t now, const uint8_t *bytes, size_t length);
/* UINT64_MAX if nothing is on its way. */
uint64_t sim_path_next_arrival(const struct sim_path *path);
/* The caller frees `bytes`. */
struct sim_datagram sim_path_take(struct sim_path *path);
void sim_path_clear(struct sim_path *path);
