"""What a work found, in the form that is printed, stored and drawn."""

import math
import statistics
from collections.abc import Iterable
from typing import TypedDict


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


class Record(TypedDict):
    """One run of one work."""

    conditions: str
    sections: list[Section]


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
