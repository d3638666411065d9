"""Volumes, the tasks between them, and an NBD client that never waits for ever."""

import contextlib
import os
import time

import nbd

from support.site import link
from support.system import DEADLINE, KIB, MIB, until
from support.trees import data_runs

PIECE = 4 * KIB
BLOCK = 64 * KIB
SIZE = 8 * MIB


def write_at(path, offset, content):
    """Behind Spate's back. A number stands for that many random bytes. Returns the bytes."""
    content = os.urandom(content) if isinstance(content, int) else content
    with path.open("r+b", buffering=0) as image:
        os.pwrite(image.fileno(), content, offset)
        os.fsync(image.fileno())
    return content


def read_at(path, offset, length):
    with path.open("rb", buffering=0) as image:
        return os.pread(image.fileno(), length, offset)


def make_image(path, size, *extents):
    """A sparse image with random bytes in each (offset, length)."""
    with path.open("wb") as image:
        image.truncate(size)
    for offset, length in extents:
        write_at(path, offset, length)
    return path


def size_of(path):
    with path.open("rb", buffering=0) as image:
        return image.seek(0, os.SEEK_END)


def allocated(path):
    return path.stat().st_blocks * 512


def megabytes_with_data(path):
    """Their offsets. So the holes of a huge image cost nothing."""
    if path.is_block_device():
        yield from range(0, size_of(path), MIB)
        return
    with path.open("rb", buffering=0) as image:
        for start, end in data_runs(image.fileno()):
            yield from range(start // MIB * MIB, end, MIB)


def differing_pieces(one, other, base=0):
    """The offsets of the pieces in which two strings of bytes differ."""
    return [] if one == other else [base + at for at in range(0, max(len(one), len(other)), PIECE)
                                    if one[at:at + PIECE] != other[at:at + PIECE]]


def differences(one, other):
    """The same for two images, over the length of the first."""
    size = size_of(one)
    found = []
    for offset in sorted({*megabytes_with_data(one), *megabytes_with_data(other)}):
        if (length := min(MIB, size - offset)) > 0:
            found += differing_pieces(read_at(one, offset, length), read_at(other, offset, length),
                                      offset)
    return found


def assert_same(one, other):
    assert size_of(one) == size_of(other) or one.is_block_device() or other.is_block_device()
    found = differences(*sorted([one, other], key=size_of))
    assert not found, f"{one} and {other} differ in {len(found)} pieces, at {found[:8]}"


class Client:
    """A failure raises nbd.Error. A begin_ call returns a ticket for is_done() or finish()."""

    def __init__(self, uri):
        self.handle = nbd.NBD()
        self.handle.aio_connect_uri(uri)
        self.poll_until(lambda: not self.handle.aio_is_connecting())
        self.size = self.handle.get_size()

    def poll_until(self, condition):
        end = time.monotonic() + DEADLINE
        while not condition():
            assert time.monotonic() < end, f"waited {DEADLINE} s for the NBD server"
            self.handle.poll(250)

    def begin_write(self, offset, content, fua=False):
        return self.handle.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(content)), offset,
                                      flags=nbd.CMD_FLAG_FUA if fua else 0)

    def begin_flush(self):
        return self.handle.aio_flush()

    def is_done(self, ticket, patience=0.1):
        """Once this is true, the ticket is used up."""
        self.handle.poll(int(patience * 1000))
        return self.handle.aio_command_completed(ticket)

    def finish(self, *tickets):
        for ticket in tickets:
            self.poll_until(lambda: self.handle.aio_command_completed(ticket))

    def write(self, offset, content, fua=False):
        """A number stands for that many random bytes. Returns the bytes."""
        content = os.urandom(content) if isinstance(content, int) else content
        self.finish(self.begin_write(offset, content, fua))
        return content

    def read(self, offset, length):
        buffer = nbd.Buffer(length)
        self.finish(self.handle.aio_pread(buffer, offset))
        return bytes(buffer.to_bytearray())

    def flush(self):
        self.finish(self.begin_flush())

    def trim(self, offset, length):
        self.finish(self.handle.aio_trim(length, offset))

    def zero(self, offset, length, keep_allocated=False):
        self.finish(self.handle.aio_zero(length, offset,
                                         flags=nbd.CMD_FLAG_NO_HOLE if keep_allocated else 0))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        with contextlib.suppress(nbd.Error):
            self.handle.aio_disconnect()
        del self.handle


class Volume:
    """One site's copy. Its image lies beside the site's home unless `path` is given."""

    def __init__(self, site, path=None, name="disk"):
        self.site = site
        self.name = name
        self.path = path or site.home.with_name(f"{name}.raw")
        self.socket = site.home / "nbd.sock"

    @property
    def uri(self):
        return f"nbd+unix:///{self.name}?socket={self.socket}"

    def add(self, *options, code=0):
        return self.site.spate("store", "add", self.name, f"volume:{self.path}", *options,
                               code=code)

    def add_primary(self, size=SIZE):
        """An image that exists keeps its size."""
        self.add(*self._creating(size))
        self.until_served()
        return self

    def add_replica(self, primary, *options):
        self.add("--accept", primary.site.name, *self._creating(size_of(primary.path)), *options)
        return self

    def _creating(self, size):
        return [] if self.path.exists() else ["--size", f"{size}B"]

    def promote(self, *options, code=0):
        return self.site.spate("promote", self.name, *options, code=code)

    def demote(self, *options, code=0):
        return self.site.spate("demote", self.name, *options, code=code)

    def status(self):
        """The store's entry, with the fields of its "volume" among the others."""
        store = self.site.store(self.name)
        return {**store, **store.get("volume", {})}

    def until(self, **fields):
        return until_fields(self.status, f"{self.site.name}:{self.name}", fields)

    def until_served(self):
        return self.until(served=True)

    def client(self):
        self.until_served()
        return Client(self.uri)

    def write(self, offset, content):
        """And flushes, on a connection of its own."""
        with self.client() as client:
            content = client.write(offset, content)
            client.flush()
        return content

    def read(self, offset, length):
        with self.client() as client:
            return client.read(offset, length)


def until_fields(status, subject, fields):
    return until(lambda: fields.items() <= (now := status()).items() and now,
                 f"{subject} to have {fields}", longest_pause=0.05)


class Task:
    """From one volume to another. By default it is named after the replica's site."""

    def __init__(self, primary, replica, name=None):
        self.primary = primary
        self.replica = replica
        self.site = primary.site
        self.name = name or replica.site.name
        self.target = replica.name
        if replica.site is not primary.site:
            self.target = f"{replica.site.name}:{replica.name}"

    def add(self, *options):
        self.site.spate("task", "add", self.name, self.primary.name, self.target, *options)
        return self

    def reversed(self):
        return Task(self.replica, self.primary)

    def status(self):
        """The target's entry, with the fields of its "volume" among the others."""
        target = self.site.target(self.name, self.target)
        return {**target, **target.get("volume", {})}

    def until(self, **fields):
        return until_fields(self.status, self.target, fields)

    def wait(self, code=0):
        return self.site.wait(self.name, code=code)

    def sync(self):
        self.wait()
        assert_same(self.primary.path, self.replica.path)

    def pause(self):
        self.site.spate("task", "pause", self.name)
        self.until(state="paused")

    def resume(self):
        self.site.spate("task", "resume", self.name)

    @contextlib.contextmanager
    def paused(self):
        self.pause()
        yield
        self.resume()

    def sent_bytes(self):
        return self.site.peer(self.replica.site.name)["sent_bytes"]


def replicate(primary, replica, *task_options):
    """Links the sites if need be, adds the replica and a task, and does not wait."""
    known = [primary.site.name, *(peer["name"] for peer in primary.site.status()["peers"])]
    if replica.site.name not in known:
        link(primary.site, replica.site)
    return Task(primary, replica.add_replica(primary)).add(*task_options)


def mirrored(lab, *task_options, size=SIZE, primary_path=None, replica_path=None):
    """A primary at berlin and a replica at tokyo, in sync. Returns the task."""
    primary = Volume(lab.site("berlin"), primary_path).add_primary(size)
    task = replicate(primary, Volume(lab.site("tokyo"), replica_path), *task_options)
    task.wait()
    return task


def volume_on(disk, lab, site_name):
    """The site's home is on that disk too, so one power cut takes both."""
    return Volume(lab.site(site_name, home=disk.path / "home"))


def cut_power(disk, volume, generator):
    """The kernel may have written back the image and not the records, or the reverse."""
    volume.site.halt()
    records = volume.path.with_name(f"{volume.path.name}.spate")
    for path in [volume.path, records, *sorted(records.glob("*"))]:
        if generator.random() < 0.4:
            with path.open("rb") as file:
                os.fdatasync(file.fileno())
    disk.cut_power(volume.site)
