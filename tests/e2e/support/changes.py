"""Seeded changes of every kind to a tree."""

import ctypes
import itertools
import os
import shutil

from support import trees
from support.system import KIB, MIB

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SPATE_SEEDS", "1-2").split("-"))
SEEDS = range(FIRST_SEED, LAST_SEED + 1)
SIZES = [0, 1, 300, 4 * KIB, 64 * KIB, 64 * KIB + 1, MIB + 3]
AT_FDCWD = -100
RENAME_EXCHANGE = 2


def is_directory(path):
    return path.is_dir() and not path.is_symlink()


def clear(path):
    if is_directory(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def exchange(one, other):
    if ctypes.CDLL(None, use_errno=True).renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other),
                                                   RENAME_EXCHANGE) != 0:
        raise OSError(ctypes.get_errno(), "renameat2")


def are_apart(one, other):
    return not one.is_relative_to(other) and not other.is_relative_to(one)


def move(old, new):
    """Renames over whatever is there, clearing first only what rename() would refuse."""
    if is_directory(old) or is_directory(new):
        clear(new)
    old.rename(new)


class Changes:
    """Each kind of change gets a regular file and a place for one, whose directory exists.

    Files and directories never share a name until `has_traded`, which needs `may_trade`.
    """

    def __init__(self, root, outside, generator, may_trade):
        self.has_traded = False
        self._root = root
        self._outside = outside
        self._generator = generator
        self._numbers = itertools.count()
        self._kinds = [*[self.replace] * 4, self.rewrite, self.append, self.resize, self.set_mode,
                       self.set_time, self.set_xattr, self.hard_link, self.symlink, self.rename,
                       self.rename, self.swap, self.rename_directory, self.swap_directories,
                       self.move_out, self.move_in, self.delete, self.delete_directory]
        if may_trade:
            self._kinds += [self.file_to_directory, self.directory_to_file]

    def make_one(self):
        place = self._place()
        regular = [path for key in sorted(trees.files(self._root))
                   if not (path := self._root / key).is_symlink()]
        file = self._generator.choice(regular) if regular else place
        change = self._generator.choice(self._kinds) if regular else self.replace
        print(change.__name__, file.relative_to(self._root), place.relative_to(self._root))
        change(file, place)

    def _place(self):
        directory = self._root
        for _ in range(self._generator.randrange(3)):
            directory = self._subdirectory(directory)
            if not is_directory(directory):
                clear(directory)
                directory.mkdir()
        return directory / f"f{self._generator.randrange(3)}"

    def _subdirectory(self, directory):
        return directory / f"d{self._generator.randrange(2)}"

    def _content(self):
        return self._generator.randbytes(self._generator.choice(SIZES))

    def _name_outside(self):
        return self._outside / str(next(self._numbers))

    def replace(self, _, place):
        clear(place)
        place.write_bytes(self._content())

    def rewrite(self, file, _):
        file.write_bytes(self._content())

    def append(self, file, _):
        with file.open("ab") as stream:
            stream.write(self._content())

    def resize(self, file, _):
        os.truncate(file, self._generator.choice(SIZES))

    def set_mode(self, file, place):
        self._generator.choice([file, place.parent]).chmod(0o700 | self._generator.randrange(0o100))

    def set_time(self, file, place):
        time = self._generator.randrange(2 ** 61)
        os.utime(self._generator.choice([file, place.parent]), ns=(time, time))

    def set_xattr(self, file, place):
        path = self._generator.choice([file, place.parent])
        if "user.note" in os.listxattr(path):
            os.removexattr(path, "user.note")
        else:
            os.setxattr(path, "user.note", self._generator.randbytes(20))

    def hard_link(self, file, place):
        if are_apart(file, place):
            clear(place)
            os.link(file, place)

    def symlink(self, file, place):
        clear(place)
        place.symlink_to(f"to-{file.name}")

    def rename(self, file, place):
        if are_apart(file, place):
            move(file, place)

    def swap(self, file, _):
        exchange(file, self._root / self._generator.choice(sorted(trees.files(self._root))))

    def rename_directory(self, file, place):
        if are_apart(file.parent, new := self._subdirectory(place.parent)):
            move(file.parent, new)

    def swap_directories(self, file, place):
        if are_apart(file.parent, place.parent):
            exchange(file.parent, place.parent)

    def move_out(self, file, _):
        leaving = self._generator.choice([file, file.parent])
        if leaving != self._root:
            leaving.rename(self._name_outside())

    def move_in(self, _, place):
        """Brings back what left, or else a tree that is new."""
        if not os.listdir(self._outside):
            trees.write(self._name_outside() / "d0" / "f0", self._content())
        coming = self._generator.choice(sorted(self._outside.iterdir()))
        move(coming, self._subdirectory(place.parent) if is_directory(coming) else place)

    def delete(self, file, _):
        file.unlink()

    def delete_directory(self, _, place):
        if place.parent != self._root:
            clear(place.parent)

    def file_to_directory(self, file, _):
        self.has_traded = True
        clear(file)
        trees.write(file / "f0", self._content())

    def directory_to_file(self, file, _):
        if file.parent != self._root:
            self.has_traded = True
            self.replace(file, file.parent)
