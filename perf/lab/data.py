"""The trees that are copied."""

import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from .filesystems import MIB, Room

FILES_IN_A_DIRECTORY = 200


def write_large(root: Path, count: int, size: int) -> None:
    for number in range(count):
        with open(root / f"{number}.bin", "wb") as file:
            for offset in range(0, size, MIB):
                file.write(os.urandom(min(MIB, size - offset)))


def write_quickly(root: Path, count: int, size: int) -> None:
    """Each MiB is cut from one pool of random bytes, at a place of its own."""
    pool = memoryview(os.urandom(33 * MIB))
    starts = itertools.count(0, 7 * MIB + 4099)
    for number in range(count):
        with open(root / f"{number}.bin", "wb") as file:
            for offset, start in zip(range(0, size, MIB), starts):
                file.write(pool[start % (32 * MIB):][:min(MIB, size - offset)])


def make_directories(root: Path, count: int) -> list[Path]:
    directories = [root / f"{number:03}" for number in range(count)]
    for directory in directories:
        directory.mkdir()
    return directories


def write_small(root: Path, numbers: range, size: int, one_in: int = 1) -> None:
    """Only one file in `one_in` gets content."""
    for number in numbers:
        directory = f"{root}/{number // FILES_IN_A_DIRECTORY:05}"
        if number % FILES_IN_A_DIRECTORY == 0:
            os.mkdir(directory)
        with open(f"{directory}/{number:07}.bin", "wb", buffering=0) as file:
            if number % one_in == 0:
                file.write(os.urandom(size))


def walk(root: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Every key under root, in a fixed order, without a replica's own `.spate`."""
    for name in sorted(os.listdir(f"{root}/{prefix}")):
        key = prefix + name
        if key == ".spate":
            continue
        status = os.lstat(f"{root}/{key}")
        yield key, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(root, key + "/")


def warm(root: Path) -> Room:
    """Reads the tree into the page cache, and returns its extent."""
    size = entries = 0
    buffer = bytearray(MIB)
    for key, status in walk(root):
        entries += 1
        if stat.S_ISREG(status.st_mode) and status.st_size > 0:
            size += status.st_size
            with open(f"{root}/{key}", "rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
    return Room(size, entries)


def extent(root: Path) -> Room:
    sizes = [status.st_size for _, status in walk(root)]
    return Room(sum(sizes), len(sizes))
