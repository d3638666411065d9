"""The status work: how soon a site with many tasks and peers answers, idle and under full load."""

import itertools
import math
import os
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import data
from .check import require_equal
from .filesystems import MIB, Room, fresh
from .options import Options
from .processes import deadline
from .results import Goal, Row, Section, number, spread
from .sandbox import SOURCE, TARGET
from .spate import Site, Spate, link_sites, running_site

TASKS = 100
PEERS = 20
SMALL_FILES = 1500
LARGE_FILES = 2
LARGE_SIZE = 2 * MIB
IDLE_SAMPLES = 20
PAUSE_SECONDS = 0.05
# The daemon gives the same metrics again for 20 times as long as it took to make them.
SCRAPE_PAUSE_FACTOR = 25
LIMIT_MS = 50
HTTP = "127.0.0.1:7480"
# Each cell is how many stores the tasks send from.
CELLS = {"one-store": 1, "many-stores": TASKS}

Samples = dict[str, list[float]]


def _milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def fetch_metrics() -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{HTTP}/metrics") as answer:
        return str(answer.read(), "utf-8")


def scrape_pause(seconds: float) -> float:
    """After a scrape that took so long, until the next is made afresh."""
    return max(SCRAPE_PAUSE_FACTOR * seconds, 0.1)


def _sample(site: Site, goes_on: Callable[[int], bool]) -> Samples:
    """At least once, and then while `goes_on` says so of the count."""
    statuses: list[float] = []
    scrapes: list[float] = []
    next_scrape = 0.0
    while not statuses or goes_on(len(statuses)):
        statuses.append(_milliseconds(lambda: site.ask("status")))
        time.sleep(PAUSE_SECONDS)
        if time.monotonic() >= next_scrape:
            scrapes.append(_milliseconds(fetch_metrics))
            next_scrape = time.monotonic() + scrape_pause(scrapes[-1] / 1000)
    return {"spate status": statuses, "GET /metrics": scrapes}


def _count_syncing(site: Site) -> int:
    return sum(task["targets"][0]["state"] == "syncing" for task in site.status()["tasks"])


@contextmanager
def _on_half_the_cpus() -> Iterator[None]:
    """For the peers, which stand for other machines. Else they would starve the site."""
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[len(cpus) // 2:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


@contextmanager
def _sites(options: Options, parent: Path) -> Iterator[tuple[Site, list[Site]]]:
    with ExitStack() as stack:
        site = stack.enter_context(
            running_site(options, "source", SOURCE, 0, parent, arguments=["--http", HTTP]))
        with _on_half_the_cpus():
            peers = [stack.enter_context(running_site(options, f"peer{at}", TARGET, at, parent))
                     for at in range(options.scaled(PEERS))]
        link_sites(site, peers)
        yield site, peers


def _add_paused_tasks(site: Site, peers: list[Site], sources: list[Path], tasks: int,
                      parent: Path) -> None:
    for source in sources:
        site.ask("store", "add", source.name, source)
    for index, source, peer in zip(range(tasks), itertools.cycle(sources), itertools.cycle(peers)):
        name = f"copy{index}"
        peer.ask("store", "add", name, parent / name, "--accept", site.name)
        site.ask("task", "add", name, source.name, f"{peer.name}:{name}")
        site.ask("task", "pause", name)


def _fill(options: Options, sources: list[Path]) -> None:
    for source in sources:
        data.write_small(source, range(options.scaled(SMALL_FILES)), 1024)
        data.write_quickly(source, LARGE_FILES, options.scaled(LARGE_SIZE))


def _resume_at_once(site: Site, file: Path) -> None:
    """With a command for each, the first task would be done before the last had begun."""
    file.write_text(site.ask("export").replace("paused: true", "paused: false"))
    site.ask("apply", file)


def _rows(state: str, samples: Samples) -> Iterator[Row]:
    for subject, times in samples.items():
        high = sorted(times)[math.ceil(0.95 * len(times)) - 1]
        yield Row(subject=f"`{subject}`, {state}", figure=spread(times), unit="ms", cpu="",
                  note=f"95% of {len(times)} within {number(high)} ms")


def _measure(options: Options, cell: str) -> Section:
    tasks = options.scaled(TASKS)
    with (fresh("tmpfs", Room(), options.disk) as parent, deadline(options.timeout),
          _sites(options, parent) as (site, peers)):
        sources = data.make_directories(parent, min(CELLS[cell], tasks))
        _add_paused_tasks(site, peers, sources, tasks, parent)
        _fill(options, sources)
        waiting = _sample(site, lambda count: count < options.scaled(IDLE_SAMPLES))
        _resume_at_once(site, parent / "site.yaml")
        loaded = _sample(site, lambda _: _count_syncing(site) > tasks / 2)
        site.ask("wait")
        require_equal(sources[0], parent / "copy0", exact=True)
    median = spread(loaded["spate status"])["median"]
    goal = Goal(text=f"`spate status` in {LIMIT_MS} ms under full load",
                measured=f"{number(median)} ms", met=median <= LIMIT_MS)
    return Section(title=f"Status of {tasks} tasks to {len(peers)} peers: {cell}", rounds=1,
                   rows=[*_rows("tasks paused", waiting), *_rows("full load", loaded)],
                   goals=[goal], is_race=False, cell=cell)


def status(options: Options) -> Iterator[Section]:
    if Spate.tool in options.tools:
        for cell in options.cells["status"]:
            yield _measure(options, cell)
