"""The catalog work: its size and its rates as the number of keys grows."""

import shutil
import tempfile
from dataclasses import dataclass

from .filesystems import GIB, MIB
from .options import Options
from .processes import LabError, deadline, run
from .race import progress
from .results import Goal, Row, Section, at_most, new_section, number, plain_row
from .spate import Spate, program

PROGRAM = "perf/catalog_main"
COUNTS = (10_000_000, 100_000_000)
PROBES = 1_000_000
ROOM_FOR_A_KEY = 250
SLOWER_AT_MOST = 2
STEPS = {"insert": "First scan", "rescan": "Rescan", "lookup": "Random lookups",
         "overwrite": "Random overwrites", "walk": "Walking the oplog",
         "intake": "Random keys into the backlog"}


@dataclass(frozen=True)
class Trial:
    keys: int
    printed: dict[str, list[float]]

    def rate(self, step: str) -> float:
        count, seconds, _ = self.printed[step]
        return count / seconds

    def row(self, step: str) -> Row:
        count, _, cpu_seconds = self.printed[step]
        row = plain_row(f"{STEPS[step]}, {self.keys:,} keys", self.rate(step), "keys a second", "")
        row["cpu"] = f"{number(cpu_seconds / count * 1e6)} µs a key"
        return row

    def size_row(self) -> Row:
        return plain_row(f"On disk, {self.keys:,} keys", self.printed["disk"][0] / self.keys,
                         "bytes a key", f"Peak resident: {self.printed['memory'][0] / MIB:.0f} MiB")


def _trial(options: Options, keys: int) -> Trial:
    if shutil.disk_usage(options.disk).free < keys * ROOM_FOR_A_KEY:
        raise LabError(f"{keys:,} keys need {keys * ROOM_FOR_A_KEY / GIB:.0f} GiB in "
                       f"{options.disk}; name another place with --disk")
    progress("catalog", f"{keys:,} keys")
    with tempfile.TemporaryDirectory(dir=options.disk) as directory, deadline(options.timeout):
        lines = run(program(options, PROGRAM), directory, str(keys), str(options.scaled(PROBES)))
    return Trial(keys, {name: list(map(float, figures))
                        for name, *figures in map(str.split, lines.splitlines())})


def _goal(step: str, small: Trial, large: Trial) -> Goal:
    slower = small.rate(step) / large.rate(step)
    return Goal(text=f"{STEPS[step]}: a key takes at most {SLOWER_AT_MOST}× as long",
                measured=at_most(slower), met=slower <= SLOWER_AT_MOST)


def catalog(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    small, large = trials = [_trial(options, options.scaled(count)) for count in COUNTS]
    section = new_section(f"The catalog, from {small.keys:,} to {large.keys:,} keys")
    section["rows"] = [trial.size_row() for trial in trials]
    section["rows"] += [trial.row(step) for step in STEPS for trial in trials]
    section["goals"] = [_goal(step, small, large) for step in STEPS]
    return [section]
