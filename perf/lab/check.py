"""Comparing a copy with its source."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from .data import walk
from .filesystems import MIB
from .processes import LabError

_PIECE = 256 * 1024


def _same_content(source: str, copy: str, may_be_short: bool = False) -> bool:
    with open(copy, "rb", buffering=0) as first, open(source, "rb", buffering=0) as second:
        while piece := first.read(_PIECE):
            if piece != second.read(len(piece)):
                return False
        return may_be_short or not second.read(1)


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


def sparse_difference(source: str | Path, copy: str | Path) -> str:
    """Says where two files differ, if they do. It reads all but what is a hole in both."""
    if os.path.getsize(source) != os.path.getsize(copy):
        return "in size"
    with open(source, "rb") as first, open(copy, "rb") as second:
        both = first.fileno(), second.fileno()
        for descriptor in both:
            # Reading ahead would turn holes into cached zeros.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        for offset, length in sorted({run for each in both for run in _data_runs(each)}):
            if os.pread(both[0], length, offset) != os.pread(both[1], length, offset):
                return f"within {offset}+{length}"
    return ""


def _same_file(source: str, copy: str, status: os.stat_result) -> bool:
    is_sparse = status.st_size > status.st_blocks * 512 + MIB
    return not sparse_difference(source, copy) if is_sparse else _same_content(source, copy)


class _Tree:
    """Describes the keys of one tree, which must be asked for in the order of `walk`."""

    def __init__(self, root: Path, exact: bool) -> None:
        self._root = root
        self._exact = exact
        self._first_links: dict[int, str] = {}

    def describe(self, key: str, status: os.stat_result) -> dict[str, object]:
        path = f"{self._root}/{key}"
        facts: dict[str, object] = {"type": stat.S_IFMT(status.st_mode)}
        if stat.S_ISLNK(status.st_mode):
            facts["link"] = os.readlink(path)
        return facts | self._metadata(key, path, status) if self._exact else facts

    def _metadata(self, key: str, path: str, status: os.stat_result) -> dict[str, object]:
        """Leaves out what a store takes only when privileged: set-id bits and security.*."""
        is_file = stat.S_ISREG(status.st_mode)
        is_shared = is_file and status.st_nlink > 1
        return {
            "mode": oct(status.st_mode & (0o1777 if is_file else 0o7777)),
            "owner": (status.st_uid, status.st_gid),
            "time": status.st_mtime_ns,
            "hard link": self._first_links.setdefault(status.st_ino, key) if is_shared else key,
            "xattrs": {name: os.getxattr(path, name, follow_symlinks=False)
                       for name in os.listxattr(path, follow_symlinks=False)
                       if not name.startswith("security.")},
        }


def require_equal(source: Path, copy: Path, exact: bool) -> None:
    """Compares names, types, link targets and every byte; if exact, metadata too."""
    source_tree, copy_tree = _Tree(source, exact), _Tree(copy, exact)
    found = walk(copy)
    for key, status in walk(source):
        copied_key, copied_status = next(found, (None, status))
        if copied_key != key:
            raise LabError(f"wrong copy: it has {copied_key!r} where the source has {key!r}")
        copied = copy_tree.describe(key, copied_status)
        for fact, value in source_tree.describe(key, status).items():
            if copied[fact] != value:
                raise LabError(f"wrong copy: {key!r} has {fact} {copied[fact]!r}, not {value!r}")
        has_bytes = stat.S_ISREG(status.st_mode) and status.st_size + copied_status.st_size > 0
        if has_bytes and not _same_file(f"{source}/{key}", f"{copy}/{key}", status):
            raise LabError(f"wrong copy: {key!r} has other content")
    if extra := next(found, None):
        raise LabError(f"wrong copy: {extra[0]!r} is not in the source")


def require_part(source: Path, copy: Path, whole_files: bool) -> None:
    """For a copy that was stopped: every byte that it has so far must be right."""
    for key, status in walk(copy):
        if not os.path.lexists(f"{source}/{key}"):
            raise LabError(f"wrong copy: {key!r} is not in the source")
        if stat.S_ISREG(status.st_mode) and not _same_content(
                f"{source}/{key}", f"{copy}/{key}", may_be_short=not whole_files):
            raise LabError(f"wrong copy: {key!r} has other content")
