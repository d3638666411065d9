"""Keys with one writer: the model knows every state that each key has had, and in what order."""

import bisect
import collections
import contextlib
import errno
import itertools
import os
import shutil
import threading

from copies import EXCHANGE, PAGE, Directory, append, new_content, rename, state_of
from machines import sync
from support import trees
from verdicts import Promise, require

Change = collections.namedtuple("Change", "number state")


class OneWay:
    """A change is made and noted under `_lock`, so the model is never behind a replica."""

    def __init__(self, source, replicas, generator):
        self.source = source
        self.replicas = replicas
        self.copies = [source, *replicas]
        self.changes = 0
        self.reads = 0
        self._generator = generator
        self._lock = threading.RLock()
        self._history = {}
        self._acknowledged = dict.fromkeys(replicas, 0)
        self._by_hand = {replica: set() for replica in replicas}

    def _note(self, key, state):
        self.changes += 1
        self._history.setdefault(key, [Change(0, None)]).append(Change(self.changes, state))

    def present(self):
        with self._lock:
            return {key: changes[-1].state for key, changes in self._history.items()
                    if changes[-1].state}

    def mark(self):
        """Stands for all changes so far."""
        with self._lock:
            return self.changes

    def acknowledge(self, mark, replicas):
        for replica in replicas:
            self._acknowledged[replica] = mark

    def judge_key(self, replica, key):
        mark = self._acknowledged[replica]
        state = state_of(replica.read(key))
        if state in self._by_hand[replica]:
            return
        with self._lock:
            self.reads += 1
            changes = list(self._history.get(key, [Change(0, None)]))
        due = bisect.bisect_right(changes, mark, key=lambda change: change.number) - 1
        had = [change.number for change in changes if change.state == state]
        require(Promise.WHOLE, had, f"{replica.name} has {key} as {state}, which it never was")
        require(Promise.DURABLE, had[-1] >= changes[due].number,
                f"{replica.name} has {key} as {state}, of change {had[-1]}, but a wait covered "
                f"change {mark}, and since then it was {changes[due:due + 4]}")

    def judge_replica(self, replica):
        with self._lock:
            keys = list(self._history)
        for key in keys:
            self.judge_key(replica, key)

    def read(self):
        with self._lock:
            key = self._generator.choice(list(self._history))
        self.judge_key(self._generator.choice(self.replicas), key)

    def judge_at_rest(self):
        expected = self.present()
        for copy in self.copies:
            differing = sorted(copy.survey().items() ^ expected.items())
            for key, _ in differing if copy in self.replicas else ():
                self.judge_key(copy, key)
            require(Promise.CONVERGED, not differing,
                    f"{copy.name} and the model differ in {differing[:6]}")


class Tree(OneWay):
    """Its users seldom sync, so a power cut takes the source back behind its replicas."""

    FOLDERS = [f"d{number}" for number in range(5)]
    NAMES = ["a", "b", "c", "d", "e f", "sub/g", "sub/h", "sub/deep/é"]
    KEYS = list(map("/".join, itertools.product(FOLDERS, NAMES)))

    def __init__(self, source, replicas, generator):
        super().__init__(source, replicas, generator)
        source.machine.after_cut.append(self._note_what_is_left)

    def _note_what_is_left(self):
        """ext4 can keep a write's size and times, and lose its bytes. No scan can see that."""
        with self._lock:
            left, before = self.source.survey(), self.present()
            written = {change.state for changes in self._history.values() for change in changes}
            for key in {key for key, _ in left.items() ^ before.items()}:
                if left.get(key) not in written:
                    (self.source.root / key).touch()
                    sync(self.source.root / key)
                self._note(key, left.get(key))

    def judge_at_rest(self):
        super().judge_at_rest()
        for replica in self.replicas:
            if isinstance(replica, Directory):
                found = trees.differences(self.source.root, replica.root)
                require(Promise.CONVERGED, not found, f"at {replica.name}, {found[:6]}")
                lost = self._by_hand[replica] - replica.kept_aside()
                require(Promise.KEPT, not lost, f"{replica.name} lost what a user wrote: {lost}")
                self._by_hand[replica].clear()

    def meddle(self, replica, generator):
        """Replaces a file in a replica by hand, which Spate must undo and keep aside."""
        content = new_content(generator)
        keys = generator.sample(self.KEYS, len(self.KEYS))
        with replica.machine.power:
            replica.draft.write_bytes(content)
            sync(replica.draft)
            for key in keys:
                with contextlib.suppress(FileNotFoundError):
                    rename(replica.draft, replica.root / key, EXCHANGE)
                    self._by_hand[replica].add(state_of(content))
                    sync(replica.draft.parent)
                    break
            replica.draft.unlink()

    def meddled_with(self):
        return [replica for replica in self.replicas if self._by_hand[replica]]

    @contextlib.contextmanager
    def _changing(self):
        with self.source.machine.power, self._lock:
            try:
                yield
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def _any_key(self):
        return self._generator.choice(self.KEYS)

    def write(self):
        key = self._any_key()
        with self._changing():
            if key not in self.present():
                self.put(key, new_content(self._generator))
                return
            actions = {self._replace: 30, self._append: 25, self._remove: 12, self._rename: 12,
                       self._chmod: 8, self._patch: 5, self._rename_folder: 5,
                       self._link: 4, self._remove_folder: 1}
            self._generator.choices(list(actions), list(actions.values()))[0](key)

    def put(self, key, content):
        path = self.source.root / key
        with self._changing():
            self.source.draft.write_bytes(content)
            path.parent.mkdir(parents=True, exist_ok=True)
            self.source.draft.rename(path)
            self._note(key, state_of(content))

    def _replace(self, key):
        self.put(key, new_content(self._generator))

    def _note_for_each_name(self, key, content):
        for name in self._names_of(key):
            self._note(name, state_of(content))

    def _names_of(self, key):
        root, present = self.source.root, self.present()
        return [name for name, state in present.items()
                if state == present[key] and (root / name).samefile(root / key)]

    def _link(self, key):
        new, present = self._any_key(), self.present()
        if new not in present:
            (self.source.root / new).parent.mkdir(parents=True, exist_ok=True)
            os.link(self.source.root / key, self.source.root / new)
            self._note(new, present[key])

    def _append(self, key):
        with (self.source.root / key).open("r+b", buffering=0) as file:
            self._note_for_each_name(key, append(file, self._generator)[1])

    def _patch(self, key):
        """Synced, since a power cut could keep the new times with the old bytes."""
        path = self.source.root / key
        with path.open("r+b", buffering=0) as file:
            offset = self._generator.randrange(path.stat().st_size // PAGE + 1) * PAGE
            os.pwrite(file.fileno(), self._generator.randbytes(32), offset)
            self._note_for_each_name(key, file.read())
            os.fsync(file.fileno())

    def _chmod(self, key):
        (self.source.root / key).chmod(self._generator.choice([0o600, 0o644, 0o755]))

    def _remove(self, key):
        (self.source.root / key).unlink()
        self._note(key, None)

    def _move(self, old, new):
        (self.source.root / new).parent.mkdir(parents=True, exist_ok=True)
        (self.source.root / old).rename(self.source.root / new)
        for key, state in self.present().items():
            if f"{key}/".startswith(f"{old}/"):
                self._note(key, None)
                self._note(new + key.removeprefix(old), state)

    def _rename(self, key):
        new = self._any_key()
        if new not in self._names_of(key):
            self._move(key, new)

    def _rename_folder(self, key):
        new = self._generator.choice(self.FOLDERS)
        if not (self.source.root / new).exists():
            self._move(key.split("/")[0], new)

    def _remove_folder(self, key):
        folder = key.split("/")[0]
        shutil.rmtree(self.source.root / folder)
        for each in self.present():
            if each.startswith(f"{folder}/"):
                self._note(each, None)

    def swing_door(self, outside):
        """Makes `door` a symbolic link to `outside`, or a folder with the names that that has."""
        door = self.source.root / "door"
        with self._changing():
            if door.is_symlink():
                door.unlink()
                for path in outside.iterdir():
                    self.put(f"door/{path.name}", new_content(self._generator))
            else:
                if door.exists():
                    self._remove_folder("door")
                door.symlink_to(outside)
            sync(self.source.root)


class Bucket(OneWay):
    KEYS = [f"{folder}{name}" for folder in ("", "x/", "x/y z/") for name in "abcdé"]

    def write(self):
        key = self._generator.choice(self.KEYS)
        with self._lock:
            if key in self.present() and self._generator.random() < 0.25:
                self.source.bucket.delete(key)
                self._note(key, None)
            else:
                self._note(key, state_of(self.source.bucket.put(key, new_content(self._generator))))
