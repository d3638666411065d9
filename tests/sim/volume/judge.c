#include "tests/sim/volume/judge.h"

#include "tests/sim/volume/lines.h"

struct file {
    struct reign *reign;  /* its last */
    struct reign *source; /* whose flushes a primary must have; NULL after a forced promotion */
    struct reign *followed;
    bool is_reigning;
    bool is_newly_promoted;
    uint64_t promoted_size;             /* a larger image makes the volume grow at its start */
    uint64_t in_sync_until[COPIES_MAX]; /* each sync replica, on its drive's clock */
    uint64_t *promised; /* for each cell, the last write whose flush it answered; NULL if none */
    struct copy_status own_epoch;
    struct mirror_status before;
    uint64_t changes_seen;
};

static struct file files[COPIES_MAX];
static bool has_seen_force;
static bool are_epochs_forgotten;

static unsigned replicas_in_sync(const struct site *site)
{
    unsigned set = 0;

    for (unsigned i = 0; i < plan.copies; i++)
        set |= (unsigned)(site->tasks[i].state == TARGET_IN_SYNC && !plan.of[i].async) << i;
    return set;
}

static bool is_older(const struct copy_status *a, const struct copy_status *b)
{
    return a->epoch != b->epoch ? a->epoch < b->epoch : a->epoch_id < b->epoch_id;
}

/* What these made durable for the primary, another may have overwritten without its knowing. */
static unsigned deserters(const struct site *primary)
{
    unsigned set = 0;

    for (unsigned i = 0; i < plan.copies; i++) {
        if (primary->tasks[i].state == TARGET_IN_SYNC &&
            is_older(&primary->status.copy, &files[i].before.copy))
            set |= 1U << i;
    }
    return set;
}

struct claim claim_begin(struct site *site, struct write *write)
{
    struct reign *reign = judge_reign(site);
    /* A flush that covers nothing new need not wait for anybody. */
    bool needs_replicas = write || reign_has_news(reign);

    return (struct claim){
        .site = site,
        .reign = reign,
        .write = write,
        .moment = write ? write->id : history_moment(),
        .min_copies = needs_replicas ? site_min_copies(site) : 1,
        .in_sync = needs_replicas ? replicas_in_sync(site) : 0,
        .holders = write ? 0 : deserters(site),
    };
}

void claim_follow(struct claim *claim)
{
    claim->min_copies = MIN(claim->min_copies, site_min_copies(claim->site));
    claim->in_sync &= replicas_in_sync(claim->site);
}

static bool holds_write(const struct claim *claim, const struct drive *drive)
{
    const struct write *write = claim->write;

    for (size_t i = write->first; i < write->first + write->cells; i++) {
        if (!reign_includes(claim->reign, write, i, drive_cells(drive)[i]))
            return false;
    }
    return true;
}

static bool holds_durably(const struct claim *claim, const struct drive *drive)
{
    const struct reign *reign = claim->reign;

    for (size_t i = 0; i < reign->cells; i++) {
        if (reign_was_written(reign, claim->moment, i) &&
            !reign_is_current(reign, claim->moment, i, drive_durable_cells(drive)[i]))
            return false;
    }
    return true;
}

bool claim_holds_at(struct claim *claim, const struct site *site)
{
    unsigned bit = 1U << site->index;

    if (!(claim->holders & bit) &&
        (claim->write ? holds_write(claim, &site->drive) : holds_durably(claim, &site->drive)))
        claim->holders |= bit;
    return claim->holders & bit;
}

void judge_answered(struct claim *claim)
{
    struct file *file = &files[claim->site->index];

    if (claim->write) {
        claim->write->answered = history_moment();
        return;
    }
    if (!file->promised)
        file->promised = world_allocate(plan.size_max / CELL * sizeof(*file->promised));
    reign_flush(claim->reign, claim->moment, file->promised);
}

void judge_copies(struct claim *claim)
{
    const struct file *file = &files[claim->site->index];
    const char *check = claim->write ? "hasty write" : "hasty flush";
    unsigned copies = 0;

    for (unsigned i = 0; i < plan.copies; i++) {
        bool holds = claim_holds_at(claim, &sites.at[i]);

        copies += holds;
        if (!holds && (i == claim->site->index || claim->in_sync >> i & 1))
            world_fail("%s: #%u is answered before %s has it", check, (unsigned)claim->moment,
                       sites.at[i].name);
        if (!holds && claim->write && file->in_sync_until[i] >= claim->site->drive.last_saved)
            world_fail("unrecorded absence: #%u is answered before %s is stored as out",
                       (unsigned)claim->moment, sites.at[i].name);
    }
    if (copies < claim->min_copies)
        world_fail("too few copies: #%u is answered with %u of %u", (unsigned)claim->moment, copies,
                   claim->min_copies);
}

/* A primary keeps what it flushed. Any other consistent copy is as some primary might have been. */
static void check_image(const struct site *site, const cell *image, uint64_t size)
{
    const struct reign *source = site->is_primary ? files[site->index].source : NULL;

    if (files[site->index].is_newly_promoted)
        size = files[site->index].promoted_size;
    if (source ? reign_could_leave(source, source->last_flush, image, size)
               : history_could_leave(image, size))
        return;
    history_trace_image("cut", image, size);
    if (source)
        world_fail("lost flush: %s may lose what was flushed", site->name);
    else
        world_fail("inconsistent: %s passes for consistent, as no primary ever was", site->name);
}

static void check_possible_cut(const struct site *site)
{
    cell image[plan.size_max / CELL];

    drive_imagine_cut(&site->drive, image);
    check_image(site, image, site->status.copy.size);
    world.tallies[TALLY_CUT_IMAGINED] += !site->is_primary;
}

static void begin_reign(struct site *site)
{
    struct file *file = &files[site->index];

    check_image(site, drive_cells(&site->drive), site->status.copy.size);
    if (!file->is_newly_promoted && file->reign) {
        file->reign->was_resumed = true;
        if (file->reign->was_inherited && !has_seen_force)
            world_fail("two primaries: %s is served again after it has handed over", site->name);
        if (site->status.copy.size < file->reign->cells * CELL)
            world_fail("lost growth: %s has shrunk", site->name);
    }
    file->reign = reign_begin(site->index, drive_cells(&site->drive), site->status.copy.size);
    file->source = file->reign;
    file->own_epoch = site->status.copy;
    file->is_reigning = true;
    file->is_newly_promoted = false;
    trace(site->name, "IS SERVED in epoch %u", (unsigned)site->status.copy.epoch);
    for (unsigned i = 0; i < plan.copies; i++) {
        if (i == site->index || !sites.at[i].status.served)
            continue;
        world.tallies[TALLY_TWO_PRIMARIES]++;
        if (!has_seen_force)
            world_fail("two primaries: %s and %s are served", site->name, sites.at[i].name);
    }
}

static bool keeps_promises(const struct reign *reign, const uint64_t *promised)
{
    for (size_t i = 0; i < plan.size_max / CELL; i++) {
        if (promised[i] > 0 && !history_is_as_new(promised[i], i, reign->base[i]))
            return false;
    }
    return true;
}

/* A former primary follows only one that has all its flushes. */
static void check_submission(const struct site *site)
{
    uint64_t *promised = g_steal_pointer(&files[site->index].promised);

    for (const struct reign *reign = history_latest(); reign && promised; reign = reign->earlier) {
        if (lines_callers(site) >> reign->copy & 1 && keeps_promises(reign, promised))
            return;
    }
    if (promised)
        world_fail("unasked discard: %s gives up flushes that it answered", site->name);
}

void judge_touch(struct site *site)
{
    if (!site->is_primary)
        check_submission(site);
    if (site->status.role == COPY_BLOCKED && !files[site->index].is_reigning)
        world_fail("unasked discard: %s is written while it is blocked", site->name);
}

static void check_role(struct site *site, const struct mirror_status *before)
{
    const struct mirror_status *now = &site->status;

    if (now->role != before->role) {
        trace(site->name, "has the role %d", now->role);
        world.tallies[TALLY_FENCED] += now->role == COPY_FENCED;
        world.tallies[TALLY_BLOCKED] += now->role == COPY_BLOCKED;
    }
    if (now->role == COPY_BLOCKED && !has_seen_force && !are_epochs_forgotten)
        world_fail("false split: %s is blocked, though nothing was forced", site->name);
    if (now->served && (now->role != COPY_PRIMARY || !now->copy.consistent || !site->is_primary))
        world_fail("wrongly served: %s is no consistent primary", site->name);
    if (now->role == COPY_FAILED && !site->drive.has_failed)
        world_fail("needless error: %s has failed, with a good disk", site->name);
    if (now->role != COPY_FAILED && site->drive.has_lost_writes && !site->is_closing)
        world_fail("hidden failure: %s goes on after its disk has failed", site->name);
    if (is_older(&now->copy, &before->copy))
        world_fail("stale epoch: %s goes back to an older one", site->name);
}

static void check_regions(const struct site *site)
{
    unsigned cap = plan.geometry.active_regions_max;

    if (site->status.active_regions > cap || drive_unsynced_regions(&site->drive) > cap)
        world_fail("over the cap: %s has more than %u regions in doubt", site->name, cap);
}

static void follow_replicas(const struct site *site)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        if (replicas_in_sync(site) >> i & 1)
            files[site->index].in_sync_until[i] = site->drive.clock;
        if (site->tasks[i].state == TARGET_IN_SYNC && sites.at[i].status.connected &&
            lines_callers(&sites.at[i]) == 1U << site->index)
            files[i].followed = files[site->index].reign;
    }
}

void judge_look(struct site *site)
{
    struct file *file = &files[site->index];
    const struct mirror_status *now = &site->status;
    bool has_become_consistent = now->copy.consistent && !file->before.copy.consistent;
    bool has_changed = file->changes_seen != site->drive.changes;

    if (now->copy.consistent != file->before.copy.consistent ||
        now->copy.watermark != file->before.copy.watermark)
        trace(site->name, "is %s, with watermark %u",
              now->copy.consistent ? "consistent" : "INCONSISTENT", (unsigned)now->copy.watermark);
    check_role(site, &file->before);
    if (now->served && !file->is_reigning)
        begin_reign(site);
    if (now->served) {
        reign_grow(file->reign, drive_cells(&site->drive), now->copy.size);
        follow_replicas(site);
    }
    if (now->connected && file->promised && is_older(&file->own_epoch, &now->copy))
        check_submission(site);
    if (has_changed)
        check_regions(site);
    if (has_become_consistent || (now->copy.consistent && has_changed && roll_percent(50)))
        check_possible_cut(site);
    world.tallies[TALLY_REPAIR] += has_become_consistent && now->copy.repaired_bytes > 0;
    file->changes_seen = site->drive.changes;
    file->before = *now;
}

void judge_opened(struct site *site)
{
    files[site->index].is_reigning = false;
    files[site->index].before = (struct mirror_status){.role = COPY_REPLICA};
}

void judge_closed(struct site *site)
{
    struct file *file = &files[site->index];

    if (site->has_closed_cleanly && file->is_reigning)
        reign_flush(file->reign, history_moment(), NULL);
}

void judge_demoting(struct site *site, bool discard)
{
    struct file *file = &files[site->index];

    if (file->reign && site->is_primary)
        file->reign->was_demoted = true;
    file->is_newly_promoted &= site->is_primary;
    if (discard)
        file->promised = NULL;
}

/* The last reign that was handed over, if the copy has all that it answered and followed none
 * since. */
static struct reign *find_bequest(const struct site *site)
{
    for (struct reign *reign = history_latest(); reign; reign = reign->earlier) {
        struct claim all = {.reign = reign, .moment = history_moment()};

        if (reign->was_demoted && (!reign->was_resumed || has_seen_force) &&
            holds_durably(&all, &site->drive))
            return reign;
        if (reign == files[site->index].followed || reign->copy == site->index)
            break;
    }
    return NULL;
}

static bool has_rival(const struct site *site)
{
    for (const struct reign *reign = history_latest(); reign; reign = reign->earlier) {
        if (reign->was_inherited)
            return true;
        if (reign == files[site->index].followed)
            break;
    }
    return false;
}

void judge_promoted(struct site *site, bool force)
{
    struct file *file = &files[site->index];
    struct reign *bequest = force || has_seen_force ? NULL : find_bequest(site);

    if (!force && !has_seen_force && !bequest)
        world_fail("unforced loss: %s is promoted, though nothing was handed over", site->name);
    /* Two replicas that were both drained can both be promoted, and that splits the volume too. */
    has_seen_force |= !bequest || has_rival(site);
    if (bequest)
        bequest->was_inherited = true;
    file->source = has_seen_force ? NULL : bequest;
    file->is_newly_promoted = true;
    file->promoted_size = site->status.copy.size;
}

void judge_altering_primary(struct site *site)
{
    struct file *file = &files[site->index];

    file->reign = reign_begin(site->index, drive_cells(&site->drive), file->reign->cells * CELL);
    file->source = file->reign;
    file->promised = NULL;
}

void judge_forgetting_epochs(void)
{
    are_epochs_forgotten = true;
}

bool judge_has_seen_force(void)
{
    return has_seen_force;
}

struct reign *judge_reign(const struct site *site)
{
    return files[site->index].is_newly_promoted ? NULL : files[site->index].reign;
}

void judge_begin(void)
{
    memset(files, 0, sizeof(files));
    has_seen_force = are_epochs_forgotten = false;
    files[0].reign = reign_begin(0, drive_cells(&sites.at[0].drive), plan.size);
    files[0].source = files[0].reign;
}
