"""Large files that are interrupted on their way."""

import contextlib
import os
import shutil

import pytest

from support import trees
from support.replication import Replication
from support.system import MIB, until

pytestmark = pytest.mark.root

SIZE = 32 * MIB
CHECKPOINT = 24 * MIB
OFFSET_IN_BOOKMARK = 64
SEAL_IN_BOOKMARK = 88


@contextlib.contextmanager
def nearly_sent(pair, start, size=SIZE):
    """Holds the transfer that `start` begins shortly before its end."""
    with pair.far.stalled_after(size - 2 * MIB) as until_stalled:
        start()
        until_stalled()
        yield


def cost_of_the_rest(pair, action):
    """On the wire, until the file is there."""
    before = pair.near.sent_bytes()
    action()
    copy = pair.replica / "file"
    until(lambda: copy.exists() and copy.stat().st_size >= SIZE, "the file")
    return pair.near.sent_bytes() - before


def until_bookmark(pair, field):
    """Gives its path, once that field is set."""
    def is_set(record):
        return any(record[field:field + 8])

    return until(lambda: next((path for path in pair.replica.glob(".spate/partial/*.mark")
                               if is_set(path.read_bytes())), None), "a bookmark")


def until_checkpoint(pair):
    """Returns when its bookmark is durable, which does nothing for the content."""
    mark = until_bookmark(pair, OFFSET_IN_BOOKMARK)
    for path in mark, mark.parent:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def pause_near_the_end(pair, start):
    """Gives the partial's content, once the replica has put it by."""
    with nearly_sent(pair, start):
        pair.pause()
    return until_bookmark(pair, SEAL_IN_BOOKMARK).with_suffix("")


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"something else")


def append(path, size):
    with path.open("ab") as file:
        file.write(os.urandom(size))
    return path.read_bytes()


def finish(pair, **allowances):
    pair.sync(**allowances)
    pair.until_no_litter()


@pytest.fixture
def pair(lab):
    """Across a cable, with one large file. Its source is only scanned when it is asked to."""
    pair = lab.cabled_pair()
    pair.feed = "none"
    trees.write(pair.source / "file", SIZE)
    return pair


def add_mirror(lab, pair):
    """A second way for the same versions: gives its two stretches. The second has no task yet."""
    first = Replication(pair.sender, pair.sender, pair.source, lab.directory("mirror"), "mirror")
    first.add_replica()
    pair.sender.spate("task", "add", first.name, pair.name, first.target)
    second = Replication(pair.sender, pair.receiver, first.replica, pair.replica, first.target)
    second.target = pair.target
    return first, second


def test_a_pause_on_a_disk_with_room_for_one_copy(lab):
    pair = lab.cabled_pair(replica=lab.tmpfs("disk", "36m").path / "replica")
    trees.write(pair.source / "file", SIZE)
    pause_near_the_end(pair, pair.start)
    assert cost_of_the_rest(pair, pair.resume) < SIZE / 2
    finish(pair)


def test_task_set_and_holes(pair):
    with (pair.source / "file").open("wb") as file:
        for _ in range(32):
            file.seek(3 * MIB + 8192, os.SEEK_CUR)
            file.write(os.urandom(SIZE // 32))
    with nearly_sent(pair, pair.start):
        pair.sender.spate("task", "set", pair.name, "--exclude", "*.tmp")
        before = pair.sent_bytes()
    finish(pair)
    assert pair.sent_bytes() - before < SIZE / 2


def test_the_link_is_lost_with_its_sender_on_remote_storage(lab):
    pair = lab.cabled_pair(replica=lab.fuse("view", lab.directory("backing")).path)
    trees.write(pair.source / "file", SIZE)
    with nearly_sent(pair, pair.start):
        pair.sender.kill()
    assert cost_of_the_rest(pair, pair.sender.start) < SIZE / 2
    finish(pair, ignore=["mtime"])  # bindfs sets none without an atime


@pytest.mark.parametrize("blow", ["kill and a lost catalog", "power cut"])
def test_both_ends_crash(lab, blow):
    size = 60 * MIB
    disk = lab.ext4("disk", 96 * MIB)
    pair = lab.cabled_pair(replica=disk.path / "replica")
    trees.write(pair.source / "file", size)
    with nearly_sent(pair, pair.start, size):
        until_checkpoint(pair)
        if blow == "power cut":
            disk.cut_power(pair.sender, pair.receiver)
        else:
            pair.sender.kill()
            pair.receiver.kill()
            shutil.rmtree(pair.receiver.home / "catalog")
    pair.receiver.start()
    assert cost_of_the_rest(pair, pair.sender.start) < size - CHECKPOINT / 2
    finish(pair)


def test_a_damaged_partial_is_sent_whole(pair):
    overwrite(pause_near_the_end(pair, pair.start), 5 * MIB)
    assert cost_of_the_rest(pair, pair.resume) > SIZE
    finish(pair)


@pytest.mark.parametrize("change", ["written", "deleted"])
def test_a_later_version_supersedes(pair, change):
    trees.write(pair.source / "other", 1)
    pause_near_the_end(pair, lambda: pair.start("--deletes"))
    if change == "written":
        overwrite(pair.source / "file", 5 * MIB)
    else:
        (pair.source / "file").unlink()
    pair.rescan()
    pair.resume()
    finish(pair)


@pytest.mark.parametrize("change", ["appended to", "rewritten"])
def test_another_master_goes_on_with_a_growing_file_only_if_it_was_read_intact(lab, pair, change):
    file = pair.source / "file"
    trees.write(file, MIB)
    pair.copy()
    pair.pause()
    content = append(file, SIZE - MIB)
    pair.rescan()
    first, second = add_mirror(lab, pair)
    first.until_arrived("file")
    first.pause()

    append(file, 100)
    if change == "rewritten":
        overwrite(file, 5 * MIB)
    pause_near_the_end(pair, pair.resume)
    cost = cost_of_the_rest(pair, second.add_task)
    assert (pair.replica / "file").read_bytes() == content
    assert cost > SIZE if change == "rewritten" else cost < SIZE / 2
    pair.until_no_litter()
