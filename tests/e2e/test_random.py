"""Random changes, waits and kills. After each wait the replica holds all that the source does.

SPATE_SEEDS=100-199 runs other seeds. A seed fixes the steps, but not how they interleave with the
daemons' work.
"""

import os
import random
import shutil

import pytest

from support import trees
from support.system import KIB, MIB

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SPATE_SEEDS", "1-4").split("-"))
SIZES = [0, 1, 300, 4 * KIB, 64 * KIB, 64 * KIB + 1, MIB + 3]
ROUNDS = 15


class Changes:
    """Files and directories never share a name, so any conflict is a false one."""

    def __init__(self, root, generator):
        self._root = root
        self._generator = generator
        self._kinds = [self.replace, self.replace, self.rewrite, self.append, self.resize,
                       self.set_mode, self.set_time, self.set_xattr, self.hard_link, self.symlink,
                       self.rename, self.delete, self.delete_directory]

    def make_one(self):
        place = self._place()
        regular = [path for key in sorted(trees.files(self._root))
                   if not (path := self._root / key).is_symlink()]
        file = self._generator.choice(regular) if regular else place
        change = self._generator.choice(self._kinds) if regular else self.replace
        print(change.__name__, file.relative_to(self._root), place.relative_to(self._root))
        change(file, place)

    def _place(self):
        depth = self._generator.randrange(3)
        directory = self._root.joinpath(*self._generator.choices(["d0", "d1"], k=depth))
        directory.mkdir(parents=True, exist_ok=True)
        return directory / f"f{self._generator.randrange(3)}"

    def _content(self):
        return self._generator.randbytes(self._generator.choice(SIZES))

    def replace(self, _, place):
        place.unlink(missing_ok=True)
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
        if file != place:
            place.unlink(missing_ok=True)
            os.link(file, place)

    def symlink(self, file, place):
        place.unlink(missing_ok=True)
        place.symlink_to(file.name)

    def rename(self, file, place):
        file.rename(place)

    def delete(self, file, _):
        file.unlink()

    def delete_directory(self, _, place):
        if place.parent != self._root:
            shutil.rmtree(place.parent)


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_random_changes_waits_and_kills(pair, seed):
    generator = random.Random(seed)
    changes = Changes(pair.source, generator)
    pair.start()
    for _ in range(ROUNDS):
        for _ in range(generator.randrange(1, 10)):
            changes.make_one()
        step = generator.choice(["wait", "wait", "overlap", "kill", "restart"])
        site = generator.choice([pair.sender, pair.receiver])
        print(step, site.name)
        if step == "wait":
            pair.sync(extras=True)
            continue
        pair.sender.spate_in_background("wait")
        for _ in range(generator.randrange(4)):
            pair.status()
        if step == "kill":
            site.kill()
            site.start()
        elif step == "restart":
            site.restart()
    pair.sync(extras=True)
    pair.until_no_litter()
