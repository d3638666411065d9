"""Running contenders in turn between buckets."""

import resource
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from .. import trace
from ..contender import Entrant
from ..meter import Sample, process_cpu_seconds, timed, touch_memory
from ..options import Options
from ..processes import deadline
from ..race import copy_unless_hopeless, profile_path, progress, project, take_turns
from ..sandbox import SOURCE, TARGET
from .minio import Server, serving
from .objects import Objects, require_held, upload

ROUNDS = 3
_STEADY = (0.1, 0.9)  # The part of a copy, by its bytes, that counts as its steady state.


@dataclass(frozen=True)
class Job:
    objects: Objects
    source: Server
    targets: list[Server]


@dataclass(frozen=True)
class Ready:
    copy: Callable[[], object]  # Called again, it brings the same targets up to date.
    daemons_cpu: Callable[[], float] = float  # What is spent outside the programs that `copy` runs.
    baseline_cpu: float = 0  # The part of that which is not the contender's.


class Copier(Entrant, ABC):
    needs_tls = True  # Whether it talks to a distant server itself.

    @abstractmethod
    def prepare(self, job: Job) -> AbstractContextManager[Ready]:
        """Does all that is not timed, and undoes it afterwards."""


@dataclass(frozen=True)
class Course:
    name: str
    target_count: int = 1
    rounds: int = ROUNDS
    is_far: bool = False
    is_seeded: bool = False  # Whether the contender has made the copy once before.
    hopeless: float = 0  # If set, a peer is stopped that will take so many times the first's time.


@contextmanager
def filled_source(options: Options, objects: Objects) -> Iterator[Server]:
    with serving(options, SOURCE, range(1)) as [source]:
        upload(options, objects, source)
        yield source


def await_objects(keys: Sequence[str], servers: Sequence[Server]) -> None:
    for server in servers:
        for key in keys:
            while not server.holds(key):
                server.process.require_running()
                time.sleep(0.01)


def requests_text(requests: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in requests.most_common()) or "none"


def requests_to(servers: Iterable[Server]) -> Counter[str]:
    return sum((server.requests() for server in servers), Counter())


def steady_rate(landed: trace.Trace, total: int) -> float:
    """Bytes a second, or 0 if the copy was too short to tell."""
    low, high = (landed[0][1] + share * total for share in _STEADY)
    middle = [point for point in landed if low <= point[1] <= high]
    return trace.slope(middle) if len(middle) > 1 else 0


def _tool_cpu(ready: Ready) -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime + ready.daemons_cpu()


def _servers_cpu(job: Job) -> float:
    return sum(process_cpu_seconds(each.process.pid) for each in (job.source, *job.targets))


def _timed_copy(options: Options, ready: Ready, job: Job, label: str, hopeless: float,
                is_traced: bool) -> Sample:
    target, forecast = job.targets[0].root, None
    touch_memory(job.objects.total * len(job.targets))
    tracing = trace.recording(lambda: trace.used_bytes(target))
    with tracing if is_traced else nullcontext() as landed:
        with timed(profile_path(options, label)) as sample:
            tool, servers = _tool_cpu(ready), _servers_cpu(job)
            if hopeless:
                forecast = copy_unless_hopeless(ready.copy, job.source.root, target, hopeless)
            else:
                ready.copy()
            sample.counters["tool_cpu"] = max(0, _tool_cpu(ready) - tool - ready.baseline_cpu)
            sample.counters["servers_cpu"] = _servers_cpu(job) - servers
    if landed:
        sample.counters["steady_rate"] = steady_rate(landed, job.objects.total)
    if forecast:
        project(sample, forecast)
    return sample


def _run_once(options: Options, course: Course, copier: Copier, job: Job, label: str,
              hopeless: float) -> Sample:
    with deadline(options.timeout), copier.prepare(job) as ready:
        if course.is_seeded:
            ready.copy()
        before = job.source.requests(), requests_to(job.targets)
        sample = _timed_copy(options, ready, job, label, hopeless,
                             course.is_far and job.objects.are_large)
    progress(label, f"the tool {sample.counters['tool_cpu']:.2f} CPU-s, the servers "
             f"{sample.counters['servers_cpu']:.2f}; "
             f"source: {requests_text(job.source.requests() - before[0])}; "
             f"targets: {requests_text(requests_to(job.targets) - before[1])}")
    for target in job.targets:
        require_held(options, job.objects, target, is_whole=not sample.projection)
    return sample


def race(options: Options, course: Course, objects: Objects, source: Server,
         copiers: Sequence[Copier]) -> dict[str, list[Sample]]:
    hopeless = 0.0

    def one_run(copier: Copier, label: str) -> Sample:
        nonlocal hopeless
        is_ours = copier.tool == copiers[0].tool
        with serving(options, TARGET, range(course.target_count),
                     course.is_far and copier.needs_tls) as targets:
            sample = _run_once(options, course, copier, Job(objects, source, targets), label,
                               0 if is_ours else hopeless)
        if is_ours:
            hopeless = max(hopeless, course.hopeless * sample.seconds)
        return sample

    return take_turns(options, course.name, course.rounds, copiers, one_run)
