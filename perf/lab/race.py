"""Running contenders in turn on the same data."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import data, link
from .check import require_equal
from .contender import Contender, Job
from .filesystems import Kind, Room, flush, fresh
from .meter import Sample, timed, touch_memory
from .options import Options
from .processes import LabError, deadline, run


@dataclass(frozen=True)
class Course:
    name: str
    source: Path
    kind: Kind
    target_count: int = 1
    rounds: int = 5
    is_seeded: bool = False  # Whether the targets start as copies of the source.


@contextmanager
def new_source(options: Options, kind: Kind, room: Room = Room()) -> Iterator[Path]:
    with fresh(kind, room, options.disk) as root:
        (root / "data").mkdir()
        yield root / "data"


@contextmanager
def new_job(options: Options, course: Course, room: Room) -> Iterator[Job]:
    count = course.target_count
    with fresh(course.kind, Room(room.size * count, room.entries * count), options.disk) as root:
        targets = [root / f"copy{number}" for number in range(count)]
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


def _run_once(options: Options, course: Course, contender: Contender, job: Job,
              label: str) -> Sample:
    with deadline(options.timeout), contender.prepare(job) as ready:
        flush(job.targets[0])
        touch_memory(job.room.footprint * course.target_count)
        before = link.bytes_both_ways()
        with timed(profile_path(options, label)) as sample:
            ready.copy()
        sample.counters = {"wire": link.bytes_both_ways() - before} | ready.counters()
    # Only once the contender has stopped, so that it cannot catch up while the check runs.
    for target in job.targets:
        require_equal(job.source, target, contender.is_exact)
    # At a tiny --scale the login's own spread can exceed the copy; then it stays charged.
    if ready.login.seconds < sample.seconds:
        sample.seconds -= ready.login.seconds
        sample.cpu_seconds = max(0, sample.cpu_seconds - ready.login.cpu_seconds)
    return sample


def take_turns(options: Options, name: str, rounds: int, contenders: Sequence[Contender],
               run_once: Callable[[Contender, str], Sample]) -> dict[str, list[Sample]]:
    """Returns the samples of each chosen contender by its name. `run_once` is given a label."""
    order = [contender for contender in contenders if contender.tool in options.tools]
    samples: dict[str, list[Sample]] = {contender.name: [] for contender in order}
    for number in range(options.rounds or rounds):
        for contender in order:
            label = f"{name}, {contender.name}, round {number + 1}"
            try:
                sample = run_once(contender, label)
            except LabError as error:
                raise LabError(f"{label}: {error}") from error
            progress(label, f"{sample.seconds:.3f} s, {sample.cpu_seconds:.2f} CPU-s")
            samples[contender.name].append(sample)
        order = [contender for contender in order[1:] + order[:1] if not contender.is_slow]
    return samples


def race(options: Options, course: Course,
         contenders: Sequence[Contender]) -> tuple[Room, dict[str, list[Sample]]]:
    """Returns the data's extent, and the samples."""
    room = data.warm(course.source)
    flush(course.source)

    def run_once(contender: Contender, label: str) -> Sample:
        with new_job(options, course, room) as job:
            return _run_once(options, course, contender, job, label)

    return room, take_turns(options, course.name, course.rounds, contenders, run_once)
