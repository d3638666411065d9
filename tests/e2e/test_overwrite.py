"""Equal content is adopted, foreign content is kept aside, and Spate's own is simply replaced."""

import os

import pytest

from support import trees
from support.system import KIB, MIB, run, until


def test_a_seeded_target_costs_almost_nothing_on_the_wire(pair):
    for number in range(4):
        trees.write(pair.source / f"large{number}", 8 * MIB)
    trees.write_many(pair.source, 50, 100)
    run("cp", "-r", f"{pair.source}/.", pair.replica)
    inode = (pair.replica / "large0").stat().st_ino
    pair.copy()
    assert pair.sent_bytes() < MIB
    assert (pair.replica / "large0").stat().st_ino == inode


def test_small_files_stop_riding_along_once_the_target_is_adopting(pair):
    trees.write_many(pair.source, 3000, 32 * KIB)
    run("cp", "-a", f"{pair.source}/.", pair.replica)
    pair.copy()
    assert pair.sent_bytes() < 3000 * 32 * KIB / 2


def test_seeds_that_differ_are_found_among_many_that_are_adopted(pair):
    for number in range(3000):
        file = pair.source / str(number)
        trees.write(file, 62 * KIB if number % 7 == 0 else 8 * KIB)
        os.setxattr(file, "user.number", str(number).encode())
    run("cp", "-a", f"{pair.source}/.", pair.replica)
    damaged = []
    for number in range(0, 3000, 101):
        with open(pair.replica / str(number), "r+b") as file:
            file.write(b"damaged!")
        damaged.append((pair.replica / str(number)).read_bytes())
    pair.copy(conflicts=len(damaged))
    assert trees.kept_aside(pair.replica) == sorted(damaged)


def test_a_seed_that_differs_only_in_xattrs_takes_those_of_the_source(pair):
    for name in ("same", "other", "fewer", "more"):
        trees.write(pair.source / name, 100)
        os.setxattr(pair.source / name, "user.note", b"one")
    run("cp", "-a", f"{pair.source}/.", pair.replica)
    os.setxattr(pair.replica / "other", "user.note", b"two")
    os.removexattr(pair.replica / "fewer", "user.note")
    os.setxattr(pair.replica / "more", "user.second", b"")
    pair.copy()
    trees.assert_same(pair.source, pair.replica)


@pytest.mark.parametrize("size", [100, 4 * MIB])
def test_a_seed_that_differs_in_one_byte_is_not_adopted(pair, size):
    seed = bytearray(trees.write(pair.source / "file", size))
    seed[size // 2] ^= 1
    trees.write(pair.replica / "file", seed)
    for root in (pair.source, pair.replica):
        os.utime(root / "file", ns=(1000, 1000))
    pair.copy(conflicts=1)
    assert trees.kept_aside(pair.replica) == [seed]


def test_a_change_of_attributes_moves_no_content(pair):
    file = pair.source / "large"
    trees.write(file, 16 * MIB)
    pair.copy()
    for change in (lambda: file.chmod(0o600), lambda: os.utime(file, ns=(3, 3)),
                   lambda: os.setxattr(file, "user.note", b"new")):
        assert pair.cost_of_sync(change) < MIB


@pytest.mark.parametrize("size", [100, MIB])
def test_an_edit_in_the_replica_is_kept_aside(pair, size):
    key = "directory/file"
    trees.write(pair.source / key, size)
    pair.copy()

    edits = []
    for count in (1, 2):
        before = (pair.replica / key).stat()
        edits.append(trees.write(pair.replica / key, size))
        os.utime(pair.replica / key, ns=(before.st_atime_ns, before.st_mtime_ns))
        trees.write(pair.source / key, size)
        pair.sync(conflicts=count)
    assert trees.kept_aside(pair.replica) == sorted(edits)

    for conflict in pair.replica_status()["recent_conflicts"]:
        assert conflict["key"] == key and conflict["why"]
        assert (pair.replica / conflict["kept_as"]).read_bytes() in edits
    assert pair.status()["conflicts"] == 2

    pair.receiver.restart()
    trees.write(pair.source / key, size)
    pair.sync(conflicts=2)


@pytest.mark.root
def test_a_write_that_slips_in_during_the_transfer_is_kept_aside(lab):
    pair = lab.cabled_pair()
    pair.feed = "none"
    trees.write(pair.source / "file", 100)
    pair.copy()
    trees.write(pair.source / "file", 16 * MIB)
    with pair.far.stalled_after(4 * MIB) as until_stalled:
        waiting = pair.sender.spate_in_background("wait")
        until_stalled()
        edit = trees.write(pair.replica / "file", b"slipped in")
    waiting.finish()
    pair.check(conflicts=1)
    assert trees.kept_aside(pair.replica) == [edit]


def test_whatever_is_in_the_way_is_kept_aside(pair):
    trees.write(pair.source / "file", 10)
    trees.write(pair.replica / "file" / "child", b"in a directory")
    trees.write(pair.source / "directory" / "child", 10)
    trees.write(pair.replica / "directory", b"in a file")
    pair.copy(conflicts=2)
    assert trees.kept_aside(pair.replica) == [b"in a directory", b"in a file"]


def test_extras_stay_and_do_not_travel_back(pair):
    trees.write(pair.source / "shared" / "sent", 10)
    for key in ("shared/extra", "own/extra"):
        trees.write(pair.replica / key, b"extra")
    pair.copy(extras=True)
    pair.receiver.restart()
    trees.write(pair.source / "shared" / "sent", 20)
    pair.sync(extras=True)

    assert trees.files(pair.source) == {"shared/sent"}
    for key in ("shared/extra", "own/extra"):
        assert (pair.replica / key).read_bytes() == b"extra"


@pytest.mark.parametrize("size", [100, MIB])
def test_versions_missed_across_source_restarts_are_no_conflict(pair, size):
    """Each start is a new origin, so the target has to ask for the lineage."""
    trees.write(pair.source / "file", size)
    pair.copy()
    pair.receiver.stop()
    for grown in range(size + 1, size + 4):
        pair.sender.stop()
        trees.write(pair.source / "file", grown)
        pair.sender.start()
        until(lambda: pair.source_status()["bytes"] == grown, "the scan to mint a version")
    pair.receiver.start()
    pair.sync()


def test_a_task_that_is_added_again_sends_no_large_content_again(pair):
    trees.write(pair.source / "large", 8 * MIB)
    pair.copy()
    pair.sender.spate("task", "remove", pair.name)
    pair.sender.spate("store", "remove", pair.name)
    before = pair.sent_bytes()
    pair.add_source()
    pair.add_task()
    pair.sync()
    assert pair.sent_bytes() - before < MIB
