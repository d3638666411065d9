"""A made-up machine for deploy/prepare-nic, which must never see the real one.

Its interfaces and routes are those of a namespace. All else of /sys, /proc/irq and /run is files.
"""

import os
from pathlib import Path

from support.site import Command

PREPARE_NIC = Path(__file__).parents[3] / "deploy" / "prepare-nic"
CPUS = "sys/devices/system/cpu"
HUGE_PAGES = "hugepages/hugepages-2048kB/nr_hugepages"

ENTER = """set -e
    cd "$0"
    mount --bind /sys/devices/virtual/net sys/class/net
    for stacked in $(ls stacked); do mount --bind stacked/$stacked sys/class/net/$stacked; done
    mount --bind irq /proc/irq
    mount --rbind sys /sys
    mount --no-mtab --bind run /run
    PATH="$0/bin:$PATH" exec "$@"
"""
ETHTOOL = """#!/bin/sh
    queues=$(dirname "$0")/../queues
    [ "$1" = -l ] && printf 'Combined:\\t8\\nCombined:\\t%s\\n' $(cat $queues) || echo $4 >$queues
"""


class MockMachine:
    """Four CPUs, and the interfaces eth0 and eth1 on PCI devices. eth0 is up, and eth1 is down."""

    def __init__(self, lab):
        self.namespace = lab.namespace()
        self.root = lab.directory("machine")
        for folder in ("run", "stacked", "sys/class/net"):
            (self.root / folder).mkdir(parents=True)
        for name, text in (("ethtool", ETHTOOL), ("modprobe", "#!/bin/sh\nexit 1")):
            self.write(f"bin/{name}", text).chmod(0o755)
        self.write("queues", 8)
        self.write(f"sys/kernel/mm/{HUGE_PAGES}", 0)
        self.write(f"sys/devices/system/node/node1/{HUGE_PAGES}", 10)
        self.write(f"{CPUS}/online", "0-3")
        self.write(f"{CPUS}/cpu2/cpufreq/scaling_available_governors", "performance powersave")
        self.write(f"{CPUS}/cpu2/cpufreq/scaling_governor", "powersave")
        self.link(f"{CPUS}/cpu2/node1", "sys/devices/system/node/node1")
        for interrupt, cpus in ((10, "0-3"), (11, "3"), (12, "0-1")):
            self.write(f"irq/{interrupt}/smp_affinity_list", cpus)
        for file in ("ice/bind", "ice/unbind", "vfio-pci/bind", "vfio-pci/unbind"):
            self.write(f"sys/bus/pci/drivers/{file}", "")
        self.add_nic("eth0", "0000:3a:00.0", 7)
        self.add_nic("eth1", "0000:3b:00.0", 8)
        self.ip("link set eth0 up", "link set eth0-far up")

    def write(self, name, value):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
        return path

    def read(self, name):
        return (self.root / name).read_text().strip()

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(self.root / target)

    def ip(self, *lines):
        self.namespace.run("ip", "-batch", "-", stdin="\n".join(lines) + "\n")

    def add_nic(self, name, address, group):
        device = f"sys/bus/pci/devices/{address}"
        self.ip(f"link add {name} type veth peer name {name}-far")
        self.write(f"{device}/class", "0x020000")
        self.write(f"{device}/driver_override", "(null)")
        (self.root / device / "net" / name).mkdir(parents=True)
        self.link(f"{device}/driver", "sys/bus/pci/drivers/ice")
        self.link(f"{device}/iommu_group", f"sys/kernel/iommu_groups/{group}")
        self.link(f"sys/kernel/iommu_groups/{group}/devices/{address}", device)

    def stack(self, upper, lower):
        """What /sys shows of a bond or a VLAN, for which not every kernel has the module."""
        self.ip(f"link add {upper} up type veth peer name {upper}-far")
        self.link(f"stacked/{upper}/lower_{lower}", f"sys/class/net/{lower}")

    def state(self):
        files = {str(Path(folder, name).relative_to(self.root)): Path(folder, name).read_text()
                 for folder, _, names in os.walk(self.root) for name in names
                 if not Path(folder, name).is_symlink()}
        return files | {name: self.namespace.run("cat", f"/sys/class/net/{name}/mtu",
                                                 f"/sys/class/net/{name}/flags")
                        for name in ("eth0", "eth1")}

    def prepare_nic(self, *arguments, code=0):
        return Command(self.namespace.command("sh", "-c", ENTER, self.root, PREPARE_NIC,
                                              *arguments)).finish(code)
