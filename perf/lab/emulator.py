"""A long link in place of the veth pair: perf/wan_main between two TAP devices."""

import json
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .filesystems import MIB
from .options import Options
from .processes import Background, run
from .sandbox import MTU, SOURCE, TARGET, End
from .spate import program

PROGRAM = "perf/wan_main"
_HARDWARE = {SOURCE: "02:00:00:00:00:01", TARGET: "02:00:00:00:00:02"}
_TCP_BUFFER = 256 * MIB
_DAY = 86_400


@dataclass(frozen=True)
class Shape:
    round_trip: int  # ms
    loss: float = 0  # percent, each way
    queue_round_trips: int = 1
    rate: int = 500  # Mbit/s of Ethernet frames

    def __str__(self) -> str:
        return f"{self.round_trip} ms, {self.loss:g}% loss"

    def share(self, bytes_a_second: float) -> float:
        """In percent of the link."""
        return bytes_a_second * 8 / self.rate / 1e4


class Emulator:
    def __init__(self, process: Background) -> None:
        self._process = process

    def waits(self) -> tuple[float, float]:
        """The mean and longest ms in the queue toward the target, since the last call."""
        lines = self._process.output().count("\n")
        os.kill(self._process.pid, signal.SIGUSR1)
        self._process.wait_until(lambda: self._process.output().count("\n") > lines, "a report")
        report = json.loads(self._process.output().splitlines()[-1])
        return report["mean_wait_ms"], report["longest_wait_ms"]


@contextmanager
def _large_buffers(end: End) -> Iterator[None]:
    """These settings belong to the network namespace, so the machine's own stay as they are."""
    def write(path: str, sizes: list[str]) -> None:
        run(*end.enter, "sh", "-c", 'echo "$1" >"$0"', path, " ".join(sizes))

    with ExitStack() as stack:
        for path in ("/proc/sys/net/ipv4/tcp_rmem", "/proc/sys/net/ipv4/tcp_wmem"):
            sizes = run(*end.enter, "cat", path).split()
            stack.callback(write, path, sizes)
            write(path, [*sizes[:2], str(_TCP_BUFFER)])
        yield


def _route(end: End, other: End) -> None:
    """The route is narrower than the veth's, and goes with the device. No ARP can be lost."""
    tap = end.tap
    run(*end.enter, "ip", "link", "set", tap, "address", _HARDWARE[end], "mtu", str(MTU),
        "txqueuelen", "20000", "up")
    run(*end.enter, "ip", "neighbour", "add", other.address, "lladdr", _HARDWARE[other], "dev", tap)
    run(*end.enter, "ip", "route", "add", other.address, "dev", tap, "src", end.address,
        "congctl", "bbr")


@contextmanager
def emulated(options: Options, shape: Shape) -> Iterator[Emulator]:
    """Inside the block the two ends' addresses are this far apart, and TCP runs BBR."""
    command = [
        str(program(options, PROGRAM)), f"--rate={shape.rate}", f"--round-trip={shape.round_trip}",
        f"--queue={shape.round_trip * shape.queue_round_trips}", f"--loss={shape.loss}",
        f"--seconds={_DAY}", SOURCE.tap, TARGET.tap]
    with Background(command) as process, _large_buffers(SOURCE), _large_buffers(TARGET):
        process.wait_until(lambda: "ready" in process.output(), "the emulator to start")
        run("ip", "link", "set", TARGET.tap, "netns", "target")
        _route(SOURCE, TARGET)
        _route(TARGET, SOURCE)
        yield Emulator(process)
        process.require_running()
