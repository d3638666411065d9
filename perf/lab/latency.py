"""The latency and backfill works: from close at the source to readable at the target."""

from . import data, link
from .arrivals import Load, observe, percentile
from .check import require_equal
from .contender import Follower
from .filesystems import MIB
from .lsyncd import Lsyncd
from .meter import touch_memory
from .options import Options
from .processes import deadline
from .race import empty_job
from .results import Goal, Row, Section, Spread, multiple, number
from .spate import Spate
from .syncthing import Syncthing

SAMPLES = 300
SAMPLES_A_SECOND = 20
LIMITS_MS = {50: 3, 99: 10}
TIMES_LSYNCD = 2

LINK_BITS = 1_000_000_000
QUEUE_MS = 10
BACKFILL_FILES = 8
BACKFILL_SPARE_SECONDS = 4
BACKFILL_LIMIT_MS = 100
FULL_PERCENT = 85


def lag_row(subject: str, lags: list[float], remark: str) -> Row:
    note = f"p99 {number(percentile(lags, 99))} ms of {len(lags)} files"
    figure = Spread(median=percentile(lags, 50), low=min(lags), high=max(lags))
    return Row(subject=subject, figure=figure, unit="ms", cpu="",
               note=f"{note}; {remark}" if remark else note)


def latency_goals(name: str, lags: list[float], lsyncd: list[float] | None) -> list[Goal]:
    ours = {percent: percentile(lags, percent) for percent in LIMITS_MS}
    goals = [Goal(text=f"{name}: p{percent} at most {limit} ms",
                  measured=f"{number(ours[percent])} ms", met=ours[percent] <= limit)
             for percent, limit in LIMITS_MS.items()]
    if lsyncd:
        ratios = {percent: percentile(lsyncd, percent) / lag for percent, lag in ours.items()}
        goals.append(Goal(
            text=f"{name}: lsyncd's p50 and p99 at least {TIMES_LSYNCD}× as long",
            measured=" and ".join(map(multiple, ratios.values())),
            met=min(ratios.values()) >= TIMES_LSYNCD))
    return goals


def _lags(options: Options, follower: Follower, load: Load) -> list[float]:
    with empty_job(options) as job, deadline(options.timeout), follower.follow(job):
        return observe(options, job, load, f"latency, {follower.name}").lags()


def latency(options: Options) -> list[Section]:
    ours = [Spate(options, name=f"Spate, {feed}", feed=feed) for feed in ("fanotify", "inotify")]
    # Each gets time to finish with one file before the next comes.
    loads: dict[Follower, Load] = {
        **{spate: Load(options.scaled(SAMPLES), SAMPLES_A_SECOND) for spate in ours},
        Lsyncd(): Load(options.scaled(200), rate=10),
        Syncthing(options): Load(options.scaled(10), rate=0.6)}
    chosen = [follower for follower in loads if follower.tool in options.tools]
    lags = {follower.name: _lags(options, follower, loads[follower]) for follower in chosen}
    return [Section(
        title="From close to readable, 4 KiB, tmpfs", rounds=1, is_race=True,
        rows=[lag_row(follower.name, lags[follower.name], follower.remark) for follower in chosen],
        goals=[goal for spate in ours if spate.name in lags
               for goal in latency_goals(spate.name, lags[spate.name], lags.get(Lsyncd.name))])]


def backfill_goal(lags: list[float], percent_full: float) -> Goal:
    p99 = percentile(lags, 99)
    return Goal(text=f"p99 under {BACKFILL_LIMIT_MS} ms, the link at least {FULL_PERCENT}% full",
                measured=f"{number(p99)} ms, {int(percent_full)}% full",
                met=p99 < BACKFILL_LIMIT_MS and percent_full >= FULL_PERCENT)


def backfill(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    load = Load(options.scaled(SAMPLES), SAMPLES_A_SECOND, patience=60)
    # More than the link can carry before the last sample.
    size = int((load.files / load.rate + BACKFILL_SPARE_SECONDS) * LINK_BITS / 8)
    with empty_job(options) as job, deadline(options.timeout), link.shaped(LINK_BITS, QUEUE_MS):
        data.write_quickly(job.source, BACKFILL_FILES, size // BACKFILL_FILES)
        touch_memory(size)
        with Spate(options).linked(job) as replication:
            under_way = link.sent_bytes() + 32 * MIB
            replication.add_task()
            replication.source.daemon.wait_until(
                lambda: link.sent_bytes() > under_way, "the backfill to start")
            before = link.sent_bytes()
            arrivals = observe(options, job, load, "backfill")
            bits = 8 * (link.sent_bytes() - before) / arrivals.seconds
            lags = arrivals.lags()
            replication.copy()
        require_equal(job.source, job.targets[0], exact=True)
    return [Section(
        title=f"From close to readable, while a first copy fills {LINK_BITS / 1e9:g} Gbit/s",
        rounds=1, is_race=True, goals=[backfill_goal(lags, 100 * bits / LINK_BITS)],
        rows=[lag_row(Spate.name, lags, f"the link carried {number(bits / 1e6)} Mbit/s")])]
