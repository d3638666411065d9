"""A replica that was away: what it takes to catch up, against comparing the volumes."""

from collections.abc import Callable
from dataclasses import dataclass

from .. import link
from ..filesystems import BLOCK, GIB, MIB, size_text
from ..meter import Sample, timed, touch_memory
from ..options import Options
from ..processes import deadline, run
from ..race import profile_path, report
from ..results import Goal, Row, Section, at_most, multiple, new_section, number, plain_row
from ..spate import link_sites
from . import fio
from .images import Pair, fill, forget, new_pair, require_equal_images
from .servers import TASK, URI, SpateVolume, add_mirror

WRITES = 10_000
SIZES = (10 * GIB, 100 * GIB)
SIZE_FOR_EACH_BYTE = 12
MOST_SENT = 1.2
LEAST_GAIN = 20
MOST_GROWTH = 1.25


@dataclass(frozen=True)
class Absence:
    size: int
    missed: int
    catching_up: Sample
    comparisons: dict[str, Sample]

    @property
    def wire(self) -> float:
        return self.catching_up.counters["wire"] / self.missed


def _from_disk(options: Options, pair: Pair, label: str, step: Callable[[], object]) -> Sample:
    forget(pair.source)
    forget(pair.target)
    touch_memory(GIB if options.scale >= 1 else 0)
    before = link.bytes_both_ways()
    with timed(profile_path(options, label)) as sample:
        step()
    sample.counters["wire"] = link.bytes_both_ways() - before
    return report(label, sample)


def _absence(options: Options, pair: Pair, size: int) -> Absence:
    spate, label = SpateVolume(options), f"volume-missed, {size_text(size)}"
    load = fio.Load("randwrite", BLOCK, 32, options.scaled(WRITES), size)
    pair.renew(size)
    fill(pair.source, size // SIZE_FOR_EACH_BYTE)
    with spate.source(pair) as source:
        def catch_up() -> None:
            source.ask("task", "resume", TASK)
            source.ask("wait", TASK)

        with spate.target(pair) as target:
            link_sites(source, [target])
            add_mirror(pair, source, target, "--min-copies", "1")
            source.ask("task", "pause", TASK)
        fio.apply(load, URI)
        fio.flush(URI)
        with spate.target(pair) as target:
            target.daemon.wait_until(target.is_linked, "the replica to link")
            catching_up = _from_disk(options, pair, label, catch_up)
            comparisons = {"`spate verify`": _from_disk(
                options, pair, f"{label}, verify", lambda: source.ask("verify", TASK))}
    if "qemu" in options.tools:  # It fails if they differ.
        comparisons["`qemu-img compare`"] = _from_disk(
            options, pair, f"{label}, qemu-img",
            lambda: run("qemu-img", "compare", "-f", "raw", "-F", "raw", "-T", "none",
                        pair.source, pair.target))
    else:
        require_equal_images(pair)
    return Absence(size, load.size, catching_up, comparisons)


def _rows(absence: Absence) -> list[Row]:
    ours, size = absence.catching_up.seconds, size_text(absence.size)
    held = size_text(absence.size // SIZE_FOR_EACH_BYTE)
    return [plain_row(f"Spate catches up, {size}", ours, "s",
                      f"{at_most(absence.wire)} what it missed on the wire; it holds {held}"),
            *(plain_row(f"{name}, {size}", sample.seconds, "s",
                        f"{multiple(sample.seconds / ours)} that time")
              for name, sample in absence.comparisons.items())]


def absence_goals(small: Absence, large: Absence) -> list[Goal]:
    ours = large.catching_up.seconds
    wire, growth = max(small.wire, large.wire), ours / small.catching_up.seconds
    seconds, quickest = min((sample.seconds, name) for name, sample in large.comparisons.items())
    return [
        Goal(text=f"At most {MOST_SENT}× what it missed on the wire", measured=at_most(wire),
             met=wire <= MOST_SENT),
        Goal(text=f"{LEAST_GAIN}× the speed of the quickest comparison ({quickest}) of "
             f"{size_text(large.size)} that hold {size_text(large.size // SIZE_FOR_EACH_BYTE)}",
             measured=multiple(seconds / ours), met=seconds / ours >= LEAST_GAIN),
        Goal(text=f"At most {MOST_GROWTH}× the time for ten times the volume",
             measured=f"{at_most(growth)}: {number(ours)} s", met=growth <= MOST_GROWTH)]


def missed(options: Options) -> list[Section]:
    if SpateVolume.tool not in options.tools:
        return []
    sizes = [options.scaled(size // MIB, SIZE_FOR_EACH_BYTE) * MIB for size in SIZES]
    with new_pair(options, max(sizes) // SIZE_FOR_EACH_BYTE) as pair, deadline(options.timeout):
        small, large = (_absence(options, pair, size) for size in sizes)
    section = new_section(f"A replica that missed {options.scaled(WRITES):,} scattered writes "
                          "of 4 KiB")
    section["rows"] = _rows(small) + _rows(large)
    section["goals"] = absence_goals(small, large)
    return [section]
