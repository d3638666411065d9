"""The verify and adopt works: finding out by content that a target already has everything."""

import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import data
from .contender import Contender, Job, Ready
from .copies import SMALL_FILES, SMALL_SIZE, summarise
from .filesystems import MIB, size_text
from .meter import Sample
from .options import Options
from .peers import Rsync
from .processes import LabError, run
from .race import Course, new_source, race
from .results import Goal, Section, add_note, multiple, number, spread
from .spate import Spate, program

PROGRAM = "perf/proofs_main"
LARGE_FILES = 8
LARGE_SIZE = 256 * MIB
TIMES_RSYNC = 2
SHARE_OF_FLOOR = 0.8
WIRE_LIMIT_PERCENT = 1
RSYNCS = (Rsync(1, "--checksum"), Rsync(2, "--checksum"))


class Floor(Contender):
    """Reads and hashes both copies, and compares nothing. It runs whenever Spate does."""

    tool = Spate.tool
    name = "Reading and hashing alone"

    def __init__(self, options: Options) -> None:
        self._program = program(options, PROGRAM)

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with tempfile.NamedTemporaryFile("w") as paths:
            paths.writelines(f"{root}/{key}\n" for root in (job.source, *job.targets)
                             for key, status in data.walk(root) if stat.S_ISREG(status.st_mode))
            paths.flush()

            def hash_both() -> None:
                if (hashed := int(run(self._program, paths.name))) != 2 * job.room.size:
                    raise LabError(f"it hashed {hashed:,} bytes of {2 * job.room.size:,}")

            yield Ready(hash_both)


class _Verify(Spate):
    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with self.linked(job) as replication:
            def verify_all() -> None:
                replication.source.ask("verify", "copy")

            replication.copy()
            yield Ready(verify_all)


class _Warmed(Contender):
    """Has read both copies once before it is timed, as Spate has when it adopted them."""

    def __init__(self, contender: Contender) -> None:
        self._contender = contender
        self.tool, self.name = contender.tool, contender.name

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with self._contender.prepare(job) as ready:
            ready.copy()
            yield ready


def speed_goals(samples: dict[str, list[Sample]]) -> list[Goal]:
    times = {name: spread(each.seconds for each in runs)["median"]
             for name, runs in samples.items()}
    if not times.keys() >= {Spate.name, Floor.name, *(rsync.name for rsync in RSYNCS)}:
        return []
    of_rsync = min(times[rsync.name] for rsync in RSYNCS) / times[Spate.name]
    of_floor = times[Floor.name] / times[Spate.name]
    return [Goal(
        text=f"{TIMES_RSYNC}× the speed of the best rsync, or {SHARE_OF_FLOOR}× that of the floor",
        measured=f"{multiple(of_rsync)} and {multiple(of_floor)}",
        met=of_rsync >= TIMES_RSYNC or of_floor >= SHARE_OF_FLOOR)]


def _section(options: Options, course: Course, title: str, contenders: Sequence[Contender],
             limits_wire: bool) -> Section:
    room, samples = race(options, course, contenders)
    section = summarise(f"{title}, {course.kind}", samples, [])
    section["goals"] = speed_goals(samples)
    for row in section["rows"]:
        name = row["subject"]
        wire = max(sample.counters["wire"] for sample in samples[name])
        percent = 100 * wire / room.size
        share = f"{number(percent)}%" if percent >= 0.1 else f"{percent:.5f}%"
        if name != Floor.name:
            add_note(row, f"{wire:,.0f} bytes on the wire, {share} of the data")
        if name == Spate.name and limits_wire:
            section["goals"].append(Goal(text=f"Under {WIRE_LIMIT_PERCENT}% of it on the wire",
                                         measured=share, met=percent < WIRE_LIMIT_PERCENT))
    return section


def _large_and_small(options: Options, work: str, verb: str,
                     contenders: Sequence[Contender]) -> list[Section]:
    size, count = options.scaled(LARGE_SIZE), options.scaled(SMALL_FILES)

    def measure(source: Path, what: str, is_large: bool) -> Section:
        course = Course(f"{work} {'large' if is_large else 'small'}", source, "tmpfs", rounds=3,
                        is_seeded=True)
        return _section(options, course, f"{verb} {what}", contenders, limits_wire=is_large)

    with new_source(options, "tmpfs") as source:
        data.write_quickly(source, LARGE_FILES, size)
        large = measure(source, f"{LARGE_FILES} × {size_text(size)}", is_large=True)
    with new_source(options, "tmpfs") as source:
        data.write_small(source, range(count), SMALL_SIZE)
        return [large, measure(source, f"{count:,} × 4 KiB", is_large=False)]


def verify(options: Options) -> list[Section]:
    others = [_Warmed(other) for other in (*RSYNCS, Floor(options))]
    return _large_and_small(options, "verify", "Verifying", [_Verify(options), *others])


def adopt(options: Options) -> list[Section]:
    return _large_and_small(options, "adopt", "Adopting", [Spate(options), *RSYNCS, Floor(options)])
