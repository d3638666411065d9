"""The chain and loops works: lag along a cascade, and content that has two ways to a site."""

from . import data
from .arrivals import Load, observe_each, percentile
from .filesystems import MIB, size_text
from .latency import SAMPLES, SAMPLES_A_SECOND, lag_row
from .mesh import Shape, live_mesh, site_name
from .meter import timed
from .options import Options
from .race import profile_path, progress
from .results import Goal, Row, Section, number, spread
from .spate import Site, Spate

CHAIN = Shape("chain", [(0, 1), (1, 2), (2, 3), (3, 4)])
HOP_LIMIT_MS = 5

RING = Shape("ring", [(0, 1), (1, 2), (2, 3), (3, 0)], is_writable=True)
TWO_WAY_RING = Shape("two-way ring", [*RING.routes, *((end, start) for start, end in RING.routes)],
                     is_writable=True)
DIAMOND = Shape("diamond", [(0, 1), (0, 2), (1, 3), (2, 3)])
LOOP_FILES = 16
LOOP_FILE_SIZE = 32 * MIB
SPARE = 0.1  # Of the content, for headers, acknowledgements and datagrams sent again.


def hop_lags(lags: list[list[float]]) -> list[list[float]]:
    """From each file's lag at each site, what each hop added to it."""
    return [lags[0], *([max(0, there - here) for here, there in zip(near, far)]
                       for near, far in zip(lags, lags[1:]))]


def hop_goal(hops: list[list[float]], percent: int) -> Goal:
    worst = max(percentile(hop, percent) for hop in hops)
    return Goal(text=f"Under {HOP_LIMIT_MS} ms a hop, at p{percent}",
                measured=f"{number(worst)} ms at the slowest hop", met=worst < HOP_LIMIT_MS)


def chain(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    load = Load(options.scaled(SAMPLES), SAMPLES_A_SECOND)
    with live_mesh(options, CHAIN) as mesh:
        source, *targets = mesh.roots
        lags = [each.lags() for each in observe_each(options, source, targets, load, "chain")]
    hops = hop_lags(lags)
    rows = [lag_row(f"Spate, after hop {count}", total, f"this hop: p50 "
                    f"{number(percentile(hop, 50))} ms, p99 {number(percentile(hop, 99))} ms")
            for count, (total, hop) in enumerate(zip(lags, hops), 1)]
    return [Section(title="From close to readable along a chain of five sites, 4 KiB, tmpfs",
                    rounds=1, rows=rows, goals=[hop_goal(hops, 50), hop_goal(hops, 99)],
                    is_race=False)]


def _received_bytes(site: Site) -> int:
    return sum(peer["received_bytes"] for peer in site.status()["peers"])


def _receipts(options: Options, shape: Shape, size: int) -> list[float]:
    """What each site received, as a multiple of the content."""
    with live_mesh(options, shape) as mesh:
        # Moved in whole, so that each file has one version.
        staged = mesh.roots[0].with_name("staged")
        staged.mkdir()
        data.write_quickly(staged, LOOP_FILES, size)
        with timed(profile_path(options, f"loops, {shape.name}")) as sample:
            staged.rename(mesh.roots[0] / "files")
            mesh.wait_in_turn()
            # Again, for what came round to a site after its turn.
            mesh.wait_in_turn()
        progress(f"loops, {shape.name}", f"{sample.seconds:.3f} s, {sample.cpu_seconds:.2f} CPU-s")
        return [_received_bytes(site) / (LOOP_FILES * size) for site in mesh.sites]


def once_goal(name: str, receipts: list[float]) -> Goal:
    writer, most = receipts[0], max(receipts[1:])
    return Goal(text=f"{name}: no site receives it twice (under {1 + SPARE:g}×)",
                measured=f"at most {most:.2f}×; the writer {writer:.2f}×",
                met=most < 1 + SPARE and writer < SPARE)


def loops(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    size = options.scaled(LOOP_FILE_SIZE, least=MIB)
    found = {shape.name.capitalize(): _receipts(options, shape, size)
             for shape in (RING, TWO_WAY_RING, DIAMOND)}
    rows = [Row(subject=f"{name}, site {site_name(index)}", figure=spread([share]),
                unit="× the content", cpu="", note="" if index else "The writer")
            for name, receipts in found.items() for index, share in enumerate(receipts)]
    return [Section(title=f"Bytes received for {LOOP_FILES} × {size_text(size)} among four sites",
                    rounds=1, rows=rows, is_race=False,
                    goals=[once_goal(name, receipts) for name, receipts in found.items()])]
