"""Runs the commands of docs/runbooks.md for a volume, with QEMU writing between the steps."""

import pytest

from support.runbooks import read_runbooks, type_line
from support.site import link
from support.system import MIB
from support.volumes import BLOCK, SIZE, Volume, assert_same, make_image, read_at

RUNBOOKS = read_runbooks("runbooks.md", under="A VM's disk")


class Operator:
    def __init__(self, lab):
        self.folder = lab.directory("work")
        self.data, self.srv = lab.directory("data"), lab.directory("srv")
        self.berlin = Volume(lab.site("berlin"), self.data / "vm.raw", "vm")
        self.tokyo = Volume(lab.site("tokyo"), self.srv / "vm.raw", "vm")
        make_image(self.berlin.path, SIZE, (4 * MIB, MIB))
        link(self.berlin.site, self.tokyo.site)

    def type(self, site, line, code=0):
        return type_line(site, self.folder, line, {
            "/data/vm": self.data / "vm", "/srv/vm": self.srv / "vm",
            "/run/spate": site.home, "--size 64G": f"--size {SIZE}"}, code)

    def follow(self, heading, steps=slice(None)):
        return "".join(self.type(getattr(self, site).site, line)
                       for step in RUNBOOKS[heading][steps] for site, line in step)

    def run_vm(self, volume, block, code=0):
        """The guest stays paused. The monitor fills a block with its number, through the drive."""
        [[(_, qemu)]] = RUNBOOKS["Starting the VM"]
        work = (f'qemu-io virtio0 "write -P {block} {block * BLOCK} {BLOCK}"\\n'
                "qemu-io virtio0 flush\\nquit\\n")
        self.type(volume.site, f"printf '{work}' | {qemu} -S -nodefaults -display none -m 16 "
                  "-monitor stdio", code)

    def assert_both_hold(self, *blocks):
        assert_same(self.berlin.path, self.tokyo.path)
        assert written_blocks(self.berlin.path) == list(blocks)


def written_blocks(image):
    return [block for block in range(1, 10)
            if read_at(image, block * BLOCK, BLOCK) == bytes([block]) * BLOCK]


def wipe(folder):
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture
def operator(lab):
    operator = Operator(lab)
    assert operator.follow("Setting up", slice(1)) == ""
    operator.run_vm(operator.berlin, 1)
    assert "dormant" in operator.follow("Setting up", slice(1, 2))
    return operator


def test_every_runbook_is_tested():
    assert list(RUNBOOKS) == ["Setting up", "Starting the VM", "Planned failover",
                              "Forced failover", "When the old primary returns", "After a split",
                              "Failing back", "Failing back to a new disk",
                              "Replacing a replica's disk"]


def test_a_planned_failover_and_back_and_a_new_disk(operator):
    assert "Volume vm is the primary" in operator.follow("Planned failover")
    operator.run_vm(operator.berlin, 2, code=1)
    operator.run_vm(operator.tokyo, 3)
    assert "8.0 MiB compared; equal" in operator.follow("Failing back")
    operator.assert_both_hold(1, 3)

    wipe(operator.srv)
    operator.follow("Replacing a replica's disk")
    operator.run_vm(operator.berlin, 4)
    operator.assert_both_hold(1, 3, 4)


def test_a_forced_failover_loses_no_flushed_write(operator):
    operator.run_vm(operator.berlin, 2)
    operator.berlin.site.kill()
    assert "forced" in operator.follow("Forced failover")
    operator.run_vm(operator.tokyo, 3)

    operator.berlin.site.start()
    operator.berlin.until(role="fenced")
    operator.follow("When the old primary returns")
    operator.follow("Failing back")
    operator.assert_both_hold(1, 2, 3)


def test_a_failback_to_a_new_disk(operator):
    operator.berlin.site.kill()
    wipe(operator.data)
    operator.follow("Forced failover")
    operator.run_vm(operator.tokyo, 2)

    operator.berlin.site.start()
    operator.follow("Failing back to a new disk")
    operator.follow("Failing back")
    operator.assert_both_hold(1, 2)


def test_a_split(operator):
    berlin, tokyo = operator.berlin, operator.tokyo
    berlin.site.spate("task", "set", "dr", "--min-copies", 1)
    with tokyo.site.stopped():
        operator.run_vm(berlin, 2)
        berlin.site.kill()
    operator.follow("Forced failover")
    operator.run_vm(tokyo, 3)

    berlin.site.start()
    berlin.until(role="blocked")
    assert "store vm is blocked" in berlin.site.spate("status", "--check", code=1).stderr
    assert "given up" in operator.follow("After a split")
    operator.assert_both_hold(1, 3)
    assert written_blocks(operator.data / "vm-at-split.raw") == [1, 2]
