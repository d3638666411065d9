"""A race at one size and at ten times that size, as one table."""

from collections.abc import Mapping

from .copies import Aim, summarise
from .meter import Sample
from .results import Goal, Section, at_most, spread
from .spate import Spate

FACTOR = 10
GROWTH_MAX = 12

Samples = dict[str, list[Sample]]


def growth_goal(what: str, small: float, large: float) -> Goal:
    return Goal(text=f"{what} at most {GROWTH_MAX}× as long at {FACTOR}× the size",
                measured=at_most(large / small), met=large <= GROWTH_MAX * small)


def sized_section(title: str, cell: str, by_size: Mapping[str, Samples], *aims: Aim) -> Section:
    """`by_size` has the smaller size first, each under a few words that name it."""
    section = Section(title=title, rounds=0, rows=[], goals=[], is_race=False, cell=cell)
    for size, samples in by_size.items():
        part = summarise(title, samples, aims)
        for row in part["rows"]:
            row["subject"] += f", {size}"
        for goal in part["goals"]:
            goal["text"] += f", {size}"
        section["rows"] += part["rows"]
        section["goals"] += part["goals"]
        section["rounds"] = max(section["rounds"], part["rounds"])
    ours = [spread(sample.seconds for sample in samples[Spate.name])["median"]
            for samples in by_size.values() if Spate.name in samples]
    if len(ours) == 2:
        section["goals"].append(growth_goal("Spate takes", *ours))
    return section
