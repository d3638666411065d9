"""Each site's machine: a daemon, a clock, a cable to the hub, and disks that lose power together.

The thrasher itself lives in the hub, a namespace that routes between the cables and runs MinIO.
"""

import contextlib
import os
import threading

from support import network
from support.servers import Minio
from support.system import MIB

MEMORY = 32 * MIB
DISK_SIZE = 256 * MIB


def enter_hub(lab):
    """Threads and programs that start from now on are in it too."""
    hub = lab.namespace()
    hub.run("tee", "/proc/sys/net/ipv4/ip_forward", stdin="1")
    with open(f"/run/netns/{hub.name}") as inside:
        network.enter(inside.fileno())
    return hub


def start_minio(lab):
    server = Minio(lab.directory("minio"), lab.port(), listen="0.0.0.0")
    lab.at_end(server.kill)
    server.start()
    return server


class Machine:
    """Whoever touches its disks holds `power`. `after_cut` are called before that is let go."""

    def __init__(self, lab, hub, name):
        self.name = name
        self.power = threading.RLock()
        self.after_cut = []
        self.disks = {}
        self._lab = lab
        self.end, self.gateway = lab.cable(other=hub)
        self.end.namespace.ip("route", "add", "default", "via", self.gateway.host)
        self._clock = lab.path / f"{name}.clock"
        self.set_clock(0)
        self.site = lab.site_at(name, self.end, home=self.add_disk("home") / "home",
                                clock=self._clock, options=["--memory", f"{MEMORY}B"])

    def add_disk(self, name):
        """A disk for each store, so that one store's syncs make nothing else durable by luck."""
        self.disks[name] = self._lab.ext4(f"{self.name}-{name}", DISK_SIZE)
        return self.disks[name].path

    def set_clock(self, seconds_ahead):
        draft = self._clock.with_suffix(".draft")
        draft.write_text(f"{seconds_ahead:+d}\n")
        draft.rename(self._clock)

    def cut_power(self):
        """The disks come back, and the daemon does not."""
        with self.power:
            self.site.halt()
            for disk in self.disks.values():
                disk.fail()
            self.site.kill()
            for disk in self.disks.values():
                disk.recover()
            for function in self.after_cut:
                function()

    @contextlib.contextmanager
    def full(self, disk):
        """Blocks are allocated and not written, which costs nothing."""
        ballast = self.disks[disk].path / "ballast"
        with self.power, ballast.open("wb") as file:
            taken, step = 0, DISK_SIZE
            while step >= 4096:
                try:
                    os.posix_fallocate(file.fileno(), taken, step)
                    taken += step
                except OSError:
                    step //= 2
        yield
        with self.power:
            ballast.unlink(missing_ok=True)
            sync(ballast.parent)


def sync(*paths):
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
