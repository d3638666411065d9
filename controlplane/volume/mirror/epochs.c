#include "controlplane/volume/mirror/epochs.h"

#include "controlplane/volume/disk.h"

struct epoch epochs_last(const struct epochs *epochs)
{
    return epochs->length > 0 ? epochs->list[epochs->length - 1] : (struct epoch){0};
}

void epochs_append(struct epochs *epochs, struct epoch epoch)
{
    if (epochs->length == EPOCHS_MAX)
        memmove(epochs->list, epochs->list + 1, --epochs->length * sizeof(epoch));
    epochs->list[epochs->length++] = epoch;
}

int epochs_compare(const struct epochs *a, const struct epochs *b)
{
    struct epoch left = epochs_last(a);
    struct epoch right = epochs_last(b);

    if (left.count != right.count)
        return left.count < right.count ? -1 : 1;
    return (left.id > right.id) - (left.id < right.id);
}

unsigned epochs_find(const struct epochs *epochs, uint64_t run)
{
    unsigned place = epochs->length;

    while (place > 0 && epochs->list[place - 1].run != run)
        place--;
    return place;
}

/* The last write that the epochs from `index` on leave as it was. */
static uint64_t left_after(const struct epochs *epochs, unsigned index, uint64_t *unknown_from)
{
    uint64_t sequence = SEQUENCE_MAX;

    for (; index < epochs->length; index++) {
        sequence = MIN(sequence, epochs->list[index].first - 1);
        *unknown_from = MIN(*unknown_from, epochs->list[index].unknown_from);
    }
    return sequence;
}

struct parting epochs_part(const struct epochs *mine, const struct epochs *theirs)
{
    for (unsigned shared = mine->length; shared > 0; shared--) {
        unsigned place = epochs_find(theirs, mine->list[shared - 1].run);

        if (place == 0)
            continue;

        struct parting parting = {.shared = shared, .unknown_from = DISK_NONE};
        uint64_t mine_from = left_after(mine, shared, &parting.unknown_from);

        parting.theirs_from = left_after(theirs, place, &parting.unknown_from);
        parting.sequence = MIN(mine_from, parting.theirs_from);
        parting.successor = place < theirs->length ? theirs->list[place].author : 0;
        return parting;
    }
    return (struct parting){0};
}

bool epochs_hide_change(const struct epochs *epochs, uint64_t block, uint64_t run)
{
    for (unsigned i = epochs_find(epochs, run); i < epochs->length; i++)
        if (epochs->list[i].unknown_from <= block)
            return true;
    return false;
}

void epochs_encode(struct encoder *out, const struct epochs *epochs)
{
    encode_number(out, epochs->length);
    for (unsigned i = 0; i < epochs->length; i++) {
        const struct epoch *epoch = &epochs->list[i];

        encode_number(out, epoch->count);
        encode_word(out, epoch->id);
        encode_word(out, epoch->run);
        encode_word(out, epoch->author);
        encode_number(out, epoch->first);
        encode_number(out, epoch->unknown_from);
    }
}

void epochs_decode(struct decoder *in, struct epochs *epochs)
{
    uint64_t least_count = 1;

    epochs->length = decode_at_most(in, EPOCHS_MAX);
    in->failed |= epochs->length == 0;
    for (unsigned i = 0; i < epochs->length; i++) {
        struct epoch *epoch = &epochs->list[i];

        epoch->count = decode_at_most(in, SEQUENCE_MAX);
        epoch->id = decode_word(in);
        epoch->run = decode_word(in);
        epoch->author = decode_word(in);
        epoch->first = decode_at_most(in, SEQUENCE_MAX);
        epoch->unknown_from = decode_number(in);
        in->failed |= epoch->count < least_count || epoch->run == 0 || epoch->first == 0;
        least_count = epoch->count;
    }
}
