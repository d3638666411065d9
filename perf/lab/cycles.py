"""The cycles work: what a byte costs at each end, on the poll-mode core and off it."""

from collections.abc import Iterator

from . import data, link
from .filesystems import MIB, size_text
from .machine import clock_hertz
from .meter import Sample
from .options import Options
from .race import Course, new_source, race
from .results import Row, Section, new_section, number, spread
from .spate import Spate

CELLS = {"udp-1500": ("udp", 1500), "udp-9000": ("udp", 9000), "xdp-1500": ("xdp", 1500),
         "memif-9000": ("memif", 9000)}
FILES = 4
FILE_SIZE = 256 * MIB
APPLIANCE = 100e9 / 8  # Bytes a second.
_PARTS = {"source_poll": "sender, poll-mode core", "source_rest": "sender, workers",
          "target_poll": "receiver, poll-mode core", "target_rest": "receiver, workers"}


def _row(port: str, mtu: int, part: str, samples: list[Sample], size: int) -> Row:
    costs = [sample.counters[part] / size for sample in samples]
    cores = spread(costs)["median"] * APPLIANCE
    return Row(subject=f"{port}, MTU {mtu}: {_PARTS[part]}", unit="cycles a byte", cpu="",
               figure=spread(cost * clock_hertz() for cost in costs),
               note=f"{number(cores)} cores at 100 Gbit/s; "
               f"datagrams of {samples[0].counters['packet_size']:.0f} bytes")


def cycles(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    size = options.scaled(FILE_SIZE)
    title = (f"CPU time × {clock_hertz() / 1e9:.2f} GHz, "
             f"for each byte of {FILES} × {size_text(size)}, tmpfs")
    with new_source(options, "tmpfs") as source:
        data.write_large(source, FILES, size)
        for cell in options.cells["cycles"]:
            port, mtu = CELLS[cell]
            with link.widened(mtu):
                room, samples = race(options, Course(f"cycles, {cell}", source, "tmpfs", rounds=3),
                                     [Spate(options, port)])
            section = new_section(title, cell)
            for runs in samples.values():
                section["rounds"] = len(runs)
                section["rows"] = [_row(port, mtu, part, runs, room.size) for part in _PARTS]
            yield section
