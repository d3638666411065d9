"""Large files of which the target has an earlier state."""

import contextlib
import lzma
import os
import random

import pytest

from support import trees
from support.replication import Replication
from support.system import KIB, MIB, until

SIZE = 8 * MIB
BLOCK = 2 * KIB
SLOW = "800mbit"


def overwrite(path, offset, size):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(os.urandom(size))


def scatter(path):
    generator = random.Random(1)
    for size in (4 * KIB, 64 * KIB, 13_333):
        overwrite(path, generator.randrange(SIZE - size), size)


def splice(path, offset, removed, inserted):
    content = path.read_bytes()
    trees.write(path, content[:offset] + os.urandom(inserted) + content[offset + removed:])


def append(path, size):
    with path.open("ab") as file:
        file.write(os.urandom(size))


def wire_bytes(pair):
    peer = pair.sender.peer(pair.receiver.name)
    return peer["sent_bytes"] + peer["received_bytes"]


def saved(pair):
    return pair.status()["delta_saved_bytes"]


def saving_of(pair, change, **expectations):
    before = saved(pair)
    with pair.paused():
        change()
    pair.sync(**expectations)
    return saved(pair) - before


def until_begun(pair):
    until(lambda: any(pair.replica.glob(".spate/partial/*")), "the delta to begin")


@pytest.fixture
def file(pair):
    """At the source. Changes are seen only by a wait or a scan, so each is one version."""
    pair.feed = "none"
    trees.write(pair.source / "file", SIZE)
    return pair.source / "file"


def test_only_what_changed_travels(pair, file):
    pair.copy("--limit", SLOW)
    for change, most in [
            (lambda: scatter(file), SIZE * 0.01),
            (lambda: splice(file, SIZE // 3, 0, 10), 0),
            (lambda: splice(file, 1, 3 * MIB + 1, 0), 0),
            (lambda: splice(file, 2 * MIB, 0, MIB + 7), MIB),
            (lambda: append(file, 64 * KIB), 64 * KIB),
            (lambda: append(file, 2 * MIB), 2 * MIB),
            (lambda: os.truncate(file, 5 * MIB + 5), 0)]:
        before = wire_bytes(pair)
        saving = saving_of(pair, change)
        assert file.stat().st_size - saving <= most + 64 * KIB
        # Loopback loses packets on a busy machine, so the wire gets a wide margin.
        assert wire_bytes(pair) - before < 3 * most + MIB


def test_a_short_tail_needs_no_sums(pair, file):
    pair.copy("--limit", SLOW)
    before = pair.sender.peer(pair.receiver.name)["received_bytes"]
    assert saving_of(pair, lambda: append(file, 1000)) == SIZE
    assert "MiB saved by deltas" in pair.sender.spate("status").stdout
    assert pair.sender.peer(pair.receiver.name)["received_bytes"] - before < SIZE / 256


def test_other_content_and_small_files_go_whole(pair, file):
    small = pair.source / "small"
    trees.write(small, MIB // 2)
    pair.copy("--limit", SLOW)
    assert saving_of(pair, lambda: trees.write(file, SIZE - 5)) == 0
    assert saving_of(pair, lambda: append(small, 10)) == 0


def test_a_file_that_grows_meanwhile_lands_as_it_was(pair, file):
    pair.copy("--limit", SLOW)
    pair.sender.spate("task", "set", pair.name, "--limit", "8mbit")
    append(file, 3 * SIZE)
    seen = file.read_bytes()
    pair.rescan()
    until_begun(pair)
    append(file, 10)
    pair.sender.spate("task", "set", pair.name, "--limit", SLOW)
    until(lambda: saved(pair) >= SIZE, "the delta to land")
    assert (pair.replica / "file").read_bytes() == seen
    pair.sync()


def test_the_head_is_compared_first_and_never_passes_for_the_whole(pair, file):
    def reads_for(change):
        before = pair.source_status()["read_bytes"]
        saving_of(pair, change)
        return pair.source_status()["read_bytes"] - before

    os.truncate(file, 64 * MIB)
    pair.copy("--limit", SLOW)
    inode = (pair.replica / "file").stat().st_ino
    assert reads_for(file.touch) > 64 * MIB
    assert (pair.replica / "file").stat().st_ino == inode
    assert reads_for(lambda: overwrite(file, MIB - 10, 10)) < 2 * SIZE
    assert reads_for(lambda: overwrite(file, MIB, 10)) > 64 * MIB


def test_holes_survive(pair, file):
    def fill_a_hole_and_change_data():
        overwrite(file, 2**39, 8 * KIB)
        overwrite(file, 5 * MIB, 100)
        append(file, 10)

    os.truncate(file, 2**40)
    overwrite(file, 2**40 - 4 * MIB, 3 * MIB)
    pair.start("--limit", SLOW)
    pair.wait()
    fill_a_hole_and_change_data()
    pair.wait()
    assert saved(pair) >= SIZE + 2 * MIB
    copy = pair.replica / "file"
    assert copy.stat().st_size == 2**40 + 10 and copy.stat().st_blocks * 512 < 2 * SIZE
    with file.open("rb") as one, copy.open("rb") as other:
        for offset in 0, 2**39 - MIB, 2**40 - 4 * MIB:
            assert os.pread(one.fileno(), SIZE, offset) == os.pread(other.fileno(), SIZE, offset)


def test_blocks_that_have_one_crc_are_told_apart(pair, file):
    def block():
        """Ends with its own CRC-64, which xz puts before its index."""
        data = os.urandom(BLOCK - 8)
        packed = lzma.compress(data, check=lzma.CHECK_CRC64, preset=0)
        index = len(packed) - 12 - 4 * (int.from_bytes(packed[-8:-4], "little") + 1)
        return data + packed[index - 8:index]

    head, tail = os.urandom(2 * MIB), os.urandom(2 * MIB)
    trees.write(file, head + block() + tail)
    pair.copy("--limit", SLOW)
    assert saving_of(pair, lambda: trees.write(file, head + block() + tail)) <= len(head)
    assert pair.status()["parked"] == 0


def test_a_base_that_was_damaged_is_not_copied(pair, file):
    pair.copy("--limit", SLOW)
    overwrite(pair.replica / "file", SIZE // 2, 16)
    saving = saving_of(pair, lambda: append(file, 10), conflicts=1)
    assert SIZE - 2 * BLOCK <= saving < SIZE
    assert len(trees.kept_aside(pair.replica)) == 1


@contextlib.contextmanager
def halfway(pair, file):
    """Holds a delta in a stretch of new content, until the limit is lifted."""
    pair.copy("--limit", SLOW)
    pair.sender.spate("task", "set", pair.name, "--limit", "8mbit")
    splice(file, SIZE // 4, 0, 3 * SIZE)
    pair.rescan()
    until_begun(pair)
    yield
    pair.sender.spate("task", "set", pair.name, "--limit", SLOW)


def test_a_base_that_changes_meanwhile_is_given_up(pair, file):
    with halfway(pair, file):
        overwrite(pair.replica / "file", SIZE - MIB, 10)
        by_hand = (pair.replica / "file").read_bytes()
    pair.sync(conflicts=1)
    assert saved(pair) <= SIZE // 4
    assert [path.read_bytes() for path in pair.replica.glob(".spate/conflicts/*/file")] == [by_hand]


def test_a_source_that_changes_meanwhile(pair, file):
    with halfway(pair, file):
        overwrite(file, 10, 10)
    pair.sync()
    pair.until_no_litter()


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_it_goes_on_as_a_delta_after_a_restart(pair, file, end):
    with halfway(pair, file):
        getattr(pair, end).stop()
        assert (pair.replica / "file").stat().st_size == SIZE
        getattr(pair, end).start()
    pair.sync()
    assert saved(pair) > SIZE / 2
    pair.until_no_litter()


def test_other_keys_pass_it(pair, file):
    with halfway(pair, file):
        trees.write(pair.source / "other", 100 * KIB)
        pair.rescan()
        pair.until_arrived("other")
        assert (pair.replica / "file").stat().st_size == SIZE
    pair.sync()


def test_targets_with_different_bases_and_a_cascade(lab, pair, file):
    def replica_at(sender, receiver, source, name):
        other = Replication(sender, receiver, source, lab.directory(name), name)
        other.add_replica()
        return other

    second = replica_at(pair.sender, pair.receiver, pair.source, "second")
    onward = replica_at(pair.receiver, pair.sender, pair.replica, "onward")
    trees.write(second.replica / "file", file.read_bytes()[SIZE // 2:])
    pair.copy("--limit", SLOW)
    pair.receiver.spate("task", "add", "onward", pair.replica_name, onward.target, "--limit", SLOW)
    onward.sync()
    with pair.paused():
        splice(file, 100, 0, 10)
        pair.sender.spate("task", "set", pair.name, "--target", pair.target,
                          "--target", second.target)
    pair.sync()
    onward.sync()
    second.check(conflicts=1)
    assert min(saved(pair), saved(onward)) > SIZE - 64 * KIB
    assert pair.sender.target(pair.name, second.target)["delta_saved_bytes"] > SIZE / 2 - 64 * KIB


def test_within_a_site_only_a_limit_makes_it_worthwhile(lab, site):
    local = Replication(site, site, lab.directory("source"), lab.directory("replica"))
    local.feed = "none"
    trees.write(local.source / "file", 4 * MIB)
    local.copy()
    assert saving_of(local, lambda: append(local.source / "file", 10)) == 0
    site.spate("task", "set", local.name, "--limit", "40mbit")
    trees.write(local.source / "file", (local.source / "file").read_bytes() * 16)
    assert saving_of(local, lambda: None) > 0


@pytest.mark.root
def test_a_whole_copy_from_remote_storage_turns_into_a_delta_when_it_crawls(lab, site):
    source = lab.fuse("view", lab.directory("backing")).path
    local = Replication(site, site, source, lab.directory("replica"))
    local.feed = "none"
    trees.write(source / "file", 64 * MIB)
    local.copy()
    site.spate("task", "set", local.name, "--limit", "40mbit")
    assert saving_of(local, lambda: append(source / "file", 10)) > 0
    assert local.replica_status()["refused"]["message"] == 0
