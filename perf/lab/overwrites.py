"""The overwrites work: what one writer's many versions of a few keys cost in offers and queries."""

import os
import time
from collections import Counter
from pathlib import Path

from .copies import SMALL_SIZE
from .mesh import ONE_WAY, TWO_WAY, Mesh, Shape, live_mesh
from .meter import timed
from .options import Options
from .race import profile_path, progress
from .results import Goal, Row, Section, spread
from .spate import Spate

KEYS = 100
PASSES = 1000
PASS_SECONDS = 0.01
# Lets the writer's daemon see the last change before its target is back.
QUIET_SECONDS = 0.5


def _overwrite(root: Path, passes: int) -> None:
    start = time.monotonic()
    for number in range(passes):
        time.sleep(max(0, start + number * PASS_SECONDS - time.monotonic()))
        for key in range(KEYS):
            (root / f"{key:03}.bin").write_bytes(os.urandom(SMALL_SIZE))


def _counts(mesh: Mesh, shape: Shape) -> Counter[str]:
    """Since each daemon started, once all has arrived."""
    mesh.wait_in_turn()
    there = mesh.target_status(0)
    counts = Counter(offers=there["offers"], queries=there["queries"])
    if shape is TWO_WAY:
        back = mesh.target_status(1)
        counts.update(offers_back=back["offers"], queries_back=back["queries"])
    return counts


def _linked_and_after_outage(options: Options, shape: Shape,
                             passes: int) -> tuple[Counter[str], Counter[str]]:
    with live_mesh(options, shape) as mesh:
        _overwrite(mesh.roots[0], 1)
        at_start = _counts(mesh, shape)
        with timed(profile_path(options, f"overwrites, {shape.name}")) as sample:
            _overwrite(mesh.roots[0], passes)
            linked = _counts(mesh, shape)
        progress(f"overwrites, {shape.name}",
                 f"{sample.seconds:.1f} s, {sample.cpu_seconds:.2f} CPU-s")
        with mesh.outage(1):
            mesh.sites[0].daemon.wait_until(
                lambda: bool(mesh.target_status(0)["state"] == "unreachable"), "the outage to show")
            _overwrite(mesh.roots[0], passes)
            time.sleep(QUIET_SECONDS)
        # The far daemon is new, and counts from zero.
        kept = Counter(offers=linked["offers"], queries=linked["queries"])
        return linked - at_start, _counts(mesh, shape) - kept


def _queries(spent: Counter[str]) -> int:
    return spent["queries"] + spent["queries_back"]


def _row(subject: str, shape: Shape, spent: Counter[str]) -> Row:
    back = f"; {spent['offers_back']:,} offers back" if shape is TWO_WAY else ""
    return Row(subject=subject, figure=spread([spent["offers"]]), unit="offers", cpu="",
               note=f"{_queries(spent):,} queries{back}")


def overwrite_goals(name: str, linked: Counter[str], after_outage: Counter[str]) -> list[Goal]:
    queries, offers = _queries(linked + after_outage), after_outage["offers"]
    return [Goal(text=f"{name}: no query", measured=f"{queries:,} queries", met=queries == 0),
            Goal(text=f"{name}: after an outage, each key is sent once",
                 measured=f"{offers:,} offers", met=offers == KEYS)]


def overwrites(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    passes = options.scaled(PASSES)
    rows, goals = [], []
    for shape in (ONE_WAY, TWO_WAY):
        name = shape.name.capitalize()
        linked, after_outage = _linked_and_after_outage(options, shape, passes)
        rows += [_row(f"{name}, linked", shape, linked),
                 _row(f"{name}, after an outage", shape, after_outage)]
        goals += overwrite_goals(name, linked, after_outage)
    return [Section(title=f"One writer, {passes * KEYS:,} overwrites of {KEYS} keys, tmpfs",
                    rounds=1, rows=rows, goals=goals, is_race=False)]
