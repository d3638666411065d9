"""The twoway work: small files at each end, until both ends have all."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from . import data
from .check import require_equal
from .contender import Contender, Job, Ready
from .copies import SMALL_FILES, SMALL_SIZE, Aim, summarise
from .filesystems import Kind, Room, flush_together
from .mesh import TWO_WAY, linked_mesh
from .meter import Sample, timed, touch_memory
from .options import Options
from .processes import LabError, deadline
from .race import Course, new_job, new_source, profile_path, take_turns
from .results import Section
from .spate import Spate
from .syncthing import SyncthingBothWays
from .unison import Unison


class _SpateBothWays(Spate):
    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with linked_mesh(self._options, TWO_WAY, [job.source, *job.targets]) as mesh:
            def merge() -> None:
                mesh.add_tasks()
                mesh.wait_together()

            yield Ready(merge)
            mesh.require_no_conflict()


def _merge_once(options: Options, contender: Contender, job: Job, count: int,
                label: str) -> Sample:
    roots = [job.source, *job.targets]
    with deadline(options.timeout), contender.prepare(job) as ready:
        for end, root in enumerate(roots):
            first = end * count * data.FILES_IN_A_DIRECTORY
            data.write_small(root, range(first, first + count), SMALL_SIZE)
        flush_together(roots)
        touch_memory(job.room.footprint)
        with timed(profile_path(options, label)) as sample:
            ready.copy()
    require_equal(job.source, job.targets[0], contender.is_exact)
    written = 2 * (count + math.ceil(count / data.FILES_IN_A_DIRECTORY))
    if (found := data.extent(job.source).entries) != written:
        raise LabError(f"wrong copy: both ends have {found:,} entries, not {written:,}")
    return sample


def _twoway_on(options: Options, kind: Kind) -> Section:
    count = options.scaled(SMALL_FILES)
    room = Room(2 * count * SMALL_SIZE, 2 * count)
    syncthing, unisons = SyncthingBothWays(options, 2 * count), [Unison(), Unison(2)]

    def run_once(contender: Contender, label: str) -> Sample:
        with (new_source(options, kind, room) as source,
              new_job(options, Course("", source, kind), room) as job):
            return _merge_once(options, contender, job, count, label)

    samples = take_turns(options, f"twoway {kind}", 3,
                         [_SpateBothWays(options), syncthing, *unisons], run_once)
    return summarise(f"Two-way, {count:,} × 4 KiB from each end, {kind}", samples,
                     [Aim(2, [syncthing]), Aim(2, unisons)])


def twoway(options: Options) -> list[Section]:
    return [_twoway_on(options, "tmpfs"), _twoway_on(options, "ext4")]
