"""Trees of unusual shapes. Each function fills `root` with `count` of something."""

import os
from pathlib import Path

from .data import FILES_IN_A_DIRECTORY, write_small
from .filesystems import MIB
from .processes import run

LEVELS = 250
EXTENT = 16 * 1024
EXTENT_STRIDE = 50 * MIB
NAMES_IN_A_GROUP = 4
_FILE_SIZE = 256


def _write(path: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(os.urandom(_FILE_SIZE))


def _spread(root: Path, count: int) -> list[str]:
    """Makes directories, and returns that many new paths in them."""
    for number in range(0, count, FILES_IN_A_DIRECTORY):
        os.makedirs(f"{root}/{number // FILES_IN_A_DIRECTORY:05}")
    return [f"{root}/{number // FILES_IN_A_DIRECTORY:05}/{number:07}" for number in range(count)]


def flat(root: Path, count: int) -> None:
    """Names are random, as in a spool or a cache. One file in 16 has content."""
    for number in range(count):
        path = f"{root}/{os.urandom(12).hex()}"
        if number % 16:
            os.mknod(path)
        else:
            _write(path)


def deep(root: Path, count: int) -> None:
    """Chains of directories with a file in each. The longest key has about 4,000 bytes."""
    for number in range(count):
        chain, level = divmod(number, LEVELS)
        directory = f"{root}/{chain:04}" + "".join(f"/level-{each:09}" for each in range(level))
        os.mkdir(directory)
        _write(f"{directory}/file")


def sparse(root: Path, count: int) -> None:
    with open(root / "image", "wb", buffering=0) as file:
        file.truncate(count * EXTENT_STRIDE)
        for number in range(count):
            os.pwrite(file.fileno(), os.urandom(EXTENT), number * EXTENT_STRIDE)


def snapshots(root: Path, count: int) -> None:
    """Trees that share all their files, as backups made with `cp --link` do."""
    (root / "0").mkdir()
    write_small(root / "0", range(max(1, count // NAMES_IN_A_GROUP)), _FILE_SIZE)
    for number in range(1, NAMES_IN_A_GROUP):
        run("cp", "--archive", "--link", root / "0", root / str(number))


def one_inode(root: Path, count: int) -> None:
    first, *others = _spread(root, count)
    _write(first)
    for path in others:
        os.link(first, path)


def oddments(root: Path, count: int) -> None:
    """In turn a symbolic link, an empty directory, and an empty file with eight xattrs."""
    for number, path in enumerate(_spread(root, count)):
        if number % 3 == 0:
            os.symlink(f"../elsewhere/{number}", path)
        elif number % 3 == 1:
            os.mkdir(path)
        else:
            os.mknod(path)
            for name in range(8):
                os.setxattr(path, f"user.{name}", os.urandom(64))


def small_files(root: Path, count: int) -> None:
    write_small(root, range(count), _FILE_SIZE)


def copies_of(tree: Path, root: Path, count: int) -> None:
    for number in range(count):
        run("cp", "--archive", tree, root / str(number))
