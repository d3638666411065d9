"""Runs that failed. Each costs only its own figure, and is then reported as a missed goal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .processes import LabError
from .results import Goal

_unreported: list[str] = []


@contextmanager
def attempt(label: str) -> Iterator[None]:
    try:
        yield
    except (LabError, OSError) as error:
        print(f"perf/run: {label}: {error}", file=sys.stderr, flush=True)
        _unreported.append(label)


def take() -> list[Goal]:
    """Those since the last call."""
    goals = [Goal(text=f"A sound run of {label}", measured="failed", met=False)
             for label in _unreported]
    _unreported.clear()
    return goals
