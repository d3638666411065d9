/* The model: what clients wrote and were told. It knows nothing of how the mirror works. */
#pragma once

#include "tests/sim/volume/plan.h"

#define NEVER UINT64_MAX
/* Put on a disk behind the mirror's back. It passes for any value, until a verify has to find it.
 */
#define DAMAGE UINT64_C(0xdadadadadadadada)

/* Moments count the clients' events. A write's id is the moment at which it was submitted. */
struct write {
    uint64_t id;
    size_t first;
    size_t cells;
    bool is_zero;
    uint64_t answered; /* NEVER if it failed */
    uint64_t flushed;
};

/* The time for which one copy is served, from opening to closing. */
struct reign {
    unsigned copy;
    size_t cells;
    cell *base;
    struct layer **newest; /* for each cell, the writes to it */
    struct layer *writes;
    uint64_t last_flush;
    bool was_demoted;
    bool was_resumed;   /* the copy was served again, without a promotion */
    bool was_inherited; /* by a promotion without force */
    struct reign *earlier;
};

void history_clear(void);
uint64_t history_moment(void);
struct reign *history_latest(void);
/* Content that no client wrote. */
cell history_junk(size_t index);

struct reign *reign_begin(unsigned copy, const cell *image, uint64_t size);
void reign_grow(struct reign *reign, const cell *image, uint64_t size);
struct write *reign_write(struct reign *reign, size_t first, size_t cells, bool is_zero);
/* Whether a write has been answered since a flush last was. */
bool reign_has_news(const struct reign *reign);
/* A flush that was submitted at `moment` is answered. `promised`, if given, gains the ids. */
void reign_flush(struct reign *reign, uint64_t moment, uint64_t *promised);

cell write_value(const struct write *write, size_t index);
/* Whether `value` is what that write put there, or a later one. */
bool reign_includes(const struct reign *reign, const struct write *write, size_t index, cell value);
/* Whether a write to the cell had been answered by `moment`. */
bool reign_was_written(const struct reign *reign, uint64_t moment, size_t index);
/* As reign_includes(), for the last write to the cell that had been answered by `moment`. */
bool reign_is_current(const struct reign *reign, uint64_t moment, size_t index, cell value);
/* Whether `value` is that of the write with this id or of a later one, in any reign. */
bool history_is_as_new(uint64_t id, size_t index, cell value);
/* Whether a power cut at `moment` or later could have left this image on the reign's copy. */
bool reign_could_leave(const struct reign *reign, uint64_t moment, const cell *image,
                       uint64_t size);
/* In any reign, at any moment. */
bool history_could_leave(const cell *image, uint64_t size);

void history_trace_image(const char *who, const cell *image, uint64_t size);
