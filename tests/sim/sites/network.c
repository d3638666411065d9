#include "tests/sim/sites/network.h"

#include "controlplane/steward/exchange.h"
#include "dataplane/dataplane.h"
#include "tests/sim/sites/wiretap.h"

struct stream {
    struct daemon *daemon; /* NULL until the stream has arrived */
    int site;
    struct stream *other;
    struct stream_listener listener;
    struct tap *tap;
    struct bytes greeting; /* at the slave's end */
    GQueue held;           /* struct post, until the stream is accepted */
    int64_t last_due;      /* of what this end has sent */
    size_t queued;
    size_t wanted_room;
    bool is_cut;
    bool is_over; /* closed, or its last event has come */
};

struct post {
    struct stream *to;
    struct stream_event event;
};

struct link {
    int ends[2];
    unsigned partitions;
};

static GPtrArray *streams; /* the ends that have been opened, and are not cut yet */
static struct link links[SITES_MAX][SITES_MAX];
static int64_t last_message[SITES_MAX][SITES_MAX];
static struct chunk_pool *pool;
static size_t window;

static struct link *link_between(int a, int b)
{
    return &links[MIN(a, b)][MAX(a, b)];
}

static bool is_up(const struct link *link)
{
    return link->partitions == 0 && sites.at[link->ends[0]].daemon &&
           sites.at[link->ends[1]].daemon;
}

void network_begin(void)
{
    streams = g_ptr_array_new();
    pool = pool ? pool : chunk_pool_new();
    window = roll_percent(30) ? 1024 : 4 * CHUNK_CAPACITY;
    memset(last_message, 0, sizeof(last_message));
    for (int a = 0; a < SITES_MAX; a++) {
        for (int b = 0; b < SITES_MAX; b++)
            links[a][b] = (struct link){{a, b}, 0};
    }
}

void network_end(void)
{
    g_ptr_array_unref(streams);
}

int64_t network_last_message(int from, int to)
{
    return last_message[from][to];
}

int64_t network_last_message_of_all(void)
{
    int64_t last = 0;

    for (int from = 0; from < plan.sites; from++) {
        for (int to = 0; to < plan.sites; to++)
            last = MAX(last, last_message[from][to]);
    }
    return last;
}

static void hand_over(struct post *post)
{
    struct stream *stream = post->to;
    enum stream_event_kind kind = post->event.kind;

    if (stream->is_over || (stream->is_cut && kind != STREAM_LOST)) {
        chunk_unref(post->event.message);
    } else if (!stream->listener.deliver) {
        g_queue_push_tail(&stream->held, post);
    } else {
        stream->is_over = kind == STREAM_REFUSED || kind == STREAM_LOST;
        if (kind == STREAM_MESSAGE)
            wiretap_message(stream->tap, stream->other->site, stream->site, post->event.message);
        stream->listener.deliver(stream->listener.context, stream->listener.tag, &post->event);
    }
}

static struct post *post_new(struct stream *to, struct stream_event event)
{
    return world_copy(&(struct post){to, event}, sizeof(struct post));
}

static void offer_room(struct stream *stream)
{
    if (stream->wanted_room == 0 ||
        (stream->queued > 0 && stream_room(stream) < stream->wanted_room))
        return;
    stream->wanted_room = 0;
    hand_over(post_new(stream, (struct stream_event){.kind = STREAM_ROOM}));
}

static void arrive(void *context)
{
    struct post *post = context;
    struct stream *sender = post->to->other;

    if (post->event.kind == STREAM_MESSAGE) {
        sender->queued -= chunk_cost(post->event.message->length);
        offer_room(sender);
    }
    if (post->to->daemon)
        hand_over(post);
    else
        chunk_unref(post->event.message);
}

static void send_in_order(struct stream *from, void (*run)(void *context), void *context)
{
    int64_t due = world.now + roll_delay(plan.slowest_message);

    from->last_due = MAX(from->last_due, due);
    world_schedule(from->last_due - world.now, run, context);
}

static void cut(struct stream *stream)
{
    struct stream_event lost = {STREAM_LOST, NULL, "the link is down"};

    stream->is_cut = stream->other->is_cut = true;
    world_schedule(roll_delay(SECONDS(1)), arrive, post_new(stream, lost));
    world_schedule(roll_delay(SECONDS(1)), arrive, post_new(stream->other, lost));
}

static void cut_link(const struct link *link)
{
    for (guint i = streams->len; i-- > 0;) {
        struct stream *stream = streams->pdata[i];

        if (link_between(stream->site, stream->other->site) == link)
            cut(g_ptr_array_remove_index(streams, i));
    }
}

static void announce(void *context)
{
    const struct link *link = context;

    for (int end = 0; end < 2 && is_up(link); end++) {
        struct steward *steward = site_steward(&sites.at[link->ends[end]]);

        if (steward)
            steward_link_up(steward, sites.at[link->ends[1 - end]].name);
    }
}

void network_site_up(const struct site *site)
{
    for (int other = 0; other < plan.sites; other++) {
        if (plan.sends[site->number][other] || plan.sends[other][site->number])
            world_schedule(roll_delay(plan.slowest_message), announce,
                           link_between(site->number, other));
    }
}

void network_site_down(const struct site *site)
{
    for (int other = 0; other < plan.sites; other++)
        cut_link(link_between(site->number, other));
}

static void heal(void *context)
{
    struct link *link = context;

    link->partitions--;
    sites.last_news = world.now;
    announce(link);
}

void network_partition(int a, int b, int64_t duration)
{
    struct link *link = link_between(a, b);

    trace("", "%s AND %s ARE PARTED for %.3f s", sites.at[a].name, sites.at[b].name,
          (double)duration / SECONDS(1));
    world.tallies[TALLY_PARTITION]++;
    link->partitions++;
    cut_link(link);
    world_schedule(duration, heal, link);
}

static void admit(void *context)
{
    struct stream *stream = context;
    struct site *site = &sites.at[stream->site];
    struct decoder in = decoder_over(stream->greeting.data, stream->greeting.length);
    struct greeting greeting;

    if (stream->is_cut)
        return;
    stream->daemon = site->daemon;
    if (site_steward(site) && greeting_decode(&in, &greeting))
        steward_admit(site_steward(site), stream, sites.at[stream->other->site].name, &greeting);
    else
        exchange_turn_away(stream, NULL);
}

struct stream *stream_open(struct dataplane *dataplane, const char *peer,
                           enum stream_priority priority, const void *greeting,
                           size_t greeting_length, struct stream_listener listener)
{
    struct daemon *daemon = (struct daemon *)dataplane;
    struct stream *near = world_allocate(sizeof(*near));
    struct stream *far = world_allocate(sizeof(*far));
    struct tap *tap = wiretap_new(priority);

    *near = (struct stream){daemon, daemon->site->number, far, listener, .tap = tap};
    *far = (struct stream){.site = peer[0] - 'A', .other = near, .tap = tap};
    far->greeting = (struct bytes){world_copy(greeting, greeting_length), greeting_length};
    if (daemon->is_dead || !is_up(link_between(near->site, far->site))) {
        cut(near);
    } else {
        g_ptr_array_add(streams, near);
        last_message[near->site][far->site] = world.now;
        send_in_order(near, admit, far);
    }
    return near;
}

void stream_accept(struct stream *stream, struct stream_listener listener)
{
    stream->listener = listener;
    while (stream->held.length > 0)
        hand_over(g_queue_pop_head(&stream->held));
}

void stream_send(struct stream *stream, struct chunk *message)
{
    const struct stream *master = stream->greeting.data ? stream->other : stream;

    if (!stream->is_cut)
        last_message[master->site][master->other->site] = world.now;
    stream->queued += chunk_cost(message->length);
    send_in_order(stream, arrive,
                  post_new(stream->other, (struct stream_event){STREAM_MESSAGE, message, NULL}));
}

size_t stream_room(const struct stream *stream)
{
    return stream->queued == 0 ? MAX(window, CHUNK_CAPACITY) : window - MIN(stream->queued, window);
}

void stream_join_task(struct stream *stream, uint64_t task)
{
    (void)stream;
    (void)task;
}

enum hindrance stream_hindrance(const struct stream *stream)
{
    return stream->queued > 0 ? HINDRANCE_LINK : HINDRANCE_NONE;
}

enum hindrance stream_hindrance_now(const struct stream *stream)
{
    return stream_hindrance(stream);
}

size_t stream_backlog(const struct stream *stream)
{
    return stream->queued;
}

void stream_want_room(struct stream *stream, size_t cost)
{
    stream->wanted_room = MAX(cost, 1);
    offer_room(stream);
}

void stream_consumed(struct stream *stream, size_t cost)
{
    (void)stream;
    (void)cost;
}

void stream_close(struct stream *stream, const char *reason)
{
    struct stream_event refused = {STREAM_REFUSED, NULL, world_copy(reason, strlen(reason) + 1)};

    stream->is_over = true;
    stream_accept(stream, stream->listener);
    send_in_order(stream, arrive, post_new(stream->other, refused));
}

struct link_statistics dataplane_link_statistics(struct dataplane *dataplane, const char *peer)
{
    (void)dataplane;
    (void)peer;
    return (struct link_statistics){0};
}

struct chunk_pool *dataplane_send_pool(struct dataplane *dataplane)
{
    (void)dataplane;
    return pool;
}
