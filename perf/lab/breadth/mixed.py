"""A tree of mixed sizes and depths, the same every time."""

import random
from pathlib import Path

from ..filesystems import MIB

MEDIAN_SIZE = 4096
SIZE_MAX = 4 * MIB
FILES_A_DIRECTORY = 12
TOP_DIRECTORIES = 4


def write_mixed(root: Path, count: int, seed: int = 1) -> None:
    """Sizes are log-normal, and each directory is made in any earlier one."""
    chance = random.Random(seed)
    directories: list[Path] = []
    for number in range(count):
        if number % FILES_A_DIRECTORY == 0:
            parent = root if len(directories) < TOP_DIRECTORIES else chance.choice(directories)
            directories.append(parent / f"{chance.getrandbits(24):x}-{number}")
            directories[-1].mkdir()
        size = min(SIZE_MAX, round(MEDIAN_SIZE * chance.lognormvariate(0, 1.8)))
        name = f"{chance.getrandbits(32):x}-{number}.dat"
        (directories[-1] / name).write_bytes(chance.randbytes(size))
