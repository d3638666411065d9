"""The replay work: what more workers gain on storage that is slow to answer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from . import data
from .check import require_equal
from .meter import Sample, timed
from .options import Options
from .processes import Background, deadline
from .race import empty_job, profile_path, progress
from .results import Goal, Row, Section, multiple, number, spread
from .spate import Spate, program

PROGRAM = "perf/delay_fs_main"
DELAY_MS = 2
DIRECTORIES = 256
FILES = 2 * DIRECTORIES
WORKERS = 32
SPEED_UP = 16


@contextmanager
def _delayed(options: Options, directory: Path) -> Iterator[Path]:
    """Mounts it beside itself, so that the daemon's home is not on the slow storage."""
    point = directory.with_name("delayed")
    point.mkdir()
    with Background([program(options, PROGRAM), directory, point, str(DELAY_MS * 1000)]) as layer:
        layer.wait_until(point.is_mount, "the delay layer to mount")
        yield point


def _replay(options: Options, files: int, workers: int) -> Sample:
    label = f"replay, --workers {workers}"
    with empty_job(options) as job, deadline(options.timeout):
        directories = data.make_directories(job.source, DIRECTORIES)
        with (_delayed(options, job.targets[0]) as slow,
              Spate(options, workers=workers).linked(replace(job, targets=[slow])) as replication):
            replication.copy()
            replication.source.ask("task", "pause", "copy")
            for index in range(files):
                (directories[index % DIRECTORIES] / f"{index}.bin").write_bytes(os.urandom(4096))
            with timed(profile_path(options, label)) as sample:
                replication.source.ask("task", "resume", "copy")
                replication.copy()
        require_equal(job.source, job.targets[0], exact=True)
    progress(label, f"{sample.seconds:.3f} s, {sample.cpu_seconds:.2f} CPU-s")
    return sample


def _row(subject: str, files: int, samples: list[Sample]) -> Row:
    seconds = spread(sample.seconds for sample in samples)
    return Row(subject=subject, figure=seconds, unit="s",
               cpu=f"{number(spread(sample.cpu_seconds for sample in samples)['median'])} s",
               note=f"{number(files / seconds['median'])} files a second")


def replay(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    files, rounds = options.scaled(FILES), options.rounds or 1
    many, one = (
        _row(subject, files, [_replay(options, files, workers) for _ in range(rounds)])
        for subject, workers in ((f"Spate, {WORKERS} workers", WORKERS), ("Spate, 1 worker", 1)))
    ratio = one["figure"]["median"] / many["figure"]["median"]
    return [Section(
        title=f"{files:,} × 4 KiB in {DIRECTORIES} directories, at {DELAY_MS} ms an operation",
        rounds=rounds, rows=[many, one], is_race=True,
        goals=[Goal(text=f"{WORKERS} workers {SPEED_UP}× the speed of one",
                    measured=multiple(ratio), met=ratio >= SPEED_UP)])]
