"""The delta work: bringing the copy of a large file up to date across a slow link."""

import mmap
import os
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from . import data, link
from .contender import Contender, Job, Ready
from .copies import Aim, summarise
from .emulator import Shape, emulated
from .failures import attempt
from .filesystems import GIB, MIB, Room, size_text
from .meter import Sample
from .options import Options
from .peers import RsyncDelta
from .processes import deadline, run
from .race import Course, new_job, new_source, report, run_once
from .results import Goal, Section, add_note, in_cell, number
from .spate import Spate
from .trace import stopped_when

SIZE = 4 * GIB
SHAPE = Shape(80, rate=200)
RUN = 64 * 1024
_NAME = "0.bin"
_NO_DELTA = 400 * MIB  # On the wire. The whole file would take three minutes.


def _scatter(path: Path, size: int) -> None:
    """One run in each stretch of a hundred runs, so that none overlap."""
    chance = random.Random(1)
    with open(path, "r+b") as file:
        for start in range(0, size - 100 * RUN + 1, 100 * RUN):
            file.seek(start + chance.randrange(99 * RUN))
            file.write(os.urandom(RUN))


def _insert(path: Path, size: int) -> None:
    place, end = size // 2 + 12_345, path.stat().st_size
    os.truncate(path, end + 10)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        content.move(place + 10, place, end - place)
        content[place:place + 10] = os.urandom(10)


def _append(path: Path, size: int) -> None:
    with open(path, "ab") as file:
        file.write(os.urandom(size // 100))


@dataclass(frozen=True)
class Edit:
    title: str
    make: Callable[[Path, int], None]
    limit_percent: float  # Of the file, on the wire.
    rsyncs: tuple[RsyncDelta, ...]  # Only the last may write in place.
    is_race: bool = True


# In place, rsync cannot use the blocks that an insertion has moved up, and sends them all.
CELLS = {
    "scattered": Edit("1% changed, in runs of 64 KiB", _scatter, 2,
                      (RsyncDelta(), RsyncDelta("--inplace"))),
    "insert": Edit("ten bytes inserted", _insert, 1, (RsyncDelta(),)),
    "append": Edit("1% appended", _append, 1.1, (RsyncDelta("--append-verify"),), is_race=False),
}


class _PausedSpate(Spate):
    """Keeps its homes, and is paused between runs. Each run has new daemons, and so a new link."""

    def __init__(self, options: Options, homes: Path) -> None:
        super().__init__(options)
        self._homes = homes

    def seed(self, job: Job) -> None:
        with self.running(job, self._homes) as replication:
            if replication.has_task:
                replication.source.ask("task", "resume", "copy")
            replication.copy()
            replication.source.ask("task", "pause", "copy")

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with self.running(job, self._homes) as replication:
            def catch_up() -> None:
                most = link.bytes_both_ways() + _NO_DELTA
                with stopped_when(lambda: link.bytes_both_ways() > most,
                                  f"it has sent {size_text(_NO_DELTA)}, which is no delta"):
                    replication.source.ask("task", "resume", "copy")
                    replication.copy()

            yield Ready(catch_up)
            replication.source.ask("task", "pause", "copy")


class _Copies:
    """Spate's copy and rsync's. Each edit is made upon the last, so they are seeded only once."""

    def __init__(self, options: Options, ours: Job, theirs: Job, homes: Path) -> None:
        self._options = options
        self._ours, self._theirs = ours, theirs
        self._spate = _PausedSpate(options, homes)
        self._current: set[str] = set()  # The tools whose copies equal the source.

    def seed(self) -> None:
        if Spate.tool in self._options.tools and Spate.tool not in self._current:
            with attempt("Spate's first copy"), deadline(self._options.timeout):
                self._spate.seed(self._ours)
                self._current.add(Spate.tool)
        if RsyncDelta.tool in self._options.tools and RsyncDelta.tool not in self._current:
            run("cp", "--archive", self._theirs.source / _NAME, self._theirs.targets[0])
            self._current.add(RsyncDelta.tool)

    @contextmanager
    def _job(self, contender: Contender, edit: Edit) -> Iterator[Job]:
        """An rsync that is not the last replaces a hard link, and leaves the old content."""
        if contender not in edit.rsyncs[:-1]:
            self._current.remove(contender.tool)
            yield self._ours if contender is self._spate else self._theirs
            self._current.add(contender.tool)
            return
        [base] = self._theirs.targets
        twin = base.with_name("twin")
        twin.mkdir(exist_ok=True)
        (twin / _NAME).hardlink_to(base / _NAME)
        try:
            yield replace(self._theirs, targets=[twin])
        finally:
            (twin / _NAME).unlink()

    def catch_up(self, cell: str, edit: Edit) -> dict[str, list[Sample]]:
        samples = {}
        for contender in (self._spate, *edit.rsyncs):
            label = f"delta, {cell}, {contender.name}"
            if contender.tool in self._current:
                with attempt(label), self._job(contender, edit) as job:
                    samples[contender.name] = [report(label, run_once(
                        self._options, contender, job, label))]
        return samples


def wire_goal(percent: float, limit: float) -> Goal:
    return Goal(text=f"Under {limit:g}% of the file on the wire", measured=f"{number(percent)}%",
                met=percent < limit)


def _section(edit: Edit, size: int, samples: dict[str, list[Sample]]) -> Section:
    section = summarise(f"{size_text(size)}, {edit.title}, {SHAPE.rate} Mbit/s", samples,
                        [Aim(2, edit.rsyncs)] if edit.is_race else [])
    for row in section["rows"]:
        percent = 100 * samples[row["subject"]][0].counters["wire"] / size
        add_note(row, f"{number(percent)}% of the file on the wire")
        if row["subject"] == Spate.name:
            section["goals"].append(wire_goal(percent, edit.limit_percent))
    return section


def delta(options: Options) -> Iterator[Section]:
    size = options.scaled(SIZE, least=100 * RUN)
    with new_source(options, "tmpfs") as source:
        data.write_large(source, 1, size)
        course, room = Course("delta", source, "tmpfs"), Room(size, 1)
        with new_job(options, course, room) as ours, new_job(options, course, room) as theirs:
            copies = _Copies(options, ours, theirs, source.parent)
            for cell in options.cells["delta"]:
                edit = CELLS[cell]
                copies.seed()
                edit.make(source / _NAME, size)
                with emulated(options, SHAPE):
                    samples = copies.catch_up(cell, edit)
                yield in_cell(cell, _section(edit, size, samples))
