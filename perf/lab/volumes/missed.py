"""A replica that was away: what it takes to catch up, against comparing the volumes."""

from collections.abc import Callable
from dataclasses import dataclass

from .. import link
from ..filesystems import BLOCK, GIB, MIB, size_text
from ..meter import Sample, timed, touch_memory
from ..options import Options
from ..processes import deadline, run
from ..race import profile_path, report
from ..results import Goal, Row, Section, Spread, at_most, multiple, plain_row, spread
from ..spate import Site, link_sites
from . import fio
from .images import Pair, fill, forget, new_pair, require_equal_images
from .loads import ROUNDS
from .servers import TASK, URI, SpateVolume, add_mirror

WRITES = 10_000
SIZES = (10 * GIB, 100 * GIB, 900 * GIB)
SIZE_FOR_EACH_BYTE = 12
MOST_SENT = 1.2
LEAST_GAIN = 20
MOST_GROWTH = 1.25


@dataclass(frozen=True)
class Absences:
    size: int
    held: int
    catch_ups: list[Sample]  # Each counts the bytes on the wire for a byte that was missed.
    comparisons: dict[str, Sample]

    @property
    def seconds(self) -> Spread:
        return spread(sample.seconds for sample in self.catch_ups)

    @property
    def wire(self) -> float:
        return max(sample.counters["wire"] for sample in self.catch_ups)


def _from_disk(options: Options, pair: Pair, label: str, step: Callable[[], object]) -> Sample:
    forget(pair.source)
    forget(pair.target)
    touch_memory(GIB if options.scale >= 1 else 0)
    before = link.bytes_both_ways()
    with timed(profile_path(options, label)) as sample:
        step()
    sample.counters["wire"] = link.bytes_both_ways() - before
    return report(label, sample)


def _miss_and_catch_up(options: Options, pair: Pair, source: Site, load: fio.Load,
                       label: str) -> Sample:
    """The task is paused and the replica stopped, before and after."""
    def catch_up() -> None:
        source.ask("task", "resume", TASK)
        source.ask("wait", TASK)

    fio.apply(load, URI)
    fio.flush(URI)
    with SpateVolume(options).target(pair) as target:
        target.daemon.wait_until(target.is_linked, "the replica to link")
        sample = _from_disk(options, pair, f"{label}, round {load.seed}", catch_up)
        source.ask("task", "pause", TASK)
    sample.counters["wire"] /= load.size
    return sample


def _absences(options: Options, pair: Pair, size: int, held: int) -> Absences:
    """A volume that holds nothing is not worth comparing."""
    spate, label = SpateVolume(options), f"volume-missed, {size_text(size)}"
    loads = [fio.Load("randwrite", BLOCK, 32, options.scaled(WRITES), size, seed=index + 1)
             for index in range(options.rounds or ROUNDS)]
    comparisons = {}
    pair.renew(size)
    if held:
        fill(pair.source, held)
    with spate.source(pair) as source:
        with spate.target(pair) as target:
            link_sites(source, [target])
            add_mirror(pair, source, target, "--min-copies", "1")
            source.ask("task", "pause", TASK)
        catch_ups = [_miss_and_catch_up(options, pair, source, load, label) for load in loads]
        if held:
            with spate.target(pair):
                source.ask("task", "resume", TASK)
                source.ask("wait", TASK)
                comparisons["`spate verify`"] = _from_disk(
                    options, pair, f"{label}, verify", lambda: source.ask("verify", TASK))
    if held and "qemu" in options.tools:  # It fails if they differ.
        comparisons["`qemu-img compare`"] = _from_disk(
            options, pair, f"{label}, qemu-img",
            lambda: run("qemu-img", "compare", "-f", "raw", "-F", "raw", "-T", "none",
                        pair.source, pair.target))
    else:
        require_equal_images(pair)
    return Absences(size, held, catch_ups, comparisons)


def _rows(absences: Absences) -> list[Row]:
    size = size_text(absences.size)
    held = size_text(absences.held) if absences.held else "only those writes"
    return [Row(subject=f"Spate catches up, {size}", figure=absences.seconds, unit="s", cpu="",
                note=f"{at_most(absences.wire)} what it missed on the wire; it holds {held}"),
            *(plain_row(f"{name}, {size}", sample.seconds, "s",
                        f"{multiple(sample.seconds / absences.seconds['median'])} that time; once")
              for name, sample in absences.comparisons.items())]


def absence_goals(small: Absences, large: Absences) -> list[Goal]:
    ours = large.seconds["median"]
    wire, growth = max(small.wire, large.wire), ours / small.seconds["median"]
    seconds, quickest = min((sample.seconds, name) for name, sample in large.comparisons.items())
    return [
        Goal(text=f"At most {MOST_SENT}× what it missed on the wire", measured=at_most(wire),
             met=wire <= MOST_SENT),
        Goal(text=f"{LEAST_GAIN}× the speed of the quickest comparison ({quickest}) of "
             f"{size_text(large.size)} that hold {size_text(large.held)}",
             measured=multiple(seconds / ours), met=seconds / ours >= LEAST_GAIN),
        Goal(text=f"At most {MOST_GROWTH}× the time on {size_text(large.size)} as on "
             f"{size_text(small.size)}", measured=at_most(growth), met=growth <= MOST_GROWTH)]


def missed(options: Options) -> list[Section]:
    if SpateVolume.tool not in options.tools:
        return []
    *sizes, vast = (options.scaled(size // MIB, SIZE_FOR_EACH_BYTE) * MIB for size in SIZES)
    with new_pair(options, max(sizes) // SIZE_FOR_EACH_BYTE) as pair, deadline(options.timeout):
        small, large = (_absences(options, pair, size, size // SIZE_FOR_EACH_BYTE)
                        for size in sizes)
        empty = _absences(options, pair, vast, 0)
    return [Section(
        title=f"A replica that missed {options.scaled(WRITES):,} scattered writes of 4 KiB",
        rounds=len(small.catch_ups), rows=_rows(small) + _rows(large) + _rows(empty),
        goals=absence_goals(small, large), is_race=False)]
