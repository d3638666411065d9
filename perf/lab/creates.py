"""The creates work: lag under a steady stream of new files, and the rate under a burst."""

from . import data
from .arrivals import Arrivals, Load, first_and_last_fifth, observe
from .contender import Follower
from .filesystems import Room
from .lsyncd import Lsyncd
from .meter import touch_memory
from .options import Options
from .processes import deadline
from .race import empty_job
from .results import Goal, Row, Section, multiple, number, spread
from .spate import Spate

FILES = 100_000
DIRECTORIES = 256
RATE = 20_000
# Over the four seconds between the two medians, this is a shortfall of about 1%.
GROWTH_LIMIT_MS = 50
RATE_SHARE = 0.99
TIMES_LSYNCD = 10
SPATE_PATIENCE = 120
PEER_PATIENCE = 10
# lsyncd slows down as its queue grows, so it gets bursts of several sizes, and its best counts.
LSYNCD_BURSTS = (500, 2_000, 8_000, FILES)


def _observe(options: Options, follower: Follower, files: int, rate: int) -> Arrivals:
    load = Load(options.scaled(files, least=100), rate, DIRECTORIES,
                SPATE_PATIENCE if follower.tool == Spate.tool else PEER_PATIENCE)
    label = f"creates, {'steady' if rate else 'burst'} {load.files}, {follower.name}"
    with empty_job(options) as job, deadline(options.timeout):
        data.make_directories(job.source, DIRECTORIES)
        with follower.follow(job):
            touch_memory(Room(entries=2 * load.files).footprint)
            return observe(options, job, load, label)


def steady(arrivals: Arrivals) -> Section:
    first, last = first_and_last_fifth(arrivals.lags())
    offered = len(arrivals.closed) / arrivals.closed[-1]
    goal = Goal(
        text=f"{RATE:,} a second, and lag grows by at most {GROWTH_LIMIT_MS} ms",
        measured=f"{number(offered)} a second; {number(first['median'])} ms, "
                 f"then {number(last['median'])} ms",
        met=offered >= RATE * RATE_SHARE and last["median"] - first["median"] <= GROWTH_LIMIT_MS)
    return Section(
        title=f"Lag of {len(arrivals.closed):,} × 4 KiB, created at {RATE:,} a second, tmpfs",
        rounds=1, goals=[goal], is_race=True,
        rows=[Row(subject=f"Spate, {part} fifth", figure=lags, unit="ms", cpu="", note="")
              for part, lags in (("first", first), ("last", last))])


def _burst_row(options: Options, follower: Follower, files: int) -> Row:
    arrivals = _observe(options, follower, files, rate=0)
    notes = [f"{number(arrivals.delivery_rate)} files a second", follower.remark]
    if arrivals.delivered < len(arrivals.closed):
        notes.append(f"stopped after {arrivals.seconds:.0f} s and {arrivals.delivered:,} files")
    # One that delivered nothing is credited with a file, which keeps the figures finite.
    rate = arrivals.delivery_rate or 1 / arrivals.seconds
    return Row(subject=f"{follower.name}, {len(arrivals.closed):,} files",
               figure=spread([1e6 / rate]), unit="µs a file",
               cpu=f"{number(arrivals.cpu_seconds)} s", note="; ".join(filter(None, notes)))


def _burst(options: Options) -> Section:
    ours, theirs = (
        [_burst_row(options, follower, files) for files in bursts if follower.tool in options.tools]
        for follower, bursts in ((Spate(options), [FILES]), (Lsyncd(), LSYNCD_BURSTS)))
    goals = []
    if ours and theirs:
        ratio = min(row["figure"]["median"] for row in theirs) / ours[0]["figure"]["median"]
        goals.append(Goal(text=f"{TIMES_LSYNCD}× lsyncd's best rate", measured=multiple(ratio),
                          met=ratio >= TIMES_LSYNCD))
    return Section(title="A burst of creates, 4 KiB, tmpfs", rounds=1, rows=ours + theirs,
                   goals=goals, is_race=True)


def creates(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return [_burst(options)]
    return [steady(_observe(options, Spate(options), FILES, RATE)), _burst(options)]
