"""What each command takes at a quiet site, as its tasks and its troubles grow."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .. import data
from ..contender import Job
from ..filesystems import Room, fresh
from ..growth import FACTOR, growth_goal
from ..meter import timed
from ..options import Options
from ..processes import LabError, deadline, run
from ..race import empty_job, profile_path
from ..results import Row, Section, at_most, number, spread
from ..sandbox import SOURCE, TARGET
from ..spate import Replication, Site, link_sites, running_site
from ..status import HTTP, fetch_metrics, scrape_pause
from .many_tasks import configurations
from .mixed import write_mixed

REPEATS = 9
TASKS = 10
KEYS = 1000
FLOOR = "`id`"


@dataclass(frozen=True)
class Call:
    name: str
    make: Callable[[], str]
    mark: str = ""  # What it prints must have this,
    count: int = 0  # at least so many times.
    tidy: Callable[[float], object] = lambda _: None  # Is given the seconds, and is not timed.


Times = dict[str, list[float]]


def _command(site: Site, line: str, mark: str = "", count: int = 0, *, rest: str = "",
             undo: str = "") -> Call:
    """`rest` is the end of the line, which the table leaves out."""
    return Call(f"`{line}`", lambda: site.ask(*line.split(), *rest.split()), mark, count,
                lambda _: undo and site.ask(*undo.split()))


def _scrape(mark: str, count: int) -> Call:
    return Call("`GET /metrics`", fetch_metrics, mark, count,
                lambda seconds: time.sleep(scrape_pause(seconds)))


def _time(options: Options, label: str, call: Call) -> list[float]:
    milliseconds = []
    with timed(profile_path(options, f"{label} {call.name}")):
        for _ in range(options.rounds or REPEATS):
            start = time.perf_counter()
            printed = call.make()
            seconds = time.perf_counter() - start
            if printed.count(call.mark) < call.count:
                raise LabError(f"{call.name} printed {call.mark!r} {printed.count(call.mark)} "
                               f"times, not {call.count}:\n{printed[:1000]}")
            milliseconds.append(1000 * seconds)
            call.tidy(seconds)
    return milliseconds


@contextmanager
def _pair(options: Options) -> Iterator[tuple[Job, Replication]]:
    with (empty_job(options) as job, fresh("tmpfs", Room(), options.disk) as homes,
          deadline(options.timeout),
          running_site(options, "source", SOURCE, 0, homes, arguments=["--http", HTTP]) as source,
          running_site(options, "target", TARGET, 0, homes) as target):
        link_sites(source, [target])
        yield job, Replication(job, source, [target], None, ())


def _doctor(site: Site) -> str:
    """Its exit code tells of the machine, which may well have a fault."""
    return run("sh", "-c", '"$@"; [ $? -le 1 ]', "sh", site.cli, "--home", site.home, "doctor")


def _apply_a_change(site: Site, file: Path) -> Call:
    changed = file.with_name("changed.yaml")
    changed.write_text(file.read_text().replace('"source":', '"deletes": true, "source":', 1))
    return _command(site, "apply", "deletes", 1, rest=str(changed), undo=f"apply {file}")


@contextmanager
def _with_tasks(options: Options, count: int) -> Iterator[list[Call]]:
    with _pair(options) as (job, replication):
        site = replication.source
        for index in range(count):
            (job.source / f"part{index}").mkdir()
            write_mixed(job.source / f"part{index}", 10, seed=index)
        for end, file in configurations(replication, job):
            end.ask("apply", file)
        site.ask("wait")
        spare = job.source / "spare"
        spare.mkdir()
        yield [
            _command(site, "id", site.ask("id"), 1),
            _command(site, "status", "in-sync", count),
            _command(site, "status --json", "in-sync", count),
            _command(site, "status part0", "in-sync", 1),
            _scrape('task="part', count),
            _command(site, "peer list", "target", 1),
            _command(site, "store list", str(job.source), count),
            _command(site, "task list", "target:part", count),
            _command(site, "export", "target:part", count),
            _apply_a_change(site, file),
            _command(site, "store add --json", str(spare), 1, rest=f"spare {spare}",
                     undo="store remove spare"),
            _command(site, "task pause --json", '"paused": true', 1, rest="part0",
                     undo="task resume part0"),
            _command(site, "task add --dry-run", ".dat", 10, rest="trial part0 target:other"),
            _command(site, "wait --json", '"done": true', 1),
            Call("`doctor`", lambda: _doctor(site), "watches part", count),
            _command(site, "store reset --json", "part0", 1, rest="part0", undo="wait"),
        ]


def _make_troubles(job: Job, replication: Replication, count: int) -> None:
    """So many keys are kept aside at the target, and as many cannot land there."""
    [replica] = job.targets
    for root in (job.source, replica):
        (root / "locked").mkdir()
        data.write_small(root, range(count), 100)
    replication.copy()
    run("chattr", "+i", replica / "locked")
    for index in range(count):
        (job.source / f"locked/{index}.bin").write_text("parked")
    site = replication.source
    site.daemon.wait_until(
        lambda: int(site.status()["tasks"][0]["targets"][0]["parked"]) >= count, "parked keys")


@contextmanager
def _with_troubles(options: Options, count: int) -> Iterator[list[Call]]:
    with _pair(options) as (job, replication):
        site, [target] = replication.source, replication.targets
        _make_troubles(job, replication, count)
        yield [
            _command(site, "id", site.ask("id"), 1),
            _command(site, "status", "locked/", 1),
            _scrape('task="copy"', 1),
            _command(site, "stat data", "parked", 1, rest="locked/0.bin"),
            _command(target, "conflicts data", "kept as", count),
            _command(target, "conflicts data --json", json.dumps("kept_as"), count),
            _command(site, "task add --dry-run", ".bin", 2 * count, rest="trial data target:other"),
        ]


def _section(title: str, cell: str, least: str, small: Times, large: Times) -> Section:
    before, after = ({name: statistics.median(times) for name, times in each.items()}
                     for each in (small, large))
    rows = [Row(subject=name, figure=spread(times), unit="ms", cpu="",
                note=f"{at_most(after[name] / after[FLOOR])} the floor; "
                     f"{number(before[name])} ms with {least}")
            for name, times in large.items()]
    worst = max(after, key=lambda name: after[name] / before[name])
    goal = growth_goal("Each command takes", before[worst], after[worst])
    goal["measured"] += f", {worst}"
    return Section(title=title, rounds=len(large[FLOOR]), rows=rows, goals=[goal], is_race=False,
                   cell=cell)


def commands(options: Options, cell: str) -> Iterator[Section]:
    for what, least, prepare in (("tasks and stores", options.scaled(TASKS), _with_tasks),
                                 ("parked keys and conflicts", options.scaled(KEYS),
                                  _with_troubles)):
        times = []
        for count in (least, FACTOR * least):
            with prepare(options, count) as calls:
                times.append({call.name: _time(options, f"{count} {what}", call) for call in calls})
        yield _section(f"Commands with {FACTOR * least:,} {what}", cell, f"{least:,}", *times)
