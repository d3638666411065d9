#include "controlplane/volume/mirror/copy_state.h"

#include "controlplane/base/error.h"

#include <inttypes.h>

enum {
    STATE_VERSION = 1
};

bool copy_state_counts_flushes(const struct copy_state *state)
{
    for (unsigned i = 0; i < state->holder_count; i++)
        if (state->holders[i].held != HOLDS_ALL)
            return true;
    return false;
}

bool copy_state_is_ahead(const struct copy_state *state, const struct epochs *theirs)
{
    struct parting parting = epochs_part(&state->epochs, theirs);
    /* A restart since the last flush takes nothing from what the others have of it. */
    bool saw_that_run = epochs_find(&state->epochs, state->flushed_run) <= parting.shared;
    uint64_t held = saw_that_run ? parting.theirs_from : parting.sequence;
    /* An epoch that a replica began before it followed this copy has none of what it holds. */
    bool parted_from_me = parting.shared > 0 && state->epochs.list[parting.shared - 1].count ==
                                                    epochs_last(&state->epochs).count;

    /* A replica's watermark trails its flushes, so it may have more than its epoch shows. */
    for (unsigned i = 0; i < state->holder_count && parted_from_me; i++)
        if (state->holders[i].copy == parting.successor)
            held = MAX(held, state->holders[i].held);
    return state->flushed > held;
}

void copy_state_encode(struct encoder *out, const struct copy_state *state,
                       struct volume_geometry geometry)
{
    encode_number(out, STATE_VERSION);
    encode_number(out, geometry.block);
    encode_number(out, geometry.region);
    encode_word(out, state->volume);
    encode_word(out, state->copy);
    encode_number(out, state->size);
    encode_number(out, state->watermark);
    encode_number(out, state->unknown_from);
    encode_number(out, state->newest_count);
    encode_byte(out, state->is_primary);
    encode_byte(out, state->is_consistent);
    encode_byte(out, state->is_open);
    encode_byte(out, state->is_fenced);
    encode_byte(out, state->is_blocked);
    encode_byte(out, state->may_promote);
    epochs_encode(out, &state->epochs);
    encode_number(out, state->flushed);
    encode_word(out, state->flushed_run);
    encode_number(out, state->holder_count);
    for (unsigned i = 0; i < state->holder_count; i++) {
        encode_word(out, state->holders[i].name);
        encode_word(out, state->holders[i].copy);
        encode_number(out, state->holders[i].held);
        encode_number(out, state->holders[i].lacking_bytes);
        encode_number(out, state->holders[i].lacking_since);
    }
}

bool copy_state_decode(struct decoder *in, struct copy_state *state,
                       struct volume_geometry geometry, GError **error)
{
    uint64_t version = decode_number(in);

    if (version > STATE_VERSION)
        return error_set(error,
                         "its state has version %" PRIu64
                         ", and this Spate reads version %d; upgrade Spate",
                         version, STATE_VERSION);
    in->failed |= version == 0;
    in->failed |= decode_number(in) != geometry.block;
    in->failed |= decode_number(in) != geometry.region;
    state->volume = decode_word(in);
    state->copy = decode_word(in);
    state->size = decode_at_most(in, SEQUENCE_MAX);
    state->watermark = decode_at_most(in, SEQUENCE_MAX);
    state->unknown_from = decode_number(in);
    state->newest_count = decode_at_most(in, SEQUENCE_MAX);
    state->is_primary = decode_at_most(in, 1);
    state->is_consistent = decode_at_most(in, 1);
    state->is_open = decode_at_most(in, 1);
    state->is_fenced = decode_at_most(in, 1);
    state->is_blocked = decode_at_most(in, 1);
    state->may_promote = decode_at_most(in, 1);
    epochs_decode(in, &state->epochs);
    state->flushed = decode_at_most(in, SEQUENCE_MAX);
    state->flushed_run = decode_word(in);
    state->holder_count = decode_at_most(in, MIRROR_TARGETS_MAX);
    for (unsigned i = 0; i < state->holder_count; i++) {
        state->holders[i].name = decode_word(in);
        state->holders[i].copy = decode_word(in);
        state->holders[i].held = decode_number(in);
        state->holders[i].lacking_bytes = decode_at_most(in, SEQUENCE_MAX);
        state->holders[i].lacking_since = decode_at_most(in, SEQUENCE_MAX);
    }
    in->failed |= state->volume == 0 || state->copy == 0;
    return true;
}
