"""Recovery after a power cut under load."""

from collections.abc import Iterator
from contextlib import ExitStack

from ..filesystems import BLOCK, GIB, MIB, size_text, without_power
from ..meter import timed, touch_memory
from ..options import Options
from ..processes import Background, deadline
from ..race import profile_path, report
from ..results import Goal, Section, new_section, number, plain_row
from ..spate import Site, link_sites
from . import fio
from .images import Pair, fill, new_pair, require_equal_images
from .servers import TASK, URI, SpateVolume, add_mirror, volume_status

CELLS = {"replica": ("target",), "primary": ("source",), "both": ("source", "target")}
SIZE = 3 * GIB
WRITES_BEFORE = 20_000
ACTIVE_CAP = GIB
MOST_SECONDS = 5


def cut_goal(cell: str, seconds: float, candidates: int) -> Goal:
    """What is in doubt lies in the active regions of one copy or the other."""
    return Goal(text=f"Cut at {_place(cell)}: in sync within {MOST_SECONDS} s, with no more in "
                f"doubt than the two copies' caps of {size_text(ACTIVE_CAP)}",
                measured=f"{number(seconds)} s, {number(candidates / MIB)} MiB",
                met=seconds < MOST_SECONDS and candidates <= 2 * ACTIVE_CAP)


def _place(cell: str) -> str:
    return "both" if cell == "both" else f"the {cell}"


class _Sites:
    """Two daemons, each of which can lose its power and start again."""

    def __init__(self, options: Options, pair: Pair, stack: ExitStack) -> None:
        spate = SpateVolume(options)
        self._pair = pair
        self._starts = {"source": spate.source, "target": spate.target}
        self._stacks = {name: stack.enter_context(ExitStack()) for name in self._starts}
        self.running: dict[str, Site] = {}

    def start(self, names: tuple[str, ...]) -> None:
        for name in reversed(names):
            self.running[name] = self._stacks[name].enter_context(self._starts[name](self._pair))

    def cut(self, names: tuple[str, ...]) -> None:
        with ExitStack() as outage:
            for name in names:
                self.running[name].daemon.freeze()
            for name in names:
                outage.enter_context(without_power(getattr(self._pair, name)))
                self.running[name].daemon.kill()
                self._stacks[name].close()


def _recover(options: Options, sites: _Sites, size: int, cell: str) -> Section:
    source, label = sites.running["source"], f"volume-cut:{cell}"
    enough = volume_status(source)["sequence"] + options.scaled(WRITES_BEFORE)
    with Background(fio.Load("randwrite", BLOCK, 32, 10**9, size).command(URI)) as load:
        load.wait_until(lambda: volume_status(source)["sequence"] >= enough, "fio to write")
        sites.cut(CELLS[cell])
        load.kill()
    touch_memory(min(size, ACTIVE_CAP))
    with timed(profile_path(options, label)) as sample:
        sites.start(CELLS[cell])
        sites.running["source"].ask("wait", TASK)
    report(label, sample)
    work = volume_status(sites.running["target"])
    section = new_section(f"After a power cut under random writes to a full {size_text(size)}",
                          cell)
    section["rows"].append(plain_row(
        f"Spate, cut at {_place(cell)}", sample.seconds, "s",
        f"{number(work['candidate_bytes'] / MIB)} MiB in doubt, "
        f"{size_text(work['repaired_bytes'])} repaired"))
    section["goals"].append(cut_goal(cell, sample.seconds, work["candidate_bytes"]))
    return section


def cut(options: Options) -> Iterator[Section]:
    if SpateVolume.tool not in options.tools:
        return
    size = options.scaled(SIZE // MIB) * MIB
    with new_pair(options, size) as pair, deadline(options.timeout), ExitStack() as stack:
        pair.renew(size)
        fill(pair.source, size)
        sites = _Sites(options, pair, stack)
        sites.start(CELLS["both"])
        link_sites(sites.running["source"], [sites.running["target"]])
        add_mirror(pair, sites.running["source"], sites.running["target"])
        for cell in options.cells["volume-cut"]:
            section = _recover(options, sites, size, cell)
            require_equal_images(pair)
            yield section
