"""A volume's two images: where they lie, what they hold, and what reaches their disks."""

import os
import shutil
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..check import sparse_difference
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


def require_equal_images(pair: Pair) -> None:
    if difference := sparse_difference(pair.source, pair.target):
        raise LabError(f"wrong copy: the images differ {difference}")
