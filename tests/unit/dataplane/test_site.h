/* Real data planes on loopback, and stream ends that record what they hear. Waits fail the test. */
#pragma once

#include "dataplane/chunk_queue.h"
#include "dataplane/dataplane.h"
#include "tests/unit/dataplane/testing.h"

enum {
    TEST_BUDGET = 8 << 20,
    TEST_ARRIVALS = 4096,
    TEST_NAME_SIZE = 16,
};

struct test_end {
    struct stream *stream;
    char peer[TEST_NAME_SIZE]; /* of an incoming stream; empty for the same site */
    char greeting[STREAM_GREETING_MAX + 1];
    struct chunk_queue messages;
    atomic_uint heard; /* messages */
    atomic_uint rooms;
    atomic_uint last_events;
    enum stream_event_kind last_kind;
    char reason[STREAM_REASON_MAX];
};

struct test_site {
    const char *name;
    struct dataplane *dataplane;
    struct test_end *arrivals[TEST_ARRIVALS];
    atomic_uint arrived;
    unsigned taken;
    atomic_uint confirmations;
    atomic_uint downs;
    uint64_t confirmed_id;
    uint64_t down_id;
    char down_reason[STREAM_REASON_MAX];
};

/* Its cores are plain threads, which do not spin. */
struct test_site *test_site_new(const char *name, unsigned cores);
/* Closes the streams that were never taken. */
void test_site_free(struct test_site *site);

struct sockaddr_storage test_loopback(uint16_t port);
/* What a handshake between the two would agree on, for the first connection. */
void test_agree(struct test_site *one, struct test_site *other, struct link_setup setups[2]);
/* The same for all connections, of which it returns the number. */
unsigned test_agree_all(struct test_site *one, struct test_site *other,
                        struct link_setup setups[2][DATAPLANE_CORES_MAX]);
/* Both connect, without waiting for confirmation. */
void test_link(struct test_site *one, struct test_site *other);

void test_wait_for(const atomic_uint *counter, unsigned least);

struct test_end *test_open(struct test_site *site, const char *peer, const char *greeting);
/* The next incoming stream. */
struct test_end *test_arrival(struct test_site *site);
struct test_end *test_accept(struct test_end *end);
/* Frees the end at once, so a listener that ran later would show under ASan. */
void test_close(struct test_end *end, const char *reason);

/* A message whose bytes follow from `seed`. */
struct chunk *test_message(struct test_site *site, uint32_t seed, uint32_t length);
/* The next message, which is not consumed. */
struct chunk *test_take(struct test_end *end);
/* Takes, checks and consumes the next message. */
void test_expect(struct test_end *end, uint32_t seed, uint32_t length);
void test_expect_end(struct test_end *end, enum stream_event_kind kind, const char *reason_part);

void test_wait_for_room(struct test_end *end, size_t cost);
/* Sends and checks messages of many sizes, keeping to the window. */
void test_transfer(struct test_site *site, struct test_end *from, struct test_end *to,
                   unsigned count);
