"""Spate between buckets, with default settings."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..filesystems import Room, fresh
from ..meter import process_cpu_seconds
from ..options import Options
from ..sandbox import SOURCE, TARGET, End
from ..spate import Site, Spate, link_sites, running_site
from .minio import BUCKET, CERTIFICATE, ENVIRONMENT, Server
from .race import Copier, Job, Ready

TASK = "copy"
SOURCE_STORE = "source"


@contextmanager
def new_site(options: Options, end: End = SOURCE, arguments: Sequence[str] = ()) -> Iterator[Site]:
    with (fresh("tmpfs", Room(), options.disk) as parent,
          running_site(options, "far" if end is TARGET else "near", end, 0, parent,
                       environment=ENVIRONMENT, arguments=arguments) as site):
        yield site


def add_store(site: Site, name: str, place: Server | Path, *more: str) -> None:
    if isinstance(place, Path):
        site.ask("store", "add", name, place, *more)
    else:
        site.ask("store", "add", name, f"s3://{BUCKET}", "--endpoint", place.endpoint,
                 *(["--ca", str(CERTIFICATE)] if place.has_tls else []), *more)


class Replication:
    """`far` holds the targets, and may be `near` itself."""

    def __init__(self, near: Site, far: Site, source: Server | Path,
                 targets: Sequence[Server | Path]) -> None:
        self.near = near
        self._far = far
        self._source = source
        self._targets = {f"target{number}": place for number, place in enumerate(targets)}
        self._has_task = False

    def add_targets(self) -> None:
        for name, place in self._targets.items():
            add_store(self._far, name, place, "--accept", self.near.name)

    def add_source(self, *store_options: str) -> None:
        add_store(self.near, SOURCE_STORE, self._source, *store_options)

    def add_task(self, *task_options: str) -> None:
        peer = "" if self._far is self.near else f"{self._far.name}:"
        self.near.ask("task", "add", TASK, SOURCE_STORE, *(peer + name for name in self._targets),
                      *task_options)
        self._has_task = True

    def copy(self) -> None:
        if not self._has_task:
            self.add_targets()
            self.add_source()
            self.add_task()
        self.near.ask("wait", TASK)

    def await_rest(self) -> None:
        """Unlike `wait`, this starts no scan."""
        self.near.daemon.wait_until(
            lambda: all(target["state"] == "in-sync"
                        for target in self.near.status()["tasks"][0]["targets"]),
            "the targets to be in sync")

    def cpu_seconds(self) -> float:
        return sum(map(process_cpu_seconds, {self.near.daemon.pid, self._far.daemon.pid}))


class BucketSpate(Copier):
    tool = Spate.tool

    def __init__(self, options: Options, name: str = Spate.name, is_paired: bool = False) -> None:
        """A pair has a site beside each server."""
        self.name = name
        self.needs_tls = not is_paired
        self._options = options
        self._is_paired = is_paired

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with ExitStack() as stack:
            near = far = stack.enter_context(new_site(self._options))
            if self._is_paired:
                far = stack.enter_context(new_site(self._options, TARGET))
                link_sites(near, [far])
            replication = Replication(near, far, job.source, job.targets)
            yield Ready(replication.copy, replication.cpu_seconds)
