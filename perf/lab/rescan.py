"""The rescan work: finding out that nothing has changed."""

from contextlib import ExitStack

from . import data
from .check import require_equal
from .contender import Job, Ready
from .copies import Aim, summarise
from .meter import Sample, timed
from .options import Options
from .peers import Rsync
from .processes import LabError, deadline
from .race import empty_job, profile_path, progress
from .results import Section
from .spate import Spate

FILES = 500_000
FILE_SIZE = 256


def _require_scanning(job: Job, name: str, ready: Ready) -> None:
    """A pass that would miss a change is not a rescan."""
    directory = max(job.source.iterdir())
    changed = max(directory.iterdir())
    changed.write_text(name)
    ready.copy()
    if (job.targets[0] / directory.name / changed.name).read_bytes() != name.encode():
        raise LabError(f"rescan: {name} missed a changed file")


def _passes(options: Options, entrants: dict[str, Ready]) -> dict[str, list[Sample]]:
    order = list(entrants)
    samples: dict[str, list[Sample]] = {name: [] for name in order}
    for number in range(options.rounds or 3):
        for name in order:
            label = f"rescan, {name}, round {number + 1}"
            with timed(profile_path(options, label)) as sample:
                entrants[name].copy()
            progress(label, f"{sample.seconds:.3f} s, {sample.cpu_seconds:.2f} CPU-s")
            samples[name].append(sample)
        order.reverse()
    return samples


def rescan(options: Options) -> list[Section]:
    """The contenders share one copy, which the first of them makes."""
    count, rsync = options.scaled(FILES), Rsync()
    chosen = [each for each in (Spate(options, feed="none"), rsync) if each.tool in options.tools]
    if not chosen:
        return []
    with empty_job(options) as job, deadline(options.timeout), ExitStack() as stack:
        data.write_small(job.source, range(count), FILE_SIZE)
        entrants = {each.name: stack.enter_context(each.prepare(job)) for each in chosen}
        first = chosen[0]
        entrants[first.name].copy()
        require_equal(job.source, job.targets[0], first.is_exact)
        _require_scanning(job, first.name, entrants[first.name])
        samples = _passes(options, entrants)
    return [summarise(f"No change in {count:,} files, tmpfs", samples, [Aim(2, [rsync])])]
