"""Runs the chosen works and reports on them."""

import os
import shutil
import sys
from collections.abc import Callable

from . import (arrivals, cascades, copies, creates, distance, emulator, idle, latency, machine,
               overwrites, page, ports, rename, replay, rescan, sandbox, scale, seeded, tables,
               twoway, versions)
from .options import REPOSITORY, Options, parse
from .processes import LabError
from .results import Record, Section
from .spate import program

WORKS: dict[str, Callable[[Options], list[Section]]] = {
    "large": copies.large,
    "fanout": copies.fanout,
    "small": copies.small,
    "tree": copies.tree,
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
    "fill": distance.fill,
    "far": distance.far,
    "neighbour": distance.neighbour,
    "queue": distance.queue,
    "ports": ports.ports,
    "scale": scale.scale,
    "idle": idle.idle,
}
_INSTRUMENTS = {"latency": arrivals.PROGRAM, "backfill": arrivals.PROGRAM,
                "creates": arrivals.PROGRAM, "replay": replay.PROGRAM, "chain": arrivals.PROGRAM,
                "versions": versions.PROGRAM, "verify": seeded.PROGRAM, "adopt": seeded.PROGRAM,
                **dict.fromkeys(("fill", "far", "neighbour", "queue"), emulator.PROGRAM)}
_PEERS_WORKS = {
    "tar": {"large", "fanout", "small", "far"},
    "rsync": {"large", "fanout", "small", "tree", "rescan", "latency", "creates", "verify",
              "adopt", "far"},
    "rclone": {"large", "fanout", "far"},
    "lsyncd": {"latency", "creates"},
    "syncthing": {"latency", "twoway"},
    "unison": {"twoway"},
    "iperf3": {"fill", "neighbour"},
}


def _require_programs(options: Options) -> None:
    packages = {"ip": "iproute2", "mkfs.ext4": "e2fsprogs", "unshare": "util-linux"}
    peers = {options.command(tool): tool for tool, works in _PEERS_WORKS.items()
             if tool in options.tools and works.intersection(options.works)}
    if peers:
        packages |= peers | {"ssh": "openssh-client", "sshd": "openssh-server"}
    if options.profile:
        packages["perf"] = "linux-perf"
    if missing := [package for name, package in packages.items() if not shutil.which(name)]:
        raise LabError(f"programs are missing; run `apt-get install {' '.join(missing)}`")
    if "spate" in options.tools:
        for work in options.works:
            program(options, ports.PROGRAM if work == "ports" else "spated")
    for work in _INSTRUMENTS.keys() & options.works:
        program(options, _INSTRUMENTS[work])


def _measure(options: Options) -> int:
    """A work that fails does not stop the others. A missed goal is a result, not a failure."""
    sandbox.furnish()
    records: dict[str, Record] = {}
    failed = []
    for work in options.works:
        try:
            sections = [section for section in WORKS[work](options) if section["rows"]]
        except (LabError, OSError) as error:
            print(f"perf/run: {error}", file=sys.stderr)
            failed.append(work)
            continue
        if sections:
            conditions = machine.conditions(options) if options.write else ""
            records[work] = Record(conditions=conditions, sections=sections)
            print(f"\n{tables.figures({work: records[work]})}\n", flush=True)
    print(tables.goals(records))
    if options.write and records:
        page.update(REPOSITORY / "docs/performance.md", records, WORKS)
        print("Wrote docs/performance.md", file=sys.stderr)
    if failed:
        raise LabError(f"no new figures for {', '.join(failed)}; see the errors above")
    return 0


def main() -> int:
    options = parse(WORKS)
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
