"""What a work found, in the form that is printed, stored and drawn."""

import math
import statistics
from collections.abc import Iterable
from typing import NotRequired, TypedDict


class Spread(TypedDict):
    median: float
    low: float
    high: float


class Row(TypedDict):
    subject: str
    figure: Spread
    unit: str
    cpu: str
    note: str


class Goal(TypedDict):
    text: str
    measured: str
    met: bool


class Section(TypedDict):
    title: str
    rounds: int
    rows: list[Row]
    goals: list[Goal]  # Only those for which every contender ran.
    is_race: bool  # Its rows have one unit, of which less is better, and are charted.
    cell: NotRequired[str]  # The part of its work that it is, if that can be run alone.


class Record(TypedDict):
    """One run of one work, or of one cell. Its name is WORK or WORK:CELL."""

    conditions: str
    sections: list[Section]


def new_section(title: str, cell: str = "") -> Section:
    """For one round that is no race. Cells with one title share a table."""
    return in_cell(cell, Section(title=title, rounds=1, rows=[], goals=[], is_race=False))


def in_cell(cell: str, section: Section) -> Section:
    if cell:
        section["cell"] = cell
    return section


def work_of(name: str) -> str:
    return name.partition(":")[0]


def plain_row(subject: str, value: float, unit: str, note: str) -> Row:
    return Row(subject=subject, figure=spread([value]), unit=unit, cpu="", note=note)


def add_note(row: Row, text: str) -> None:
    row["note"] = f"{row['note']}; {text}" if row["note"] else text


def spread(values: Iterable[float]) -> Spread:
    ordered = sorted(values)
    return Spread(median=statistics.median(ordered), low=ordered[0], high=ordered[-1])


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 0.001 else "0"


def multiple(value: float) -> str:
    """Rounded down, so that a near miss never reads as the goal."""
    return f"{math.floor(value * 100) / 100:.2f}×"


def at_most(ratio: float) -> str:
    """Rounded up, for the same reason."""
    return f"{math.ceil(round(ratio * 100, 6)) / 100:.2f}×"
