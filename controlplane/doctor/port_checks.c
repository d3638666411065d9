#include "controlplane/doctor/port_checks.h"

#include "controlplane/base/checkup/machine.h"
#include "controlplane/base/units.h"
#include "controlplane/doctor/interface.h"
#include "nic/pci_spec.h"

#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

#define HUGE_PAGES "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define PCI_DEVICES "/sys/bus/pci/devices/"
#define OPTIONS_FIX "editor /etc/default/spate && systemctl restart spated"

enum {
    HUGE_PAGE = 2 << 20
};

static void check_buffers(const struct chart *chart)
{
    struct socket_buffers granted = dataplane_socket_buffers(chart->patient->wiring.dataplane);

    if (chart_port(chart, "udp"))
        check_socket_buffers(chart->list, &granted);
    else
        checklist_add((struct topic){chart->list, "buffers", NULL}, GRADE_SKIPPED,
                      "this port's datagrams bypass the kernel's sockets");
}

static bool has_transparent_huge_pages(void)
{
    g_autofree char *modes = NULL;

    return g_file_get_contents("/sys/kernel/mm/transparent_hugepage/enabled", &modes, NULL, NULL) &&
           !strstr(modes, "[never]");
}

static void check_huge_pages(const struct chart *chart)
{
    const struct topic topic = {chart->list, "huge-pages", NULL};
    const struct daemon_options *options = chart->patient->options;
    int64_t reserved = MAX(kernel_number(HUGE_PAGES "nr_hugepages"), 0);
    int64_t unused = MAX(kernel_number(HUGE_PAGES "free_hugepages"), 0);
    int64_t wanted = (int64_t)(options->memory / 2 / HUGE_PAGE);
    g_autofree char *counts = g_strdup_printf("%s reserved, %s of that free",
                                              units_size((double)reserved * HUGE_PAGE).text,
                                              units_size((double)unused * HUGE_PAGE).text);

    if (options->cpu_count == 0 && !chart_port(chart, "pci:")) {
        checklist_add(topic, GRADE_SKIPPED, "only --cores and the pci port need them");
    } else if (options->cpu_count == 0 || unused > 0) {
        checklist_add(topic, GRADE_OK, "%s", counts);
    } else if (has_transparent_huge_pages()) {
        checklist_add(topic, GRADE_OK, "%s; further buffers take transparent ones", counts);
    } else {
        json_t *finding = checklist_add(
            topic, GRADE_WARNING,
            "%s, and transparent ones are off, so further buffers take small pages", counts);

        checklist_fix_sysctl(finding, "vm.nr_hugepages", (uint64_t)(reserved + wanted));
        checklist_fix_restart(finding);
    }
}

static void check_xdp_interface(struct topic topic, const char *name)
{
    g_autofree char *word = shell_word(name);
    struct interface interface;

    if (!interface_describe(name, &interface))
        checklist_fix_restart(
            checklist_add(topic, GRADE_FAILURE, "%s is gone; bring it back, and restart", word));
    else if (!interface.is_up)
        checklist_fix(checklist_add(topic, GRADE_FAILURE, "%s is down", word), NULL,
                      "ip link set dev %s up", word);
    else if (!interface.has_carrier)
        checklist_fix(checklist_add(topic, GRADE_FAILURE,
                                    "%s has no carrier; check its cable and switch", word),
                      NULL, "ethtool %s", word);
    else
        checklist_add(topic, GRADE_OK, "%s is up, with an MTU of %u", word, interface.mtu);
}

/* The last part of where one of a PCI device's links leads, or NULL. */
static char *link_of_device(const char *device, const char *name)
{
    g_autofree char *path = g_build_filename(PCI_DEVICES, device, name, NULL);
    g_autofree char *target = g_file_read_link(path, NULL);

    return target ? g_path_get_basename(target) : NULL;
}

static void check_pci_device(json_t *list, const char *device)
{
    const struct topic nic = {list, "nic", NULL};
    const struct topic iommu = {list, "iommu", NULL};
    g_autofree char *driver = link_of_device(device, "driver");
    g_autofree char *group = link_of_device(device, "iommu_group");
    g_autofree char *unprotected = g_strconcat("/dev/vfio/noiommu-", group, NULL);

    if (g_strcmp0(driver, "vfio-pci") == 0) {
        checklist_add(nic, GRADE_OK, "%s is bound to vfio-pci", device);
    } else {
        json_t *finding = checklist_add(nic, GRADE_FAILURE, "%s is bound to %s, not to vfio-pci",
                                        device, driver ? driver : "no driver");

        checklist_fix(finding, NULL, "spate-prepare-nic %s", device);
        checklist_fix_restart(finding);
    }
    if (group && access(unprotected, F_OK) != 0)
        checklist_add(iommu, GRADE_OK, "%s is confined to group %s", device, group);
    else
        checklist_fix(checklist_add(iommu, GRADE_WARNING,
                                    "off, so a fault of the NIC can overwrite any memory; turn it "
                                    "on in the firmware too, and reboot"),
                      NULL,
                      "echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX intel_iommu=on iommu=pt\"' "
                      ">/etc/default/grub.d/iommu.cfg && update-grub");
}

/* Returns the NIC's NUMA node, or -1. */
static int64_t check_nic(const struct chart *chart)
{
    const struct topic topic = {chart->list, "nic", NULL};
    const char *interface = chart_port(chart, "xdp:");
    const char *pci = chart_port(chart, "pci:");
    char fault[256];
    struct pci_spec spec;

    if (pci && pci_spec_parse(pci, &spec, (struct port_error){fault, sizeof(fault)}) == 0) {
        check_pci_device(chart->list, spec.device);
        return kernel_number(PCI_DEVICES "%s/numa_node", spec.device);
    }
    if (interface)
        check_xdp_interface(topic, interface);
    else
        checklist_add(topic, GRADE_SKIPPED, "this port takes no NIC of its own");
    checklist_add((struct topic){chart->list, "iommu", NULL}, GRADE_SKIPPED,
                  "only the pci port needs it");
    return interface ? kernel_number("/sys/class/net/%s/device/numa_node", interface) : -1;
}

/* The daemon keeps its other threads off the cores, unless no CPU would be left. */
static bool shares_cores(const struct daemon_options *options)
{
    cpu_set_t own;

    return sched_getaffinity(0, sizeof(own), &own) == 0 && CPU_ISSET(options->cpus[0], &own);
}

static bool are_on_node(const struct daemon_options *options, int64_t node)
{
    for (unsigned i = 0; i < options->cpu_count; i++) {
        g_autofree char *path =
            g_strdup_printf("/sys/devices/system/cpu/cpu%u/node%" PRId64, options->cpus[i], node);

        if (access(path, F_OK) != 0)
            return false;
    }
    return true;
}

static void check_cores(const struct chart *chart, int64_t node)
{
    const struct topic topic = {chart->list, "cores", NULL};
    const struct daemon_options *options = chart->patient->options;

    if (options->cpu_count == 0) {
        checklist_add(topic, GRADE_SKIPPED, "none are dedicated");
    } else if (shares_cores(options)) {
        checklist_fix(checklist_add(topic, GRADE_WARNING,
                                    "--cores leaves no CPU for the stores' work; name fewer"),
                      NULL, OPTIONS_FIX);
    } else if (node >= 0 && !are_on_node(options, node)) {
        json_t *finding = checklist_add(
            topic, GRADE_WARNING, "not all of --cores are on the NIC's NUMA node; name CPUs of it");

        checklist_fix(finding, NULL, "cat /sys/devices/system/node/node%" PRId64 "/cpulist", node);
        checklist_fix(finding, NULL, OPTIONS_FIX);
    } else {
        checklist_add(topic, GRADE_OK, "%u dedicated", options->cpu_count);
    }
}

void check_port(const struct chart *chart)
{
    check_buffers(chart);
    check_huge_pages(chart);
    check_cores(chart, check_nic(chart));
}
