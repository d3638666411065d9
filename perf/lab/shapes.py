"""The shapes work: trees that nothing was tuned for, each at one size and at ten times that."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from . import data, shaped_data
from .check import require_equal
from .contender import Contender, Job, Ready
from .copies import Aim
from .filesystems import Kind, Room, chill, flush, size_text
from .growth import FACTOR, Samples, sized_section
from .meter import Sample, timed, touch_memory
from .options import Options
from .peers import Rsync, Tar
from .processes import LabError, deadline, run
from .race import Course, new_job, new_source, profile_path, take_turns
from .results import Section, at_most, in_cell, multiple, new_section, plain_row
from .spate import Spate

_KERNEL_BYTES_A_KEY = 1024
_TAR = Tar(1, then_sync=True, flags="--format=posix --acls --xattrs --sparse")
_RSYNC = Rsync(flag="-aHAXS", then_sync=True)
_DELETING_RSYNC = Rsync(flag="-aHAXS --delete", then_sync=True)
# Like Spate, it keeps what it deletes.
_KEEPING_RSYNC = Rsync(flag="-aHAXS --delete --backup-dir=../old", then_sync=True)
_COLD, _MIXED = Path(os.__file__).parent, Path("/usr/lib/python3")


@dataclass(frozen=True)
class Shape:
    title: str
    size: Callable[[int], str]
    build: Callable[[Path, int], None]
    count: int  # At the smaller size.
    kind: Kind = "tmpfs"
    peers: Sequence[Contender] = (_TAR, _RSYNC)
    is_cold: bool = False
    is_deleted: bool = False  # Whether what is timed is its removal, after a first copy.
    tree: Path | None = None  # Of which `count` copies are made.


def _copies_of(tree: Path, remark: str = "") -> Shape:
    return Shape(f"Copies of {tree}{remark}", "{} of them".format,
                 partial(shaped_data.copies_of, tree), 1, tree=tree)


def _removal(what: str, build: Callable[[Path, int], None], count: int) -> Shape:
    return Shape(f"Removing {what}", _FILES, build, count, is_deleted=True,
                 peers=(_KEEPING_RSYNC, _DELETING_RSYNC))


def _sparse_size(count: int) -> str:
    return f"{size_text(count * shaped_data.EXTENT_STRIDE)} in {count:,} extents"


_FILES, _NAMES = "{:,} files".format, "{:,} names".format
# rsync is left out where it is the slower peer and would take most of the work's time.
CELLS = {
    "flat": Shape("One directory", _FILES, shaped_data.flat, 100_000, peers=(_TAR,)),
    "deep": Shape(f"Directories {shaped_data.LEVELS} deep, a file in each", _FILES,
                  shaped_data.deep, 1_000, peers=(_TAR,)),
    "sparse": Shape("A sparse file", _sparse_size, shaped_data.sparse, 2_000, peers=(_TAR,)),
    "links": Shape("Hard links, four to a file", _NAMES, shaped_data.snapshots, 5_000),
    "inode": Shape("Hard links to one file", _NAMES, shaped_data.one_inode, 3_000),
    "oddments": Shape("Symbolic links, empty directories and xattrs", _NAMES,
                      shaped_data.oddments, 3_000),
    "cold": replace(_copies_of(_COLD, ", not in the cache"), kind="ext4", is_cold=True),
    "mixed": replace(_copies_of(_MIXED), peers=(_TAR,)),
    "deletes": _removal("a tree", shaped_data.small_files, 5_000),
    "deletes-deep": _removal("deep directories", shaped_data.deep, shaped_data.LEVELS),
    "deletes-inode": _removal("hard links to one file", shaped_data.one_inode, 2_000),
}


def _room(source: Path) -> Room:
    """Holes take none, and nor do a file's further names."""
    found = [status for _, status in data.walk(source)]
    blocks = {status.st_ino: status.st_blocks for status in found}
    return Room(512 * sum(blocks.values()), len(found))


class _Rescanning(Spate):
    """A second pass looks at every key of the source, as rsync's does, and must find no news."""

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with self.linked(job) as replication:
            def offers() -> int:
                return int(replication.source.status()["tasks"][0]["targets"][0]["offers"])

            def copy() -> None:
                if not replication.has_task:
                    replication.copy()
                    return
                before = offers()
                replication.source.ask("store", "rescan", "data")
                replication.copy()
                if offers() != before:
                    raise LabError("a second pass found something to send")

            yield Ready(copy)


def _copy_twice(options: Options, shape: Shape, contender: Contender, job: Job,
                label: str) -> Sample:
    """The second pass is in the counter `again`. tar has none."""
    if shape.is_cold:
        chill(job.source)
    with contender.prepare(job) as ready:
        flush(job.targets[0])
        touch_memory(job.room.size + job.room.entries * _KERNEL_BYTES_A_KEY)
        with timed(profile_path(options, label)) as sample:
            ready.copy()
        if contender is not _TAR:
            with timed(profile_path(options, f"{label} again")) as again:
                ready.copy()
            sample.counters["again"] = again.seconds
    return sample


def _delete(options: Options, contender: Contender, job: Job, label: str) -> Sample:
    """The clock includes the removal itself, since Spate follows it as it goes."""
    with contender.prepare(job) as ready:
        ready.copy()
        doomed = list(job.source.iterdir())
        with timed(profile_path(options, label)) as sample:
            run("rm", "--recursive", *doomed)
            ready.copy()
    return sample


def _race(options: Options, cell: str, count: int) -> Samples:
    shape = CELLS[cell]
    spate = Spate(options, task=["--deletes"]) if shape.is_deleted else _Rescanning(options)
    tree = data.extent(shape.tree) if shape.tree else Room()
    with new_source(options, shape.kind, Room(tree.size * count, tree.entries * count)) as source:
        shape.build(source, count)
        room = _room(source)

        def one_run(contender: Contender, label: str) -> Sample:
            if not os.listdir(source):
                shape.build(source, count)
            with (new_job(options, Course(cell, source, shape.kind), room) as job,
                  deadline(options.timeout)):
                sample = (_delete(options, contender, job, label) if shape.is_deleted
                          else _copy_twice(options, shape, contender, job, label))
                require_equal(source, job.targets[0], contender.is_exact)
            return sample

        return take_turns(options, f"{cell} {count}", 1, [spate, *shape.peers], one_run)


def _medians(samples: Samples) -> dict[str, float]:
    return {name: median(sample.seconds for sample in runs) for name, runs in samples.items()}


def _second_passes(samples: Samples) -> Samples:
    return {name: [Sample(sample.counters["again"]) for sample in runs]
            for name, runs in samples.items() if "again" in runs[0].counters}


def _again_section(title: str, smaller: Samples, larger: Samples) -> Section:
    section = new_section("A second pass over each shape, with no change")
    small, large = _medians(smaller), _medians(larger)
    if Spate.name in small.keys() & large.keys():
        ours = large[Spate.name]
        notes = [f"{at_most(ours / small[Spate.name])} the time of a tenth"]
        if _RSYNC.name in large:
            notes.append(f"rsync takes {multiple(large[_RSYNC.name] / ours)} as long")
        section["rows"].append(plain_row(title, ours, "s", "; ".join(notes)))
    return section


def shapes(options: Options) -> Iterator[Section]:
    for cell in options.cells["shapes"]:
        shape = CELLS[cell]
        least = options.scaled(shape.count)
        by_size = {shape.size(count): _race(options, cell, count)
                   for count in (least, FACTOR * least)}
        rivals = [[peer] for peer in shape.peers] if shape.is_deleted else [list(shape.peers)]
        yield sized_section(f"{shape.title}, {shape.kind}", cell, by_size,
                            *(Aim(2, peers) for peers in rivals))
        title = f"{shape.title}, {shape.size(FACTOR * least)}"
        yield in_cell(cell, _again_section(title, *map(_second_passes, by_size.values())))
