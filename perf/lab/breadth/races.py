"""The cells in which Spate races a peer, each at two sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..contender import Contender
from ..copies import Aim
from ..filesystems import MIB, Kind, Room
from ..growth import FACTOR, Samples, sized_section
from ..options import Options
from ..peers import Rsync, Tar
from ..race import Course, new_source, race
from ..results import Section
from ..spate import Spate
from .contenders import CP, LOCAL_RSYNC, Cascade, OneSite, Restore, RsyncHops
from .many_tasks import ManyTasks
from .mixed import write_mixed

ROUNDS = 3
TARGETS = 16
TASKS = 10
FILES_A_TASK = 100
ROOM_A_FILE = MIB // 16


@dataclass(frozen=True)
class TreeRace:
    title: str
    files: int  # At the smaller size.
    ours: Callable[[Options], Contender]
    peers: Sequence[Contender]
    kind: Kind = "tmpfs"
    target_count: int = 1

    def _run(self, options: Options, cell: str, files: int) -> Samples:
        target_count = options.scaled(self.target_count, min(self.target_count, 2))
        with new_source(options, self.kind, Room(files * ROOM_A_FILE, files)) as source:
            write_mixed(source, files)
            course = Course(f"{cell} {files}", source, self.kind, target_count, ROUNDS)
            return race(options, course, [self.ours(options), *self.peers])[1]

    def __call__(self, options: Options, cell: str) -> Section:
        least = options.scaled(self.files)
        by_size = {f"{files:,} file{'s' * (files > 1)}": self._run(options, cell, files)
                   for files in (least, FACTOR * least)}
        return sized_section(f"{self.title}, {self.kind}", cell, by_size, Aim(2, self.peers))


class _RsyncForEach(Rsync):
    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.name = "rsync for each task"


def _tasks(options: Options, cell: str) -> Section:
    by_size = {}
    for count in (options.scaled(TASKS), FACTOR * options.scaled(TASKS)):
        rsync = _RsyncForEach(count)
        with new_source(options, "tmpfs") as source:
            for number in range(count):
                (source / f"part{number}").mkdir()
                write_mixed(source / f"part{number}", FILES_A_TASK, seed=number)
            _, by_size[f"{count} tasks"] = race(
                options, Course(f"{cell} {count}", source, "tmpfs", rounds=ROUNDS),
                [ManyTasks(options), rsync])
    return sized_section(f"Tasks of {FILES_A_TASK} mixed files, each with its own stores, tmpfs",
                         cell, by_size, Aim(2, [rsync]))


CELLS: dict[str, Callable[[Options, str], Section]] = {
    "tiny": TreeRace("A new task for next to nothing", 1, Spate, [Rsync()]),
    "targets": TreeRace(f"Mixed files to {TARGETS} targets", 250, Spate, [Rsync(), Tar(1)],
                        target_count=TARGETS),
    "tasks": _tasks,
    "cascade": TreeRace("Mixed files along a chain of five sites", 1000, Cascade,
                        [RsyncHops(1), RsyncHops(2)], target_count=4),
    "local": TreeRace("Mixed files to a target on the same site", 2000, OneSite,
                      [CP, LOCAL_RSYNC], "ext4"),
    "restore": TreeRace("Restoring mixed files", 2000, Restore, [CP, LOCAL_RSYNC, Rsync()]),
}
