"""The rename work: what crosses the link when a large directory gets a new name."""

from collections.abc import Callable

from . import data, link
from .check import require_equal
from .filesystems import GIB, MIB, Kind, Room, size_text
from .meter import proc_number, timed
from .options import Options
from .processes import deadline
from .race import Course, new_job, new_source, profile_path, progress
from .results import Goal, Row, Section, number, spread
from .spate import Spate

FILES = 1024
FILE_SIZE = 10 * MIB
SPARE_MEMORY = 4 * GIB
LIMIT_PERCENT = 1


def _traffic(options: Options, step: str, copy: Callable[[], None]) -> Row:
    before = link.bytes_both_ways()
    with timed(profile_path(options, f"rename, {step}")) as sample:
        copy()
    moved = link.bytes_both_ways() - before
    note = f"{moved:,} bytes on the wire, in {number(sample.seconds)} s"
    progress(f"rename, {step}", note)
    return Row(subject=f"Spate, {step}", figure=spread([moved / MIB]), unit="MiB",
               cpu=f"{number(sample.cpu_seconds)} s", note=note)


def rename(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    count = options.scaled(FILES)
    room = Room(count * FILE_SIZE, count)
    fits = proc_number("meminfo", "MemAvailable") * 1024 > room.size + SPARE_MEMORY
    kind: Kind = "tmpfs" if fits else "ext4"
    with (new_source(options, kind, room) as source, deadline(options.timeout),
          new_job(options, Course("rename", source, "ext4"), room) as job):
        (source / "old").mkdir()
        data.write_quickly(source / "old", count, FILE_SIZE)
        with Spate(options).linked(job) as replication:
            def move() -> None:
                (source / "old").rename(source / "new")
                replication.copy()

            rows = [_traffic(options, "first copy", replication.copy),
                    _traffic(options, "rename", move)]
        require_equal(source, job.targets[0], exact=True)
    percent = 100 * rows[1]["figure"]["median"] * MIB / room.size
    return [Section(
        title=f"Renaming a directory of {size_text(room.size)} in {count:,} files, {kind} to ext4",
        rounds=1, rows=rows, is_race=True,
        goals=[Goal(text=f"Under {LIMIT_PERCENT}% of it on the wire", measured=f"{percent:.4f}%",
                    met=percent < LIMIT_PERCENT)])]
