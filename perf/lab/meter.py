"""Timing, and what the kernel counts for the machine and for a process."""

import mmap
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .filesystems import GIB, MIB
from .processes import Background, LabError


@dataclass
class Sample:
    seconds: float = 0
    cpu_seconds: float = 0
    counters: dict[str, float] = field(default_factory=dict)
    projection: str = ""  # If the run was stopped early, where `seconds` comes from.


def machine_cpu_seconds() -> float:
    with open("/proc/stat") as file:
        user, nice, system, _, _, irq, softirq = map(int, file.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def process_cpu_seconds(pid: int) -> float:
    """All threads, to the nanosecond: the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime(~pid << 3 | 2)


def thread_cpu_seconds(pid: int, name: str) -> float:
    """Of the process's threads with that name."""
    nanoseconds = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # Workers come and go.
            if (thread / "comm").read_text().startswith(name):
                nanoseconds += int((thread / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9


def proc_number(path: str, name: str) -> int:
    match = re.search(rf"^{name}:\s*(\d+)", Path("/proc", path).read_text(), re.MULTILINE)
    if not match:
        raise LabError(f"/proc/{path} has no {name}")
    return int(match[1])


def touch_memory(needed: int) -> None:
    """Fills and frees memory, since a virtual machine's first touch of a page is slow."""
    size = min(6 * GIB, 2 * needed + 64 * MIB, proc_number("meminfo", "MemFree") * 1024 * 3 // 4)
    mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


@contextmanager
def _profiled(output: Path) -> Iterator[None]:
    """perf starts disabled, so that its own start is not in the timed part."""
    output.parent.mkdir(parents=True, exist_ok=True)
    (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()
    command = ["perf", "record", "-a", "-g", "--no-buildid-cache", "--delay=-1", "-o", str(output),
               f"--control=fd:{their_orders},{their_answers}"]
    with (open(orders, "wb", buffering=0) as order, open(answers, "rb", buffering=0) as answer,
          Background(command, descriptors=(their_orders, their_answers)) as perf):
        os.close(their_answers)
        order.write(b"enable\n")
        os.close(their_orders)
        if not answer.read(16):
            raise LabError(f"perf did not start:\n{perf.output()}")
        yield


@contextmanager
def timed(profile: Path | None = None) -> Iterator[Sample]:
    """The sample is filled in when the block ends."""
    sample = Sample()
    with _profiled(profile) if profile else nullcontext():
        cpu_before, before = machine_cpu_seconds(), time.perf_counter()
        yield sample
        sample.seconds = time.perf_counter() - before
        sample.cpu_seconds = machine_cpu_seconds() - cpu_before
