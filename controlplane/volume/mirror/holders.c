#include "controlplane/volume/mirror/holders.h"

#include "controlplane/volume/mirror/targets.h"

static void changed(struct mirror *mirror)
{
    mirror->clients.holders_change = durable_change_state(mirror);
}

struct holder *holders_find(const struct mirror_target *target)
{
    struct copy_state *state = &target->mirror->state;

    for (unsigned i = 0; i < state->holder_count; i++)
        if (state->holders[i].name == target->key)
            return &state->holders[i];
    return NULL;
}

static const struct mirror_target *target_of(const struct mirror *mirror,
                                             const struct holder *holder)
{
    for (unsigned i = 0; i < mirror->target_count; i++)
        if (mirror->targets[i]->key == holder->name)
            return mirror->targets[i];
    return NULL;
}

static void forget_removed(struct mirror *mirror)
{
    struct copy_state *state = &mirror->state;

    for (unsigned i = state->holder_count; i-- > 0;) {
        if (target_of(mirror, &state->holders[i]))
            continue;
        state->holders[i] = state->holders[--state->holder_count];
        changed(mirror);
    }
}

void holders_meet(struct mirror_target *target, uint64_t copy)
{
    struct mirror *mirror = target->mirror;
    struct holder *holder = holders_find(target);

    if (holder && holder->copy == copy)
        return;
    if (!holder) {
        forget_removed(mirror);
        holder = &mirror->state.holders[mirror->state.holder_count++];
    }
    *holder = (struct holder){.name = target->key, .copy = copy};
    changed(mirror);
}

void holders_update(struct mirror_target *target)
{
    struct mirror *mirror = target->mirror;
    const struct clients *clients = &mirror->clients;
    struct holder *holder = holders_find(target);

    if (holder->held == HOLDS_ALL)
        return;
    /* No higher, since numbers above the last flush may be given again after a crash. */
    holder->held = MIN(target->heard.flushed, clients->flushed);
    if (target_is_awaited(target) && target->heard.applied >= clients->answered &&
        target->heard.flushed >= clients->flushed) {
        holder->held = HOLDS_ALL;
        changed(mirror);
    }
}

void holders_put_out_absent(struct mirror *mirror)
{
    forget_removed(mirror);
    for (unsigned i = 0; i < mirror->state.holder_count; i++) {
        struct holder *holder = &mirror->state.holders[i];

        if (holder->held != HOLDS_ALL || target_is_awaited(target_of(mirror, holder)))
            continue;
        holder->held = mirror->clients.flushed;
        changed(mirror);
    }
}
