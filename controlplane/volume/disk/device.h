/* What sysfs tells of block devices. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * A text that stays with the device when its name changes. For one with no serial number or UUID
 * it tells only where it is attached, and `is_unique` is false. The caller g_free()s it.
 */
char *device_fingerprint(dev_t device, bool *is_unique);

/* The count of sectors written and discarded compares only within one `era`, which 0 never is. */
struct device_wear {
    uint64_t era; /* changes with each boot and each attachment */
    uint64_t sectors;
};

struct device_wear device_wear(dev_t device);

/* The name of a loop device that can write to the file at this resolved path, or NULL. */
char *device_looping(const char *path);
