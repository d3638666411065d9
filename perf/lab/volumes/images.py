"""A volume's two images: where they lie, what they hold, and what reaches their disks."""

import errno
import os
import shutil
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..filesystems import MIB, Room, flush_together, fresh
from ..options import Options
from ..processes import LabError

_SECTOR = 512
_SECTORS_WRITTEN = 6


@dataclass(frozen=True)
class Pair:
    """Each image is on a file system of its own, with whatever its server keeps."""

    source: Path
    target: Path

    def flush(self) -> None:
        flush_together([self.source.parent, self.target.parent])

    def renew(self, size: int) -> None:
        """Leaves nothing but two blank images."""
        for image in (self.source, self.target):
            shutil.rmtree(image.parent, ignore_errors=True)
            image.parent.mkdir()
            image.touch()
            os.truncate(image, size)
        self.flush()


@contextmanager
def new_pair(options: Options, data_size: int) -> Iterator[Pair]:
    room = Room(data_size)
    with (fresh("ext4", room, options.disk) as source,
          fresh("ext4", room, options.disk) as target):
        yield Pair(source / "site/image", target / "site/image")


def fill(image: Path, data_size: int) -> None:
    """Spreads that many random bytes evenly over the image, in runs of 1 MiB."""
    runs = data_size // MIB
    stride = image.stat().st_size // MIB // runs * MIB
    with open(image, "r+b", buffering=0) as file:
        for index in range(runs):
            os.pwrite(file.fileno(), ssl.RAND_bytes(MIB), index * stride)
        os.fsync(file.fileno())


def forget(image: Path) -> None:
    """Drops from the page cache the image and all else in its directory."""
    for path in filter(Path.is_file, image.parent.rglob("*")):
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_bytes_written(image: Path) -> int:
    """By the block layer's count for the device beneath, so with the file system's journal."""
    device = image.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
    return int(counters.split()[_SECTORS_WRITTEN]) * _SECTOR


def _data_runs(descriptor: int) -> Iterator[tuple[int, int]]:
    """The offset and length of all that is no hole, in pieces of at most 1 MiB."""
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield from ((offset, min(MIB, end - offset)) for offset in range(start, end, MIB))


def require_equal_images(pair: Pair) -> None:
    """Every byte, but for those that lie in a hole of both."""
    if pair.source.stat().st_size != pair.target.stat().st_size:
        raise LabError("wrong copy: the images differ in size")
    with open(pair.source, "rb") as source, open(pair.target, "rb") as target:
        both = source.fileno(), target.fileno()
        for descriptor in both:
            # Reading ahead would turn holes into cached zeros.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        for offset, length in sorted({run for each in both for run in _data_runs(each)}):
            if os.pread(both[0], length, offset) != os.pread(both[1], length, offset):
                raise LabError(f"wrong copy: the images differ within {offset}+{length}")
