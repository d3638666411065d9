"""Running contenders in turn on the same data."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import data, link
from .check import require_equal, require_part
from .contender import Contender, Entrant, Job
from .failures import attempt
from .filesystems import Kind, Room, flush, fresh
from .meter import Sample, timed, touch_memory
from .options import Options
from .processes import deadline, run
from .results import number
from .trace import Forecast, Stopped, stopped_when, used_bytes

AnyEntrant = TypeVar("AnyEntrant", bound=Entrant)


@dataclass(frozen=True)
class Course:
    name: str
    source: Path
    kind: Kind
    target_count: int = 1
    rounds: int = 5
    is_seeded: bool = False  # Whether the targets start as copies of the source.
    hopeless: float = 0  # If set, a peer is stopped that will take so many times the first's time.


@contextmanager
def new_source(options: Options, kind: Kind, room: Room = Room()) -> Iterator[Path]:
    with fresh(kind, room, options.disk) as root:
        (root / "data").mkdir()
        yield root / "data"


@contextmanager
def new_job(options: Options, course: Course, room: Room) -> Iterator[Job]:
    count = course.target_count
    with fresh(course.kind, Room(room.size * count, room.entries * count), options.disk) as root:
        targets = [root / f"copy{index}" for index in range(count)]
        for target in targets:
            target.mkdir()
            if course.is_seeded:
                run("cp", "--archive", "--no-target-directory", course.source, target)
        yield Job(course.source, targets, course.kind, room)


@contextmanager
def empty_job(options: Options) -> Iterator[Job]:
    """An empty source and one empty target, each on a tmpfs of its own."""
    with (new_source(options, "tmpfs") as source,
          new_job(options, Course("", source, "tmpfs"), Room()) as job):
        yield job


def profile_path(options: Options, label: str) -> Path | None:
    name = "-".join(re.findall("[a-z0-9]+", label.lower()))
    return options.profile / f"{name}.data" if options.profile else None


def progress(label: str, text: str) -> None:
    print(f"{label}: {text}", file=sys.stderr, flush=True)


def report(label: str, sample: Sample) -> Sample:
    progress(label, f"{sample.seconds:.3f} s, "
             + (sample.projection or f"{sample.cpu_seconds:.2f} CPU-s"))
    return sample


def copy_unless_hopeless(copy: Callable[[], object], source: Path, target: Path,
                         hopeless: float) -> Forecast | None:
    """Stops a copy between two tmpfs that will take over `hopeless` s, and returns why."""
    forecast = Forecast(used_bytes(source))
    start, before = time.monotonic(), used_bytes(target)

    def is_hopeless() -> bool:
        done = used_bytes(target) - before
        return forecast.update(time.monotonic() - start, done) > hopeless

    try:
        with stopped_when(is_hopeless, "it is hopeless"):
            copy()
    except Stopped:
        return forecast
    return None


def project(sample: Sample, forecast: Forecast) -> None:
    sample.projection = (f"projected from {number(forecast.rate / 1e6)} MB/s, "
                         f"and stopped after {number(sample.seconds)} s")
    sample.seconds = forecast.seconds


def run_once(options: Options, contender: Contender, job: Job, label: str,
             hopeless: float = 0) -> Sample:
    forecast = None
    with deadline(options.timeout), contender.prepare(job) as ready:
        flush(job.targets[0])
        touch_memory(job.room.footprint * len(job.targets))
        before = link.bytes_both_ways()
        with timed(profile_path(options, label)) as sample:
            if hopeless:
                forecast = copy_unless_hopeless(ready.copy, job.source, job.targets[0],
                                                hopeless + ready.login.seconds)
            else:
                ready.copy()
        sample.counters = {"wire": link.bytes_both_ways() - before} | ready.counters()
    # Only once the contender has stopped, so that it cannot catch up while the check runs.
    if forecast:
        require_part(job.source, job.targets[0], whole_files=False)
        project(sample, forecast)
    else:
        for target in job.targets:
            require_equal(job.source, target, contender.is_exact)
    # At a tiny --scale the login's own spread can exceed the copy; then it stays charged.
    if ready.login.seconds < sample.seconds:
        sample.seconds -= ready.login.seconds
        sample.cpu_seconds = max(0, sample.cpu_seconds - ready.login.cpu_seconds)
    return sample


def take_turns(options: Options, name: str, rounds: int, contenders: Sequence[AnyEntrant],
               one_run: Callable[[AnyEntrant, str], Sample]) -> dict[str, list[Sample]]:
    """Returns the samples of each chosen contender that never failed, by its name.

    `one_run` is given a label.
    """
    order = [contender for contender in contenders if contender.tool in options.tools]
    samples: dict[str, list[Sample]] = {contender.name: [] for contender in order}
    for index in range(options.rounds or rounds):
        for contender in order:
            label = f"{name}, {contender.name}, round {index + 1}"
            with attempt(label):
                samples[contender.name].append(report(label, one_run(contender, label)))
            if len(samples[contender.name]) <= index:
                del samples[contender.name]
        order = [contender for contender in order[1:] + order[:1]
                 if contender.name in samples and not contender.is_slow]
    return samples


def race(options: Options, course: Course,
         contenders: Sequence[Contender]) -> tuple[Room, dict[str, list[Sample]]]:
    """Returns the data's extent, and the samples."""
    room = data.warm(course.source)
    flush(course.source)
    hopeless = 0.0

    def one_run(contender: Contender, label: str) -> Sample:
        nonlocal hopeless
        is_first = contender is contenders[0]
        with new_job(options, course, room) as job:
            sample = run_once(options, contender, job, label, 0 if is_first else hopeless)
        if is_first:
            hopeless = course.hopeless * sample.seconds
        return sample

    return room, take_turns(options, course.name, course.rounds, contenders, one_run)
