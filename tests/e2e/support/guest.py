"""A virtual machine with an IOMMU and NICs to spare, whose cables end in a namespace."""

import json
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.network import End
from support.site import BUILD, Site, launch
from support.system import DEADLINE, run, until

QEMU = "qemu-system-x86_64"
KERNEL = Path(__file__).parents[3] / "build" / "guest"
VIRTIO = "virtio-net-pci,disable-legacy=on,iommu_platform=on"
SHELL_PORT = 23

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /proc /sys /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
mkdir -p /lib/modules
mv /modules /lib/modules/$(uname -r)
depmod
modprobe -a virtio_pci virtio_net vfio_iommu_type1 vfio-pci
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip address add {own.host}/24 dev eth0
ip address add {own.host6}/64 dev eth0
ip link set lo up
ip link set eth0 up
ip route add default via {tap.host}
ip -6 route add default via {tap.host6}
exec nc -ll -p {port} -e /bin/sh
"""


def skip_unless_possible():
    if not (shutil.which(QEMU) and shutil.which("busybox") and (KERNEL / "vmlinuz").exists()):
        pytest.skip("needs QEMU, busybox and a kernel: run deploy/bootstrap pci")
    if not Path("/dev/net/tun").exists():
        pytest.skip("needs /dev/net/tun")


class Nic:
    """A NIC of the guest at `address`. `own` has hosts for it, and `tap` is its cable's far end."""

    def __init__(self, namespace, number, model, queues=1):
        self.address = f"0000:00:{number + 2:02x}.0"
        self.tap, self.own = End(namespace, number, 1), End(None, number, 2)
        self.name = self.tap.interface
        namespace.ip("tuntap", "add", self.name, "mode", "tap", *["multi_queue"][:queues - 1])
        self.tap.bring_up()
        backend = f"tap,id={self.name},ifname={self.name},script=no,downscript=no,vhost=off"
        device = f"{model},netdev={self.name},addr={number + 2},romfile="
        if queues > 1:
            backend += f",queues={queues}"
            device += f",mq=on,vectors={2 * queues + 2}"
        self.options = ["-netdev", backend, "-device", device]


class Guest:
    """The processor is emulated: nested KVM can be there and yet too slow to boot."""

    def __init__(self, lab, **nics):
        """Each of `nics` is a QEMU model and a count of queues, and becomes an attribute."""
        self.namespace = lab.namespace()
        self.management = Nic(self.namespace, 0, VIRTIO)
        options = self.management.options[:]
        for number, (name, kind) in enumerate(nics.items(), 1):
            setattr(self, name, Nic(self.namespace, number, *kind))
            options += getattr(self, name).options
        self._folder = lab.directory("guest")
        self._console = self._folder / "console"
        with self._console.open("wb") as console:
            self._process = launch(self.namespace.command(
                QEMU, "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
                "-machine", "q35,accel=tcg", "-cpu", "Westmere", "-smp", 2, "-m", 768,
                "-device", "intel-iommu,intremap=on", *options,
                "-monitor", f"unix:{self._folder}/monitor,server=on,wait=off",
                "-kernel", KERNEL / "vmlinuz", "-initrd", self._pack(),
                "-append", "console=ttyS0 quiet panic=-1 intel_iommu=on mitigations=off "
                "no_timer_check cryptomgr.notests"), stdout=console, stderr=console)

    def _pack(self):
        root = self._folder / "root"
        programs = [BUILD / "spated", BUILD / "spate", shutil.which("busybox")]
        listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
        places = {path: path[1:] for path in re.findall(r"(/\S+) \(0x", listing)}
        places |= {path: f"bin/{Path(path).name}" for path in programs}
        places |= {path: f"modules/{path.name}" for path in KERNEL.glob("*.ko")}
        for path, place in places.items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / place)
        (root / "init").write_text(INIT.format(own=self.management.own, tap=self.management.tap,
                                               port=SHELL_PORT))
        (root / "init").chmod(0o755)
        run("sh", "-c", 'cd "$0" && find . | busybox cpio -o -H newc >../initrd', root)
        return self._folder / "initrd"

    def _connect(self, patience):
        assert self._process.poll() is None, self._console.read_text(errors="replace")
        shell = self.namespace.socket()
        shell.settimeout(patience)
        if shell.connect_ex((self.management.own.host, SHELL_PORT)) == 0:
            return shell
        shell.close()
        return None

    def shell(self, script, code=0):
        """Runs it in the guest, once that has booted. With `code` None it may fail."""
        with until(lambda: self._connect(1), "the guest's shell") as shell:
            shell.settimeout(DEADLINE)
            shell.sendall(f'({script}\n) </dev/null 2>&1; echo " $?"; exit\n'.encode())
            with shell.makefile() as answer:
                output, _, status = answer.read().rpartition(" ")
        assert code in (None, int(status)), f"{script} ended with {status}: {output}"
        return subprocess.CompletedProcess(script, int(status), output, output)

    def bind(self, nic):
        """Gives the NIC to vfio-pci."""
        self.shell(f"""cd /sys/bus/pci/devices/{nic.address}
            echo vfio-pci >driver_override
            [ ! -e driver ] || echo {nic.address} >driver/unbind
            echo {nic.address} >/sys/bus/pci/drivers_probe""")

    def reserve_huge_pages(self, count):
        self.shell(f"sysctl -w vm.nr_hugepages={count}")

    def free_huge_pages(self):
        return int(self.shell("grep HugePages_Free /proc/meminfo").stdout.split()[1])

    def set_link(self, nic, state):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(DEADLINE)
            monitor.connect(f"{self._folder}/monitor")
            monitor.sendall(f"set_link {nic.name} {state}\n".encode())
            heard = b""
            while heard.count(b"(qemu)") < 2:
                heard += monitor.recv(4096) or pytest.fail("QEMU has ended")

    def close(self):
        self._process.kill()
        self._process.wait()
        print(self._console.read_text(errors="replace"))  # shown if the test has failed


class GuestSite(Site):
    """A daemon in the guest. Its paths are the guest's, and it ends with the guest."""

    def __init__(self, guest, name, folder, port, **options):
        super().__init__(name, folder, port, **options)
        self._guest = guest
        self._program = "spated"
        self.pid = None

    def start(self):
        """It waits in the guest, where each look from outside would cost a shell."""
        command, log = shlex.join(map(str, self.command_line())), self._log
        self.pid = int(self._guest.shell(f"""mkdir -p {log.parent}; rm -f {log}.*; : >{log}
            ({command} & echo $! >{log}.pid; wait $!; echo $? >{log}.code) >>{log} 2>&1 &
            until [ -s {log}.pid ] && grep -q 'is ready' {log}; do
                [ ! -e {log}.code ] || {{ cat {log}; exit 1; }}
                sleep 0.5
            done
            cat {log}.pid""").stdout)

    def _end(self, signal_number, expected_code):
        pid, self.pid = self.pid, None
        code = int(self._guest.shell(f"""kill -{signal_number.value} {pid}
            until [ -s {self._log}.code ]; do sleep 0.2; done
            cat {self._log}.code""").stdout)
        assert code == (128 - expected_code if expected_code else 0), self.log()

    def log(self, errors=None):
        return self._guest.shell(f"cat {self._log}", None).stdout

    def _call(self, method):
        return json.loads(self.spate("--json", method).stdout)

    def routine(self, *arguments):
        return self.spate(*arguments)

    def spate(self, *arguments, code=0):
        return self._guest.shell(shlex.join(map(str, ["spate", "--home", self.home, *arguments])),
                                 code)
