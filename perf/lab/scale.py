"""The scale work: memory and time as the number of files grows."""

from . import data
from .filesystems import MIB, Room
from .meter import Sample
from .options import Options
from .race import Course, new_source, race
from .results import Goal, Row, Section, number, spread
from .spate import Spate

COUNTS = (250_000, 2_000_000)
FILE_SIZE = 256
# The rest are empty: tmpfs takes a page for any content, and two such trees would not fit.
ONE_IN = 16
MEMORY_LIMIT_MIB = 512
LINEAR_WITHIN = 1.25


def _peak_mib(samples: list[Sample], end: str) -> float:
    return max(sample.counters[f"{end}_peak"] for sample in samples) / MIB


def _peaks(samples: list[Sample]) -> str:
    return ", ".join(f"{end} {_peak_mib(samples, end):.0f} MiB" for end in ("source", "target"))


def _row(count: int, samples: list[Sample]) -> Row:
    return Row(subject=f"{count:,} files", unit="µs a file",
               figure=spread(sample.seconds / count * 1e6 for sample in samples),
               cpu=f"{number(spread(sample.cpu_seconds for sample in samples)['median'])} s",
               note=f"Peak resident: {_peaks(samples)}")


def _goals(rows: list[Row], samples: list[Sample]) -> list[Goal]:
    growth = rows[-1]["figure"]["median"] / rows[0]["figure"]["median"]
    peak = max(_peak_mib(samples, "source"), _peak_mib(samples, "target"))
    return [
        Goal(text=f"Under {MEMORY_LIMIT_MIB} MiB resident at each end",
             measured=_peaks(samples), met=peak < MEMORY_LIMIT_MIB),
        Goal(text=f"Linear: time a file grows at most {LINEAR_WITHIN}× from first to last",
             measured=f"{growth:.2f}×", met=growth <= LINEAR_WITHIN)]


def scale(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    counts = [options.scaled(count) for count in COUNTS]
    rows: list[Row] = []
    every_sample: list[Sample] = []
    with new_source(options, "tmpfs", Room(entries=counts[-1])) as source:
        for written, count in zip([0, *counts], counts):
            data.write_small(source, range(written, count), FILE_SIZE, ONE_IN)
            course = Course(f"scale {count}", source, "tmpfs", rounds=1)
            samples = race(options, course, [Spate(options)])[1][Spate.name]
            rows.append(_row(count, samples))
            every_sample += samples
    title = f"Up to {counts[-1]:,} files, one in {ONE_IN} of {FILE_SIZE} bytes, tmpfs"
    return [Section(title=title, rounds=len(samples),
                    rows=rows, goals=_goals(rows, every_sample), is_race=False)]
