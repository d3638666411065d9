"""The start and stop works: how long the daemon takes to be ready, and to end under load."""

import os
import shutil
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import data, link
from .buckets import keys, minio
from .buckets.spate import Replication as BucketReplication
from .buckets.spate import new_site
from .check import require_equal
from .filesystems import GIB, MIB, Room, flush, fresh
from .options import Options
from .processes import Background, LabError, deadline
from .race import Course, new_job, new_source, progress
from .results import Goal, Row, Section, new_section, number, spread
from .sandbox import SCRATCH, SOURCE, TARGET
from .spate import Site, Spate, link_sites, program, running_site
from .volumes import fio, images, servers

START_SECONDS, STOP_SECONDS = 1, 2
LISTING = keys.PROGRAM
_LISTING_PORT = 9000
_SPARE_KEYS = 2_000_000  # So that the scan outlasts the filling of a log.
Times = dict[str, float]


def _timed_stop(site: Site) -> float:
    began = time.monotonic()
    os.kill(site.daemon.pid, signal.SIGTERM)
    site.daemon.finish()
    return time.monotonic() - began


def _section(title: str, rounds: list[Times], limit: int) -> Section:
    section = new_section(title)
    section["rounds"] = len(rounds)
    section["rows"] = [Row(subject=subject, figure=spread(times[subject] for times in rounds),
                           unit="s", cpu="", note="") for subject in rounds[0]]
    worst = max(row["figure"]["high"] for row in section["rows"])
    section["goals"] = [Goal(text=f"Within {limit} s, each time", measured=f"{number(worst)} s",
                             met=worst <= limit)]
    return section


@contextmanager
def _bucket_site(options: Options, parent: Path, *environment: str) -> Iterator[Site]:
    with running_site(options, "source", SOURCE, 0, parent,
                      environment=[*minio.ENVIRONMENT, *environment]) as site:
        yield site


def _await(condition: Callable[[], object], pause: float = 0.002) -> None:
    while not condition():
        time.sleep(pause)


def _share_or_copy(old: str, new: str) -> None:
    """Tables never change."""
    if old.endswith(".sst"):
        os.link(old, new)
    else:
        shutil.copy(old, new)


def _copy_home(home: Path, parent: Path) -> None:
    shutil.copytree(home, parent / home.name, ignore=shutil.ignore_patterns("*.sock"),
                    copy_function=_share_or_copy)


def _make_homes(options: Options, disk: Path, count: int) -> float:
    """Leaves one as a kill does and one as a stop does. Returns the time of that stop."""
    with _bucket_site(options, disk / "stopped") as site:
        with running_site(options, "target", TARGET, 0, disk / "away") as target:
            link_sites(site, [target])
        site.ask("store", "add", "data", f"s3://{minio.BUCKET}", "--endpoint",
                 f"http://127.0.0.1:{_LISTING_PORT}")
        site.ask("task", "add", "copy", "data", "target:data")
        _await(lambda: site.status()["stores"][0]["keys"] >= count, 0.2)
        # A second log means that the first is full and not yet in a table: the most to replay.
        _await(lambda: len(list(site.home.glob("catalog/*.log"))) > 1)
        site.daemon.freeze()
        os.waitid(os.P_PID, site.daemon.pid, os.WSTOPPED | os.WNOWAIT)
        _copy_home(site.home, disk / "killed")
        os.kill(site.daemon.pid, signal.SIGCONT)
        return _timed_stop(site)


def _timed_start(options: Options, original: Path, count: int) -> float:
    """From before the program is run until it has said READY=1, and given its status."""
    parent, path = original.with_name("round"), SCRATCH / "notify"
    shutil.rmtree(parent, ignore_errors=True)
    _copy_home(original / "source.home", parent)
    flush(parent)
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path))
        began = time.monotonic()
        with _bucket_site(options, parent, f"NOTIFY_SOCKET={path}") as site:
            while manager.recv(4096) != b"READY=1":
                pass
            if (found := site.status()["stores"][0]["keys"]) < count:
                raise LabError(f"the catalog has {found:,} keys, not {count:,}")
            seconds = time.monotonic() - began
            _await(lambda: (store := site.status()["stores"][0])["state"] == "scanning"
                   or store["scans"], 0.05)
    return seconds


def start(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    count = options.scaled(keys.KEYS)
    listing = [str(program(options, LISTING)), str(_LISTING_PORT), str(count + _SPARE_KEYS)]
    with (deadline(options.timeout), Background(listing) as server,
          fresh("ext4", Room(count * 250), options.disk) as disk):
        server.wait_until(lambda: "ready" in server.output(), "the listing's server to start")
        progress("start", f"scanning {count:,} keys")
        stopping = _make_homes(options, disk, count)
        rounds = [{"After a stop": _timed_start(options, disk / "stopped", count),
                   "After `kill -9`": _timed_start(options, disk / "killed", count)}
                  for _ in range(options.rounds or 3)]
    yield _section(f"From the start to ready and a first status, with {count:,} keys, ext4",
                   rounds, START_SECONDS)
    yield _section(f"From SIGTERM to the end, with {count:,} keys",
                   [{"Amid a scan": stopping}], STOP_SECONDS)


def _amid_copy(options: Options, source: Path, what: str, stalls: bool = False) -> Times:
    """Stops each end after another quarter, and then checks that the copy can be finished."""
    room, spate, times = data.extent(source), Spate(options), {}
    with (new_source(options, "ext4", Room(entries=room.entries)) as homes,
          new_job(options, Course("", source, "ext4"), room) as job):
        for end in ("source", "target"):
            with spate.running(job, homes) as replication:
                sent = link.sent_bytes()
                if not replication.has_task:
                    replication.add_task()
                sites = [replication.source, *replication.targets]
                site, other = sites if end == "source" else sites[::-1]
                _await(lambda: link.sent_bytes() - sent > room.size // 4 or
                       sites[0].status()["tasks"][0]["targets"][0]["state"] == "in-sync", 0.02)
                if stalls:
                    other.daemon.freeze()
                times[f"The {end}, {what}"] = _timed_stop(site)
                os.kill(other.daemon.pid, signal.SIGCONT)
        with spate.running(job, homes) as replication:
            replication.copy()
        require_equal(source, job.targets[0], exact=True)
    return times


def _amid_bucket(options: Options, source: Path) -> Times:
    times = {}
    for what, upset in (("stalled", Background.freeze), ("gone", Background.kill)):
        with minio.serving(options, TARGET, range(1)) as (server,), new_site(options) as site:
            replication = BucketReplication(site, site, source, [server])
            replication.add_targets()
            replication.add_source()
            sent = link.sent_bytes()
            replication.add_task()
            _await(lambda: link.sent_bytes() - sent > options.scaled(64 * MIB))
            upset(server.process)
            times[f"Uploading to an S3 server that is {what}"] = _timed_stop(site)
            server.process.kill()
    return times


def _amid_writes(options: Options) -> Times:
    size, volume, times = options.scaled(1024, least=16) * MIB, servers.SpateVolume(options), {}
    load = fio.Load("randwrite", 64 << 10, depth=32, count=1 << 30, span=size)
    with images.new_pair(options, size) as pair:
        for end in ("primary", "replica"):
            pair.renew(size)
            with volume.linked(pair) as (source, target), ExitStack() as stack:
                servers.add_mirror(pair, source, target)
                sent = link.sent_bytes()
                stack.enter_context(Background(load.command(servers.URI)))
                _await(lambda: link.sent_bytes() - sent > size)
                times[f"A volume's {end}, under random writes"] = _timed_stop(
                    source if end == "primary" else target)
    return times


def stop_packages() -> dict[str, str]:
    """By the program that each brings."""
    minio.s3_program("minio")
    minio.s3_program("mc")
    return {"fio": "fio", "openssl": "openssl"}


def stop(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    rounds = []
    with new_source(options, "tmpfs") as large, new_source(options, "tmpfs") as small:
        data.write_quickly(large, 4, options.scaled(GIB // 2))
        data.write_small(small, range(options.scaled(100_000)), 4096)
        for _ in range(options.rounds or 3):
            with deadline(options.timeout):
                rounds.append({
                    **_amid_copy(options, large, "amid large files"),
                    **_amid_copy(options, large, "with its peer stalled", stalls=True),
                    **_amid_copy(options, small, "amid a scan and small files"),
                    **_amid_bucket(options, large), **_amid_writes(options)})
    yield _section("From SIGTERM to the end, under load, ext4", rounds, STOP_SECONDS)
