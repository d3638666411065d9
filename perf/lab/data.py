"""The trees that are copied."""

import itertools
import os
import random
import ssl
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from .filesystems import MIB, Room

FILES_IN_A_DIRECTORY = 200


def write_large(root: Path, count: int, size: int) -> None:
    """OpenSSL's generator is several times as fast as the kernel's."""
    for number in range(count):
        with open(root / f"{number}.bin", "wb") as file:
            for offset in range(0, size, MIB):
                file.write(ssl.RAND_bytes(min(MIB, size - offset)))


def write_quickly(root: Path, count: int, size: int) -> None:
    """Each MiB is cut from one pool of random bytes, at a place of its own."""
    pool = memoryview(os.urandom(33 * MIB))
    starts = itertools.count(0, 7 * MIB + 4099)
    for number in range(count):
        with open(root / f"{number}.bin", "wb") as file:
            for offset, start in zip(range(0, size, MIB), starts):
                file.write(pool[start % (32 * MIB):][:min(MIB, size - offset)])


def write_logs(root: Path, count: int, size: int) -> None:
    """A web server's access logs, the same every time. Few clients and pages have most lines."""
    chance = random.Random(1)
    words = ["".join(chance.choices("eeettaaooiinnsshrdlcumwfgypb", k=chance.randint(3, 9)))
             for _ in range(2000)]
    systems = ("X11; Linux x86_64", "Windows NT 10.0; Win64; x64", "Linux; Android 14")
    agents = [f"Mozilla/5.0 ({system}) AppleWebKit/537.36 Chrome/{version}.0.0.0 Safari/537.36"
              for system in systems for version in range(110, 130)]
    clients = [(".".join(map(str, chance.randbytes(4))), chance.choice(agents))
               for _ in range(20_000)]
    pages = ["/".join(chance.choices(words, k=chance.randint(1, 4))) for _ in clients]
    ranks = list(itertools.accumulate(1 / rank for rank in range(1, len(pages) + 1)))

    def one_second(second: int) -> bytes:
        stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(second))
        lines = zip(chance.choices(clients, cum_weights=ranks, k=200),
                    chance.choices(pages, cum_weights=ranks, k=200))
        return "".join(
            f'{address} - - [{stamp}] "GET /{page} HTTP/1.1" 200 {chance.getrandbits(15)} "-" '
            f'"{agent}" 0.{chance.getrandbits(7):03}\n'
            for (address, agent), page in lines).encode()

    seconds = itertools.count(1_700_000_000)
    for number in range(count):
        with open(root / f"{number}.log", "wb") as file:
            while file.tell() < size:
                file.write(one_second(next(seconds)))
            file.truncate(size)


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
