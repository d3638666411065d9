"""deploy/prepare-nic, on a mock machine."""

import shutil

import pytest

from support.control import assert_one_line
from support.mock_machine import CPUS, HUGE_PAGES, MockMachine
from support.runbooks import read_runbooks

pytestmark = [pytest.mark.root, pytest.mark.once]

SPARE = "0000:3b:00.0"
DEVICE = f"sys/bus/pci/devices/{SPARE}"
DRIVERS = "sys/bus/pci/drivers"


@pytest.fixture
def machine(lab):
    return MockMachine(lab)


def changes(before, after):
    return {name: text.strip() for name, text in after.items()
            if text != before.get(name) and not name.startswith("run/")}


def assert_refused(machine, words, *requests, code=1):
    before = machine.state()
    for request in requests:
        assert_one_line(machine.prepare_nic(*request.split(" "), code=code), words)
    assert machine.state() == before


def test_xdp_and_cores_from_the_dry_run_to_the_undo(machine):
    request = ["xdp:eth1", "--cores", "2-3", "--mtu=3000"]
    before = machine.state()
    plan = machine.prepare_nic("--dry-run", *request).stdout
    assert machine.state() == before

    done = machine.prepare_nic(*request).stdout
    assert plan == done + "# This was a dry run: nothing has changed\n"
    assert done.endswith(": --nic xdp:eth1 --cores 2,3\n")
    prepared = machine.state()
    assert changes(before, prepared) == {
        "eth1": "3000\n0x1003",
        "queues": "2",
        f"sys/devices/system/node/node1/{HUGE_PAGES}": "138",
        f"{CPUS}/cpu2/cpufreq/scaling_governor": "performance",
        "irq/10/smp_affinity_list": "0,1",
        "irq/11/smp_affinity_list": "0,1",
    }

    assert "prepared already" in machine.prepare_nic(*request).stdout
    assert "ip link set dev eth1 down" in machine.prepare_nic("--undo", "--dry-run").stdout
    assert machine.state() == prepared
    assert_refused(machine, "--undo that first", "xdp:eth1")
    machine.ip("route add default dev eth1")
    assert_refused(machine, "eth1 holds a default route", "--undo")
    machine.ip("route delete default")

    machine.prepare_nic("--undo")
    assert machine.state() == before
    assert "Nothing is prepared" in machine.prepare_nic("--undo").stdout


def test_pci_goes_to_vfio_and_back(machine):
    machine.ip("route add default dev eth0")
    before = machine.state()
    assert f"--nic pci:{SPARE},ip=" in machine.prepare_nic("pci:eth1").stdout
    assert changes(before, machine.state()) == {
        f"sys/kernel/mm/{HUGE_PAGES}": "32",
        f"{DRIVERS}/ice/unbind": SPARE,
        f"{DEVICE}/driver_override": "vfio-pci",
        f"{DRIVERS}/vfio-pci/bind": SPARE,
    }
    assert "prepared already" in machine.prepare_nic("pci:3B:00.0").stdout

    before = machine.state()
    assert machine.prepare_nic("--undo").stdout.splitlines()[:3] == [
        f"echo '{SPARE}' >/{DRIVERS}/vfio-pci/unbind",
        f"echo '' >/{DEVICE}/driver_override",
        f"echo '{SPARE}' >/{DRIVERS}/ice/bind"]
    assert changes(before, machine.state()) == {
        f"sys/kernel/mm/{HUGE_PAGES}": "0",
        f"{DRIVERS}/vfio-pci/unbind": SPARE,
        f"{DEVICE}/driver_override": "",
        f"{DRIVERS}/ice/bind": SPARE,
    }


def test_a_step_that_fails_puts_back_those_before_it(machine):
    machine.link(f"{DRIVERS}/vfio-pci/bind", "nowhere/bind")
    assert "has been put back" in machine.prepare_nic(f"pci:{SPARE}", code=1).stderr
    assert machine.read(f"{DRIVERS}/ice/bind") == SPARE
    assert machine.read(f"sys/kernel/mm/{HUGE_PAGES}") == "0"
    assert "Nothing is prepared" in machine.prepare_nic("--undo").stdout


def test_no_kind_of_default_route_loses_its_interface(machine):
    machine.ip("address add 192.0.2.2/24 dev eth0", "address add 2001:db8::2/64 dev eth0 nodad",
               "nexthop add id 1 dev eth0", "nexthop add id 2 group 1,5")
    machine.namespace.run("tee", "/proc/sys/net/ipv4/nexthop_compat_mode", stdin="0")
    for route in ("default via 192.0.2.1", "::/0 via 2001:db8::1", "default dev eth0 table 9",
                  "default nexthop dev lo nexthop via 192.0.2.1", "default nhid 2",
                  "128.0.0.0/1 dev eth0"):
        machine.ip(f"route add {route}")
        assert_refused(machine, "eth0 holds a default route", "xdp:eth0 --mtu 1400", "pci:3a:00.0")
        machine.ip(f"route delete {route}")
    machine.prepare_nic("xdp:eth0")


def test_what_is_beneath_a_default_route_is_spared(machine):
    machine.ip("link add br0 up type bridge", "link set eth0 master br0")
    machine.stack("bond0", "eth1")
    machine.stack("bond0.7", "bond0")
    machine.ip("route add default dev br0", "route add ::/0 dev bond0.7")
    assert_refused(machine, "eth0 is beneath br0, which holds", "xdp:eth0", "pci:eth0")
    assert_refused(machine, "eth1 is beneath bond0.7, which holds", "xdp:eth1", f"pci:{SPARE}")

    machine.ip("route delete default")
    assert_refused(machine, "br0", "xdp:eth0", "pci:eth0")


def test_a_device_that_others_may_depend_on_is_refused(machine):
    assert_refused(machine, "eth0 is up", "pci:eth0")
    machine.link("sys/kernel/iommu_groups/8/devices/0000:3a:00.0",
                 "sys/bus/pci/devices/0000:3a:00.0")
    assert_refused(machine, "shares its IOMMU group with 0000:3a:00.0", "pci:eth1")
    (machine.root / DEVICE / "iommu_group").unlink()
    assert_refused(machine, "the IOMMU is off", "pci:eth1")
    machine.write(f"{DEVICE}/virtfn0", "")
    assert_refused(machine, "virtual functions", "pci:eth1")
    shutil.rmtree(machine.root / DEVICE / "net")
    assert_refused(machine, "another network namespace", f"pci:{SPARE}")
    machine.write(f"{DEVICE}/class", "0x010802")
    assert_refused(machine, "not an Ethernet NIC", f"pci:{SPARE}", "xdp:lo")


def test_bad_requests_change_nothing(machine):
    assert_refused(machine, "see --help", "eth1", "--dry-run", "xdp:eth1 --cores 3-2",
                   "xdp:eth1 --cores", "xdp:eth1 --mtu 9000", "pci:eth1 --mtu 1500",
                   "--undo xdp:eth1", "xdp:eth1 xdp:eth0", code=2)
    assert_refused(machine, "there is no", "xdp:eth9", "xdp:a\nb", "pci:00:09.0")
    assert_refused(machine, "CPU 4 is not", "xdp:eth1 --cores 3,4")
    assert_refused(machine, "leaves no CPU", "xdp:eth1 --cores 0-3")


def test_the_commands_in_the_manual(machine):
    lines = [line.split() for steps in read_runbooks("appliance.md").values() for step in steps
             for _, line in step if line.startswith("spate-prepare-nic")]
    assert lines
    for _, *arguments in lines:
        machine.prepare_nic(*arguments)
        machine.prepare_nic("--undo")
