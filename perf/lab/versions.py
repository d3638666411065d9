"""The versions work: how much of an offer is version data, however long the key's past."""

from .options import Options
from .processes import run
from .results import Goal, Row, Section, spread
from .spate import Spate, program

PROGRAM = "perf/version_size_main"
OVERWRITES = 100_000
ORIGINS = (1, 2, 8, 64)
LIMIT_BYTES = 64


def size_goal(sizes: set[int]) -> Goal:
    least, most = min(sizes), max(sizes)
    return Goal(text=f"A fixed size, at most {LIMIT_BYTES} bytes (renames apart)",
                measured=f"{most} bytes" if least == most else f"{least} to {most} bytes",
                met=least == most <= LIMIT_BYTES)


def versions(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    count = options.scaled(OVERWRITES)
    rows, all_sizes = [], set[int]()
    for origins in ORIGINS:
        numbers = list(map(int, run(program(options, PROGRAM), str(origins), str(count)).split()))
        sizes, renamed, offers, lineages = (numbers[column::4] for column in range(4))
        all_sizes.update(sizes)
        rows.append(Row(
            subject=f"{origins} origin{'s' if origins > 1 else ''}", figure=spread(sizes),
            unit="bytes", cpu="",
            note=f"At most: {max(renamed)} with a rename; the whole offer {max(offers)}; "
            f"the lineage, sent only on a query, {max(lineages):,}"))
    return [Section(title=f"Version data in an offer, after 1 to {count:,} overwrites", rounds=1,
                    rows=rows, goals=[size_goal(all_sizes)], is_race=False)]
