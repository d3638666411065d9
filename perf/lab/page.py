"""Updating performance.md, its chart, and the stored results from which both are made."""

import json
from collections.abc import Iterable
from pathlib import Path

from . import chart, tables
from .processes import LabError
from .results import Record

BEGIN = "<!-- begin figures: written by perf/run -->"
END = "<!-- end figures -->"
_FORMAT = 1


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
    races = [section for record in records.values() for section in record["sections"]
             if section["is_race"] and section["rows"]]
    blocks = [tables.goals(records), tables.conditions(records), tables.figures(records)]
    if races:
        picture.write_text(chart.draw(races))
        blocks.insert(0, f"![What Spate and its peers take for each work]({picture.name})")
    page.write_text(head + "\n\n".join([BEGIN, *filter(None, blocks), END]) + tail)
