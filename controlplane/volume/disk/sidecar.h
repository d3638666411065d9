/*
 * The file of records. Its first page is a header that never changes. Two slots follow, which hold
 * the look of the medium and the mirror's state, and from RECORDS_START on the records themselves.
 * These calls block.
 */
#pragma once

#include "controlplane/volume/disk/look.h"
#include "controlplane/volume/disk/records.h"
#include "controlplane/volume/disk/slots.h"

enum {
    SIDECAR_IDENTITY_DIGITS = 32,
    SIDECAR_SLOTS_START = IO_PAGE,
};

struct sidecar {
    int fd;
    char identity[SIDECAR_IDENTITY_DIGITS + 1];
    bool had_data; /* the medium was not known to be blank when the file was made */
    struct slots slots;
    struct look look;
    uint8_t state[DISK_STATE_MAX];
    size_t state_length;
    struct records *records;
    uint8_t *slot; /* what sidecar_pack() made; fit for O_DIRECT */
};

/* Locks it. The `cause` may be -ENOENT, -EBUSY, -EUCLEAN if damaged, -EPROTONOSUPPORT if newer. */
struct sidecar *sidecar_open(const struct medium *medium, int *cause);
/* Puts a new one in the place of any other, in one durable step. */
struct sidecar *sidecar_create(const struct medium *medium, bool had_data, int *cause);
void sidecar_close(struct sidecar *sidecar);
/* `remedy` is what the operator can do about records that are lost. Returns false. */
bool sidecar_explain(const struct medium *medium, int cause, const char *remedy, GError **error);

/* Whether it tells of data, and the medium seems to hold none. */
bool sidecar_outlived_data(const struct sidecar *sidecar, const struct medium *medium);

/* Lengthens it for a medium of this size, so that truncation shows; not yet durably. */
int sidecar_cover(struct sidecar *sidecar, uint64_t size);

/* A save of `look` and `state`: write so many bytes of `slot` at `offset`. It does not block. */
size_t sidecar_pack(struct sidecar *sidecar, uint64_t *offset);
/* Does all of that, and syncs the file. */
int sidecar_save(struct sidecar *sidecar);
