"""Fresh file systems, so that no run pays for another's deletes or dirty pages."""

import errno
import fcntl
import os
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .processes import LabError, run, run_together
from .sandbox import SCRATCH

MIB = 1 << 20
GIB = 1 << 30
BLOCK = 4096

# From <linux/loop.h>.
_LOOP_CTL_GET_FREE = 0x4C82
_LOOP_CONFIGURE = 0x4C0A
_LOOP_CONFIG = struct.Struct("=I56xI240x")  # The image's descriptor, and the flags.
_LO_FLAGS_AUTOCLEAR = 4
_LO_FLAGS_DIRECT_IO = 16
# From <linux/fs.h>.
_FS_IOC_SHUTDOWN = 0x8004587D
_SHUTDOWN_NOLOGFLUSH = struct.pack("I", 2)

Kind = Literal["tmpfs", "ext4"]


@dataclass(frozen=True)
class Room:
    """What a file system has to hold."""

    size: int = 0
    entries: int = 0

    @property
    def footprint(self) -> int:
        return self.size + self.entries * BLOCK


def size_text(size: int) -> str:
    return f"{size / GIB:.3g} GiB" if size >= 1000 * MIB else f"{size / MIB:.3g} MiB"


def _attach(device: int, image: int) -> bool:
    """False if another program took the free device first."""
    try:
        fcntl.ioctl(device, _LOOP_CONFIGURE,
                    _LOOP_CONFIG.pack(image, _LO_FLAGS_AUTOCLEAR | _LO_FLAGS_DIRECT_IO))
    except OSError as error:
        if error.errno == errno.EBUSY:
            return False
        raise
    return True


@contextmanager
def _loop_device(disk: Path, size: int) -> Iterator[str]:
    """Direct I/O keeps the image out of the page cache; flushes reach the disk beneath."""
    with tempfile.TemporaryFile(dir=disk) as image, open("/dev/loop-control", "rb") as control:
        try:
            os.posix_fallocate(image.fileno(), 0, size)
        except OSError as error:
            raise LabError(f"cannot make an image of {size // MIB} MiB in {disk}: "
                           f"{error.strerror}; name another place with --disk") from error
        while True:
            path = f"/dev/loop{fcntl.ioctl(control, _LOOP_CTL_GET_FREE)}"
            with open(path, "r+b", buffering=0) as device:
                if _attach(device.fileno(), image.fileno()):
                    yield path
                    return


@contextmanager
def _mounted(*arguments: str) -> Iterator[Path]:
    point = Path(tempfile.mkdtemp(dir=SCRATCH))
    run("mount", *arguments, point)
    try:
        yield point
    finally:
        # Lazy, so that a failed run's last process cannot hide the error behind "busy".
        run("umount", "--lazy", point)
        point.rmdir()


@contextmanager
def fresh(kind: Kind, room: Room, disk: Path) -> Iterator[Path]:
    if kind == "tmpfs":
        with _mounted("-t", "tmpfs", "-o", "size=90%,nr_inodes=0,mode=755", "lab") as point:
            yield point
        return
    size = (2 * GIB + room.footprint * 5 // 4) // MIB * MIB
    with _loop_device(disk, size) as device:
        # Tables are written now, or the kernel would do it during the timed part.
        run("mkfs.ext4", "-q", "-b", str(BLOCK), "-O", "has_journal", "-J", "size=256",
            "-N", str(max(size // 16384, room.entries * 5 // 4)),
            "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0", device)
        with _mounted("-t", "ext4", device) as point:
            yield point


def _mount_of(path: Path) -> list[str]:
    """The device, and the mount point."""
    return run("findmnt", "-no", "SOURCE,TARGET", "--target", path).split()


def chill(path: Path) -> None:
    """Mounts the ext4 that holds `path` anew, which drops its names, inodes and pages alone."""
    device, point = _mount_of(path)
    run("umount", point)
    run("mount", "-t", "ext4", device, point)


@contextmanager
def without_power(path: Path) -> Iterator[None]:
    """The ext4 that holds `path` loses all that is not durable. The block must end its users."""
    device, point = _mount_of(path)
    with open(path, "rb") as file:
        fcntl.ioctl(file, _FS_IOC_SHUTDOWN, _SHUTDOWN_NOLOGFLUSH)
    yield
    # The kernel lets go of a dead process's io_uring, and so of its files, a little later.
    while subprocess.run(["umount", point], capture_output=True).returncode:
        time.sleep(0.02)
    run("mount", "-t", "ext4", device, point)


def flush(path: Path) -> None:
    run("sync", "--file-system", path)


def flush_together(paths: Sequence[Path]) -> None:
    run_together([["sync", "--file-system", path] for path in paths])
