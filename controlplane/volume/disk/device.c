#include "controlplane/volume/disk/device.h"

#include "dataplane/checksum.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* Fields of a device's `stat`. */
enum {
    SECTORS_WRITTEN = 6,
    SECTORS_DISCARDED = 13,
};

/* NULL if it is missing or empty. */
static char *read_attribute(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, NULL) || g_strstrip(text)[0] == '\0')
        return NULL;
    return g_steal_pointer(&text);
}

static char *directory_of(dev_t device)
{
    return g_strdup_printf("/sys/dev/block/%u:%u", major(device), minor(device));
}

/* That of the whole disk, if it is a partition. */
static char *disk_directory_of(dev_t device)
{
    g_autofree char *directory = directory_of(device);
    g_autofree char *partition = read_attribute(directory, "partition");

    return g_build_filename(directory, partition ? ".." : ".", NULL);
}

static char *serial_of(const char *disk)
{
    static const char *const names[] = {
        "dm/uuid", "md/uuid", "wwid", "device/wwid", "serial", "loop/backing_file", "dm/name",
    };
    char *serial = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(names) && !serial; i++)
        serial = read_attribute(disk, names[i]);
    return serial;
}

static char *attachment_of(const char *disk)
{
    g_autofree char *parent = g_build_filename(disk, "device", NULL);
    char *resolved = realpath(parent, NULL);

    if (!resolved)
        resolved = realpath(disk, NULL);
    return resolved ? resolved : g_strdup(disk);
}

char *device_fingerprint(dev_t device, bool *is_unique)
{
    g_autofree char *directory = directory_of(device);
    g_autofree char *disk = disk_directory_of(device);
    g_autofree char *name = serial_of(disk);
    g_autofree char *start = read_attribute(directory, "start");
    g_autofree char *offset = read_attribute(disk, "loop/offset");

    *is_unique = name != NULL;
    if (!name)
        name = attachment_of(disk);
    return g_strdup_printf("%s %s %s", name, start ? start : "0", offset ? offset : "0");
}

struct device_wear device_wear(dev_t device)
{
    g_autofree char *directory = directory_of(device);
    g_autofree char *disk = disk_directory_of(device);
    g_autofree char *boot = read_attribute("/proc/sys/kernel/random", "boot_id");
    g_autofree char *attachment = read_attribute(disk, "diskseq");
    g_autofree char *counters = read_attribute(directory, "stat");
    struct device_wear wear = {0};
    char *at = counters;

    if (!boot || !attachment || !counters)
        return wear;
    wear.era = checksum(checksum(device, boot, strlen(boot)), attachment, strlen(attachment));
    for (int field = 0; field <= SECTORS_DISCARDED; field++) {
        uint64_t value = g_ascii_strtoull(at, &at, 10);

        if (field == SECTORS_WRITTEN || field == SECTORS_DISCARDED)
            wear.sectors += value;
    }
    return wear;
}

char *device_looping(const char *path)
{
    g_autoptr(GDir) devices = g_dir_open("/sys/block", 0, NULL);

    for (const char *name; devices && (name = g_dir_read_name(devices));) {
        g_autofree char *disk = g_build_filename("/sys/block", name, NULL);
        g_autofree char *backing = read_attribute(disk, "loop/backing_file");

        if (g_strcmp0(backing, path) != 0)
            continue;

        g_autofree char *read_only = read_attribute(disk, "ro");

        if (g_strcmp0(read_only, "1") != 0)
            return g_strdup(name);
    }
    return NULL;
}
