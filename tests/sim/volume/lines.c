#include "tests/sim/volume/lines.h"

struct parcel {
    struct chunk *message;
    int64_t due;
    size_t acknowledges; /* as a packet does, so that no answer overtakes the acknowledgement */
};

/* One end. */
struct line {
    struct site *site;
    struct line *other;
    bool is_known;  /* to its mirror */
    bool is_broken; /* nothing more arrives here */
    bool is_refused;
    bool is_pumping;
    GQueue incoming; /* struct parcel */
    size_t sent;     /* these three are sums of costs */
    size_t acknowledged;
    size_t received;
    size_t unconsumed;
    size_t wanted; /* room */
};

struct receipt {
    struct line *sender;
    size_t received;
};

static GPtrArray *ends;
static unsigned partition;
static unsigned callers[COPIES_MAX];
static tamper_fn *tampering;

static int64_t draw_delay(const struct line *line)
{
    return roll_delay(plan.of[line->site->index].line_delay);
}

static bool is_parted(const struct line *line)
{
    return (partition >> line->site->index & 1) != (partition >> line->other->site->index & 1);
}

static void drop_incoming(struct line *line, guint kept)
{
    while (line->incoming.length > kept) {
        chunk_unref(((struct parcel *)g_queue_pop_tail(&line->incoming))->message);
        world.tallies[TALLY_LOST_MESSAGE]++;
    }
}

static void forget(struct line *line)
{
    struct task *task = &line->site->tasks[line->other->site->index];

    line->is_known = false;
    line->is_broken = true;
    drop_incoming(line, 0);
    g_ptr_array_remove(ends, line);
    if (task->line == line) {
        task->line = NULL;
        task->next_try = world.now + (line->is_refused ? SECONDS(1) : roll_delay(SECONDS(1) / 2));
    }
}

static void report_loss(void *context)
{
    struct line *line = context;

    if (!line->is_known)
        return;
    trace(line->site->name, "loses its line with %s", line->other->site->name);
    forget(line);
    mirror_lost(line->site->mirror, line);
    site_called(line->site);
}

/* Some of what is under way still arrives. */
static void break_end(struct line *line, int64_t longest_unnoticed)
{
    if (line->is_broken)
        return;
    line->is_broken = true;
    drop_incoming(line, roll_below(line->incoming.length + 1));
    world_schedule(draw_delay(line) + roll_delay(longest_unnoticed), report_loss, line);
}

static size_t backlog(struct line *line)
{
    g_assert(line->is_known);
    return line->sent - line->acknowledged;
}

static size_t room(struct line *line)
{
    if (backlog(line) == 0)
        return MAX(plan.window, CHUNK_CAPACITY);
    return plan.window - MIN(plan.window, backlog(line));
}

static void offer_room(void *context)
{
    struct line *line = context;

    if (!line->is_known || line->wanted == 0 || (backlog(line) > 0 && room(line) < line->wanted))
        return;
    line->wanted = 0;
    mirror_room(line->site->mirror, line);
    site_called(line->site);
}

static void acknowledge(void *context)
{
    struct receipt *receipt = context;

    receipt->sender->acknowledged = MAX(receipt->sender->acknowledged, receipt->received);
    offer_room(receipt->sender);
}

static void pump_soon(struct line *line);

static void pump(void *context)
{
    struct line *line = context;
    struct parcel *parcel = g_queue_peek_head(&line->incoming);

    line->is_pumping = false;
    if (!parcel || !line->is_known || line->unconsumed >= plan.credit)
        return;
    g_queue_pop_head(&line->incoming);
    line->acknowledged = MAX(line->acknowledged, parcel->acknowledges);
    line->received += chunk_cost(parcel->message->length);

    struct receipt receipt = {line->other, line->received};
    struct chunk *message = tampering ? tampering(line->site, parcel->message) : parcel->message;

    trace(line->site->name, "  gets %u bytes from %s, ending in %u", message->length,
          line->other->site->name, message->data[message->length - 1]);
    world_schedule(draw_delay(line), acknowledge, world_copy(&receipt, sizeof(receipt)));
    line->unconsumed += chunk_cost(message->length);
    sites.last_activity = world.now;
    pump_soon(line);
    mirror_receive(line->site->mirror, line, message);
    site_called(line->site);
}

static void pump_soon(struct line *line)
{
    struct parcel *parcel = g_queue_peek_head(&line->incoming);

    if (!parcel || line->is_pumping)
        return;
    line->is_pumping = true;
    world_schedule(parcel->due - world.now, pump, line);
}

static void send_message(struct line *line, struct chunk *message)
{
    struct parcel parcel = {message, world.now + draw_delay(line->other), line->received};

    g_assert(line->is_known && message->length > 0);
    line->sent += chunk_cost(message->length);
    if (line->other->is_broken) {
        chunk_unref(message);
        return;
    }
    g_queue_push_tail(&line->other->incoming, world_copy(&parcel, sizeof(parcel)));
    pump_soon(line->other);
}

static void want_room(struct line *line, size_t cost)
{
    g_assert(line->is_known);
    world.tallies[TALLY_NO_ROOM]++;
    line->wanted = MAX(cost, 1);
    world_schedule(0, offer_room, line);
}

static void consumed(struct line *line, size_t cost)
{
    g_assert(line->is_known && cost <= line->unconsumed);
    line->unconsumed -= cost;
    pump_soon(line);
}

static void close_line(struct line *line, enum line_end end, const char *reason)
{
    g_assert(line->is_known);
    trace(line->site->name, "%s its line with %s: %s", end == LINE_REFUSED ? "refuses" : "closes",
          line->other->site->name, reason);
    world.tallies[TALLY_DROPPED_FOR_LAG] += backlog(line) > plan.backlog_max / 2 &&
                                            line->site->status.served && end == LINE_OUTAGE &&
                                            plan.of[line->other->site->index].async;
    if (!tampering && strstr(reason, "malformed"))
        world_fail("misunderstood: %s says: %s", line->site->name, reason);
    line->is_refused = line->other->is_refused = end == LINE_REFUSED;
    forget(line);
    break_end(line->other, 1);
}

static void arrive(void *context)
{
    struct line *line = context;

    if (line->is_broken || !site_is_up(line->site) || is_parted(line)) {
        forget(line);
        break_end(line->other, MILLISECONDS(100));
        return;
    }
    line->is_known = true;
    callers[line->site->index] |= 1U << line->other->site->index;
    pump_soon(line);
    mirror_admit(line->site->mirror, line);
    site_called(line->site);
}

struct line *line_open(struct site *from, struct site *to)
{
    struct line *pair = world_allocate(2 * sizeof(*pair));

    pair[0] = (struct line){.site = from, .other = &pair[1], .is_known = true};
    pair[1] = (struct line){.site = to, .other = &pair[0]};
    g_ptr_array_add(ends, &pair[0]);
    g_ptr_array_add(ends, &pair[1]);
    world_schedule(draw_delay(&pair[1]), arrive, &pair[1]);
    return &pair[0];
}

void lines_forget(struct site *site)
{
    callers[site->index] = 0;
    for (guint i = ends->len; i-- > 0;) {
        struct line *line = ends->pdata[i];

        if (line->site == site) {
            forget(line);
            break_end(line->other, SECONDS(1));
        }
    }
}

void lines_break(const struct site *site)
{
    trace(site->name, "LINES BREAK");
    for (guint i = 0; i < ends->len; i++) {
        struct line *line = ends->pdata[i];

        if (line->site == site || line->other->site == site)
            break_end(line, SECONDS(1));
    }
}

void lines_partition(unsigned side)
{
    if (side != partition)
        trace("", "PARTITION %x", side);
    partition = side;
    for (guint i = 0; i < ends->len; i++) {
        if (is_parted(ends->pdata[i]))
            break_end(ends->pdata[i], SECONDS(1));
    }
}

void lines_tamper(tamper_fn *tamper)
{
    tampering = tamper;
}

unsigned lines_callers(const struct site *site)
{
    return callers[site->index];
}

bool lines_are_busy(void)
{
    for (guint i = 0; i < ends->len; i++) {
        const struct line *line = ends->pdata[i];

        if (line->incoming.length > 0 || line->unconsumed > 0)
            return true;
    }
    return false;
}

void lines_serve(struct mirror_host *host)
{
    host->send = send_message;
    host->room = room;
    host->want_room = want_room;
    host->backlog = backlog;
    host->consumed = consumed;
    host->close = close_line;
}

void lines_begin(void)
{
    ends = g_ptr_array_new();
    partition = 0;
    tampering = NULL;
    memset(callers, 0, sizeof(callers));
}

void lines_end(void)
{
    while (ends->len > 0)
        forget(ends->pdata[0]);
    g_ptr_array_unref(ends);
}
