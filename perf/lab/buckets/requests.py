"""The bucket-requests work: what the servers are asked for each new small object."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ..failures import attempt
from ..meter import timed
from ..options import Options
from ..processes import deadline
from ..race import profile_path
from ..results import Goal, Section, new_section, plain_row
from ..sandbox import TARGET
from ..spate import Spate
from .feeds import FEEDS, following
from .minio import Server, serving
from .objects import Objects, new_objects, require_held, upload
from .race import await_objects, filled_source, requests_text, requests_to
from .spate import Replication, new_site

CELLS = ("history", *FEEDS)
OBJECTS = 1000
TARGETS = 2
SPARE = 0.02  # Requests an object, for listings and for looks at the bucket itself.


def requests_goal(subject: str, count: int, source: Counter[str], targets: Counter[str]) -> Goal:
    gets, puts = source["GetObject"] / count, targets["PutObject"] / count / TARGETS
    others = (source.total() + targets.total()) / count - gets - puts * TARGETS
    return Goal(text=f"{subject}: one GET in all, and one PUT for each target",
                measured=f"{gets:.3f} and {puts:.3f}; {abs(others):.3f} others",
                met=min(gets, puts) >= 1 and gets + puts * TARGETS + others <= 1 + TARGETS + SPARE)


@contextmanager
def _counted(section: Section, subject: str, objects: Objects, source: Server,
             targets: list[Server]) -> Iterator[tuple[Counter[str], Counter[str]]]:
    """Adds a row for the block's requests to the source and to the targets, and fills them in."""
    before = source.requests(), requests_to(targets)
    counts: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    yield counts
    counts[0].update(source.requests() - before[0])
    counts[1].update(requests_to(targets) - before[1])
    del counts[0]["PutObject"]  # The lab's own.
    section["rows"].append(plain_row(
        subject, (counts[0].total() + counts[1].total()) / len(objects.keys), "an object",
        f"Source: {requests_text(counts[0])}. Targets: {requests_text(counts[1])}"))


@contextmanager
def _prepared(options: Options, cell: str, objects: Objects,
              targets: list[Server]) -> Iterator[tuple[Server, Replication]]:
    if cell in FEEDS:
        with following(options, cell, targets) as both:
            yield both
        return
    with filled_source(options, objects) as source, new_site(options) as site:
        replication = Replication(site, site, source, targets)
        replication.add_targets()
        site.daemon.wait_until(
            lambda: all(store["state"] == "ready" for store in site.status()["stores"]),
            "the targets to open")
        yield source, replication


def _count(options: Options, cell: str, objects: Objects, section: Section) -> None:
    subject = f"Live, `--feed {cell}`" if cell in FEEDS else "History"
    with deadline(options.timeout), serving(options, TARGET, range(TARGETS)) as targets:
        with _prepared(options, cell, objects, targets) as (source, replication):
            with (_counted(section, subject, objects, source, targets) as counts,
                  timed(profile_path(options, f"bucket-requests, {cell}"))):
                if cell in FEEDS:
                    upload(options, objects, source)
                else:
                    replication.add_source()
                    replication.add_task()
                await_objects(objects.keys, targets)
                replication.await_rest()
            with _counted(section, f"{subject}: a `wait` afterwards", objects, source, targets):
                replication.copy()
        for target in targets:
            require_held(options, objects, target)
    section["goals"].append(requests_goal(subject, len(objects.keys), *counts))


def requests(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    with new_objects(options, "small", OBJECTS) as objects:
        for cell in options.cells["bucket-requests"]:
            section = new_section(f"Requests for {objects}, to {TARGETS} buckets", cell)
            with attempt(f"bucket-requests, {cell}"):
                _count(options, cell, objects, section)
            yield section
