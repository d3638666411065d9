"""A rename moves the file at the target, and no content on the wire."""

import contextlib
import os

import pytest

from support import trees
from support.changes import exchange
from support.system import KIB, MIB, repeating

SIZE = 4 * MIB


@pytest.fixture(params=["auto", "inotify", "none", "stopped"])
def way(request, pair):
    """How the sender learns of a rename: by that feed, or by the scan when it starts."""
    pair.feed = None if request.param == "stopped" else request.param
    return request.param


@pytest.mark.parametrize("options", [[], ["--deletes"]], ids=["no-deletes", "deletes"])
def test_renames_move_no_content_and_leave_no_old_name(pair, way, options):
    for key in ("file", "tree/deep/large", "linked"):
        trees.write(pair.source / key, SIZE)
    trees.write_many(pair.source / "tree", 20, 32 * KIB)
    (pair.source / "tree" / "empty").mkdir()
    (pair.source / "tree" / "symlink").symlink_to("deep")
    trees.write(pair.source / "other" / "taken", 100)
    os.link(pair.source / "linked", pair.source / "other" / "twin")
    pair.copy(*options)

    def received():
        return pair.receiver.peer("berlin")["received_bytes"]

    for old, new in [("file", "renamed"), ("renamed", "other/taken"), ("tree", "other/tree"),
                     ("other/tree", "a-tree"), ("linked", "a-tree/linked")]:
        before = received()
        with pair.sender.stopped() if way == "stopped" else contextlib.nullcontext():
            (pair.source / old).rename(pair.source / new)
        pair.sync()
        assert received() - before < SIZE * 0.05, f"{old} to {new}"


def back_up_and_replace(source):
    os.link(source / "live/file", source / "backup")
    trees.write(source / "new", SIZE)
    (source / "new").rename(source / "live/file")


@pytest.mark.parametrize("change", [
    back_up_and_replace,
    lambda source: exchange(source / "live/file", source / "next/file"),
    lambda source: exchange(source / "live", source / "next"),
], ids=["link", "exchange", "exchange-directories"])
def test_a_key_that_was_never_absent_is_never_absent_at_the_target(pair, change):
    keys = ("live/file", "next/file")
    for key in keys:
        trees.write(pair.source / key, SIZE)
    pair.copy("--deletes")
    with repeating(lambda: [(pair.replica / key).stat() for key in keys], pause=0.0002):
        with pair.sender.stopped():
            change(pair.source)
        pair.sync()


def test_a_rotated_log_is_not_sent_again(pair, way):
    trees.write(pair.source / "log", SIZE)
    pair.copy()
    before = pair.receiver.peer("berlin")["received_bytes"]
    with pair.sender.stopped() if way == "stopped" else pair.sender.frozen():
        (pair.source / "log").rename(pair.source / "log.1")
        trees.write(pair.source / "log", 100)
    pair.sync()
    assert pair.receiver.peer("berlin")["received_bytes"] - before < SIZE * 0.05


@pytest.mark.root
def test_a_rotated_log_that_does_not_fit_twice_is_sent_once_there_is_room(lab):
    pair = lab.pair(replica=lab.tmpfs("replica", "7m").path)
    log = trees.write(pair.source / "log", SIZE)
    pair.copy()
    with pair.sender.frozen():
        (pair.source / "log").rename(pair.source / "log.1")
        trees.write(pair.source / "log", 100)
    pair.until_wait_succeeds("the log to land")
    assert (pair.replica / "log.1").read_bytes() == log


def test_a_rename_does_not_hide_a_rewrite_of_equal_size_and_time(pair, way):
    sizes = {"small": 100, "large": MIB}

    def rewrite(path, size):
        trees.write(path, size)
        os.utime(path, ns=(1000, 1000))

    for name, size in sizes.items():
        rewrite(pair.source / name, size)
    pair.copy()
    with pair.sender.stopped() if way == "stopped" else pair.sender.frozen():
        for name, size in sizes.items():
            (pair.source / name).rename(pair.source / f"{name}.new")
            rewrite(pair.source / f"{name}.new", size)
    pair.sync(extras=True)


def test_a_rename_of_a_file_that_was_edited_in_the_replica_loses_neither(pair):
    trees.write(pair.source / "old", 100)
    pair.copy()
    edit = trees.write(pair.replica / "old", 100)
    (pair.source / "old").rename(pair.source / "new")
    pair.wait()
    trees.assert_same(pair.source, pair.replica, extras=True)
    assert edit in trees.contents(pair.replica)
