"""The bucket-ingest work: catching up with the events that came while the daemon was stopped."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..failures import attempt
from ..filesystems import GIB, Room, fresh
from ..meter import Sample, process_cpu_seconds, timed
from ..options import Options
from ..processes import LabError, deadline, run
from ..race import profile_path, report
from ..results import Goal, Row, Section, multiple, new_section, number, spread
from ..sandbox import SOURCE
from ..spate import Site, Spate, running_site
from .minio import ENVIRONMENT, serving
from .objects import Objects, new_objects, upload
from .oplogs import NAMES, Oplog, new_oplog
from .spate import SOURCE_STORE, add_store

CELLS = tuple(NAMES)
EVENTS = 500_000
OBJECTS = 20_000
GOAL_RATE = 50_000
GOAL_SHARE = 0.8
BARE, DURABLE = "A bare reader", "Spate, until durable in the catalog"
NEW, KNOWN = "Spate, until looked at: new objects", "Spate, until looked at: known objects"


@dataclass(frozen=True)
class Trial:
    options: Options
    oplog: Oplog
    parent: Path  # Of the daemon's home.
    label: str

    @contextmanager
    def site(self) -> Iterator[Site]:
        with running_site(self.options, "near", SOURCE, 0, self.parent,
                          environment=ENVIRONMENT) as site:
            yield site

    def catch_up(self, subject: str, count: int, is_done: Callable[[Any], bool]) -> Sample:
        """Times the daemon from its launch."""
        label = f"{self.label}, {subject}"
        with ExitStack() as stack:
            with timed(profile_path(self.options, label)) as sample:
                site = stack.enter_context(self.site())
                _until(site, lambda store: store["feed_events"]["taken"] >= count
                       and is_done(store))
                run("sync", "--file-system", site.home)
            sample.counters = {"events": count, "daemon": process_cpu_seconds(site.daemon.pid)}
            store = site.status()["stores"][0]
            if store["scans"] or store["state"] != "ready":
                raise LabError("the store was scanned, so the feed did not go on where it was")
        return report(label, sample)


def _until(site: Site, holds: Callable[[Any], Any]) -> None:
    while not holds(site.status()["stores"][0]):
        time.sleep(0.05)


def _round(trial: Trial, objects: Objects) -> Iterator[tuple[str, Sample]]:
    options, oplog, held = trial.options, trial.oplog, len(objects.keys)
    with serving(options, SOURCE, range(1)) as [bucket]:
        with trial.site() as site:
            add_store(site, SOURCE_STORE, bucket, "--feed", oplog.feed)
            _until(site, lambda store: store["feed_live"] and store["scans"]
                   and store["state"] == "ready")
        upload(options, objects, bucket)
        for subject in (NEW, KNOWN):
            oplog.fill(objects.keys)
            yield subject, trial.catch_up(
                subject, held, lambda store: store["keys"] == held and not store["feed_backlog"]
                and not oplog.awaits_acknowledgements())

        count = options.scaled(EVENTS)
        # Multiplied, so that the keys do not come in order.
        start = oplog.fill([f"gone/{index * 2654435761 % 2**32:08x}/object-{index:09}.bin"
                            for index in range(count)])
        with timed(profile_path(options, f"{trial.label}, {BARE}")) as sample:
            oplog.read(start, count)
        sample.counters = {"events": count}
        yield BARE, report(f"{trial.label}, {BARE}", sample)
        yield DURABLE, trial.catch_up(DURABLE, count, lambda _: not oplog.awaits_acknowledgements())


def _row(subject: str, samples: list[Sample]) -> Row:
    events = samples[0].counters["events"]
    daemon = spread(sample.counters.get("daemon", 0) for sample in samples)["median"]
    return Row(subject=subject, figure=spread(events / sample.seconds for sample in samples),
               unit="events a second",
               cpu=f"{number(spread(sample.cpu_seconds for sample in samples)['median'])} s",
               note=f"{events:,.0f} events" + (
                   f"; the daemon {number(daemon)} CPU-s; MinIO shares the cores"
                   if daemon else ""))


def ingest_goal(rate: float, bare: float) -> Goal:
    return Goal(text=f"{GOAL_RATE:,} events a second, or {GOAL_SHARE:.0%} of a bare reader's",
                measured=f"{int(rate):,}; {multiple(rate / bare)}",
                met=rate >= GOAL_RATE or rate >= GOAL_SHARE * bare)


def _section(options: Options, kind: str, objects: Objects) -> Section:
    section = new_section(f"Ingesting a backlog from {NAMES[kind]}", kind)
    section["rounds"] = options.rounds or 3
    samples = defaultdict(list)
    for _ in range(section["rounds"]):
        with (deadline(options.timeout), new_oplog(options, kind) as oplog,
              fresh("ext4", Room(GIB), options.disk) as parent):
            for subject, sample in _round(Trial(options, oplog, parent, f"bucket-ingest:{kind}"),
                                          objects):
                samples[subject].append(sample)
    section["rows"] = [_row(subject, samples[subject]) for subject in (DURABLE, BARE, NEW, KNOWN)]
    section["goals"].append(ingest_goal(*(row["figure"]["median"] for row in section["rows"][:2])))
    return section


def ingest(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    with new_objects(options, "small", OBJECTS) as objects:
        for kind in options.cells["bucket-ingest"]:
            with attempt(f"bucket-ingest:{kind}"):
                yield _section(options, kind, objects)
