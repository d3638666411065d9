#include "tests/tools/rogue.h"

#include "controlplane/config/address.h"
#include "controlplane/peer/peers.h"
#include "crypto/site_key.h"

#include <event2/thread.h>
#include <stdio.h>
#include <unistd.h>

enum {
    BUDGET = 16 << 20,
    DEADLINE_SECONDS = 60,
};

struct delivery {
    uint64_t tag;
    struct chunk *message;
    char *reason;
};

static atomic_bool has_any_ended;

static void on_link(void *base, const char *peer, const char *reason)
{
    (void)peer;
    if (!reason)
        event_base_loopbreak(base);
}

struct dataplane *rogue_link(char **site, char *peer_address, stream_arrival_fn *on_stream,
                             void *context)
{
    char fault[512] = "wrong usage";
    struct dataplane_options options = {"udp", .send_budget = BUDGET, BUDGET, on_stream, context};
    struct site_key *key = site_key_open(site[0], fault, sizeof(fault));

    alarm(DEADLINE_SECONDS);
    if (!key || !config_listen_address(site[1], &options.listen, NULL))
        g_error("%s", fault);
    evthread_use_pthreads();

    struct event_base *base = event_base_new();
    struct dataplane *dataplane = dataplane_new(&options, fault, sizeof(fault));

    if (!dataplane)
        g_error("%s", fault);

    struct peers *peers = peers_new(&(struct peers_options){base, dataplane, key, options.listen,
                                                            .link_changed = on_link, base},
                                    NULL);
    g_autoptr(GPtrArray) trusted = g_ptr_array_new();
    struct peer_config peer = {.name = ROGUE_PEER, site[2]};

    peer.address = peer_address;
    g_ptr_array_add(trusted, &peer);
    peers_apply(peers, &(struct config){.site = "rogue", .peers = trusted});
    event_base_dispatch(base);
    return dataplane;
}

static void deliver(void *events, uint64_t tag, const struct stream_event *event)
{
    struct delivery *delivery = g_new0(struct delivery, 1);

    delivery->tag = tag;
    if (event->kind == STREAM_MESSAGE)
        delivery->message = event->message;
    else
        delivery->reason = g_strdup(event->reason);
    if (event->kind != STREAM_MESSAGE)
        has_any_ended = true;
    g_async_queue_push(events, delivery);
}

struct stream_listener rogue_listener(GAsyncQueue *events, uint64_t tag)
{
    return (struct stream_listener){deliver, events, tag};
}

struct chunk *rogue_receive(GAsyncQueue *events, uint64_t *tag)
{
    g_autofree struct delivery *delivery = g_async_queue_pop(events);

    if (tag)
        *tag = delivery->tag;
    if (!delivery->message)
        printf("closed %s\n", delivery->reason);
    g_free(delivery->reason);
    return delivery->message;
}

void rogue_turn_away(void *context, struct stream *stream, const char *peer, const void *greeting,
                     size_t length)
{
    (void)context, (void)peer, (void)greeting, (void)length;
    stream_close(stream, "");
}

void rogue_queue_arrival(void *arrivals, struct stream *stream, const char *peer,
                         const void *greeting, size_t length)
{
    (void)peer, (void)greeting, (void)length;
    g_async_queue_push(arrivals, stream);
}

bool rogue_pour(struct stream *stream, struct chunk *message)
{
    while (!has_any_ended && stream_room(stream) == 0)
        g_usleep(G_TIME_SPAN_MILLISECOND);
    stream_send(stream, message);
    return !has_any_ended;
}

void rogue_linger(void)
{
    puts("done");
    fflush(stdout);
    for (;;)
        pause();
}

void rogue_exit(void)
{
    fflush(stdout);
    /* Answers may still be queued, and their chunks out. */
    _exit(0);
}
