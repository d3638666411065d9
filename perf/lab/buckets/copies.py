"""The races between buckets: on a LAN, across a long link, to three targets, and with no change."""

import statistics
from collections.abc import Iterator, Sequence

from ..copies import Aim, summarise
from ..distance import LOSSY, share_goal
from ..emulator import emulated
from ..meter import Sample
from ..options import Options
from ..results import Goal, Section, add_note, at_most, in_cell, multiple, number
from ..spate import Spate
from .objects import Objects, new_objects
from .peers import Floor, MinioLive, MinioResync, Mirror, Rclone, S5cmd
from .race import Copier, Course, filled_source, race
from .spate import BucketSpate

Samples = dict[str, list[Sample]]

COUNTS = {"large": 16, "small": 5000}
FANOUT_COUNTS = {"large": 8, "small": 1500}
FANOUT_TARGETS = 3
FLOOR_STREAMS = {"large": (2, 4), "small": (8, 32)}
NEAR_FLOOR = 1.1
USUAL_TRANSFERS = 64
FAR_STREAMS = {"large": 16, "small": 256}
HOPELESS = 2.5  # Times Spate's time, which is well beyond the goal.
FULL = 90


def _median(samples: Sequence[Sample], counter: str = "") -> float:
    return statistics.median(each.counters[counter] if counter else each.seconds
                             for each in samples)


def _best(samples: Samples, copiers: Sequence[Copier],
          counter: str = "") -> tuple[float, str] | None:
    """None unless they all ran."""
    if not all(copier.name in samples for copier in copiers):
        return None
    return min((_median(samples[copier.name], counter), copier.name) for copier in copiers)


def floor_goal(seconds: float, floor: float) -> Goal:
    return Goal(text=f"At most {NEAR_FLOOR}× the time of bare GETs and PUTs",
                measured=at_most(seconds / floor), met=seconds / floor <= NEAR_FLOOR)


def far_goal(name: str, seconds: float, rclone: float, floor: float) -> Goal:
    return Goal(text=f"{name}: 2× the speed of rclone with {USUAL_TRANSFERS} transfers, or at most "
                f"{NEAR_FLOOR}× the time of bare requests on the LAN",
                measured=f"{multiple(rclone / seconds)} and {at_most(seconds / floor)}",
                met=rclone / seconds >= 2 or seconds / floor <= NEAR_FLOOR)


def cpu_goal(ours: float, theirs: float, rival: str) -> Goal:
    return Goal(text=f"At most half the CPU time of the best peer ({rival})",
                measured=at_most(ours / theirs) if theirs else "the peer took none",
                met=2 * ours <= theirs)


def _summarise(title: str, samples: Samples, aims: Sequence[Aim] = ()) -> Section:
    section = summarise(title, samples, aims)
    for row in section["rows"]:
        if row["cpu"] and row["subject"] != MinioLive.name:
            add_note(row, f"{number(_median(samples[row['subject']], 'tool_cpu'))} CPU-s its own")
    return section


def _clients(options: Options, streams: int) -> list[Copier]:
    return [Rclone(options, streams), S5cmd(options, streams), Mirror(options, streams)]


def _near_peers(options: Options, objects: Objects) -> list[Copier]:
    return [*_clients(options, objects.threads), MinioResync(options)]


def lan(options: Options) -> Iterator[Section]:
    for cell in options.cells["bucket-lan"]:
        with (new_objects(options, cell, COUNTS[cell]) as objects,
              filled_source(options, objects) as source):
            floors = [Floor(options, streams) for streams in FLOOR_STREAMS[cell]]
            peers = _near_peers(options, objects)
            samples = race(options, Course(f"bucket-lan, {cell}"), objects, source,
                           [BucketSpate(options), *floors, *peers])
        section = _summarise(f"Bucket to bucket, {objects}", samples, [Aim(1, peers)])
        if Spate.name in samples and (floor := _best(samples, floors)):
            section["goals"].append(floor_goal(_median(samples[Spate.name]), floor[0]))
        yield in_cell(cell, section)


def _share_goals(section: Section, samples: Samples, objects: Objects) -> None:
    for row in section["rows"]:
        if row["cpu"]:
            runs = samples[row["subject"]]
            steady = LOSSY.share(_median(runs, "steady_rate"))
            overall = LOSSY.share(objects.total / _median(runs))
            whole = f"{int(overall * 10) / 10}% from start to end"
            goal = share_goal(f"{row['subject']}: in steady state,", steady, FULL)
            add_note(row, f"{goal['measured']} of the link in steady state, {whole}")
            if row["subject"].startswith(Spate.name):
                goal["measured"] += f"; {whole}"
                section["goals"].append(goal)


def _far_cell(options: Options, cell: str, objects: Objects) -> Section:
    streams, is_small = FAR_STREAMS[cell], not objects.are_large
    ours = [BucketSpate(options, is_paired=True), BucketSpate(options, "Spate, one appliance")]
    usual, floor = Rclone(options, USUAL_TRANSFERS), Floor(options, objects.threads)
    floor.name = "Bare requests on the LAN"
    peers = [*([usual] if is_small else []), *_clients(options, streams),
             MinioLive(options) if is_small else MinioResync(options)]
    name = f"bucket-far, {cell}"
    with filled_source(options, objects) as source:
        with emulated(options, LOSSY):
            samples = race(options, Course(name, rounds=1, is_far=True, hopeless=HOPELESS), objects,
                           source, [*ours, *peers])
        if is_small:
            samples |= race(options, Course(name, rounds=1), objects, source, [floor])
    section = _summarise(f"Bucket to bucket, {objects}, {LOSSY.rate} Mbit/s, {LOSSY}", samples)
    if not is_small:
        _share_goals(section, samples, objects)
        return section
    times = {name: _median(runs) for name, runs in samples.items()}
    for name in (spate.name for spate in ours if spate.name in times):
        if usual.name in times and floor.name in times:
            section["goals"].append(
                far_goal(name, times[name], times[usual.name], times[floor.name]))
        if best := _best(samples, peers):
            section["goals"].append(
                Goal(text=f"{name}: 1× the speed of the best peer ({best[1]})",
                     measured=multiple(best[0] / times[name]), met=best[0] >= times[name]))
    return section


def far(options: Options) -> Iterator[Section]:
    for cell in options.cells["bucket-far"]:
        with new_objects(options, cell, COUNTS[cell]) as objects:
            yield in_cell(cell, _far_cell(options, cell, objects))


def fanout(options: Options) -> Iterator[Section]:
    for cell in options.cells["bucket-fanout"]:
        with (new_objects(options, cell, FANOUT_COUNTS[cell]) as objects,
              filled_source(options, objects) as source):
            peers = _near_peers(options, objects)
            samples = race(options, Course(f"bucket-fanout, {cell}", FANOUT_TARGETS), objects,
                           source, [BucketSpate(options), Floor(options, objects.threads), *peers])
        section = _summarise(f"Bucket to {FANOUT_TARGETS} buckets, {objects}", samples)
        if Spate.name in samples and (best := _best(samples, peers, "tool_cpu")):
            section["goals"].append(cpu_goal(_median(samples[Spate.name], "tool_cpu"), *best))
        yield in_cell(cell, section)


def rescan(options: Options) -> Iterator[Section]:
    with (new_objects(options, "small", COUNTS["small"]) as objects,
          filled_source(options, objects) as source):
        samples = race(options, Course("bucket-rescan", is_seeded=True), objects, source,
                       [BucketSpate(options), Rclone(options, objects.threads)])
    yield _summarise(f"No change in a bucket of {objects}", samples)
