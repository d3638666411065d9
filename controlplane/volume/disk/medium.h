/* The file or block device that holds a copy's bytes: open, and locked. These calls block. */
#pragma once

#include "controlplane/volume/disk/image.h"

#include <sys/types.h>

struct medium {
    int fd;
    char *path;         /* as the operator gave it */
    char *records_path; /* the same by whichever link or name it is reached */
    uint64_t size;
    dev_t device;      /* 0 for a file */
    bool is_anonymous; /* a device that nothing but its content tells from another */
};

/* NULL with `error`, which is an outage if the medium is missing or in use. */
struct medium *medium_open(struct image_place place, GError **error);
/* Makes a sparse image, durably. It leaves nothing behind if it fails. */
struct medium *medium_create(struct image_place place, uint64_t size, GError **error);
void medium_close(struct medium *medium);

/* Whether a volume can have this size. */
bool medium_check_size(const char *path, uint64_t size, GError **error);
/* To at least `size`; not yet durably. -EOPNOTSUPP if it is a device and too small. */
int medium_grow(struct medium *medium, uint64_t size);
/* As next_data() in disk.h. */
uint64_t medium_next_data(const struct medium *medium, uint64_t offset);

enum medium_content {
    MEDIUM_BLANK,
    MEDIUM_HOLDS_DATA, /* or cannot be read */
    MEDIUM_UNKNOWN,    /* all zeros as far as it was read */
};

#define MEDIUM_SEARCH_MAX (UINT64_C(4) << 30)

/* Skips holes, and reads at most `limit` bytes. */
enum medium_content medium_content(const struct medium *medium, uint64_t limit);
/* "qcow2" or the like; NULL if it begins as no known container of disk images does. */
const char *medium_format(const struct medium *medium);
