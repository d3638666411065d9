#include "controlplane/base/units.h"
#include "controlplane/volume/mirror/copy.h"

static struct line *take_out(struct callers *callers, struct caller *caller)
{
    struct line *line = caller->line;

    chunk_unref(caller->greeting);
    callers->count--;
    memmove(caller, caller + 1, (callers->list + callers->count - caller) * sizeof(*caller));
    return line;
}

static void dismiss(struct mirror *mirror, struct caller *caller, enum line_end end,
                    const char *reason)
{
    mirror->host.close(take_out(&mirror->callers, caller), end, reason);
}

void callers_dismiss_all(struct mirror *mirror, enum line_end end, const char *reason)
{
    while (mirror->callers.count > 0)
        dismiss(mirror, mirror->callers.list, end, reason);
}

void callers_destroy(struct callers *callers)
{
    while (callers->count > 0)
        take_out(callers, callers->list);
}

void mirror_admit(struct mirror *mirror, struct line *line)
{
    struct callers *callers = &mirror->callers;

    if (callers->count == CALLERS_MAX)
        dismiss(mirror, callers->list, LINE_OUTAGE, "too many lines wait for this copy");
    callers->list[callers->count++] = (struct caller){.line = line, .since = mirror->now};
}

static struct caller *find(struct callers *callers, const struct line *line)
{
    for (unsigned i = 0; i < callers->count; i++)
        if (callers->list[i].line == line)
            return &callers->list[i];
    return NULL;
}

void callers_forget(struct mirror *mirror, const struct line *line)
{
    struct caller *caller = find(&mirror->callers, line);

    if (caller)
        take_out(&mirror->callers, caller);
}

void callers_receive(struct mirror *mirror, struct line *line, struct chunk *message)
{
    struct caller *caller = find(&mirror->callers, line);

    if (caller && !caller->greeting) {
        caller->greeting = message;
        mirror->host.consumed(line, chunk_cost(message->length));
        return;
    }
    chunk_unref(message);
    if (caller)
        dismiss(mirror, caller, LINE_REFUSED, FOLLOWER_MALFORMED);
}

/* These return why the caller is refused, for g_free(), or NULL. */

static char *check_greeting(const struct mirror *mirror, struct chunk *greeting,
                            struct hello *hello)
{
    struct note note = note_open(greeting);
    uint64_t version = note.type == NOTE_HELLO ? note_read_hello(&note, hello) : 0;
    const char *name = mirror->host.name;

    if (version != 0 && version != NOTE_VERSION)
        return g_strdup_printf("the primary speaks version %" PRIu64
                               " of the volume protocol and %s version %d; upgrade the older Spate",
                               version, name, NOTE_VERSION);
    if (version == 0 || !note_is_read(&note) || hello->size % VOLUME_SECTOR != 0)
        return g_strdup(FOLLOWER_MALFORMED);
    if (hello->geometry.piece != mirror->geometry.piece ||
        hello->geometry.block != mirror->geometry.block ||
        hello->geometry.region != mirror->geometry.region)
        return g_strdup_printf("%s has blocks of another size than its primary; run the same "
                               "version of Spate at both sites",
                               name);
    if (mirror->state.volume != 0 && mirror->state.volume != hello->volume)
        return g_strdup_printf("%s holds another volume; if that is no longer needed, run `spate "
                               "store reset %s --overwrite` at its site",
                               name, name);
    return NULL;
}

static bool knows_more_than(const struct copy_state *state, const struct hello *hello)
{
    struct parting parting = epochs_part(&state->epochs, &hello->epochs);

    if (parting.shared == 0 || epochs_compare(&state->epochs, &hello->epochs) != 0)
        return false;
    return parting.shared < state->epochs.length ||
           MIN(state->watermark, parting.sequence) > hello->sequence;
}

static char *check_fit(const struct mirror *mirror, const struct hello *hello)
{
    const struct copy_state *state = &mirror->state;
    uint64_t size = mirror->disk->can_grow ? MAX(mirror->disk->size, state->size) : state->size;
    const char *name = mirror->host.name;

    if (state->is_primary && !state->is_fenced)
        return g_strdup_printf(
            "%s is itself the primary of this epoch; a copy that was cloned with "
            "its records needs `spate store reset` with --overwrite",
            name);
    if (copy_hindrance(mirror))
        return g_strdup(copy_hindrance(mirror));
    if (size > hello->size)
        return g_strdup_printf("%s has %s (%" PRIu64 " bytes), and is larger than the volume of %s "
                               "(%" PRIu64 " bytes); grow the primary, or use a smaller image",
                               name, units_size((double)size).text, size,
                               units_size((double)hello->size).text, hello->size);
    if (knows_more_than(state, hello))
        return g_strdup_printf("%s has writes that its primary no longer knows, as if that was "
                               "restored from a backup; promote %s with --force, or give them up "
                               "by `spate store reset` with --overwrite",
                               name, name);
    if (state->volume == 0 && !mirror->options.overwrite && mirror->disk->was_altered &&
        blocks_unknown_past(mirror, 0) != DISK_NONE)
        return g_strdup_printf("%s was written to after it was added; to replace its data, run "
                               "`spate store reset %s --overwrite` at its site",
                               name, name);
    return NULL;
}

/* The caller hangs up, since a close from this end could overtake the message. */
static void tell_of_newer(struct mirror *mirror, struct caller *caller, const struct epochs *newer)
{
    struct note_draft draft = note_draft(mirror->host.pool, 0, EPOCHS_ENCODED_MAX);

    epochs_encode(&draft.fields, newer);
    mirror->host.send(caller->line, note_seal(&draft, NOTE_NEWER));
    caller->is_answered = true;
}

static void refuse(struct mirror *mirror, struct caller *caller, const char *reason)
{
    follower_note_refusal(mirror, reason);
    dismiss(mirror, caller, LINE_REFUSED, reason);
}

static void consider(struct mirror *mirror, struct caller *caller)
{
    const struct epochs *known =
        mirror->follower.line ? &mirror->follower.hello.epochs : &mirror->state.epochs;
    struct hello hello = {0};
    g_autofree char *refusal = check_greeting(mirror, caller->greeting, &hello);

    /* A replica that has yet to store its first primary's volume takes no other meanwhile. */
    if (!refusal && mirror->follower.line && mirror->follower.hello.volume != hello.volume)
        refusal = g_strdup_printf("%s follows the primary of another volume", mirror->host.name);
    if (refusal) {
        refuse(mirror, caller, refusal);
        return;
    }
    if (epochs_compare(&hello.epochs, known) < 0) {
        tell_of_newer(mirror, caller, known);
        return;
    }
    if (mirror->state.volume != 0 && epochs_compare(&hello.epochs, &mirror->state.epochs) > 0)
        copy_learn_newer(mirror, &hello.epochs);
    if (mirror->is_withdrawn) {
        dismiss(mirror, caller, LINE_OUTAGE, copy_hindrance(mirror));
        return;
    }
    refusal = check_fit(mirror, &hello);
    if (refusal)
        refuse(mirror, caller, refusal);
    else
        follower_attach(mirror, take_out(&mirror->callers, caller), &hello);
}

void callers_advance(struct mirror *mirror)
{
    struct callers *callers = &mirror->callers;

    if (!mirror->has_started || !durable_is_stored(mirror, mirror->epoch_change))
        return;
    for (unsigned i = 0; i < callers->count;) {
        struct caller *caller = &callers->list[i];
        unsigned count = callers->count;

        if (caller->greeting && !caller->is_answered)
            consider(mirror, caller);
        else if (mirror->now - caller->since >= COPY_PATIENCE_US)
            dismiss(mirror, caller, LINE_OUTAGE, "the primary has said nothing for 30 s");
        i += callers->count == count;
    }
}
