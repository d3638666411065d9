"""Names of one file stay names of one file, and only those."""

import os

import pytest

from support import trees
from support.system import KIB, MIB, run


@pytest.fixture(params=[KIB, 2 * MIB], ids=["small", "large"])
def linked(request, pair):
    """A replicated file with the names a, b and sub/c."""
    trees.write(pair.source / "a", request.param)
    (pair.source / "sub").mkdir()
    os.link(pair.source / "a", pair.source / "b")
    os.link(pair.source / "a", pair.source / "sub" / "c")
    pair.copy()
    return pair


def test_a_change_reaches_every_name(linked):
    trees.write(linked.source / "b", (linked.source / "b").stat().st_size)
    linked.sync()
    (linked.source / "a").chmod(0o600)
    os.utime(linked.source / "a", ns=(7, 7))
    linked.sync()
    trees.write(linked.source / "sub" / "c", 10)
    linked.sync()


def test_links_are_broken_one_by_one(lab, linked):
    # The same bytes and attributes, so only the inode tells.
    run("cp", "-a", linked.source / "a", lab.path / "copy")
    os.rename(lab.path / "copy", linked.source / "a")
    linked.sync()

    (linked.source / "b").unlink()
    trees.write(linked.source / "b", b"apart")
    linked.sync()


def test_names_are_added_across_restarts(linked):
    linked.sender.restart()
    linked.receiver.restart()
    os.link(linked.source / "a", linked.source / "0-first")
    os.link(linked.source / "a", linked.source / "z-last")
    linked.sync()


def test_a_group_goes_on_without_any_one_of_its_names(linked):
    for old, new in (("a", "d"), ("b", "e"), ("sub/c", "f")):
        os.rename(linked.source / old, linked.source / new)
        linked.sync(extras=True)
    trees.write(linked.source / "d", 100)
    linked.sync(extras=True)


def test_a_second_name_for_a_lone_file_moves_no_content(pair):
    trees.write(pair.source / "lone", 8 * MIB)
    pair.copy()
    assert pair.cost_of_sync(lambda: os.link(pair.source / "lone", pair.source / "second")) < MIB


def test_equal_files_become_one(pair):
    trees.write(pair.source / "a", 100)
    run("cp", "-a", pair.source / "a", pair.source / "b")
    pair.copy()
    (pair.source / "b").unlink()
    os.link(pair.source / "a", pair.source / "b")
    pair.sync()


def test_many_names_in_many_directories_cost_one_transfer(pair):
    trees.write(pair.source / "original", 4 * MIB)
    for number in range(1500):
        (pair.source / f"d{number % 30}").mkdir(exist_ok=True)
        name = pair.source / f"d{number % 30}" / f"name{number}"
        if number % 100 == 0:
            os.link(pair.source / "original", name)
        elif number % 2 == 0:
            os.link(pair.source / f"d{(number - 1) % 30}" / f"name{number - 1}", name)
        else:
            trees.write(name, 10)
    pair.copy()
    assert pair.sent_bytes() < 12 * MIB


def test_a_name_outside_the_store_does_not_matter(lab, pair):
    trees.write(pair.source / "inside", 100)
    os.link(pair.source / "inside", lab.path / "outside")
    pair.copy()
    trees.write(lab.path / "outside", 200)
    pair.rescan()  # No feed sees a write through that name.
    pair.sync()


def test_a_snapshot_of_the_replica_made_with_links_keeps_its_content(lab, pair):
    old = trees.write(pair.source / "file", MIB)
    pair.copy()
    os.link(pair.replica / "file", lab.path / "snapshot")
    trees.write(pair.source / "file", MIB)
    pair.wait()
    trees.assert_same(pair.source, pair.replica)
    assert (lab.path / "snapshot").read_bytes() == old


def test_a_write_through_a_name_that_never_lasted_is_not_lost(pair):
    trees.write(pair.source / "file", 100)
    pair.copy()

    pair.sender.freeze()
    os.link(pair.source / "file", pair.source / "fleeting")
    with (pair.source / "fleeting").open("ab") as file:
        file.write(b"more")
    (pair.source / "fleeting").unlink()
    pair.sender.thaw()
    pair.sync()
