"""Comparing a copy with its source."""

import os
import stat
from pathlib import Path

from .data import walk
from .processes import LabError

_PIECE = 256 * 1024


def _same_content(source: str, copy: str, may_be_short: bool = False) -> bool:
    with open(copy, "rb", buffering=0) as first, open(source, "rb", buffering=0) as second:
        while piece := first.read(_PIECE):
            if piece != second.read(len(piece)):
                return False
        return may_be_short or not second.read(1)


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
        if has_bytes and not _same_content(f"{source}/{key}", f"{copy}/{key}"):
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
