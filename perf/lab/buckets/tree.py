"""The bucket-tree work: a real tree into a bucket, and back into an empty directory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import data
from ..check import require_equal
from ..contender import Entrant
from ..copies import summarise
from ..filesystems import size_text
from ..meter import Sample, timed, touch_memory
from ..options import Options
from ..processes import deadline, run, run_together
from ..race import new_source, profile_path, report, take_turns
from ..results import Section
from ..sandbox import TARGET
from .minio import BUCKET, Server, serving
from .peers import Rclone, rclone_command
from .race import ROUNDS
from .spate import BucketSpate, Replication, new_site

TREE = Path("/usr/include")
TRANSFERS = 16
_LEGS = ("Directory to bucket", "Directory to bucket again, with no change", "Bucket to directory")


@contextmanager
def _copier(options: Options, tool: str, source: Server | Path,
            target: Server | Path) -> Iterator[Callable[[], object]]:
    if tool == BucketSpate.tool:
        with new_site(options) as site:
            yield Replication(site, site, source, [target]).copy
        return
    ends: list[Server | Path] = [source, target]
    command = rclone_command(
        [end for end in ends if isinstance(end, Server)], TRANSFERS, "--links",
        "--s3-directory-markers",
        *(str(end) if isinstance(end, Path) else f"{end.name}:{BUCKET}" for end in ends))
    whole = [*command, "--metadata", "--create-empty-src-dirs"]
    # On the way back, --metadata fails on each link, which can have no user xattrs.
    commands = [whole] if isinstance(source, Path) else [
        [*whole, "--exclude=*.rclonelink"], [*command, "--include=*.rclonelink"]]
    yield lambda: run_together(commands)


def _round_trip(options: Options, tool: str, source: Path, label: str) -> list[Sample]:
    """Gives a sample for each leg. Nothing but the bucket is left to the way back."""
    samples: list[Sample] = []

    def leg(copy: Callable[[], object]) -> None:
        name = f"{label}, {_LEGS[len(samples)].lower()}"
        with timed(profile_path(options, name)) as sample:
            copy()
        samples.append(report(name, sample))

    with (deadline(options.timeout), serving(options, TARGET, range(1)) as [server],
          new_source(options, "tmpfs") as back):
        touch_memory(2 * data.extent(source).footprint)
        with _copier(options, tool, source, server) as copy:
            leg(copy)
            leg(copy)
        with _copier(options, tool, server, back) as copy:
            leg(copy)
        require_equal(source, back, exact=tool == BucketSpate.tool)
    return samples


def tree(options: Options) -> Iterator[Section]:
    """At a small --scale it takes one folder of the tree."""
    origin = TREE if options.scale >= 0.5 else TREE / "netinet"
    trips: dict[str, list[list[Sample]]] = {}

    def one_run(entrant: Entrant, label: str) -> Sample:
        legs = _round_trip(options, entrant.tool, source, label)
        trips.setdefault(entrant.name, []).append(legs)
        return Sample(sum(leg.seconds for leg in legs), sum(leg.cpu_seconds for leg in legs))

    with new_source(options, "tmpfs") as source:
        # A bucket has no hard links.
        run("cp", "--archive", "--no-preserve=links", "--no-target-directory", origin, source)
        room = data.extent(source)
        sound = take_turns(options, "bucket-tree", ROUNDS,
                           [BucketSpate(options), Rclone(options, TRANSFERS)], one_run)
    for index, leg in enumerate(_LEGS):
        yield summarise(f"{leg}, {origin} ({room.entries:,} entries, {size_text(room.size)})",
                        {name: [legs[index] for legs in trips[name]] for name in sound}, [])
