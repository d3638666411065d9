"""The works on an emulated long link: fill, far, neighbour and queue."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from . import data, iperf
from .check import require_equal
from .copies import SMALL_FILES, SMALL_SIZE, Aim, summarise
from .emulator import Shape, emulated
from .filesystems import MIB, Room, size_text
from .options import Options
from .peers import Rclone, Rsync, Tar
from .processes import LabError, deadline
from .race import Course, new_job, new_source, progress, race
from .results import Goal, Row, Section, number, spread
from .spate import Replication, Spate

LOSSY = Shape(80, 1)
FILLED = [Shape(delay, loss) for delay in (20, 80, 250) for loss in (0, 0.1, 1, 5)]
LARGE_MEMORY = "1G"  # What a lossy link of 250 ms needs.
WARM_UP, STEADY = 10, 15  # Seconds. A lossy link of 250 ms takes nearly that long to fill.
CONTEST_WARM_UP, CONTEST = 20, 40
TCP_KEEPS = 30
_FILE_SIZE = 64 * MIB


def _percent_row(subject: str, percent: float, note: str = "") -> Row:
    return Row(subject=subject, figure=spread([percent]), unit="% of the link", cpu="", note=note)


def _section(title: str, rows: list[Row], goals: list[Goal]) -> Section:
    return Section(title=title, rounds=1, rows=rows, goals=goals, is_race=False)


def share_goal(text: str, percent: float, least: int) -> Goal:
    """Rounded down, so that a near miss never reads as the goal."""
    return Goal(text=f"{text} at least {least}% of the link", met=percent >= least,
                measured=f"{int(percent * 10) / 10}%")


def queue_goal(shape: Shape, mean_wait: float) -> Goal:
    return Goal(text=f"Adds under half of {shape.round_trip} ms",
                measured=f"{number(mean_wait)} ms", met=mean_wait < shape.round_trip / 2)


@contextmanager
def _ample_source(options: Options, shape: Shape, seconds: int) -> Iterator[Path]:
    """More than the link can carry in that time and a little longer."""
    with new_source(options, "tmpfs") as source:
        data.write_quickly(source, (seconds + 3) * shape.rate * 125_000 // _FILE_SIZE + 1,
                           _FILE_SIZE)
        yield source


@contextmanager
def _copying(options: Options, source: Path, memory: str | None = None) -> Iterator[Replication]:
    """Inside the block the copy is under way. Then it is finished and checked."""
    with deadline(options.timeout), new_job(options, Course("", source, "tmpfs"), Room()) as job:
        with Spate(options, memory=memory).linked(job) as replication:
            replication.add_task()
            yield replication
            replication.copy()
        require_equal(source, job.targets[0], exact=True)


def _steady_rate(replication: Replication, warm_up: int, seconds: int,
                 at_start: Callable[[], object] = lambda: None) -> float:
    """Bytes of files a second."""
    def progress_now() -> tuple[int, float]:
        [target] = replication.source.status()["tasks"][0]["targets"]
        if target["state"] == "in-sync":
            raise LabError("the data ran out before the measurement ended")
        return target["done_bytes"], time.monotonic()

    time.sleep(warm_up)
    at_start()
    bytes_before, start = progress_now()
    time.sleep(seconds)
    bytes_after, end = progress_now()
    return (bytes_after - bytes_before) / (end - start)


def _fill_one(options: Options, source: Path, shape: Shape, times: tuple[int, int]) -> Section:
    rows, goals = [], []
    memories = [None, LARGE_MEMORY] if shape.round_trip > 100 and shape.loss else [None]
    with emulated(options, shape):
        for memory in memories if Spate.tool in options.tools else []:
            name = f"Spate, --memory {memory}" if memory else "Spate"
            with _copying(options, source, memory) as replication:
                percent = shape.share(_steady_rate(replication, *times))
            rows.append(_percent_row(f"{shape}: {name}", percent))
            goals.append(share_goal(f"{shape}: {name}:", percent, 90 if shape.loss <= 1 else 85))
        if iperf.TOOL in options.tools:
            with deadline(options.timeout):
                percent = shape.share(iperf.tcp_rate("bbr", *times))
            rows.append(_percent_row(f"{shape}: iperf3", percent, "BBR; 95.6% is full"))
    progress(f"fill, {shape}", ", ".join(f"{row['figure']['median']:.1f}%" for row in rows))
    return _section("", rows, goals)


def fill(options: Options) -> list[Section]:
    times = options.scaled(WARM_UP), options.scaled(STEADY)
    with _ample_source(options, LOSSY, sum(times)) as source:
        parts = [_fill_one(options, source, shape, times) for shape in FILLED]
    return [_section(f"File data in steady state at {LOSSY.rate} Mbit/s",
                     [row for part in parts for row in part["rows"]],
                     [goal for part in parts for goal in part["goals"]])]


def far(options: Options) -> list[Section]:
    size, count = options.scaled(_FILE_SIZE), options.scaled(SMALL_FILES)
    few = [Rsync(), Tar(2)]
    many = [*few, Rsync(16), Tar(16)]
    peers = [*many, Rclone(), Rclone(16)]
    where = f"{LOSSY.rate} Mbit/s, {LOSSY}"
    with emulated(options, LOSSY):
        with new_source(options, "tmpfs") as source:
            data.write_large(source, 16, size)
            _, large = race(options, Course("far, large", source, "tmpfs", rounds=3),
                            [Spate(options), *peers])
        with new_source(options, "tmpfs") as source:
            data.write_small(source, range(count), SMALL_SIZE)
            _, small = race(options, Course("far, small", source, "tmpfs", rounds=3),
                            [Spate(options), *many])
    return [summarise(f"16 × {size_text(size)}, {where}", large, [Aim(2, few), Aim(1, peers)]),
            summarise(f"{count:,} × 4 KiB, {where}", small, [Aim(2, many)])]


def neighbour(options: Options) -> list[Section]:
    if not {Spate.tool, iperf.TOOL} <= set(options.tools):
        return []
    shape, rows, goals = Shape(80), [], []
    lead = options.scaled(WARM_UP)
    times = options.scaled(CONTEST_WARM_UP), options.scaled(CONTEST)
    with _ample_source(options, shape, lead + sum(times)) as source, emulated(options, shape):
        for congestion in ("cubic", "bbr"):
            with _copying(options, source) as replication, ThreadPoolExecutor(1) as pool:
                time.sleep(lead)
                ours = pool.submit(_steady_rate, replication, *times)
                theirs = shape.share(iperf.tcp_rate(congestion, *times))
                rows.append(_percent_row(f"TCP, {congestion.upper()}", theirs,
                                         f"Spate has {number(shape.share(ours.result()))}%"))
            goals.append(share_goal(f"{congestion.upper()} keeps", theirs, TCP_KEEPS))
    return [_section(f"One TCP flow joins Spate at {shape.rate} Mbit/s, {shape}", rows, goals)]


def queue(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    shape = Shape(80, queue_round_trips=10)
    times = options.scaled(WARM_UP), options.scaled(STEADY)
    with (_ample_source(options, shape, sum(times)) as source,
          emulated(options, shape) as emulator, _copying(options, source) as replication):
        percent = shape.share(_steady_rate(replication, *times, at_start=emulator.waits))
        mean, longest = emulator.waits()
    row = Row(subject="Spate, mean wait", figure=spread([mean]), unit="ms", cpu="",
              note=f"At most {number(longest)} ms; {number(percent)}% of the link")
    return [_section(f"Alone on a queue of ten round trips at {shape.rate} Mbit/s", [row],
                     [queue_goal(shape, mean)])]
