"""The works that watch a steady copy on an emulated long link: fill, neighbour, queue and limit."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import data, iperf, link, trace
from .check import require_part
from .emulator import Shape, emulated
from .failures import attempt
from .filesystems import MIB, Room
from .options import Options
from .processes import deadline
from .race import Course, new_job, new_source, progress
from .results import Goal, Row, Section, new_section, number, plain_row, spread
from .spate import Replication, Spate

LOSSY = Shape(80, 1)
FILL_CELLS = {f"{delay}-{loss}": Shape(delay, loss)
              for delay in (20, 80, 250) for loss in (0, 0.1, 1, 5)}
NEIGHBOUR_CELLS = ("cubic", "bbr")
LARGE_MEMORY = "1G"  # What a lossy link of 250 ms needs.

# Seconds of warm-up and of measuring, by round trip. Congestion control counts in round trips.
FILL_TIMES = {20: (2, 4), 80: (4, 5), 250: (9, 10)}
WARM_UP = FILL_TIMES[80][0]
STEADY = 10  # As long as both Spate and BBR may go between two dips to measure the round trip.
CONTEST_WARM_UP, CONTEST = 10, 20
TCP_KEEPS = 30
FULL = 85
LIMITS = (("task", "copy", 200), ("peer", "target0", 20))  # Mbit/s, set one after the other.
LIMIT_WINDOW = 5
LIMIT_PERCENT = 3
_FILE_SIZE = 64 * MIB
_SHARE = "% of the link"


def share_goal(text: str, percent: float, least: int) -> Goal:
    """Rounded down, so that a near miss never reads as the goal."""
    return Goal(text=f"{text} at least {least}% of the link", met=percent >= least,
                measured=f"{int(percent * 10) / 10}%")


def queue_goal(shape: Shape, mean_wait: float, percent: float) -> Goal:
    return Goal(text=f"Adds under half of {shape.round_trip} ms, the link at least {FULL}% full",
                measured=f"{number(mean_wait)} ms, {int(percent)}% full",
                met=mean_wait < shape.round_trip / 2 and percent >= FULL)


def limit_goal(subject: str, percents: list[float]) -> Goal:
    low, high = min(percents) - 100, max(percents) - 100
    return Goal(text=f"{subject}: within {LIMIT_PERCENT}% over any {LIMIT_WINDOW} s",
                measured=f"{low:+.2f}% to {high:+.2f}%", met=max(-low, high) <= LIMIT_PERCENT)


@contextmanager
def _ample_source(options: Options, seconds: float, rate: int = LOSSY.rate) -> Iterator[Path]:
    """More than that many Mbit/s carry in that time, scaled, and a little longer."""
    with new_source(options, "tmpfs") as source:
        data.write_large(source, math.ceil((seconds + 3) * rate * 125_000 / _FILE_SIZE),
                         options.scaled(_FILE_SIZE))
        yield source


@dataclass(frozen=True)
class _Copy:
    replication: Replication
    target: Path

    def rate(self, warm_up: float, seconds: float) -> float:
        """Bytes of files written at the target a second."""
        time.sleep(warm_up)
        return trace.slope(trace.record(lambda: trace.used_bytes(self.target), seconds))

    def remark(self) -> str:
        [target] = self.replication.source.status()["tasks"][0]["targets"]
        if target["state"] == "in-sync":
            return "The data ran out, so this is too low"
        if target["state"] != "syncing":
            return f"The target is {target['state']}: {target['reason']}"
        return f"Limited by `{target['limited_by']}`"


@contextmanager
def _copying(options: Options, source: Path, spate: Spate) -> Iterator[_Copy]:
    """Inside the block the copy is under way. Then it is stopped, and what landed is checked."""
    with deadline(options.timeout), new_job(options, Course("", source, "tmpfs"), Room()) as job:
        [target] = job.targets
        with spate.linked(job) as replication:
            replication.add_task()
            yield _Copy(replication, target)
            while not any(target.glob("*.bin")):
                time.sleep(0.1)
        require_part(source, target, whole_files=True)


def _fill_by_spate(options: Options, source: Path, shape: Shape, memory: str | None,
                   section: Section) -> None:
    subject = f"{shape}: Spate" + (f", --memory {memory}" if memory else "")
    warm_up, seconds = FILL_TIMES[shape.round_trip]
    with attempt(subject):
        with _copying(options, source, Spate(options, memory=memory)) as copy:
            percent = shape.share(copy.rate(warm_up * options.scale, seconds * options.scale))
            remark = copy.remark()
        progress(f"fill, {subject}", f"{percent:.1f}%. {remark}")
        section["rows"].append(plain_row(subject, percent, _SHARE, remark))
        section["goals"].append(share_goal(f"{subject}:", percent, 90 if shape.loss <= 1 else 85))


def _fill_by_tcp(options: Options, shape: Shape, section: Section) -> None:
    subject = f"{shape}: iperf3"
    with attempt(subject), deadline(options.timeout):
        percent = shape.share(
            iperf.tcp_rate("bbr", *map(options.scaled, FILL_TIMES[shape.round_trip])))
        progress(f"fill, {subject}", f"{percent:.1f}%")
        section["rows"].append(plain_row(subject, percent, _SHARE, "BBR"))


def fill(options: Options) -> Iterator[Section]:
    shapes = {cell: FILL_CELLS[cell] for cell in options.cells["fill"]}
    longest = max(sum(FILL_TIMES[shape.round_trip]) for shape in shapes.values())
    with _ample_source(options, longest) as source:
        for cell, shape in shapes.items():
            section = new_section(f"File data in steady state at {shape.rate} Mbit/s", cell)
            with emulated(options, shape):
                if Spate.tool in options.tools:
                    _fill_by_spate(options, source, shape, None, section)
                if shape.round_trip > 100 and not all(goal["met"] for goal in section["goals"]):
                    _fill_by_spate(options, source, shape, LARGE_MEMORY, section)
                if iperf.TOOL in options.tools and shape.loss == LOSSY.loss:
                    _fill_by_tcp(options, shape, section)
            yield section


def _contest(options: Options, source: Path, shape: Shape, congestion: str) -> Row:
    warm_up, seconds = options.scaled(CONTEST_WARM_UP), options.scaled(CONTEST, least=2)
    with _copying(options, source, Spate(options)) as copy, ThreadPoolExecutor(1) as pool:
        time.sleep(WARM_UP * options.scale)
        ours = pool.submit(copy.rate, warm_up, seconds)
        rates = iperf.tcp_rates(congestion, warm_up, seconds)
        our_share = shape.share(ours.result())
        remark = copy.remark()
    first, second, whole = (shape.share(sum(part) / len(part))
                            for part in (rates[:seconds // 2], rates[seconds // 2:], rates))
    note = (f"{number(first)}% in the first half, {number(second)}% in the second. "
            f"Spate has {number(our_share)}%. {remark}")
    progress(f"neighbour, {congestion}", note)
    return plain_row(f"TCP, {congestion.upper()}", whole, _SHARE, note)


def neighbour(options: Options) -> Iterator[Section]:
    if not {Spate.tool, iperf.TOOL} <= set(options.tools):
        return
    shape = Shape(80)
    with (_ample_source(options, WARM_UP + CONTEST_WARM_UP + CONTEST) as source,
          emulated(options, shape)):
        for cell in options.cells["neighbour"]:
            section = new_section(f"One TCP flow joins Spate at {shape.rate} Mbit/s, {shape}", cell)
            with attempt(f"Spate beside {cell}"):
                row = _contest(options, source, shape, cell)
                section["rows"].append(row)
                section["goals"].append(
                    share_goal(f"{cell.upper()} keeps", row["figure"]["median"], TCP_KEEPS))
            yield section


def queue(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    shape = Shape(80, queue_round_trips=10)
    with (_ample_source(options, WARM_UP + STEADY) as source, emulated(options, shape) as emulator,
          _copying(options, source, Spate(options)) as copy):
        time.sleep(WARM_UP * options.scale)
        emulator.waits()
        percent = shape.share(copy.rate(0, STEADY * options.scale))
        mean, longest = emulator.waits()
        note = f"At most {number(longest)} ms. {copy.remark()}"
    section = new_section(f"Alone on a queue of ten round trips at {shape.rate} Mbit/s")
    section["rows"].append(plain_row("Spate, mean wait", mean, "ms", note))
    section["goals"].append(queue_goal(shape, mean, percent))
    yield section


def limit(options: Options) -> Iterator[Section]:
    """The first limit holds from the start. The second is set during the copy, and met at once."""
    if Spate.tool not in options.tools:
        return
    section = new_section(f"`--limit` on the wire, on {LOSSY.rate} Mbit/s, {LOSSY}")
    first = LIMITS[0][2]
    with (_ample_source(options, WARM_UP + STEADY * len(LIMITS), first) as source,
          emulated(options, LOSSY),
          _copying(options, source, Spate(options, task=("--limit", f"{first}Mbit"))) as copy):
        time.sleep(WARM_UP * options.scale)
        for kind, name, rate in LIMITS:
            if rate != first:
                copy.replication.source.ask(kind, "set", name, "--limit", f"{rate}Mbit")
            sent = trace.record(link.emulated_ip_bytes, STEADY * options.scale)
            percents = [Shape(0, rate=rate).share(each)
                        for each in trace.window_rates(sent, LIMIT_WINDOW * options.scale)]
            subject = f"A {kind} at {rate} Mbit/s"
            section["rows"].append(Row(
                subject=subject, figure=spread(each * rate / 100 for each in percents),
                unit="Mbit/s", cpu="", note=f"{len(percents)} windows. {copy.remark()}"))
            section["goals"].append(limit_goal(subject, percents))
    yield section
