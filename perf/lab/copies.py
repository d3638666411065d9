"""The works in which Spate races its peers: large, fanout, small and tree."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import data
from .contender import Entrant
from .filesystems import MIB, Kind, Room, size_text
from .meter import Sample
from .options import Options
from .peers import Rclone, Rsync, Tar
from .processes import run
from .race import Course, new_source, race
from .results import Goal, Row, Section, add_note, multiple, number, spread
from .spate import Spate

SMALL_FILES = 50_000
SMALL_SIZE = 4096
ABOUT_ONCE = 1.1


@dataclass(frozen=True)
class Aim:
    """Spate is to be `factor` times as fast as the best of `peers`."""

    factor: float
    peers: Sequence[Entrant]
    among: str = "peer"


def summarise(title: str, samples: dict[str, list[Sample]], aims: Sequence[Aim]) -> Section:
    times = {name: spread(sample.seconds for sample in runs) for name, runs in samples.items()}
    ratios = {name: time["median"] / times[Spate.name]["median"] for name, time in times.items()
              if Spate.name in times and name != Spate.name}
    rows = [Row(subject=name, figure=times[name], unit="s",
                cpu=f"{number(spread(sample.cpu_seconds for sample in runs)['median'])} s",
                note=f"{multiple(ratios[name])} Spate's time" if name in ratios else "")
            for name, runs in samples.items()]
    goals = []
    for aim in aims:
        names = [peer.name for peer in aim.peers]
        if all(name in ratios for name in names):
            best = min(names, key=ratios.__getitem__)
            rival = best if len(names) == 1 else f"the best {aim.among} ({best})"
            goals.append(Goal(text=f"{aim.factor:g}× the speed of {rival}",
                              measured=multiple(ratios[best]), met=ratios[best] >= aim.factor))
    rounds = max(map(len, samples.values()), default=0)
    for row in rows:
        if len(samples[row["subject"]]) < rounds:
            add_note(row, "one round")
        if projection := max(sample.projection for sample in samples[row["subject"]]):
            add_note(row, projection)
            row["cpu"] = ""
    return Section(title=title, rounds=rounds, rows=rows, goals=goals, is_race=True)


def _reads_once(samples: list[Sample], room: Room) -> Goal:
    kernel, status = (max(sample.counters[name] for sample in samples) / room.size
                      for name in ("kernel_read", "status_read"))
    return Goal(text=f"The source reads each byte about once (1 to {ABOUT_ONCE}×)",
                measured=f"{status:.2f}× by `status`, {kernel:.2f}× by `/proc/PID/io`",
                met=1 <= max(kernel, status) <= ABOUT_ONCE)


def _large_files(options: Options, name: str, count: int, target_count: int) -> list[Section]:
    size = options.scaled(256 * MIB)
    peers = [Tar(2), Rsync(), Rsync(2), Rclone()]
    with new_source(options, "tmpfs") as source:
        data.write_large(source, count, size)
        room, samples = race(
            options, Course(name, source, "tmpfs", target_count), [Spate(options), *peers])
    where = "tmpfs" if target_count == 1 else f"to {target_count} targets, tmpfs"
    section = summarise(f"{count} × {size_text(size)}, {where}", samples, [Aim(2, peers)])
    if target_count > 1 and Spate.name in samples:
        section["goals"].append(_reads_once(samples[Spate.name], room))
    return [section]


def large(options: Options) -> list[Section]:
    return _large_files(options, "large", count=8, target_count=1)


def fanout(options: Options) -> list[Section]:
    return _large_files(options, "fanout", count=4, target_count=3)


def small(options: Options) -> list[Section]:
    count = options.scaled(SMALL_FILES)
    rsync, tar = Rsync(16, "--fsync"), Tar(2, then_sync=True)
    with new_source(options, "ext4", Room(entries=count)) as source:
        data.write_small(source, range(count), SMALL_SIZE)
        _, samples = race(options, Course("small", source, "ext4"), [Spate(options), rsync, tar])
    return [summarise(f"{count:,} × 4 KiB, durable on ext4", samples,
                      [Aim(2, [rsync]), Aim(1, [tar])])]


def _tree_on(options: Options, kind: Kind) -> Section:
    rsync = Rsync(flag="-aHAX", then_sync=True)
    with new_source(options, kind, data.extent(options.tree)) as source:
        run("cp", "--archive", "--no-target-directory", options.tree, source)
        room, samples = race(options, Course(f"tree {kind}", source, kind), [Spate(options), rsync])
    title = f"{options.tree} ({room.entries:,} entries, {size_text(room.size)}), {kind}"
    return summarise(title, samples, [Aim(2, [rsync])])


def tree(options: Options) -> list[Section]:
    return [_tree_on(options, "ext4"), _tree_on(options, "tmpfs")]
