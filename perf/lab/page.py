"""Updating performance.md, the charts, and the stored results from which they are made."""

import json
from collections.abc import Iterable
from pathlib import Path

from . import chart, tables
from .processes import LabError
from .results import Record, Section

BEGIN = "<!-- begin figures: written by perf/run -->"
END = "<!-- end figures -->"
_FORMAT = 1
_HEADLINES = ("large", "tree", "latency", "twoway", "far:small", "bucket-lan:large",
              "bucket-far:small", "volume-io:random")


def _load(path: Path) -> dict[str, Record]:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_text())
        if stored["format"] == _FORMAT:
            return dict(stored["works"])
    except (ValueError, KeyError, TypeError):
        pass
    raise LabError(f"{path} is damaged or from a newer lab; restore or remove it")


def _races(record: Record) -> list[Section]:
    return [section for section in record["sections"] if section["is_race"] and section["rows"]]


def update(page: Path, measured: dict[str, Record], order: Iterable[str]) -> None:
    """Replaces the measured records, and keeps the others and all text outside the markers."""
    head, _, rest = page.read_text().partition(BEGIN)
    _, end, tail = rest.partition(END)
    if not end:
        raise LabError(f"{page} lacks the lines {BEGIN} and {END}; put them back")
    store, picture = page.with_suffix(".json"), page.with_suffix(".svg")
    merged = _load(store) | measured
    records = {name: merged[name] for name in order if name in merged}
    store.write_text(json.dumps({"format": _FORMAT, "works": records}, indent=1) + "\n")
    races = [race for record in records.values() for race in _races(record)]
    headlines = [chart.against_the_fastest(race) for name in _HEADLINES if name in records
                 for race in _races(records[name])[:1]]
    if headlines:
        page.with_name("headline.svg").write_text(chart.draw(headlines))
    blocks = [tables.goals(records), tables.conditions(records), tables.figures(records)]
    if races:
        picture.write_text(chart.draw(races))
        blocks.insert(0, f"![What Spate and its peers take for each work]({picture.name})")
    page.write_text(head + "\n\n".join([BEGIN, *filter(None, blocks), END]) + tail)
