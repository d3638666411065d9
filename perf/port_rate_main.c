/*
 * Measures a port from memory to memory, through the whole data plane. Run it at both ends. They
 * swap offers and throwaway secrets over plain TCP, and each prints one line of JSON.
 */
#include "controlplane/config/address.h"
#include "dataplane/chunk_queue.h"
#include "dataplane/clock.h"
#include "dataplane/dataplane.h"
#include "nic/runtime.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char USAGE[] = "usage: port_rate_main send|receive NIC LOCAL:PORT PEER:PORT AMOUNT\n"
                            "AMOUNT is a number of bytes, or of seconds with an s after it";
static const char PEER[] = "peer";

enum {
    BUDGET = 64 << 20,
    PATIENCE_SECONDS = 20,
    DIALS_A_SECOND = 50,
    END_MARK_LENGTH = 1,
};

struct run {
    bool sends;
    const char *nic;
    struct sockaddr_storage local;
    struct sockaddr_storage peer;
    uint64_t bytes;
    uint64_t nanoseconds;
};

/* What the core tells the main thread. */
struct news {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool fresh;
    bool confirmed;
    bool ended;
    struct stream *stream;
    struct chunk_queue messages;
};

static void announce_and_unlock(struct news *news)
{
    news->fresh = true;
    pthread_mutex_unlock(&news->lock);
    pthread_cond_signal(&news->changed);
}

static void on_event(void *context, uint64_t tag, const struct stream_event *event)
{
    (void)tag;
    struct news *news = context;
    if (event->kind == STREAM_LOST)
        errx(1, "the stream was lost: %s", event->reason);
    pthread_mutex_lock(&news->lock);
    if (event->kind == STREAM_MESSAGE)
        chunk_queue_push(&news->messages, event->message);
    news->ended = event->kind == STREAM_REFUSED;
    announce_and_unlock(news);
}

static void on_stream(void *context, struct stream *stream, const char *peer, const void *greeting,
                      size_t greeting_length)
{
    (void)peer, (void)greeting, (void)greeting_length;
    struct news *news = context;
    pthread_mutex_lock(&news->lock);
    news->stream = stream;
    announce_and_unlock(news);
    stream_accept(stream, (struct stream_listener){.deliver = on_event, .context = news});
}

static void on_confirmed(void *context, const char *peer, uint64_t connection_id)
{
    (void)peer, (void)connection_id;
    struct news *news = context;
    pthread_mutex_lock(&news->lock);
    news->confirmed = true;
    announce_and_unlock(news);
}

static void wait_and_lock(struct news *news)
{
    struct timespec limit = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
    pthread_mutex_lock(&news->lock);
    while (!news->fresh)
        if (pthread_cond_timedwait(&news->changed, &news->lock, &limit) != 0)
            errx(1, "nothing has come from the other end for %d s", PATIENCE_SECONDS);
    news->fresh = false;
}

static void wait_for(struct news *news, const bool *flag)
{
    for (bool raised = false; !raised;) {
        wait_and_lock(news);
        raised = *flag;
        news->fresh = raised; /* the same news may hold more */
        pthread_mutex_unlock(&news->lock);
    }
}

static int dial(const struct sockaddr_storage *address)
{
    for (int attempt = 0; attempt < PATIENCE_SECONDS * DIALS_A_SECOND; attempt++) {
        int fd = socket(address->ss_family, SOCK_STREAM, 0);
        if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0)
            return fd;
        close(fd);
        usleep(1000000 / DIALS_A_SECOND);
    }
    err(1, "cannot reach the receiver");
}

static int answer(const struct sockaddr_storage *address)
{
    int listener = socket(address->ss_family, SOCK_STREAM, 0);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    if (bind(listener, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        listen(listener, 1) < 0)
        err(1, "cannot listen");
    int fd = accept(listener, NULL, NULL);
    if (fd < 0)
        err(1, "no sender came");
    close(listener);
    return fd;
}

static void swap(int fd, const void *ours, void *theirs, size_t size)
{
    if (send(fd, ours, size, MSG_NOSIGNAL) != (ssize_t)size ||
        recv(fd, theirs, size, MSG_WAITALL) != (ssize_t)size)
        errx(1, "the other end hung up");
}

static void start_link(struct dataplane *dataplane, const struct run *run, int fd)
{
    struct link_setup setup = {.ours = dataplane_offer(dataplane), .address = run->peer};
    arc4random_buf(&setup.send_secret, sizeof(setup.send_secret));
    swap(fd, &setup.ours, &setup.theirs, sizeof(setup.ours));
    swap(fd, &setup.send_secret, &setup.receive_secret, sizeof(setup.send_secret));
    dataplane_connect(dataplane, PEER, &setup);
}

static void send_message(struct dataplane *dataplane, struct stream *stream, uint32_t length)
{
    struct chunk *chunk = chunk_take(dataplane_send_pool(dataplane), length);
    chunk->data[0] = 0;
    chunk->length = length;
    stream_send(stream, chunk);
}

static uint64_t send_all(struct dataplane *dataplane, struct news *news, const struct run *run)
{
    struct stream_listener listener = {.deliver = on_event, .context = news};
    struct stream *stream = stream_open(dataplane, PEER, STREAM_HISTORY, NULL, 0, listener);
    uint64_t start = clock_now();
    uint64_t bytes = 0;
    while (bytes < run->bytes && clock_now() - start < run->nanoseconds) {
        if (stream_room(stream) >= CHUNK_CAPACITY) {
            send_message(dataplane, stream, CHUNK_PAYLOAD);
            bytes += CHUNK_PAYLOAD;
        } else {
            stream_want_room(stream, CHUNK_CAPACITY);
            wait_and_lock(news);
            pthread_mutex_unlock(&news->lock);
        }
    }
    send_message(dataplane, stream, END_MARK_LENGTH);
    wait_for(news, &news->ended);
    stream_close(stream, "done");
    return bytes;
}

static uint64_t receive_all(struct news *news)
{
    struct chunk_queue messages = {0};
    struct stream *stream = NULL;
    uint64_t bytes = 0;
    for (bool done = false; !done;) {
        wait_and_lock(news);
        chunk_queue_move(&messages, &news->messages);
        stream = news->stream;
        pthread_mutex_unlock(&news->lock);
        while (messages.chunks.count > 0) {
            struct chunk *message = chunk_queue_pop(&messages);
            uint32_t length = message->length;
            chunk_unref(message);
            stream_consumed(stream, chunk_cost(length));
            done = length == END_MARK_LENGTH;
            bytes += done ? 0 : length;
        }
    }
    chunk_queue_clear(&messages);
    stream_close(stream, "done");
    return bytes;
}

static void measure(struct dataplane *dataplane, struct news *news, const struct run *run)
{
    uint64_t start = clock_now();
    uint64_t cpu_start = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t bytes = run->sends ? send_all(dataplane, news, run) : receive_all(news);
    double seconds = (double)(clock_now() - start) / CLOCK_SECOND;
    double cpu_seconds = (double)(clock_read(CLOCK_PROCESS_CPUTIME_ID) - cpu_start) / CLOCK_SECOND;

    struct link_statistics link = dataplane_link_statistics(dataplane, PEER);
    printf("{\"bytes\": %" PRIu64 ", \"seconds\": %.6f, \"cpu_seconds\": %.6f, "
           "\"sent_packets\": %" PRIu64 ", \"lost_packets\": %" PRIu64 ", "
           "\"resent_bytes\": %" PRIu64 ", \"packet_size\": %" PRIu32 ", "
           "\"rtt_microseconds\": %" PRIu64 "}\n",
           bytes, seconds, cpu_seconds, link.sent_packets, link.lost_packets, link.resent_bytes,
           link.packet_size, link.rtt_microseconds);
}

static struct sockaddr_storage parse_address(const char *text)
{
    struct sockaddr_storage address;
    GError *error = NULL;
    if (!config_listen_address(text, &address, &error))
        errx(2, "%s", error->message);
    return address;
}

static struct run parse_run(int argc, char **argv)
{
    if (argc != 6 || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0))
        errx(2, "%s", USAGE);
    char *unit;
    double amount = strtod(argv[5], &unit);
    bool timed = strcmp(unit, "s") == 0;
    if (!(amount > 0 && amount < (timed ? 1e6 : 1e18)) || (*unit != '\0' && !timed))
        errx(2, "%s", USAGE);
    return (struct run){
        .sends = strcmp(argv[1], "send") == 0,
        .nic = argv[2],
        .local = parse_address(argv[3]),
        .peer = parse_address(argv[4]),
        .bytes = timed ? UINT64_MAX : (uint64_t)amount,
        .nanoseconds = timed ? (uint64_t)(amount * CLOCK_SECOND) : UINT64_MAX,
    };
}

int main(int argc, char **argv)
{
    struct run run = parse_run(argc, argv);
    struct news news = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    struct dataplane_options options = {
        .nic = run.nic,
        .listen = run.local,
        .send_budget = BUDGET,
        .receive_budget = BUDGET,
        .on_stream = on_stream,
        .context = &news,
    };
    char error[512];
    struct dataplane *dataplane = dataplane_new(&options, error, sizeof(error));
    if (dataplane == NULL)
        errx(1, "%s", error);
    dataplane_set_link_listener(
        dataplane, (struct link_listener){.confirmed = on_confirmed, .context = &news});

    int fd = run.sends ? dial(&run.peer) : answer(&run.local);
    start_link(dataplane, &run, fd);
    wait_for(&news, &news.confirmed);
    measure(dataplane, &news, &run);
    /* Neither end drops the link before the other has finished. */
    swap(fd, &(char){0}, &(char){0}, 1);
    close(fd);

    dataplane_free(dataplane);
    chunk_queue_clear(&news.messages);
    runtime_stop();
    return 0;
}
