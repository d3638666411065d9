/*
 * One request that carries content: a single PUT, or a part of a multipart upload. One thread at a
 * time adds to it and frees it, while the client's sends it.
 *
 * Content is kept until the request has ended, so that it can be tried again. But when memory is
 * short, one that streams sheds what it has sent, and then has only that attempt.
 */
#pragma once

#include "controlplane/store/s3/budget.h"
#include "controlplane/store/s3/publication.h"
#include "controlplane/store/s3/seal.h"

struct part {
    struct s3_request request; /* its maker's to address and to dress */
    struct s3_client *client;
    struct budget_account *account;
    struct seal seal;
    uint64_t length;
    uint32_t index;
    bool streams;
    bool never_waits; /* its maker has waited for the memory */
    /* May be NULL. On the client's thread, before part_has_ended(). */
    void (*ended)(struct part *part);
    void *context;

    GMutex lock; /* of all that follows */
    GCond changed;
    GQueue segments;
    const struct publication *later; /* what part_release_last_byte() has left for `fill` */
    GList *cursor;                   /* the segment that was last sent from */
    uint64_t added;
    uint64_t sent;
    size_t cost;
    bool holds_last_byte;
    bool is_sent_off;
    bool is_starved;
    bool is_draining;
    bool sheds;
    bool has_ended;
};

/* Begins a PUT. The caller fills in the fields before `lock`. */
struct part *part_new(struct s3_client *client, const char *object);
/* Cancels the request if it is under way, and waits for its end. Accepts NULL. */
void part_free(struct part *part);

/*
 * Adds the next bytes, 1 to CHUNK_CAPACITY; zeros if they have no data. `chunk` may be NULL, or
 * hold them. May wait for memory. Returns the request's error if it has ended.
 */
int part_add(struct part *part, struct bytes content, struct chunk *chunk);
/* After the last of them. From now on it must be sent or freed without waiting for memory. */
void part_close(struct part *part);

/* Once it is closed, or at any time if it streams. */
void part_send(struct part *part, bool holds_last_byte);
/* Ends it instead. */
void part_give_up(struct part *part, int error);
/* Waits until only the last byte is left to send. Returns as part_add() does. */
int part_await_last_byte(struct part *part);
/*
 * Only an attempt that has nothing else left may end without a condition. Any after it is held to
 * that of `later`, which must last until the end.
 */
void part_release_last_byte(struct part *part, const struct publication *later);

bool part_has_ended(struct part *part);
/* Waits for the end, and returns the request's error. */
int part_await(struct part *part);
