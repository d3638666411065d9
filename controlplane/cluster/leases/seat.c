#include "controlplane/cluster/leases/seat.h"

#include "controlplane/base/error.h"
#include "controlplane/cluster/leases/ledger.h"
#include "controlplane/cluster/leases/member_entry.h"

enum {
    RENEWALS_PER_LEASE = 10,
    /* Others wait a whole lease. The rest is for writes under way, and for clocks that drift. */
    TERM_PERCENT = 80,
    STUCK_LEASES = 6,
    RETRY_MS = 200,
};

struct seat {
    const struct hub *hub;
    struct lease_term *term;
    int64_t lease_ms;
    GThread *thread;

    /* The thread's own. */
    uint64_t run;
    uint64_t revision; /* of the entry as last written or seen */
    bool has_joined;   /* ever */
    int64_t twin_seen_ms;

    GMutex lock;
    GCond wake;
    uint64_t number;
    uint64_t spell;
    uint64_t approved_spell;
    int64_t good_until_ms;
    int64_t steady_since_ms; /* 0 after a failure */
    int64_t pulse_ms;
    GArray *reports;
    char *failure;
    bool is_urgent;
    bool is_leaving;
};

static struct ledger_key own_key(const struct seat *seat)
{
    return (struct ledger_key){LEDGER_MEMBER, seat->hub->member};
}

/* With the lock. */
static void set_term(struct seat *seat)
{
    bool is_approved = seat->number && seat->approved_spell == seat->spell;

    seat->term->ends_ns = is_approved ? seat->good_until_ms * 1000000 : 0;
}

static void lose(struct seat *seat)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);

    seat->number = 0;
    seat->good_until_ms = 0;
    set_term(seat);
}

static GBytes *describe(struct seat *seat)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);

    return member_entry_encode(&(struct member_entry){.run = seat->run,
                                                      .seat = seat->number,
                                                      .lease_ms = (uint64_t)seat->lease_ms,
                                                      .name = (char *)seat->hub->member_name,
                                                      .reports = seat->reports});
}

/* The term counts from before the write, since others count from some moment after it. */
static enum ledger_outcome write_entry(struct seat *seat, GError **error)
{
    g_autoptr(GBytes) value = describe(seat);
    int64_t sent_ms = seat_clock_ms();
    enum ledger_outcome outcome =
        ledger_swap(seat->hub, own_key(seat), value, &seat->revision, error);

    if (outcome != LEDGER_WRITTEN)
        return outcome;

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);

    if (!seat->number)
        seat->number = seat->revision;
    if (seat_clock_ms() >= seat->good_until_ms) {
        seat->spell++;
        seat->steady_since_ms = 0;
    }
    seat->good_until_ms = sent_ms + seat->lease_ms * TERM_PERCENT / 100;
    seat->has_joined = true;
    set_term(seat);
    return outcome;
}

/* Of two daemons with one id, the later takes the seat. The other waits for it to fall silent. */
static bool outlast_twin(struct seat *seat, const struct member_entry *twin, bool has_written,
                         GError **error)
{
    if (has_written)
        seat->twin_seen_ms = seat_clock_ms();
    if (seat_clock_ms() - seat->twin_seen_ms >= (int64_t)twin->lease_ms)
        return true;
    return error_set(error,
                     "another daemon, %s, is in the cluster under this member's id: "
                     "give each member a home of its own, not a copy",
                     twin->name ? twin->name : "of a newer version");
}

/* Finds out what has become of the entry. True if it may be written. */
static bool look_at_entry(struct seat *seat, GError **error)
{
    g_auto(owned_entry) stored = {0};
    struct member_entry entry = {0};

    if (!ledger_read(seat->hub, own_key(seat), &stored, error))
        return false;
    if (stored.value)
        entry = member_entry_decode(stored.value, stored.revision);

    /* A renewal whose answer was lost. An older entry means that NATS has lost data. */
    bool is_ours =
        entry.run == seat->run && entry.seat == seat->number && stored.revision >= seat->revision;
    bool may_write = true;

    if (!is_ours)
        lose(seat);
    if (stored.value && entry.run != seat->run && seat->has_joined)
        may_write = outlast_twin(seat, &entry, stored.revision != seat->revision, error);
    seat->revision = stored.revision;
    member_entry_clear(&entry);
    return may_write;
}

static bool renew(struct seat *seat, GError **error)
{
    g_autofree char *trouble = nats_link_trouble(seat->hub->link);

    if (trouble)
        return error_set(error, "%s", trouble);

    bool is_seated = seat_standing(seat).seat != 0;
    enum ledger_outcome outcome = is_seated ? write_entry(seat, error) : LEDGER_OUTDATED;

    if (outcome != LEDGER_OUTDATED)
        return outcome == LEDGER_WRITTEN;
    /* Making the bucket needs more of the servers than using it does. */
    if (!look_at_entry(seat, NULL) &&
        !(ledger_ensure(seat->hub, error) && look_at_entry(seat, error)))
        return false;
    outcome = write_entry(seat, error);
    if (outcome == LEDGER_OUTDATED)
        return error_set(error, "this member's lease has changed in NATS; trying again");
    return outcome == LEDGER_WRITTEN;
}

static void *keep_seat(void *context)
{
    struct seat *seat = context;

    g_mutex_lock(&seat->lock);
    while (!seat->is_leaving) {
        g_autoptr(GError) error = NULL;
        bool is_stuck = seat_clock_ms() - seat->pulse_ms > STUCK_LEASES * seat->lease_ms;

        seat->is_urgent = false;
        g_mutex_unlock(&seat->lock);

        bool is_renewed =
            is_stuck ? error_set(&error, "this member has been stuck") : renew(seat, &error);
        int64_t pause_ms = is_renewed ? seat->lease_ms / RENEWALS_PER_LEASE : RETRY_MS;
        int64_t until = g_get_monotonic_time() + pause_ms * 1000;

        g_mutex_lock(&seat->lock);
        g_free(seat->failure);
        seat->failure = is_renewed ? NULL : g_strdup(error->message);
        if (!is_renewed || !seat->steady_since_ms)
            seat->steady_since_ms = is_renewed ? seat_clock_ms() : 0;
        while (!seat->is_leaving && !(seat->is_urgent && is_renewed))
            if (!g_cond_wait_until(&seat->wake, &seat->lock, until))
                break;
    }
    g_mutex_unlock(&seat->lock);
    return NULL;
}

struct seat *seat_start(const struct hub *hub, struct lease_term *term, int64_t lease_ms)
{
    struct seat *seat = g_new(struct seat, 1);

    *seat = (struct seat){.hub = hub,
                          .term = term,
                          .lease_ms = lease_ms,
                          .run = (uint64_t)g_random_int() << 32 | g_random_int() | 1,
                          .pulse_ms = seat_clock_ms(),
                          .reports = g_array_new(false, false, sizeof(struct report))};
    g_mutex_init(&seat->lock);
    g_cond_init(&seat->wake);
    set_term(seat);
    seat->thread = g_thread_new("seat", keep_seat, seat);
    return seat;
}

void seat_leave(struct seat *seat)
{
    g_mutex_lock(&seat->lock);
    seat->is_leaving = true;
    g_cond_signal(&seat->wake);
    g_mutex_unlock(&seat->lock);
    g_thread_join(seat->thread);

    bool can_clear = seat->number && !seat->failure;

    lose(seat);
    if (can_clear)
        ledger_swap(seat->hub, own_key(seat), NULL, &seat->revision, NULL);
    g_array_unref(seat->reports);
    g_free(seat->failure);
    g_cond_clear(&seat->wake);
    g_mutex_clear(&seat->lock);
    g_free(seat);
}

struct standing seat_standing(struct seat *seat)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);
    int64_t now = seat_clock_ms();

    return (struct standing){now < seat->good_until_ms ? seat->number : 0, seat->spell,
                             seat->steady_since_ms ? now - seat->steady_since_ms : 0};
}

void seat_approve(struct seat *seat, uint64_t spell)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);

    seat->approved_spell = spell;
    set_term(seat);
}

char *seat_trouble(struct seat *seat)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);

    if (lease_term_runs(seat->term))
        return NULL;
    if (seat->failure)
        return g_strdup(seat->failure);
    if (seat->spell > 0 && seat_clock_ms() >= seat->good_until_ms)
        return g_strdup("this member's lease ran out before NATS had renewed it");
    return g_strdup("joining the cluster through NATS");
}

void seat_report(struct seat *seat, GArray *reports, bool urgent)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);

    g_array_unref(seat->reports);
    seat->reports = reports;
    seat->is_urgent |= urgent;
    if (urgent)
        g_cond_signal(&seat->wake);
}

void seat_pulse(struct seat *seat)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&seat->lock);

    seat->pulse_ms = seat_clock_ms();
}
