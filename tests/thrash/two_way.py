"""A tree with several writers. The model knows each write, and whether a user has displaced it.

What no user displaced must in the end be in the tree, or kept aside. Users swap names in one step,
and so know exactly what they took away, whatever Spate landed a moment before.
"""

import errno
import os
import shutil

from copies import EXCHANGE, NOREPLACE, append, new_content, rename, state_of
from machines import sync
from support import trees
from verdicts import Promise, require

FOLDERS = ["p", "p/q", "r", "r/q"]
KEYS = [f"{folder}/{name}" for folder in [".", *FOLDERS] for name in "abcde"]


class TwoWay:
    """One thread writes and reads. Each change is synced, so no power cut excuses a loss."""

    def __init__(self, copies, generator):
        self.copies = copies
        self.changes = 0
        self.reads = 0
        self.conflicts = 0
        self._generator = generator
        self._written = {None}
        self._owed = {}
        self._bins = []

    def write(self):
        copy = self._generator.choice(self.copies)
        actions = {self._replace: 55, self._append: 20, self._remove: 12, self._rename: 13,
                   self._remove_folder: 1, self._rename_folder: 6}
        (action,) = self._generator.choices(list(actions), list(actions.values()))
        path = copy.root / self._generator.choice(KEYS)
        with copy.machine.power:
            try:
                action(copy, path)
                self.changes += 1
                sync(copy.root, path.parent)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.ENOENT, errno.EEXIST):
                    raise

    def _note(self, content, path):
        self._written.add(state_of(content))
        self._owed[state_of(content)] = f"change {self.changes} to {path}"

    def _displace(self, copy, content):
        self._judge(copy, "a file that a user displaced", state_of(content))
        self._owed.pop(state_of(content), None)

    def _replace(self, copy, path):
        self.put(copy, path, new_content(self._generator))

    def put(self, copy, path, content):
        copy.draft.write_bytes(content)
        sync(copy.draft)
        path.parent.mkdir(parents=True, exist_ok=True)
        is_there = path.exists()
        rename(copy.draft, path, EXCHANGE if is_there else NOREPLACE)
        self._note(content, path)
        if is_there:
            self._discard_draft(copy)

    def _discard_draft(self, copy):
        self._displace(copy, copy.draft.read_bytes())
        copy.draft.unlink()

    def _append(self, copy, path):
        with path.open("r+b", buffering=0) as file:
            old, new = append(file, self._generator)
            self._displace(copy, old)
            self._note(new, path)
            os.fsync(file.fileno())

    def _remove(self, copy, path):
        path.rename(copy.draft)
        self._discard_draft(copy)

    def _rename(self, copy, path):
        rename(path, copy.root / self._generator.choice(KEYS), NOREPLACE)

    def _remove_folder(self, copy, _):
        """What it holds is read at rest, since a landing that is under way may still add to it."""
        bin_ = copy.draft.with_name(f"bin-{self.changes}")
        (copy.root / self._generator.choice(FOLDERS)).rename(bin_)
        self._bins.append((copy, bin_))

    def _empty_bins(self):
        while self._bins:
            copy, bin_ = self._bins.pop()
            for content in trees.contents(bin_):
                self._displace(copy, content)
            shutil.rmtree(bin_)

    def _rename_folder(self, copy, _):
        old, new = self._generator.sample(["p", "r"], 2)
        rename(copy.root / old, copy.root / new, NOREPLACE)

    def _judge(self, copy, key, state):
        require(Promise.WHOLE, state in self._written,
                f"{copy.name} has {key} as {state}, which nobody wrote")

    def read(self):
        copy, key = self._generator.choice(self.copies), self._generator.choice(KEYS)
        self._judge(copy, key, state_of(copy.read(key)))
        self.reads += 1

    def judge_at_rest(self):
        self._empty_bins()
        surveys = {copy: copy.survey() for copy in self.copies}
        for copy, survey in surveys.items():
            for key, state in survey.items():
                self._judge(copy, key, state)
        first = self.copies[0]
        for copy, survey in surveys.items():
            differing = sorted(survey.items() ^ surveys[first].items())
            require(Promise.CONVERGED, not differing,
                    f"{first.name} and {copy.name} differ in {differing[:6]}")
        aside = set().union(*(copy.kept_aside() for copy in self.copies))
        in_tree = set(surveys[first].values())
        lost = {state: what for state, what in self._owed.items() if state not in aside | in_tree}
        require(Promise.KEPT, not lost, f"no site has {lost}")
        self.conflicts += len(self._owed.keys() - in_tree)
        self._owed = {state: what for state, what in self._owed.items() if state in in_tree}
