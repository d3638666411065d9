"""The objects that are copied, and the check of a copy."""

import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .. import data
from ..filesystems import MIB, size_text
from ..options import Options
from ..processes import LabError, run
from ..race import new_source
from ..spate import program
from .minio import ENVIRONMENT, Server, list_keys

PROGRAM = "perf/objects_main"
SMALL_SIZE = 4096
LARGE_SIZE = 64 * MIB


@dataclass(frozen=True)
class Objects:
    folder: Path  # Each is a file in it too, which no contender is given.
    keys: list[str]
    size: int  # Of each.

    @staticmethod
    def in_folder(folder: Path, size: int) -> "Objects":
        keys = [key for key, status in data.walk(folder) if stat.S_ISREG(status.st_mode)]
        return Objects(folder, keys, size)

    def __str__(self) -> str:
        return f"{len(self.keys):,} × {size_text(self.size) if self.are_large else '4 KiB'}"

    @property
    def are_large(self) -> bool:
        return self.size > SMALL_SIZE

    @property
    def total(self) -> int:
        return len(self.keys) * self.size

    @property
    def url(self) -> str:
        return self.folder.as_uri()

    @property
    def threads(self) -> int:
        """Enough to keep a server nearby busy."""
        return 3 if self.are_large else 16


@contextmanager
def new_objects(options: Options, kind: str, count: int) -> Iterator[Objects]:
    """`kind` is large or small. --scale changes the size of the first, the count of the second."""
    size = options.scaled(LARGE_SIZE, least=2 * SMALL_SIZE) if kind == "large" else SMALL_SIZE
    with new_source(options, "tmpfs") as folder:
        if kind == "large":
            data.write_large(folder, count, size)
        else:
            data.write_small(folder, range(options.scaled(count)), size)
        yield Objects.in_folder(folder, size)


def instrument(options: Options, verb: str, threads: int, keys: Sequence[str], urls: Sequence[str],
               enter: Sequence[str] = ()) -> None:
    with tempfile.NamedTemporaryFile("w") as listed:
        print(*keys, sep="\n", file=listed, flush=True)
        run(*enter, "env", *ENVIRONMENT, program(options, PROGRAM), verb, str(threads), listed.name,
            *urls)


def upload(options: Options, objects: Objects, server: Server) -> None:
    instrument(options, "copy", objects.threads, objects.keys, [objects.url, server.url])


def require_keys(expected: Sequence[str], found: Sequence[str], is_whole: bool) -> None:
    if extra := set(found).difference(expected):
        raise LabError(f"wrong copy: {min(extra)!r} is not in the source")
    if is_whole and (missing := set(expected).difference(found)):
        raise LabError(f"wrong copy: it lacks {min(missing)!r}")


def require_held(options: Options, objects: Objects, server: Server, is_whole: bool = True) -> None:
    """Compares names and every byte. A copy that was stopped may lack objects."""
    found = list_keys(server)
    require_keys(objects.keys, found, is_whole)
    instrument(options, "compare", objects.threads, found, [objects.url, server.url],
               server.end.enter)
