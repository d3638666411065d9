#include "nic/pci_check.h"

#include "nic/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    MIB_PER_CORE = 64,
    ETHERNET_CLASS = 0x0200,
};

#define DEVICES "/sys/bus/pci/devices"

/* 0 if there is no such file. */
static unsigned long read_number(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? strtoul(text, NULL, 0) : 0;
}

/* The last part of where a link leads, or NULL. */
static char *read_link(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autofree char *target = g_file_read_link(path, NULL);
    return target ? g_path_get_basename(target) : NULL;
}

static int check_binding(const char *device, const char *directory, struct port_error error)
{
    if (access(directory, F_OK) < 0)
        return port_fail(error, ENODEV, "there is no PCI device %s: 'lspci -D' lists them", device);
    if (read_number(directory, "class") >> 8 != ETHERNET_CLASS)
        return port_fail(error, ENODEV, "%s is not an Ethernet NIC: 'lspci -D' lists them", device);
    g_autofree char *driver = read_link(directory, "driver");
    if (g_strcmp0(driver, "vfio-pci") == 0)
        return 0;
    g_autofree char *group = read_link(directory, "iommu_group");
    return port_fail(error, ENXIO,
                     "%s is bound to %s, and the pci port needs vfio-pci: %srun 'driverctl "
                     "set-override %s vfio-pci', which takes the NIC from the kernel",
                     device, driver ? driver : "no driver",
                     group ? "" : "turn the IOMMU on (intel_iommu=on, and in the firmware), then ",
                     device);
}

static int check_group(const char *device, const char *directory, struct port_error error)
{
    g_autofree char *group = read_link(directory, "iommu_group");
    g_autofree char *unprotected = g_strconcat("/dev/vfio/noiommu-", group, NULL);
    g_autofree char *usual = g_strconcat("/dev/vfio/", group, NULL);
    const char *path = access(unprotected, F_OK) == 0 ? unprotected : usual;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0) {
        close(file);
        return 0;
    }
    if (errno == EBUSY)
        return port_fail(error, EBUSY,
                         "another program has %s, or a device of its IOMMU group: stop that one "
                         "('fuser %s' names it)",
                         device, path);
    return port_fail(error, errno,
                     "cannot open %s for %s (%s): give this user that file, or run as root", path,
                     device, strerror(errno));
}

static int check_locking(unsigned cores, struct port_error error)
{
    struct rlimit limit;
    if (port_is_capable(CAP_IPC_LOCK) ||
        (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur / MIB >= cores * MIB_PER_CORE))
        return 0;
    return port_fail(error, EPERM,
                     "the pci port locks %u MiB of memory: grant CAP_IPC_LOCK, raise 'ulimit -l', "
                     "or run as root",
                     cores * MIB_PER_CORE);
}

static unsigned long free_huge_mebibytes(void)
{
    glob_t sizes = {0};
    glob("/sys/kernel/mm/hugepages/hugepages-*kB", 0, NULL, &sizes);
    unsigned long kibibytes = 0;
    for (size_t i = 0; i < sizes.gl_pathc; i++)
        kibibytes += strtoul(strrchr(sizes.gl_pathv[i], '-') + 1, NULL, 10) *
                     read_number(sizes.gl_pathv[i], "free_hugepages");
    globfree(&sizes);
    return kibibytes / 1024;
}

int pci_explain_memory(unsigned cores, struct port_error error)
{
    unsigned long reserved = read_number("/proc/sys/vm", "nr_hugepages");
    return port_fail(error, ENOMEM,
                     "the pci port cannot get %u MiB of huge pages (%lu MiB are free): run 'sysctl "
                     "-w vm.nr_hugepages=%lu'",
                     cores * MIB_PER_CORE, free_huge_mebibytes(),
                     reserved + cores * MIB_PER_CORE / 2);
}

int pci_check(const char *device, unsigned cores, struct port_error error)
{
    g_autofree char *directory = g_build_filename(DEVICES, device, NULL);
    int result = check_binding(device, directory, error);
    if (result == 0)
        result = check_group(device, directory, error);
    if (result == 0)
        result = check_locking(cores, error);
    if (result == 0 && free_huge_mebibytes() < cores * MIB_PER_CORE)
        result = pci_explain_memory(cores, error);
    return result;
}

int pci_explain_unclaimed(const char *device, struct port_error error)
{
    g_autofree char *directory = g_build_filename(DEVICES, device, NULL);
    return port_fail(error, ENOTSUP,
                     "no driver in Spate took %s, a NIC of type %04lx:%04lx (%s): give it back to "
                     "the kernel, and use the xdp or the udp port",
                     device, read_number(directory, "vendor"), read_number(directory, "device"),
                     runtime_take_error());
}
