/*
 * Which address the peer is at. Authentic packets from another one start a check: that address is
 * challenged, and the present one is pinged. The link moves only if the first answers and the
 * second does not, so whoever copies packets, however fast, cannot take over a path that works.
 *
 * A check needs no timer to end it: an acknowledgement does, or the move, or the connection's
 * silence. Nor do challenges: a peer that hears nothing keeps pinging, and that repeats them.
 */
#pragma once

#include "dataplane/link/frames.h"

#include <sys/socket.h>

enum {
    ROAMING_CANDIDATES = 4
};

struct candidate {
    struct sockaddr_storage address;
    uint64_t token;
    uint64_t first_heard_at;
    uint64_t heard_bytes;
    uint64_t unanswered_bytes; /* of those, since the last challenge */
    uint64_t rests_until;      /* between two challenges */
    bool challenge_due;
};

struct roaming {
    struct sockaddr_storage address;
    uint64_t moves;
    /* Until the address answers this token, acknowledgements prove nothing: they can be guessed. */
    bool is_claimed;
    uint64_t claim_token;

    unsigned candidate_count; /* 0 outside a check */
    uint64_t first_number;    /* of the packets that were sent since the check began */
    uint64_t next_check_at;
    const struct candidate *proven;
    uint64_t move_at; /* to that one, or NEVER */
    struct candidate candidates[ROAMING_CANDIDATES];

    /* Of the peer's challenges. */
    unsigned answers_owed;
    uint64_t answers[ROAMING_CANDIDATES];
};

struct connection;

/* For a first address that only the peer's word stands for. Pings then carry a challenge. */
void roaming_doubt(struct roaming *roaming);
void roaming_write_doubt(const struct roaming *roaming, struct cursor *cursor);

/* `bytes` of authentic, fresh packets came from `source`, which is not the present address. */
void roaming_hear_from(struct connection *connection, const struct sockaddr_storage *source,
                       size_t bytes);
void roaming_hear_challenge(struct roaming *roaming, uint64_t token);
/* An answer counts wherever it came from: its token went to one address only. */
void roaming_hear_answer(struct connection *connection, uint64_t token);

/* Ends a check that is decided. */
void roaming_decide(struct connection *connection);

/* The candidate that is to be challenged now, or NULL. */
struct candidate *roaming_next_challenge(struct roaming *roaming);
/* Writes that challenge, which must travel alone. */
void roaming_write_challenge(struct connection *connection, struct cursor *cursor);
void roaming_write_answers(struct roaming *roaming, struct cursor *cursor);
