/*
 * Sends parcels, compressed or plain as each target's governor says. A parcel is packed once, by a
 * job of its own, when the first target wants it so; the others take that, or do not wait for it.
 */
#pragma once

#include "controlplane/loop/loop.h"
#include "controlplane/task/governor.h"

struct lane;
struct parcel;
struct packing;
struct target;

/* A part of a target. */
struct packer {
    struct governor governor;
    struct timer watch; /* runs while there is something to send */
    int64_t watched_since;
    struct {
        size_t cost;
        double bytes;
    } queued;        /* sent, and not yet seen delivered */
    bool was_curbed; /* in this period */

    int64_t last_saving;
    uint64_t saved_bytes;
};

void packer_init(struct target *target);
/* Follows the task's choice. */
void packer_configure(struct target *target);
void packer_clear(struct packer *packer);
/* Has it sent a compressed message just now? */
bool packer_is_saving(const struct packer *packer);

/* What stream_room() leaves for the plain messages of a lane's parcels. */
size_t packing_room(struct lane *lane);
/* stream_want_room() for a lane that packing_room() left too little. */
void packing_want_room(struct lane *lane, size_t cost);

/* Has the lane's ready parcels packed, if its target wants that. It is woken as each is done. */
void packing_begin(struct lane *lane);
/* Should the lane wait before it sends this ready parcel? */
bool packing_holds_back(const struct lane *lane, const struct parcel *parcel);
/* Sends all messages of a ready parcel, of whatever kind. */
void packing_send(struct lane *lane, const struct parcel *parcel);

/* Accepts NULL. */
void packing_free(struct packing *packing);
