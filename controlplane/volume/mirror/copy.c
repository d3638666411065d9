#include "controlplane/volume/mirror/copy.h"

#include "controlplane/volume/mirror/targets.h"

/* Whether it has the role that it is configured for, and nothing keeps it from acting in it. */
static bool copy_is_active(const struct mirror *mirror)
{
    return mirror->has_started && mirror->state.is_primary == mirror->options.primary &&
           !mirror->is_withdrawn && !mirror->is_closing && !mirror->error;
}

bool copy_is_served(const struct mirror *mirror)
{
    return copy_is_active(mirror) && mirror->state.is_primary && !mirror->state.is_fenced;
}

const char *copy_hindrance(const struct mirror *mirror)
{
    const struct copy_state *state = &mirror->state;
    const char *name = mirror->host.name;
    char *text = mirror->status_text;

    if (mirror->error)
        return mirror->failure;
    if (state->is_blocked)
        g_snprintf(
            text, COPY_TEXT_MAX,
            "the copies have diverged: %s answered flushes that the primary of epoch %" PRIu64
            " may lack; save what you need from its image, then give them up with `spate "
            "demote %s --accept SITE --discard`",
            name, state->newest_count, name);
    else if (state->is_fenced)
        g_snprintf(text, COPY_TEXT_MAX,
                   "%s is fenced: another copy became the primary in epoch %" PRIu64
                   "; make this one its replica with `spate demote %s --accept SITE`",
                   name, state->newest_count, name);
    else if (mirror->is_closing)
        g_snprintf(text, COPY_TEXT_MAX, "%s is being closed", name);
    else if (mirror->is_withdrawn)
        g_snprintf(text, COPY_TEXT_MAX, "%s is changing its role", name);
    else if (state->is_primary && !mirror->options.primary)
        g_snprintf(text, COPY_TEXT_MAX,
                   "%s is configured as a replica, but its records are a primary's; run `spate "
                   "promote` or `spate demote` on it again",
                   name);
    else if (!state->is_primary && mirror->options.primary)
        g_snprintf(text, COPY_TEXT_MAX,
                   "%s is configured as a primary, but its records are a replica's; run `spate "
                   "demote` or `spate promote` on it again",
                   name);
    else
        return NULL;
    return text;
}

uint64_t copy_random(struct mirror *mirror)
{
    uint64_t value = mirror->host.random(mirror->host.context);

    return value ? value : 1;
}

void copy_tell(struct mirror *mirror, bool is_trouble, const char *format, ...)
{
    char text[2 * COPY_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    g_vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    mirror->host.tell(mirror->host.context, is_trouble, text);
}

void copy_begin_operation(struct mirror *mirror, struct disk_operation *operation)
{
    mirror->operations_out++;
    mirror->disk->calls->submit(mirror->disk, operation);
}

bool copy_end_operation(struct mirror *mirror, const struct disk_operation *operation, int error)
{
    static const char *const doing[] = {
        [DISK_READ] = "read its image",       [DISK_WRITE] = "write its image",
        [DISK_ZERO] = "write its image",      [DISK_GROW] = "grow",
        [DISK_SYNC_IMAGE] = "sync its image", [DISK_SYNC_RECORDS] = "sync its records",
        [DISK_SAVE_STATE] = "save its state",
    };

    mirror->operations_out--;
    if (error && !mirror->error) {
        mirror->error = error;
        g_snprintf(mirror->failure, sizeof(mirror->failure),
                   "%s could not %s: %s; this copy is out until its disk works again and it is "
                   "reopened",
                   mirror->host.name, doing[operation->action], g_strerror(-error));
        copy_tell(mirror, true, "%s", mirror->failure);
    }
    return !mirror->error;
}

void copy_begin_epoch(struct mirror *mirror, uint64_t count, uint64_t after, uint64_t unknown_from)
{
    struct epoch last = epochs_last(&mirror->state.epochs);
    struct epoch epoch = {.count = count,
                          .id = count == last.count ? last.id : copy_random(mirror),
                          .author = mirror->state.copy,
                          .first = after + 1,
                          .unknown_from = unknown_from};

    epoch.run = copy_random(mirror);
    epochs_append(&mirror->state.epochs, epoch);
    mirror->epoch_change = durable_change_state(mirror);
}

void copy_enlarge(struct mirror *mirror, uint64_t size)
{
    uint64_t unknown_from = blocks_unknown_past(mirror, mirror->state.size);

    mirror->state.size = size;
    durable_change_state(mirror);
    if (unknown_from == DISK_NONE)
        return;
    /* The new part of a device holds anything, and every replica has to compare it. */
    targets_drop_all(mirror, LINE_OUTAGE, "the volume has grown, and its new part is compared");
    copy_begin_epoch(mirror, epochs_last(&mirror->state.epochs).count, mirror->sequence,
                     unknown_from);
}

void copy_learn_newer(struct mirror *mirror, const struct epochs *newer)
{
    struct copy_state *state = &mirror->state;
    uint64_t count = epochs_last(newer).count;

    if (state->is_primary)
        clients_count_flushes_exactly(mirror);

    bool is_blocked = state->is_blocked || copy_state_is_ahead(state, newer);

    if (state->is_fenced == state->is_primary && state->is_blocked == is_blocked &&
        state->newest_count >= count)
        return;
    state->newest_count = MAX(state->newest_count, count);
    state->is_fenced = state->is_primary;
    state->is_blocked = is_blocked;
    state->may_promote = false;
    durable_change_state(mirror);
    mirror->is_stirred = true;
    if (state->is_fenced || state->is_blocked)
        copy_tell(mirror, true, "%s", copy_hindrance(mirror));
    targets_drop_all(mirror, LINE_REFUSED, "another copy has become the primary");
    if (state->is_blocked)
        follower_drop(mirror, LINE_REFUSED, "another copy has become the primary");
}
