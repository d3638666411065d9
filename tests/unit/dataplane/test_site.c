#include "tests/unit/dataplane/test_site.h"

#include "dataplane/memory.h"

#include <netinet/in.h>
#include <pthread.h>
#include <string.h>

enum {
    PATIENCE_SECONDS = 30
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void count_and_unlock(atomic_uint *counter)
{
    ++*counter;
    pthread_mutex_unlock(&lock);
    pthread_cond_broadcast(&changed);
}

void test_wait_for(const atomic_uint *counter, unsigned least)
{
    struct timespec limit = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
    pthread_mutex_lock(&lock);
    while (*counter < least && pthread_cond_timedwait(&changed, &lock, &limit) == 0)
        continue;
    pthread_mutex_unlock(&lock);
    assert_in_range(*counter, least, UINT32_MAX);
}

static void record_event(void *context, uint64_t tag, const struct stream_event *event)
{
    struct test_end *end = context;
    if (tag != (uintptr_t)end || end->last_events > 0)
        abort(); /* cmocka cannot fail a test from another thread */
    pthread_mutex_lock(&lock);
    if (event->kind == STREAM_MESSAGE) {
        chunk_queue_push(&end->messages, event->message);
        count_and_unlock(&end->heard);
    } else if (event->kind == STREAM_ROOM) {
        count_and_unlock(&end->rooms);
    } else {
        end->last_kind = event->kind;
        snprintf(end->reason, sizeof(end->reason), "%s", event->reason);
        count_and_unlock(&end->last_events);
    }
}

static struct stream_listener listener_of(struct test_end *end)
{
    return (struct stream_listener){.deliver = record_event, .context = end, .tag = (uintptr_t)end};
}

static void record_arrival(void *context, struct stream *stream, const char *peer,
                           const void *greeting, size_t greeting_length)
{
    struct test_site *site = context;
    struct test_end *end = memory_zeroed(sizeof(*end));
    end->stream = stream;
    snprintf(end->peer, sizeof(end->peer), "%s", peer == NULL ? "" : peer);
    if (greeting_length > 0)
        memcpy(end->greeting, greeting, greeting_length);
    if (strcmp(end->greeting, "refuse me") == 0) {
        stream_close(stream, "refused at the door");
        free(end);
        return;
    }
    pthread_mutex_lock(&lock);
    site->arrivals[site->arrived % TEST_ARRIVALS] = end;
    count_and_unlock(&site->arrived);
}

static void record_confirmed(void *context, const char *peer, uint64_t connection_id)
{
    (void)peer;
    struct test_site *site = context;
    pthread_mutex_lock(&lock);
    site->confirmed_id = connection_id;
    count_and_unlock(&site->confirmations);
}

static void record_down(void *context, const char *peer, uint64_t connection_id, const char *reason)
{
    (void)peer;
    struct test_site *site = context;
    pthread_mutex_lock(&lock);
    site->down_id = connection_id;
    snprintf(site->down_reason, sizeof(site->down_reason), "%s", reason);
    count_and_unlock(&site->downs);
}

struct sockaddr_storage test_loopback(uint16_t port)
{
    struct sockaddr_in ipv4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_storage address = {0};
    memcpy(&address, &ipv4, sizeof(ipv4));
    return address;
}

struct test_site *test_site_new(const char *name, unsigned cores)
{
    struct test_site *site = memory_zeroed(sizeof(*site));
    struct dataplane_options options = {
        .nic = "udp",
        .listen = test_loopback(0),
        .send_budget = TEST_BUDGET,
        .receive_budget = TEST_BUDGET,
        .on_stream = record_arrival,
        .context = site,
        .cores = cores,
    };
    char error[256] = "";
    site->name = name;
    site->dataplane = dataplane_new(&options, error, sizeof(error));
    assert_string_equal(error, "");
    struct link_listener listener = {
        .confirmed = record_confirmed, .down = record_down, .context = site};
    dataplane_set_link_listener(site->dataplane, listener);
    return site;
}

void test_site_free(struct test_site *site)
{
    dataplane_stop(site->dataplane);
    while (site->taken < site->arrived)
        test_close(test_arrival(site), "");
    dataplane_free(site->dataplane);
    free(site);
}

void test_agree(struct test_site *one, struct test_site *other, struct link_setup setups[2])
{
    setups[0] = (struct link_setup){.ours = dataplane_offer(one->dataplane)};
    setups[1] = (struct link_setup){.ours = dataplane_offer(other->dataplane)};
    for (int i = 0; i < 2; i++) {
        arc4random_buf(&setups[i].send_secret, sizeof(setups[i].send_secret));
        setups[1 - i].receive_secret = setups[i].send_secret;
        setups[1 - i].theirs = setups[i].ours;
        setups[i].address = test_loopback(0);
    }
}

unsigned test_agree_all(struct test_site *one, struct test_site *other,
                        struct link_setup setups[2][DATAPLANE_CORES_MAX])
{
    struct link_setup first[2];
    test_agree(one, other, first);
    unsigned count = link_connections(&first->ours, &first->theirs);
    for (unsigned i = 0; i < count; i++) {
        for (int side = 0; side < 2; side++) {
            setups[side][i] = first[side];
            setups[side][i].theirs.udp_port += i;
            *(uint8_t *)&setups[side][i].send_secret ^= i;
            *(uint8_t *)&setups[side][i].receive_secret ^= i;
        }
    }
    return count;
}

void test_link(struct test_site *one, struct test_site *other)
{
    struct link_setup setups[2][DATAPLANE_CORES_MAX];
    test_agree_all(one, other, setups);
    dataplane_connect(one->dataplane, other->name, setups[0]);
    dataplane_connect(other->dataplane, one->name, setups[1]);
}

struct test_end *test_open(struct test_site *site, const char *peer, const char *greeting)
{
    struct test_end *end = memory_zeroed(sizeof(*end));
    end->stream = stream_open(site->dataplane, peer, STREAM_HISTORY, greeting, strlen(greeting),
                              listener_of(end));
    return end;
}

struct test_end *test_arrival(struct test_site *site)
{
    test_wait_for(&site->arrived, site->taken + 1);
    return site->arrivals[site->taken++ % TEST_ARRIVALS];
}

struct test_end *test_accept(struct test_end *end)
{
    stream_accept(end->stream, listener_of(end));
    return end;
}

void test_close(struct test_end *end, const char *reason)
{
    stream_close(end->stream, reason);
    chunk_queue_clear(&end->messages);
    free(end);
}

static void fill(uint8_t *data, uint32_t seed, uint32_t length)
{
    for (uint32_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = (((uint64_t)at << 32 | seed) + 1) * 0x9e3779b97f4a7c15;
        if (length - at >= sizeof(word))
            memcpy(data + at, &word, sizeof(word));
        else
            memcpy(data + at, &word, length - at);
    }
}

struct chunk *test_message(struct test_site *site, uint32_t seed, uint32_t length)
{
    struct chunk *message = chunk_take(dataplane_send_pool(site->dataplane), length);
    fill(message->data, seed, length);
    message->length = length;
    return message;
}

struct chunk *test_take(struct test_end *end)
{
    pthread_mutex_lock(&lock);
    unsigned taken = end->heard - (unsigned)end->messages.chunks.count;
    pthread_mutex_unlock(&lock);
    test_wait_for(&end->heard, taken + 1);
    pthread_mutex_lock(&lock);
    struct chunk *message = chunk_queue_pop(&end->messages);
    pthread_mutex_unlock(&lock);
    return message;
}

void test_expect(struct test_end *end, uint32_t seed, uint32_t length)
{
    static uint8_t expected[CHUNK_CAPACITY];
    struct chunk *message = test_take(end);
    assert_int_equal(message->length, length);
    fill(expected, seed, length);
    assert_int_equal(memcmp(message->data, expected, length), 0);
    chunk_unref(message);
    stream_consumed(end->stream, chunk_cost(length));
}

void test_expect_end(struct test_end *end, enum stream_event_kind kind, const char *reason_part)
{
    test_wait_for(&end->last_events, 1);
    assert_int_equal(end->last_kind, kind);
    if (strstr(end->reason, reason_part) == NULL)
        fail_msg("\"%s\" lacks \"%s\"", end->reason, reason_part);
}

void test_wait_for_room(struct test_end *end, size_t cost)
{
    unsigned rooms = end->rooms;
    stream_want_room(end->stream, cost);
    test_wait_for(&end->rooms, rooms + 1);
}

static uint32_t length_of(unsigned index)
{
    static const uint32_t lengths[] = {
        1, CHUNK_CAPACITY, 100, CHUNK_PAYLOAD, CHUNK_SMALL, CHUNK_SMALL + 1, 1400, 70000, 9000,
    };
    return lengths[index % (sizeof(lengths) / sizeof(lengths[0]))];
}

void test_transfer(struct test_site *site, struct test_end *from, struct test_end *to,
                   unsigned count)
{
    unsigned sent = 0;
    for (unsigned checked = 0; checked < count;) {
        if (sent < count && stream_room(from->stream) >= chunk_cost(length_of(sent))) {
            stream_send(from->stream, test_message(site, sent, length_of(sent)));
            sent++;
        } else if (checked < sent) {
            test_expect(to, checked, length_of(checked));
            checked++;
        } else {
            test_wait_for_room(from, chunk_cost(length_of(sent)));
        }
    }
}
