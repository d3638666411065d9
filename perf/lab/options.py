"""The command line."""

import argparse
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
S3_VARIABLE = "SPATE_S3_PROGRAMS"
S3_PROGRAMS = Path(os.environ.get(S3_VARIABLE) or REPOSITORY / "build/s3/bin").resolve()
FILE_TOOLS = ("tar", "rsync", "rclone", "lsyncd", "syncthing", "unison", "iperf3")
TOOLS = ("spate", *FILE_TOOLS, "s5cmd", "mc", "minio", "floor", "qemu", "nbdkit")
PORTS = ("udp", "xdp", "memif", "udp-xdp")


@dataclass(frozen=True)
class Options:
    works: list[str]
    cells: dict[str, list[str]]  # Those chosen of each work, in the work's own order.
    rounds: int | None
    scale: float
    tools: list[str]
    ports: list[str]
    build: Path
    tree: Path
    disk: Path
    syncthing: str
    profile: Path | None
    timeout: int
    write: bool

    def command(self, tool: str) -> str:
        return self.syncthing if tool == "syncthing" else tool

    def scaled(self, amount: int, least: int = 1) -> int:
        return max(least, round(amount * self.scale))


def _parser(works: Mapping[str, Collection[str]]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="perf/run",
        description="Measure Spate and its peers between two network namespaces. Needs root. "
        "A full run (every work, contender and port, at full size) updates docs/performance.md.")
    add = parser.add_argument
    listed = (f"{work}[:{','.join(cells)}]" if cells else work for work, cells in works.items())
    add("works", nargs="*", metavar="WORK[:CELL,...]", help=f"{', '.join(listed)} (default: all)")
    add("--rounds", type=int, metavar="N",
        help="default: 5; 12 for random; 3 for rescan, twoway, verify, adopt, ports, cycles, "
        "idle, start, stop, the races of breadth and of buckets, and volumes; 1 for far, "
        "bucket-far, text, scale, shapes, replay and volume-cut")
    add("--scale", type=float, default=1.0, metavar="F",
        help="multiply sizes, counts and durations by F")
    add("--only", default=",".join(TOOLS), metavar="LIST", help="contenders (%(default)s)")
    add("--ports", default=",".join(PORTS), metavar="LIST", help="for ports and idle (%(default)s)")
    add("--build", type=Path, default=REPOSITORY / "build", metavar="DIR",
        help="where make put the programs")
    add("--tree", type=Path, default=Path("/usr/share"), metavar="DIR",
        help="the real tree (%(default)s)")
    add("--disk", type=Path, default=Path("/var/tmp"), metavar="DIR",
        help="where the ext4 images go (%(default)s)")
    add("--syncthing", default="syncthing", metavar="PROGRAM", help="another build of Syncthing")
    add("--profile", type=Path, metavar="DIR",
        help="wrap each timed part in `perf record -a -g`, saving to DIR")
    add("--timeout", type=int, default=1800, metavar="SECONDS",
        help="give up on one run after this long (%(default)s)")
    add("--write", action="store_true", help="replace these works' rows in docs/performance.md")
    return parser


def parse(works: Mapping[str, Collection[str]]) -> Options:
    """`works` gives the cells of each."""
    parser = _parser(works)
    given = parser.parse_intermixed_args()
    tools, ports = given.only.split(","), given.ports.split(",")
    chosen: dict[str, list[str]] = {}
    for work, _, cells in (each.partition(":") for each in given.works or works):
        chosen.setdefault(work, []).extend(cells.split(",") if cells else works.get(work, ()))
    for kind, names, known in (
            ("work", list(chosen), works), ("contender", tools, TOOLS), ("port", ports, PORTS),
            *((f"cell of {work}", cells, works.get(work, ())) for work, cells in chosen.items())):
        for name in names:
            if name not in known:
                choices = f"choose from {', '.join(known)}" if known else "it has none"
                parser.error(f"no {kind} is called {name!r}; {choices}")
    if not 0 < given.scale <= 100:
        parser.error("--scale must be above 0, and at most 100")
    if given.timeout < 1 or (given.rounds is not None and given.rounds < 1):
        parser.error("--rounds and --timeout must be at least 1")
    for directory in (given.tree, given.disk):
        if not directory.is_dir():
            parser.error(f"{directory} is not a directory")
    fair = set(tools) == set(TOOLS) and set(ports) == set(PORTS) and not given.profile
    if given.write and not fair:
        parser.error("--write needs whole, undisturbed works; drop --only, --ports and --profile")
    return Options(
        works=list(chosen),
        cells={work: [cell for cell in works[work] if cell in chosen[work]] for work in chosen},
        rounds=given.rounds, scale=given.scale, tools=tools, ports=ports,
        build=given.build.resolve(), tree=given.tree.resolve(), disk=given.disk.resolve(),
        profile=given.profile.resolve() if given.profile else None, timeout=given.timeout,
        syncthing=given.syncthing,
        write=given.write or (fair and not given.works and given.scale == 1))
