"""The cluster work: how a task speeds up with members, and how soon a dead one is replaced."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .. import data
from ..failures import attempt
from ..filesystems import Room, fresh
from ..options import Options
from ..processes import deadline
from ..race import new_source, progress
from ..results import Goal, Row, Section, multiple, new_section, plain_row, spread
from ..sandbox import SOURCE, TARGET
from ..spate import Site, Spate, running_site
from .minio import ENVIRONMENT, Server, serving
from .nats import serving_nats
from .objects import Objects, require_held
from .race import filled_source, requests_text
from .spate import SOURCE_STORE, TASK, Replication

CELLS = ("scale", "kill")
OBJECTS = 6000
OBJECT_SIZE = 64 * 1024
LIMIT = "4MB/s"
SPEEDUPS = {2: 1.9, 4: 3.6}
TWICE_PERCENT = 1
MOVE_SECONDS = 15


@dataclass(frozen=True)
class Run:
    seconds: float
    twice_percent: float
    note: str


def _ranges(site: Site) -> dict[str, int]:
    """By member."""
    return {member["id"]: (member.get("ranges") or {}).get(SOURCE_STORE, 0)
            for member in site.status()["members"]}


def _are_working(site: Site, count: int) -> bool:
    return [member["state"] for member in site.status()["members"]] == ["working"] * count


@contextmanager
def _cluster(options: Options, count: int, source: Server,
             target: Server) -> Iterator[tuple[list[Site], Replication]]:
    """It knows the target, but nothing of the source yet."""
    with ExitStack() as stack:
        url = stack.enter_context(serving_nats(options))
        members = [
            stack.enter_context(running_site(
                options, "near", SOURCE, number,
                stack.enter_context(fresh("tmpfs", Room(), options.disk)),
                environment=ENVIRONMENT, arguments=["--cluster", url]))
            for number in range(count)]
        first = members[0]
        first.daemon.wait_until(lambda: _are_working(first, count), "the members to join")
        replication = Replication(first, first, source, [target])
        replication.add_targets()
        for member in members:
            member.daemon.wait_until(
                lambda: [store["state"] for store in member.status()["stores"]] == ["ready"],
                "the target to open")
        yield members, replication


def _copy(options: Options, objects: Objects, source: Server, count: int) -> Run:
    with deadline(options.timeout), serving(options, TARGET, range(1)) as [target]:
        with _cluster(options, count, source, target) as (members, replication):
            before = target.requests()
            replication.add_source()
            start = time.monotonic()
            replication.add_task("--limit", LIMIT)
            replication.copy()
            seconds = time.monotonic() - start
            requests = target.requests() - before
            ranges = sum(_ranges(members[0]).values())
        require_held(options, objects, target)
    twice = requests["PutObject"] - len(objects.keys)
    progress(f"cluster of {count}", f"{seconds:.2f} s; target: {requests_text(requests)}")
    return Run(seconds, 100 * twice / len(objects.keys),
               f"Ranges: {ranges}. At the target: {requests_text(requests)}")


def _scale(options: Options, objects: Objects, source: Server, section: Section) -> None:
    runs = {count: _copy(options, objects, source, count) for count in (1, *SPEEDUPS)}
    for count, run in runs.items():
        section["rows"].append(
            plain_row(f"{count} member{'s' * (count > 1)}", run.seconds, "s", run.note))
    for count, goal in SPEEDUPS.items():
        speedup, twice = runs[1].seconds / runs[count].seconds, runs[count].twice_percent
        section["goals"].append(Goal(
            text=f"{count} members: {goal}× the speed of one, and under {TWICE_PERCENT}% of "
                 "objects PUT twice",
            measured=f"{multiple(speedup)} and {twice:.2f}%",
            met=speedup >= goal and twice < TWICE_PERCENT))


def _kill(members: list[Site]) -> float:
    """Kills the last. Returns the seconds until the others hold as many ranges as all did."""
    first = members[0]
    total = sum(_ranges(first).values())
    start = time.monotonic()
    members.pop().daemon.kill()
    while len(held := _ranges(first)) > len(members) or sum(held.values()) < total:
        time.sleep(0.05)
    return time.monotonic() - start


def _kills(options: Options, objects: Objects, source: Server, section: Section) -> None:
    with deadline(options.timeout), serving(options, TARGET, range(1)) as [target]:
        with _cluster(options, 4, source, target) as (members, replication):
            replication.add_source()
            # So slow that no member is ever idle, and no range moves for that reason.
            replication.add_task("--limit", "200kbit")
            members[0].daemon.wait_until(lambda: all(_ranges(members[0]).values()),
                                         "each member to hold a range")
            times = [_kill(members) for _ in range(3)]
            members[0].ask("task", "set", TASK, "--no-limit")
            replication.copy()
        require_held(options, objects, target)
    section["rounds"] = len(times)
    section["rows"].append(Row(subject="Until its ranges are held again", figure=spread(times),
                               unit="s", cpu="", note="Three of four members, in mid-task"))
    section["goals"].append(Goal(text=f"Its ranges move on within {MOVE_SECONDS} s",
                                 measured=f"{max(times):.1f} s at most",
                                 met=max(times) <= MOVE_SECONDS))


def cluster(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    count = options.scaled(OBJECTS, least=100)
    titles = {"scale": f"A cluster copies {count:,} × 64 KiB, each member at {LIMIT}",
              "kill": "A member of a cluster is killed"}
    with new_source(options, "tmpfs") as folder:
        data.write_small(folder, range(count), OBJECT_SIZE)
        objects = Objects.in_folder(folder, OBJECT_SIZE)
        with filled_source(options, objects) as source:
            for cell in options.cells["cluster"]:
                section = new_section(titles[cell], cell)
                with attempt(f"cluster, {cell}"):
                    (_scale if cell == "scale" else _kills)(options, objects, source, section)
                yield section
