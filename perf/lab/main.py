"""Runs the chosen works and reports on them."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterable

from . import (arrivals, calibration, cascades, catalog, compression, copies, creates, cycles,
               delta, distance, emulator, failures, far, idle, iperf, latency, machine, overwrites,
               page, ports, rename, replay, rescan, resume, sandbox, scale, seeded, service, shapes,
               status, tables, twoway, versions)
from .breadth import work as breadth
from .buckets import works as buckets
from .options import REPOSITORY, Options, parse
from .processes import LabError
from .race import progress
from .results import Record, Section
from .spate import program
from .volumes import works as volumes

WORKS: dict[str, Callable[[Options], Iterable[Section]]] = {
    "large": copies.large,
    "fanout": copies.fanout,
    "small": copies.small,
    "tree": copies.tree,
    "shapes": shapes.shapes,
    "rescan": rescan.rescan,
    "latency": latency.latency,
    "backfill": latency.backfill,
    "creates": creates.creates,
    "replay": replay.replay,
    "rename": rename.rename,
    "versions": versions.versions,
    "overwrites": overwrites.overwrites,
    "chain": cascades.chain,
    "loops": cascades.loops,
    "twoway": twoway.twoway,
    "verify": seeded.verify,
    "adopt": seeded.adopt,
    "emulator": calibration.emulator,
    "fill": distance.fill,
    "far": far.far,
    "neighbour": distance.neighbour,
    "queue": distance.queue,
    "limit": distance.limit,
    "delta": delta.delta,
    "resume": resume.resume,
    "text": compression.text,
    "random": compression.random,
    "ports": ports.ports,
    "cycles": cycles.cycles,
    "scale": scale.scale,
    "catalog": catalog.catalog,
    "idle": idle.idle,
    "start": service.start,
    "stop": service.stop,
    "status": status.status,
    "breadth": breadth.breadth,
    **buckets.WORKS,
    **volumes.WORKS,
}
CELLS: dict[str, Collection[str]] = {work: () for work in WORKS} | {
    "emulator": calibration.CELLS, "fill": distance.FILL_CELLS, "far": far.CELLS,
    "neighbour": distance.NEIGHBOUR_CELLS, "delta": delta.CELLS, "resume": resume.CELLS,
    "text": compression.TEXT_CELLS, "cycles": cycles.CELLS, "status": status.CELLS,
    "shapes": shapes.CELLS, "breadth": breadth.CELLS, **buckets.CELLS, **volumes.CELLS}
_RECORDS = [name for work, cells in CELLS.items()
            for name in [f"{work}:{cell}" for cell in cells] or [work]]
_INSTRUMENTS = {"latency": arrivals.PROGRAM, "backfill": arrivals.PROGRAM,
                "creates": arrivals.PROGRAM, "replay": replay.PROGRAM, "chain": arrivals.PROGRAM,
                "versions": versions.PROGRAM, "verify": seeded.PROGRAM, "adopt": seeded.PROGRAM,
                "catalog": catalog.PROGRAM, "start": service.LISTING,
                **dict.fromkeys(("emulator", "fill", "far", "neighbour", "queue", "limit", "delta",
                                 "text", "bucket-far"), emulator.PROGRAM)}
_PEERS_WORKS = {
    "tar": {"large", "fanout", "small", "shapes", "far", "breadth"},
    "rsync": {"large", "fanout", "small", "tree", "rescan", "latency", "creates", "verify",
              "adopt", "far", "delta", "text", "shapes", "breadth"},
    "rclone": {"large", "fanout", "far"},
    "lsyncd": {"latency", "creates"},
    "syncthing": {"latency", "twoway"},
    "unison": {"twoway"},
    "iperf3": {"emulator", "fill", "neighbour"},
}


def _require_programs(options: Options) -> None:
    packages = {"ip": "iproute2", "mkfs.ext4": "e2fsprogs", "unshare": "util-linux"}
    peers = {options.command(tool): tool for tool, works in _PEERS_WORKS.items()
             if tool in options.tools and works.intersection(options.works)}
    packages |= peers
    if peers.keys() - {iperf.TOOL}:
        packages |= {"ssh": "openssh-client", "sshd": "openssh-server"}
    if bucket_works := buckets.WORKS.keys() & options.works:
        packages["openssl"] = "openssl"
        buckets.require_programs(options, bucket_works)
    if "stop" in options.works:
        packages |= service.stop_packages()
    if volumes.WORKS.keys() & options.works:
        packages |= volumes.packages(options)
    if options.profile:
        packages["perf"] = "linux-perf"
    if missing := [package for name, package in packages.items() if not shutil.which(name)]:
        raise LabError(f"programs are missing; run `apt-get install {' '.join(missing)}`")
    if "spate" in options.tools:
        for work in options.works:
            program(options, ports.PROGRAM if work == "ports" else "spated")
    for work in _INSTRUMENTS.keys() & options.works:
        program(options, _INSTRUMENTS[work])


def _run_work(options: Options, work: str) -> tuple[dict[str, Record], bool]:
    """Returns all that it measured, and whether nothing failed."""
    records: dict[str, Record] = {}
    conditions = machine.conditions(options, work) if options.write else ""
    failed = []
    with failures.attempt(work):
        for section in WORKS[work](options):
            failed += (missed := failures.take())
            section["goals"] += missed
            if section["rows"] or section["goals"]:
                name = f"{work}:{section['cell']}" if "cell" in section else work
                record = records.setdefault(name, Record(conditions=conditions, sections=[]))
                record["sections"].append(section)
    return records, not failures.take() and not failed


def _measure(options: Options) -> int:
    """A work that fails does not stop the others. A missed goal is a result, not a failure."""
    sandbox.furnish()
    everything: dict[str, Record] = {}
    failed = []
    for work in options.works:
        start = time.monotonic()
        records, is_sound = _run_work(options, work)
        failed += [] if is_sound else [work]
        everything |= records
        for block in filter(None, (tables.figures(records), tables.goals(records))):
            print(f"\n{block}\n", flush=True)
        is_written = options.write and records
        if is_written:
            page.update(REPOSITORY / "docs/performance.md", records, _RECORDS)
        progress(work, f"took {time.monotonic() - start:.0f} s"
                 + ("; wrote docs/performance.md" if is_written else ""))
    if len(options.works) > 1:
        print(tables.goals(everything))
    if failed:
        raise LabError(f"runs failed in {', '.join(failed)}; see the errors above")
    return 0


def main() -> int:
    options = parse(CELLS)
    try:
        if sandbox.is_inside():
            return _measure(options)
        if os.geteuid() != 0:
            raise LabError("namespaces and mounts need root; run it with sudo")
        os.environ["PATH"] = "/usr/sbin:/usr/bin:/sbin:/bin:" + os.environ.get("PATH", "/bin")
        _require_programs(options)
        return sandbox.run_inside()
    except (LabError, OSError) as error:
        print(f"perf/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
