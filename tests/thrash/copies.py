"""One site's store as its users see it, without Spate. A file's state is its digest, or None."""

import contextlib
import ctypes
import hashlib
import os
import shutil

from support import trees
from support.system import KIB, MIB

SIZES = {100: 40, 4 * KIB: 35, 60 * KIB: 15, 300 * KIB: 9, 2 * MIB: 1}
PAGE = 4 * KIB
AT_FDCWD = -100
NOREPLACE, EXCHANGE = 1, 2
LIBC = ctypes.CDLL(None, use_errno=True)


def rename(old, new, flags):
    if LIBC.renameat2(AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), flags) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def state_of(content):
    return None if content is None else hashlib.sha256(content).hexdigest()[:16]


def new_content(generator, size=None):
    """No two are the same. Half of them compress."""
    if size is None:
        (most,) = generator.choices(list(SIZES), list(SIZES.values()))
        size = generator.randint(most // 2, most)
    if generator.random() < 0.5:
        return generator.randbytes(size)
    return (generator.randbytes(32) * (size // 32 + 1))[:size]


def append(file, generator):
    """Within one page, so that the file has no state between the old and the new. Returns both."""
    old = file.read()
    more = generator.randbytes(min(PAGE - len(old) % PAGE, generator.randint(16, PAGE)))
    file.write(more)
    return old, old + more


class Copy:
    def __init__(self, machine, store):
        self.machine = machine
        self.site = machine.site
        self.store = store
        self.name = f"{machine.name}:{store}"

    def add(self, *options):
        self.site.spate("store", "add", self.store, *self.location(), *options)

    def survey(self):
        """The state of each file."""
        return {key: state for key in self.keys() if (state := state_of(self.read(key)))}


class Directory(Copy):
    """`draft` is on the same disk, outside the store."""

    def __init__(self, machine, store):
        super().__init__(machine, store)
        self.root = machine.add_disk(store) / "root"
        self.draft = self.root.with_name("draft")
        self.root.mkdir()

    def location(self):
        return [self.root]

    def keys(self):
        """For a tree that nothing changes meanwhile."""
        with self.machine.power:
            return [os.path.relpath(path, self.root) for folder, _, names in os.walk(self.root)
                    if ".spate" not in folder.split("/")
                    for name in names if not os.path.islink(path := f"{folder}/{name}")]

    def read(self, key):
        path = self.root / key
        with self.machine.power, contextlib.suppress(FileNotFoundError, NotADirectoryError):
            with path.open("rb") as file:
                # A key is absent if its folder is a symbolic link.
                opened = os.readlink(f"/proc/self/fd/{file.fileno()}")
                return file.read() if opened.startswith(f"{self.root}/") else None
        return None

    def fingerprints(self):
        return trees.fingerprints(self.root)

    def kept_aside(self):
        return set(map(state_of, trees.kept_aside(self.root)))

    def tidy(self):
        """Or a long run would fill the disk."""
        for folder in ("conflicts", "history"):
            for moment in self.root.glob(f".spate/{folder}/*"):
                shutil.rmtree(moment)


class Objects(Copy):
    def __init__(self, machine, store, lab, server):
        super().__init__(machine, store)
        self.bucket = server.bucket(lab)

    def location(self):
        server = self.bucket.server
        return [self.bucket.location, "--profile", server.name,
                "--endpoint", f"http://{self.machine.gateway.host}:{server.port}"]

    def keys(self):
        return [key for key in self.bucket.keys() if not key.endswith(("/", ".rclonelink"))]

    def read(self, key):
        return self.bucket.get(key)

    def fingerprints(self):
        listed = self.bucket.client.list_objects_v2(Bucket=self.bucket.name).get("Contents", [])
        return {entry["Key"]: (entry["ETag"], entry["LastModified"]) for entry in listed
                if not entry["Key"].startswith(".spate/")}

    def tidy(self):
        """A bucket keeps no history."""


class Task:
    def __init__(self, name, source, targets, *options):
        self.name = name
        self.source = source
        self.site = source.site
        self.targets = targets
        self.options = options

    def add(self):
        self.site.spate("task", "add", self.name, self.source.store,
                        *(target.name for target in self.targets), *self.options)

    def wait(self, *options, seconds):
        """Returns why it failed, or None."""
        result = self.site.spate("wait", self.name, *options, "--timeout", f"{seconds}s", code=None)
        return f"{self.name}: {result.stderr.strip()}" if result.returncode else None

    def statuses(self):
        return [self.site.target(self.name, target.name) for target in self.targets]
