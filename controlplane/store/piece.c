#include "controlplane/store/piece.h"

bool store_piece_is_valid(const struct store_piece *piece, uint64_t size)
{
    if (piece->offset > piece->end || piece->end > size || piece->run_count > STORE_RUNS_MAX)
        return false;
    uint64_t at = piece->offset;
    size_t length = 0;
    for (size_t i = 0; i < piece->run_count; i++) {
        const struct store_run *run = &piece->runs[i];
        if (run->offset < at || run->offset > piece->end || run->length > piece->end - run->offset)
            return false;
        at = run->offset + run->length;
        length += run->length;
    }
    return length == piece->length;
}
