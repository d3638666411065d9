"""Random changes, waits and kills, under each feed, with and without root and --deletes.

SPATE_SEEDS=100-199 runs other seeds. A seed fixes the steps, but not how they interleave with the
daemons' work.
"""

import os
import random

import pytest

from support import trees
from support.changes import SEEDS, Changes
from support.system import acting_as, unprivileged_uid

ROUNDS = 12


@pytest.fixture(params=[pytest.param("fanotify", marks=pytest.mark.root), "inotify", "none",
                        "unprivileged"])
def fed(request, lab):
    if request.param == "unprivileged":
        return lab.pair(*(lab.site(name, uid=unprivileged_uid()) for name in ("berlin", "tokyo")))
    pair = lab.pair()
    pair.feed = request.param
    return pair


@pytest.fixture(params=SEEDS)
def play(request, lab, fed):
    """Under an odd seed files and directories never share a name, so any conflict is false."""
    generator = random.Random(request.node.name)
    changes = Changes(fed.source, lab.directory("outside", fed.sender.uid), generator,
                      may_trade=request.param % 2 == 0)

    def run(after_change=lambda: None, after_wait=lambda: None, **allowances):
        def sync():
            fed.wait()
            if changes.has_traded:
                trees.assert_same(fed.source, fed.replica, **allowances)
            else:
                fed.check(**allowances)
            after_wait()

        for _ in range(ROUNDS):
            for _ in range(generator.randrange(1, 10)):
                with acting_as(fed.sender.uid):
                    changes.make_one()
                after_change()
            step = generator.choice(["wait", "wait", "wait", "overlap", "kill", "kill", "restart"])
            site = generator.choice([fed.sender, fed.receiver])
            print(step, site.name)
            if step == "wait":
                sync()
            else:
                disturb(fed, site, step, delay=generator.randrange(4))
        sync()
        fed.until_no_litter()

    return run


def disturb(pair, site, step, delay):
    pair.sender.spate_in_background("wait")
    for _ in range(delay):
        pair.status()
    if step == "kill":
        site.kill()
        site.start()
    elif step == "restart":
        site.restart()


def test_with_deletes_the_trees_are_equal_after_each_wait(fed, play):
    fed.start("--deletes")
    play()


def content_by_key(root):
    return {key: os.fsencode(os.readlink(path)) if (path := root / key).is_symlink()
            else path.read_bytes() for key in trees.files(root)}


class Ledger:
    """The content that reached the replica, with each key under which it may lie by now.

    Content is struck off when the source puts something else under one of those keys.
    """

    SHORTEST = 100  # Shorter content can come again by chance.

    def __init__(self, pair):
        self._pair = pair
        self._source = {}
        self._owed = {}

    def note_change(self):
        before, self._source = self._source, content_by_key(self._pair.source)
        for key, content in self._source.items() - before.items():
            self._owed = {owed: keys for owed, keys in self._owed.items()
                          if key not in keys or owed == content}
            if content in self._owed:
                self._owed[content].add(key)

    def audit(self):
        held = content_by_key(self._pair.replica)
        present = {*held.values(), *trees.kept_aside(self._pair.replica)}
        lost = [keys for content, keys in self._owed.items() if content not in present]
        assert not lost, "content was removed, and not by an overwrite"
        self._owed = {}
        for key, content in held.items():
            if len(content) >= self.SHORTEST:
                self._owed.setdefault(content, set()).add(key)


def test_without_deletes_only_an_overwrite_removes_content(fed, play):
    ledger = Ledger(fed)
    fed.start()
    play(ledger.note_change, ledger.audit, extras=True)
