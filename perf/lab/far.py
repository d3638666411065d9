"""The far work: a race on a long, lossy link."""

from collections.abc import Iterator

from . import data
from .copies import SMALL_FILES, SMALL_SIZE, Aim, summarise
from .distance import LOSSY
from .emulator import emulated
from .filesystems import MIB, size_text
from .options import Options
from .peers import FarRclone, Rsync, Tar
from .race import Course, new_source, race
from .results import Section, in_cell
from .spate import Spate

CELLS = ("large", "small")
STREAMS = 16
LARGE_SIZE = 64 * MIB
HOPELESS = 2.5  # Times Spate's time, which is well beyond the goal.
_ANY = f"peer with up to {STREAMS} streams"


def far(options: Options) -> Iterator[Section]:
    size, count = options.scaled(LARGE_SIZE), options.scaled(SMALL_FILES)
    few, rclone = [Rsync(), Tar(2)], FarRclone(STREAMS)
    peers = [*few, Rsync(STREAMS), Tar(STREAMS), rclone]
    for cell in options.cells["far"]:
        with new_source(options, "tmpfs") as source, emulated(options, LOSSY):
            if cell == "large":
                data.write_large(source, STREAMS, size)
                what = f"{STREAMS} × {size_text(size)}"
                aims = [Aim(2, few, "of rsync and two tar streams"), Aim(1, peers, _ANY)]
            else:
                data.write_small(source, range(count), SMALL_SIZE)
                what = f"{count:,} × 4 KiB"
                aims = [Aim(2, [*few, rclone], "of rsync, two tar streams and rclone"),
                        Aim(2, peers, _ANY)]
            course = Course(f"far, {cell}", source, "tmpfs", rounds=1, hopeless=HOPELESS)
            _, samples = race(options, course, [Spate(options), *peers])
        yield in_cell(cell, summarise(f"{what}, {LOSSY.rate} Mbit/s, {LOSSY}", samples, aims))
