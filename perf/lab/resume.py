"""The resume work: what is sent twice when a large file is interrupted near its end."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import data, link
from .check import require_equal
from .contender import Job
from .failures import attempt
from .filesystems import GIB, MIB, Kind, Room, size_text
from .options import Options
from .processes import deadline
from .race import Course, new_job, new_source, progress
from .results import Goal, Section, new_section, number, plain_row
from .spate import Replication, Spate

SIZE = 4 * GIB
INTERRUPTED_AT, TOO_LATE = 90, 95  # Percent.
OUTAGE = 11  # Seconds, which is longer than a link survives.
LIMIT = 64 * MIB


@dataclass(frozen=True)
class Interruption:
    title: str
    kind: Kind
    kills: bool


CELLS = {
    "cut": Interruption("The link is cut", "tmpfs", kills=False),
    "kill": Interruption("`kill -9` of both ends", "tmpfs", kills=True),
    "kill-ext4": Interruption("`kill -9` of both ends", "ext4", kills=True),
}


def twice_goal(subject: str, twice: int, at_percent: float) -> Goal:
    in_time = at_percent < TOO_LATE
    return Goal(text=f"{subject}: at most {size_text(LIMIT)} sent twice",
                measured=f"{twice / MIB:.1f} MiB" if in_time else "interrupted too late",
                met=in_time and twice <= LIMIT)


def _cut(options: Options, replication: Replication) -> str:
    with link.cut():
        time.sleep(OUTAGE * options.scale)
        return "the link held" if replication.source.is_linked() else "the link timed out"


def _interrupted(options: Options, job: Job, homes: Path, how: Interruption,
                 whole: int) -> tuple[int, float, str]:
    """Returns the bytes on the wire, the percentage at which it was interrupted, and a remark."""
    spate, before = Spate(options), link.sent_bytes()

    def percent() -> float:
        return 100 * (link.sent_bytes() - before) / whole

    with spate.running(job, homes) as replication:
        replication.add_task()
        while (reached := percent()) < INTERRUPTED_AT:
            time.sleep(0.002)
        if not how.kills:
            remark = _cut(options, replication)
            replication.copy()
            return link.sent_bytes() - before, reached, remark
        for site in (*replication.targets, replication.source):
            site.daemon.kill()
        reached = percent()
    with spate.running(job, homes) as replication:
        replication.copy()
        return link.sent_bytes() - before, reached, "both started again"


def _undisturbed(options: Options, source: Path) -> int:
    with deadline(options.timeout), new_job(options, Course("", source, "tmpfs"), Room()) as job:
        before = link.sent_bytes()
        with Spate(options).linked(job) as replication:
            replication.copy()
            return link.sent_bytes() - before


def resume(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    size = options.scaled(SIZE)
    with new_source(options, "tmpfs") as source:
        data.write_large(source, 1, size)
        whole = _undisturbed(options, source)
        for cell in options.cells["resume"]:
            how = CELLS[cell]
            subject = f"{how.title}, to {how.kind}"
            section = new_section(f"Interrupted at {INTERRUPTED_AT}% of {size_text(size)}", cell)
            with (attempt(subject), deadline(options.timeout),
                  new_source(options, "tmpfs") as homes,
                  new_job(options, Course("", source, how.kind), Room(size, 1)) as job):
                sent, reached, remark = _interrupted(options, job, homes, how, whole)
                require_equal(source, job.targets[0], exact=True)
                twice = max(0, sent - whole)
                note = f"At {number(reached)}%; {remark}; {sent:,} bytes against {whole:,}"
                progress(f"resume, {cell}", note)
                section["rows"].append(plain_row(subject, twice / MIB, "MiB sent twice", note))
                section["goals"].append(twice_goal(subject, twice, reached))
            yield section
