"""The works on compression: text, which should gain by it, and random, which should not pay."""

import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from . import data
from .copies import Aim, summarise
from .emulator import Shape, emulated
from .filesystems import MIB, size_text
from .meter import Sample
from .options import Options
from .peers import Rsync
from .processes import run
from .race import Course, new_source, race
from .results import Goal, Section, add_note, in_cell, number
from .spate import Spate

TEXT_CELLS = ("logs", "tree")
SHAPE = Shape(20, rate=100)
HEADERS = Path("/usr/include")
FILES = 4
LOG_SIZE = 64 * MIB
RANDOM_SIZE = 256 * MIB
COST_PERCENT = 3


def _spate(options: Options, mode: str) -> Spate:
    name = Spate.name if mode == "auto" else f"Spate, --compress {mode}"
    return Spate(options, name=name, task=("--compress", mode))


def _write_text(options: Options, cell: str, source: Path) -> str:
    if cell == "logs":
        data.write_logs(source, FILES, options.scaled(LOG_SIZE))
        return "Logs"
    names = sorted(HEADERS.iterdir())
    run("cp", "--archive", *names[:options.scaled(len(names))], source)
    return str(HEADERS)


def text(options: Options) -> Iterator[Section]:
    usual = Rsync(flag="-z")
    rsyncs = [usual, Rsync(2, "-z --zl=6"), Rsync(2, "-z --zl=9")]
    for cell in options.cells["text"]:
        with new_source(options, "tmpfs") as source, emulated(options, SHAPE):
            what = _write_text(options, cell, source)
            room, samples = race(options, Course(f"text, {cell}", source, "tmpfs", rounds=1),
                                 [_spate(options, "auto"), _spate(options, "on"), *rsyncs])
        section = summarise(
            f"{what} ({room.entries:,} entries, {size_text(room.size)}), {SHAPE.rate} Mbit/s",
            samples, [Aim(1, [usual]), Aim(1, rsyncs, "tuned rsync")])
        for row in section["rows"]:
            wire = statistics.median(sample.counters["wire"] for sample in samples[row["subject"]])
            add_note(row, f"{number(100 * wire / room.size)}% of it on the wire")
        yield in_cell(cell, section)


def _excess(ratios: list[float]) -> tuple[float, str]:
    """The geometric mean's percentage above 1, and that with twice its standard error."""
    logs = [math.log(ratio) for ratio in ratios]
    percent = 100 * math.expm1(statistics.fmean(logs))
    if len(logs) < 2:
        return percent, f"{percent:+.1f}%"
    return percent, f"{percent:+.1f}% ± {200 * statistics.stdev(logs) / math.sqrt(len(logs)):.1f}"


def cost_goal(auto: list[Sample], off: list[Sample]) -> Goal:
    """Each round's two runs are compared, so that the machine's drift cancels out."""
    rounds = list(zip(auto, off))
    percent, time = _excess([one.seconds / other.seconds for one, other in rounds])
    _, cpu = _excess([one.counters["daemons_cpu"] / other.counters["daemons_cpu"]
                      for one, other in rounds])
    return Goal(text=f"`--compress auto` costs under {COST_PERCENT}% in time",
                measured=f"{time}; CPU {cpu}", met=percent < COST_PERCENT)


def random(options: Options) -> Iterator[Section]:
    size, auto, off = options.scaled(RANDOM_SIZE), _spate(options, "auto"), _spate(options, "off")
    with new_source(options, "tmpfs") as source:
        data.write_large(source, FILES, size)
        _, samples = race(options, Course("random", source, "tmpfs", rounds=12), [auto, off])
    section = summarise(f"{FILES} × {size_text(size)} of random bytes, tmpfs", samples, [])
    if samples.keys() == {auto.name, off.name}:
        section["goals"].append(cost_goal(samples[auto.name], samples[off.name]))
    yield section
