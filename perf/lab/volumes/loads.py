"""The works in which fio loads a mirrored volume."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ..copies import Aim, summarise
from ..filesystems import BLOCK, GIB, MIB, size_text
from ..meter import Sample, timed, touch_memory
from ..options import Options
from ..processes import deadline
from ..race import profile_path, take_turns
from ..results import Goal, Row, Section, add_note, at_most, in_cell, number, spread
from . import fio
from .fio import Load
from .images import Pair, disk_bytes_written, fill, new_pair, require_equal_images
from .qemu import FOR_BULK, QemuMirror, Tuning
from .servers import URI, Mirror, Nbdkit, Server, SpateVolume

ROUNDS = 3
WRITTEN_ONCE = 1.05


@dataclass(frozen=True)
class Cell:
    title: str
    load: Load
    peers: Sequence[Server]
    factor: float = 0  # By which Spate is to beat the best peer, if that is a goal.


_PEER = [QemuMirror()]
CELLS = {
    "random": Cell("4 KiB random writes at depth 32",
                   Load("randwrite", BLOCK, 32, 65_536, 256 * MIB), _PEER, factor=2),
    "sequential": Cell("1 MiB sequential writes at depth 8",
                       Load("write", MIB, 8, 1024, GIB), [QemuMirror(FOR_BULK)], factor=2),
    "latency": Cell("4 KiB random writes at depth 1",
                    Load("randwrite", BLOCK, 1, 5000, GIB), _PEER),
    "wide": Cell("4 KiB random writes at depth 32",
                 Load("randwrite", BLOCK, 32, 20_000, 16 * GIB), _PEER),
    "flushed": Cell("4 KiB random writes at depth 1, each flushed",
                    Load("randwrite", BLOCK, 1, 500, GIB, flushes_each=True),
                    [QemuMirror(Tuning(writethrough=True), "QEMU, durable on both"),
                     QemuMirror(name="QEMU, durable on the source")]),
    "reads": Cell("4 KiB random reads at depth 32",
                  Load("randread", BLOCK, 32, 100_000, 256 * MIB),
                  [QemuMirror(Tuning(aio="io_uring"))]),
}


def _scaled(options: Options, load: Load) -> Load:
    return Load(load.pattern, load.block, load.depth, options.scaled(load.count),
                options.scaled(load.span // MIB) * MIB, load.flushes_each)


def _make_durable(pair: Pair) -> None:
    """QEMU's mirror does not pass a flush on, so the file systems are synced at the same time."""
    with ThreadPoolExecutor(1) as pool:
        flushed = pool.submit(fio.flush, URI)
        pair.flush()
        flushed.result()


def run_load(options: Options, server: Server, pair: Pair, load: Load, label: str) -> Sample:
    pair.renew(load.span)
    if not load.writes:
        fill(pair.source, load.span)
    with deadline(options.timeout), server.serving(pair):
        _make_durable(pair)
        touch_memory(2 * load.size)
        before = disk_bytes_written(pair.target)
        with timed(profile_path(options, label)) as sample:
            outcome = fio.apply(load, URI)
            with timed() as flush:
                if load.writes:
                    _make_durable(pair)
        sample.seconds = outcome.seconds + flush.seconds
        sample.counters = {
            "flush": flush.seconds, "mean": outcome.mean, "p50": outcome.p50, "p99": outcome.p99,
            "written": (disk_bytes_written(pair.target) - before) / load.size}
    if isinstance(server, Mirror):
        require_equal_images(pair)
    return sample


def _median(samples: list[Sample], counter: str) -> float:
    return spread(sample.counters[counter] for sample in samples)["median"]


def _describe(row: Row, load: Load, samples: list[Sample]) -> None:
    seconds = row["figure"]["median"]
    add_note(row, f"{number(load.size / seconds / 1e6)} MB/s" if load.block > BLOCK
             else f"{number(load.count / seconds)} a second")
    if load.flushes_each:
        return
    if load.depth == 1:
        add_note(row, ", ".join(f"{name} {number(_median(samples, name) * 1e6)} µs"
                                for name in ("mean", "p50", "p99")))
    if load.writes:
        add_note(row, f"the last flush takes {number(_median(samples, 'flush'))} s")


def latency_goal(ours: float, theirs: float, peer: str) -> Goal:
    return Goal(text=f"No more mean latency than {peer}", met=ours <= theirs,
                measured=f"{at_most(ours / theirs)}: {number(ours * 1e6)} µs "
                f"against {number(theirs * 1e6)}")


def written_goal(ratio: float) -> Goal:
    return Goal(text=f"At most {WRITTEN_ONCE} bytes to the replica's disk for each byte written",
                measured=f"{ratio:.4f}", met=ratio <= WRITTEN_ONCE)


def _further_goals(name: str, cell: Cell, samples: dict[str, list[Sample]]) -> list[Goal]:
    ours = samples.get(SpateVolume.name)
    if ours and name == "sequential":
        return [written_goal(max(sample.counters["written"] for sample in ours))]
    if ours and name == "latency" and all(peer.name in samples for peer in cell.peers):
        theirs, best = min((_median(samples[peer.name], "mean"), peer.name) for peer in cell.peers)
        return [latency_goal(_median(ours, "mean"), theirs, best)]
    return []


def _race(options: Options, pair: Pair, name: str) -> Section:
    cell = CELLS[name]
    load = _scaled(options, cell.load)
    samples = take_turns(
        options, f"volume-io:{name}", ROUNDS, [SpateVolume(options), *cell.peers, Nbdkit()],
        lambda server, label: run_load(options, server, pair, load, label))
    section = summarise(f"{load.count:,} × {cell.title}, on a volume of {size_text(load.span)}",
                        samples, [Aim(cell.factor, cell.peers)] if cell.factor else [])
    for row in section["rows"]:
        _describe(row, load, samples[row["subject"]])
    section["goals"] += _further_goals(name, cell, samples)
    return in_cell(name, section)


def loads(options: Options) -> Iterator[Section]:
    with new_pair(options, options.scaled(GIB)) as pair:
        for name in options.cells["volume-io"]:
            yield _race(options, pair, name)
