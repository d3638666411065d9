"""The pci port in QEMU, talking to a udp site. `deploy/bootstrap pci` runs this alone."""

import contextlib
import itertools
import os
import re
import socket

import pytest

from support import trees
from support.guest import VIRTIO, Guest, GuestSite, skip_unless_possible
from support.replication import Replication
from support.site import is_sanitized, link
from support.system import KIB, NOBODY, run, until

pytestmark = pytest.mark.root
# The emulated processor runs the plain build only. A skip would say that the machine lacks a part.
__test__ = not is_sanitized()

LARGE = 600 * KIB + 1
ARP = 0x0806
DIGESTS = "cd {} && find . -name .spate -prune -o -type f -exec md5sum {{}} + | sort"


def pinned(cpus):
    return ["--cores", ",".join(map(str, cpus))] if cpus else []


class Bench:
    """berlin in the guest, on the pci port, and tokyo outside it, on udp."""

    def __init__(self, lab, guest):
        self.lab = lab
        self.guest = guest
        self._rounds = itertools.count()

    def start(self, nic_options, *, host, cores=0):
        """tokyo is at `host`. berlin shakes hands through its kernel, in the same family."""
        own = self.guest.management.own.host_of(6 if ":" in host else 4)
        name = f"-{next(self._rounds)}"
        self.tokyo = self.lab.site("tokyo", namespace=self.guest.namespace, host=host,
                                   options=pinned(sorted(os.sched_getaffinity(0))[:cores]))
        self.berlin = GuestSite(self.guest, "berlin", self.lab.directory(f"berlin{name}"), 7400,
                                host=own,
                                options=["--nic", f"pci:{nic_options}", *pinned(range(cores))])
        self.berlin.start()
        link(self.berlin, self.tokyo)
        inner, outer = self.berlin.home.parent, self.lab.directory(f"trees{name}")
        self.guest.shell(f"mkdir {inner}/source {inner}/replica")
        run("mkdir", outer / "source", outer / "replica")
        self.inward = Replication(self.tokyo, self.berlin, outer / "source", inner / "replica",
                                  "in")
        self.outward = Replication(self.berlin, self.tokyo, inner / "source", outer / "replica",
                                   "out")
        self.inward.start()
        self.outward.start()

    def add_peer(self, name, host):
        """berlin dials it."""
        site = self.lab.site(name, namespace=self.guest.namespace, host=host)
        site.trust(self.berlin)
        self.berlin.trust(site, site.address())
        return site

    def copy_both_ways(self):
        name = next(self._rounds)
        for size in (1, 3 * KIB, LARGE):
            trees.write(self.inward.source / f"{name}-{size}", size)
        self.guest.shell(f"""for size in 1 {3 * KIB} {LARGE}; do
            head -c $size /dev/urandom >{self.outward.source}/{name}-$size; done""")
        self.inward.wait()
        self.outward.wait()
        for inner, outer in ((self.inward.replica, self.inward.source),
                             (self.outward.source, self.outward.replica)):
            digests = self.guest.shell(DIGESTS.format(inner)).stdout
            assert f"{name}-{LARGE}" in digests
            assert digests == run("env", "LC_ALL=C", "sh", "-c", DIGESTS.format(outer))
        counts = self.guest.shell("cat /proc/net/snmp /proc/net/snmp6").stdout
        assert re.search(r"^Udp: 0 0 0 0 ", counts, re.MULTILINE), "the kernel carried datagrams"
        assert re.search(r"^Udp6OutDatagrams\s+0$", counts, re.MULTILINE)

    def answers_ping(self, host, size=56):
        return "1 packets received" in self.guest.namespace.run(
            "sh", "-c", f"busybox ping -c 1 -W 1 -s {size} {host} || true")

    def until_ping(self, host, size=56):
        """The kernel has to ask for the address first."""
        self.guest.namespace.ip("neighbour", "flush", "to", host)
        until(lambda: self.answers_ping(host, size), f"{host} to answer ping")

    def stop(self):
        self.berlin.stop()
        self.tokyo.stop()


def refusal(guest, address, before=""):
    return guest.shell(f"{before} spated --home /tmp/refused-$$ --site berlin "
                       f"--nic pci:{address},ip=10.77.1.2/24", 1).stdout


def follow_the_advice_of_each_refusal(guest):
    address = guest.virtio.address
    assert "no PCI device 0000:00:1e.0: 'lspci -D'" in refusal(guest, "00:1e.0")
    assert "not an Ethernet NIC" in refusal(guest, "00:00.0")
    assert re.search(f"bound to virtio-pci.*driverctl set-override {address} vfio-pci",
                     refusal(guest, address))
    guest.bind(guest.virtio)

    guest.shell(f"mkdir /etc; echo nobody:x:{NOBODY}:{NOBODY}::/:/bin/sh >/etc/passwd")
    as_nobody = "su nobody -c 'exec \"$0\" \"$@\"' --"
    assert "give this user that file" in refusal(guest, address, as_nobody)
    guest.shell("chown nobody /dev/vfio/[0-9]*")
    assert "grant CAP_IPC_LOCK" in refusal(guest, address, as_nobody)

    assert "sysctl -w vm.nr_hugepages=32'" in refusal(guest, address)
    guest.reserve_huge_pages(32)
    guest.bind(guest.unknown)
    assert re.search("no driver in Spate took .* 10ec:8139 .* use the xdp",
                     refusal(guest, guest.unknown.address))


def pull_the_cable_until_the_port_announces_itself(bench, nic):
    own = socket.inet_aton(nic.own.host)
    with bench.guest.namespace.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap:
        tap.bind((nic.name, ARP))
        tap.settimeout(2)

        def pull():
            bench.guest.set_link(nic, "off")
            assert not bench.answers_ping(nic.own.host)
            bench.guest.set_link(nic, "on")
            with contextlib.suppress(TimeoutError):
                while arp := tap.recv(64):
                    if arp[14:18] == arp[24:28] == own:
                        return True
            return False

        until(pull, "an announcement")


def replicate_on_one_core(bench, nic):
    nic.tap.set_mtu(9000)
    bench.start(f"{nic.address},ip={nic.own.host}/24", host=nic.tap.host)
    lima = bench.add_peer("lima", bench.guest.management.tap.host)
    bench.until_ping(nic.own.host, 8972)
    pull_the_cable_until_the_port_announces_itself(bench, nic)
    bench.copy_both_ways()
    findings = bench.berlin.spate("doctor", code=None).stdout
    for check in ("nic", "iommu", "huge-pages"):
        assert re.search(f"^ok +{check} ", findings, re.MULTILINE), findings
    assert "another program has" in refusal(bench.guest, nic.address)
    assert re.search(r"^ *\d+:(?! +0 +0 ).*vfio-msix\[1\]",
                     bench.guest.shell("cat /proc/interrupts").stdout, re.MULTILINE), \
        "no receive interrupt came"
    until(lambda: "gateway=" in (bench.berlin.peer("lima")["reason"] or ""),
          "advice on a peer that the NIC has no route to")
    lima.stop()
    bench.berlin.kill()
    bench.tokyo.stop()


def replicate_on_two_cores_through_a_gateway(bench, nic, version):
    bench.guest.bind(nic)
    host, prefix = nic.own.host_of(version), 24 if version == 4 else 64
    bench.start(f"{nic.address},ip={host}/{prefix},gateway={nic.tap.host_of(version)}",
                host=bench.guest.management.tap.host_of(version), cores=2)
    bench.copy_both_ways()
    connections = bench.tokyo.peer("berlin")["connections"]
    assert len(connections) == min(2, len(os.sched_getaffinity(0)))
    assert all(each["received_bytes"] > 0 for each in connections)
    bench.until_ping(host)
    bench.stop()


def test_the_pci_port_from_the_first_refusal_to_two_cores(lab):
    """It is one test because booting takes as long as any of its steps."""
    skip_unless_possible()
    with contextlib.closing(Guest(lab, virtio=[VIRTIO, 2], intel=["e1000"],
                                  unknown=["rtl8139"])) as guest:
        bench = Bench(lab, guest)
        follow_the_advice_of_each_refusal(guest)
        replicate_on_one_core(bench, guest.virtio)
        guest.reserve_huge_pages(64)
        replicate_on_two_cores_through_a_gateway(bench, guest.virtio, 6)
        # This one has a single queue for both cores, and no receive interrupts.
        replicate_on_two_cores_through_a_gateway(bench, guest.intel, 4)

        # Huge pages are to be had only in here.
        before = guest.free_huge_pages()
        GuestSite(guest, "paris", lab.directory("paris"), 7400,
                  options=["--nic", "memif:/tmp/memif"]).start()
        assert guest.free_huge_pages() < before
