"""Creating files at the source, and timing their arrival at the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .contender import Job
from .meter import timed
from .options import Options
from .processes import LabError, run
from .race import profile_path, progress
from .results import Spread, spread
from .spate import program

PROGRAM = "perf/arrivals_main"


@dataclass(frozen=True)
class Load:
    files: int
    rate: float  # Files a second; 0 for as fast as they can be made.
    directories: int = 0  # Made by `data.make_directories`; 0 for the root.
    patience: float = 20  # Seconds after the last file.


@dataclass(frozen=True)
class Arrivals:
    """Seconds from the start, for each file in the order of creation."""

    closed: list[float]
    arrived: list[float]  # Infinite for a file that did not arrive.
    seconds: float  # How long the probe watched.
    cpu_seconds: float = 0

    @property
    def delivered(self) -> int:
        return sum(map(math.isfinite, self.arrived))

    @property
    def delivery_rate(self) -> float:
        return self.delivered / min(max(self.arrived), self.seconds)

    def lags(self) -> list[float]:
        """In milliseconds."""
        if self.delivered < len(self.closed):
            raise LabError(f"only {self.delivered:,} of {len(self.closed):,} files arrived "
                           f"in {self.seconds:.0f} s")
        return [1000 * max(0, end - start) for start, end in zip(self.closed, self.arrived)]


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always one of the values."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def first_and_last_fifth(lags: Sequence[float]) -> tuple[Spread, Spread]:
    fifth = max(1, len(lags) // 5)
    return spread(lags[:fifth]), spread(lags[-fifth:])


def observe_each(options: Options, source: Path, targets: Sequence[Path], load: Load,
                 label: str) -> list[Arrivals]:
    """The same files at each target."""
    numbers = (load.directories, load.files, load.rate, load.patience)
    with timed(profile_path(options, label)) as sample:
        output = run(program(options, PROGRAM), *map(str, numbers), source, *targets)
    moments = [math.inf if word == "-1" else int(word) / 1e9 for word in output.split()]
    width = 1 + len(targets)
    each = [Arrivals(moments[::width], moments[column::width], sample.seconds, sample.cpu_seconds)
            for column in range(1, width)]
    progress(label, f"{each[-1].delivered:,} of {load.files:,} files in {sample.seconds:.1f} s, "
             f"{sample.cpu_seconds:.2f} CPU-s")
    return each


def observe(options: Options, job: Job, load: Load, label: str) -> Arrivals:
    return observe_each(options, job.source, job.targets[:1], load, label)[0]
