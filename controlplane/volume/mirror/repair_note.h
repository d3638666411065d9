/* NOTE_REPAIR: the records of a span and its pieces that differ. They arrive together or not at
 * all. */
#pragma once

#include "controlplane/volume/mirror/spans.h"

enum {
    REPAIR_NOTE_SPARE = 1024
};

/*
 * Turns `content`, which holds the span and has REPAIR_NOTE_SPARE bytes after it, into the message.
 * `repaired` is how many bytes it will change.
 */
struct chunk *repair_note_write(const struct mirror *mirror, const struct span *span,
                                struct chunk *content, uint64_t *repaired);

/* On the replica: queues the records, then the data. False, with nothing queued, if it is invalid.
 */
bool repair_note_apply(struct mirror *mirror, struct note *note);
