"""Runs the chosen cells."""

from collections.abc import Iterator

from ..options import Options
from ..results import Section
from ..spate import Spate
from . import races
from .commands import commands

CELLS = [*races.CELLS, "commands"]


def breadth(options: Options) -> Iterator[Section]:
    for cell in options.cells["breadth"]:
        if cell in races.CELLS:
            yield races.CELLS[cell](options, cell)
        elif Spate.tool in options.tools:
            yield from commands(options, cell)
