"""Spate as an operator runs it: real daemons with default settings, driven by the CLI."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .check import require_equal
from .contender import Contender, Follower, Job, Ready
from .filesystems import Room, fresh
from .meter import proc_number, process_cpu_seconds, thread_cpu_seconds
from .options import Options
from .processes import Background, LabError, run
from .sandbox import SCRATCH, SOURCE, TARGET, End

FIRST_PORT = 7440


def program(options: Options, name: str) -> Path:
    path = options.build / name
    if not path.is_file():
        raise LabError(f"{path} is missing; run `make programs`, or name a folder with --build")
    return path


def nics(port: str) -> tuple[str, str]:
    """The --nic of the source and of the target, for one of options.PORTS."""
    memif = f"memif:{SCRATCH}/memif.sock"
    return {
        "udp": ("udp", "udp"),
        "xdp": (f"xdp:{SOURCE.interface}", f"xdp:{TARGET.interface}"),
        "memif": (memif, memif),
        "udp-xdp": ("udp", f"xdp:{TARGET.interface}"),
    }[port]


@dataclass(frozen=True)
class Site:
    name: str
    address: str
    home: Path
    cli: Path
    daemon: Background

    def ask(self, *arguments: str | Path) -> str:
        return run(self.cli, "--home", self.home, *arguments).strip()

    def status(self) -> Any:
        return json.loads(self.ask("--json", "status"))

    def answers(self) -> bool:
        try:
            return bool(self.ask("id"))
        except LabError:
            return False

    def is_linked(self) -> bool:
        return all(peer["state"] == "up" for peer in self.status()["peers"])

    def peak_resident_bytes(self) -> int:
        return proc_number(f"{self.daemon.pid}/status", "VmHWM") * 1024

    def bytes_read(self) -> int:
        return proc_number(f"{self.daemon.pid}/io", "rchar")

    def cpu_seconds(self) -> tuple[float, float]:
        """Of the poll-mode cores, and of all other threads."""
        polling = thread_cpu_seconds(self.daemon.pid, "spate-poll")
        return polling, process_cpu_seconds(self.daemon.pid) - polling


class Replication:
    """A linked source and its targets."""

    def __init__(self, job: Job, source: Site, targets: list[Site], feed: str | None,
                 task_options: Sequence[str]) -> None:
        self.source = source
        self.targets = targets
        self._job = job
        self._store_options = ["--feed", feed] if feed else []
        self._task_options = task_options
        self.has_task = bool(source.status()["tasks"])
        self._read_before = source.bytes_read()
        self._cpu_before = self._cpu_seconds()

    def _cpu_seconds(self) -> dict[str, float]:
        return {f"{end}_{part}": seconds
                for end, site in (("source", self.source), ("target", self.targets[0]))
                for part, seconds in zip(("poll", "rest"), site.cpu_seconds())}

    def copy(self) -> None:
        if not self.has_task:
            self.add_task()
        self.source.ask("wait", "copy")

    def add_task(self) -> None:
        for site, root in zip(self.targets, self._job.targets):
            site.ask("store", "add", "data", root, "--accept", self.source.name)
        self.source.ask("store", "add", "data", self._job.source, *self._store_options)
        self.source.ask("task", "add", "copy", "data",
                        *(f"{site.name}:data" for site in self.targets), *self._task_options)
        self.has_task = True

    def counters(self) -> dict[str, float]:
        cpu = {part: now - self._cpu_before[part] for part, now in self._cpu_seconds().items()}
        status = self.source.status()
        return cpu | {
            "daemons_cpu": sum(cpu.values()),
            "packet_size": status["peers"][0]["packet_size"],
            "kernel_read": self.source.bytes_read() - self._read_before,
            "status_read": status["stores"][0]["read_bytes"],
            "source_peak": self.source.peak_resident_bytes(),
            "target_peak": max(site.peak_resident_bytes() for site in self.targets),
        }


@contextmanager
def running_site(options: Options, name: str, end: End, number: int, parent: Path,
                 port: str = "udp", memory: str | None = None, environment: Sequence[str] = (),
                 arguments: Sequence[str] = ()) -> Iterator[Site]:
    """Sites at one end need different numbers. The home is in `parent`, and outlasts the block."""
    address, home = f"{end.address}:{FIRST_PORT + 10 * number}", parent / f"{name}.home"
    with Background([*end.enter, "env", *environment, program(options, "spated"), "--home", home,
                     "--site", name, "--listen", address, "--nic", nics(port)[end is TARGET],
                     *(["--memory", memory] if memory else []), *arguments]) as daemon:
        site = Site(name, address, home, program(options, "spate"), daemon)
        daemon.wait_until(site.answers, f"{name} to start")
        try:
            yield site
        except LabError:
            print(f"The log of {name} ends:\n{daemon.output()[-2000:]}", file=sys.stderr)
            raise


def link_sites(source: Site, targets: list[Site]) -> None:
    for target in targets:
        target.ask("peer", "add", source.name, source.ask("id"))
        source.ask("peer", "add", target.name, target.ask("id"), target.address)
    _await_links([source, *targets])


def _await_links(sites: list[Site]) -> None:
    for site in sites:
        site.daemon.wait_until(site.is_linked, f"{site.name} to link")


class Spate(Contender, Follower):
    tool = "spate"
    name = "Spate"
    is_exact = True

    def __init__(self, options: Options, port: str = "udp", *, name: str = "Spate",
                 feed: str | None = None, workers: int | None = None,
                 memory: str | None = None, task: Sequence[str] = ()) -> None:
        self.name = name
        self._memory = memory
        self._feed = feed
        self._task_options = [*task, *(["--workers", str(workers)] if workers else [])]
        self._options = options
        self._port = port

    @contextmanager
    def linked(self, job: Job) -> Iterator[Replication]:
        catalog = Room(size=job.room.entries * 1024)
        with (fresh(job.kind, catalog, self._options.disk) as parent,
              self.running(job, parent) as replication):
            yield replication

    @contextmanager
    def running(self, job: Job, parent: Path) -> Iterator[Replication]:
        """The source's home is in `parent`. Given the same again, the sites go on as they were."""
        with ExitStack() as stack:
            source = stack.enter_context(
                running_site(self._options, "source", SOURCE, 0, parent, self._port, self._memory))
            targets = [
                stack.enter_context(running_site(
                    self._options, f"target{number}", TARGET, number, root.parent, self._port,
                    self._memory))
                for number, root in enumerate(job.targets)]
            if source.status()["peers"]:
                _await_links([source, *targets])
            else:
                link_sites(source, targets)
            yield Replication(job, source, targets, self._feed, self._task_options)

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with self.linked(job) as replication:
            yield Ready(replication.copy, replication.counters)

    @contextmanager
    def follow(self, job: Job) -> Iterator[None]:
        with self.linked(job) as replication:
            replication.copy()
            in_use = replication.source.status()["stores"][0]["feed"]
            if self._feed and in_use != self._feed:
                raise LabError(f"the source's feed is {in_use}, not {self._feed}")
            yield
            replication.copy()
        require_equal(job.source, job.targets[0], exact=True)
