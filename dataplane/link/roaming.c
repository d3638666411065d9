#include "dataplane/link/state.h"
#include "nic/address.h"

#include <stdlib.h>

enum {
    CHALLENGE_DATAGRAM = WIRE_FRAMES_OVERHEAD + 1 + sizeof(struct wire_token),
    /* The present address gets about so many pings before it is given up. */
    PATIENCE_PROBES = 3,
};

static const uint64_t PATIENCE_MAX = 2 * SECOND;
/* Some peers always send from another address than the one at which they are reached. */
static const uint64_t CHECK_PAUSE = 500 * MILLISECOND;

void roaming_doubt(struct roaming *roaming)
{
    roaming->is_claimed = true;
    arc4random_buf(&roaming->claim_token, sizeof(roaming->claim_token));
}

void roaming_write_doubt(const struct roaming *roaming, struct cursor *cursor)
{
    if (roaming->is_claimed)
        frames_write(cursor, &(struct frame){WIRE_CHALLENGE, .token = {roaming->claim_token}});
}

/* Copies from ever new addresses must not crowd out the one that most packets come from. */
static struct candidate *place_for_candidate(struct roaming *roaming)
{
    if (roaming->candidate_count < ROAMING_CANDIDATES)
        return &roaming->candidates[roaming->candidate_count++];
    struct candidate *least = &roaming->candidates[0];
    for (unsigned i = 1; i < ROAMING_CANDIDATES; i++)
        if (roaming->candidates[i].heard_bytes < least->heard_bytes)
            least = &roaming->candidates[i];
    return least;
}

static struct candidate *candidate_at(struct roaming *roaming, uint64_t now,
                                      const struct sockaddr_storage *address)
{
    for (unsigned i = 0; i < roaming->candidate_count; i++)
        if (address_equal(&roaming->candidates[i].address, address))
            return &roaming->candidates[i];
    struct candidate *candidate = place_for_candidate(roaming);
    *candidate = (struct candidate){.address = *address, .first_heard_at = now};
    /* Not even the peer may guess it, or it could aim the link at a stranger. */
    arc4random_buf(&candidate->token, sizeof(candidate->token));
    return candidate;
}

void roaming_hear_from(struct connection *connection, const struct sockaddr_storage *source,
                       size_t bytes)
{
    struct roaming *roaming = &connection->roaming;
    if (connection->now < roaming->next_check_at || roaming->proven != NULL)
        return;
    if (roaming->candidate_count == 0) {
        roaming->first_number = connection->recovery.next_number;
        connection->ping_due = true;
    }
    struct candidate *candidate = candidate_at(roaming, connection->now, source);
    candidate->heard_bytes += bytes;
    candidate->unanswered_bytes += bytes;
    /* So an unproven address never gets more datagrams or more bytes than came from it. */
    candidate->challenge_due = candidate->unanswered_bytes >= CHALLENGE_DATAGRAM &&
                               connection->now >= candidate->rests_until;
}

void roaming_hear_challenge(struct roaming *roaming, uint64_t token)
{
    if (roaming->answers_owed < ROAMING_CANDIDATES)
        roaming->answers[roaming->answers_owed++] = token;
}

void roaming_hear_answer(struct connection *connection, uint64_t token)
{
    struct roaming *roaming = &connection->roaming;
    if (roaming->is_claimed && token == roaming->claim_token) {
        roaming->is_claimed = false;
        connection->ping_due = true;
    }
    for (unsigned i = 0; i < roaming->candidate_count && roaming->proven == NULL; i++) {
        const struct candidate *candidate = &roaming->candidates[i];
        if (candidate->token != token)
            continue;
        uint64_t patience = PATIENCE_PROBES * timers_answer_time(connection);
        /* On a new connection, the time that the answer took is all that is known of the delay. */
        if (!connection->confirmed)
            patience = greater(patience, connection->now - candidate->first_heard_at);
        roaming->proven = candidate;
        roaming->move_at = connection->now + lesser(patience, PATIENCE_MAX);
    }
}

static void end_check(struct roaming *roaming)
{
    roaming->candidate_count = 0;
    roaming->proven = NULL;
    roaming->move_at = NEVER;
}

static void move(struct connection *connection)
{
    struct roaming *roaming = &connection->roaming;
    struct in6_addr old_host = address_host(&roaming->address);
    struct in6_addr new_host = address_host(&roaming->proven->address);
    /* Another port alone is a NAT's doing, on the same path. */
    if (!host_equal(&old_host, &new_host))
        congestion_start_over(&connection->congestion, connection->now);
    roaming->address = roaming->proven->address;
    roaming->moves++;
    roaming->is_claimed = false;
    end_check(roaming);
    /* Its acknowledgement shows what was lost on the way to the old address. */
    connection->ping_due = true;
    connection->unanswered_pings = 0;
    path_size_start_over(&connection->path);
}

void roaming_decide(struct connection *connection)
{
    struct roaming *roaming = &connection->roaming;
    if (roaming->candidate_count == 0)
        return;
    /* Challenges are no flights, so only what went to the present address counts here. */
    if (connection->recovery.acknowledged_end > roaming->first_number) {
        end_check(roaming);
        roaming->next_check_at = connection->now + CHECK_PAUSE;
    } else if (connection->now >= roaming->move_at) {
        move(connection);
    }
}

struct candidate *roaming_next_challenge(struct roaming *roaming)
{
    for (unsigned i = 0; i < roaming->candidate_count; i++)
        if (roaming->candidates[i].challenge_due)
            return &roaming->candidates[i];
    return NULL;
}

void roaming_write_challenge(struct connection *connection, struct cursor *cursor)
{
    struct candidate *candidate = roaming_next_challenge(&connection->roaming);
    frames_write(cursor, &(struct frame){WIRE_CHALLENGE, .token = {candidate->token}});
    candidate->challenge_due = false;
    candidate->unanswered_bytes = 0;
    candidate->rests_until = connection->now + timers_answer_time(connection);
}

void roaming_write_answers(struct roaming *roaming, struct cursor *cursor)
{
    for (unsigned i = 0; i < roaming->answers_owed; i++)
        frames_write(cursor, &(struct frame){WIRE_ANSWER, .token = {roaming->answers[i]}});
    roaming->answers_owed = 0;
}
