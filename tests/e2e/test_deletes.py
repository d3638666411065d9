"""Deletes travel only when asked to, keep the content, and are held when there are too many."""

import shutil

import pytest

from support import trees
from support.monitoring import give_http, until_values
from support.system import MIB, run, until

FEEDS = pytest.mark.parametrize("feed", ["auto", "none"])


@FEEDS
def test_deleted_content_goes_to_the_history(lab, pair, feed):
    pair.feed = feed
    doomed = {trees.write(pair.source / key, size) for key, size in
              [("small", 100), ("tree/deep/large", MIB), ("tree/" + "n" * 255, 100), ("out", 100)]}
    (pair.source / "tree" / "symlink").symlink_to("deep")
    trees.write(pair.source / "bystander", 100)
    pair.copy("--deletes")

    (pair.source / "small").unlink()
    shutil.rmtree(pair.source / "tree")
    (pair.source / "out").rename(lab.path / "out")
    pair.sync()
    assert pair.replica_status()["keys"] == 1

    doomed.add(trees.write(pair.source / "small", 100))
    pair.sync()
    (pair.source / "small").unlink()
    pair.sync()
    assert doomed <= trees.in_history(pair.replica)


def test_each_of_many_nested_directories_is_offered_once_as_it_goes(pair):
    chains, depth = 30, 5
    pair.feed = "none"
    for chain in range(chains):
        (pair.source / "top" / str(chain) / ("d/" * (depth - 1))).mkdir(parents=True)
    pair.copy("--deletes")
    before = pair.status()["offers"]
    shutil.rmtree(pair.source / "top")
    pair.sync()
    assert pair.status()["offers"] - before < 1.5 * chains * depth


def test_parked_directories_all_go_once_their_last_file_has(pair):
    depth = 30
    key = "d/" * depth + "file"
    trees.write(pair.source / key, 100)
    pair.copy("--deletes", replica_options=["--writable"])
    with open(pair.replica / key, "r+b"):
        shutil.rmtree(pair.source / "d")
        until(lambda: pair.status()["parked"] > depth, "the whole tree to be parked")
        before = pair.status()["offers"]
    pair.sync()
    assert pair.status()["offers"] - before < 10 * depth


def test_turning_deletes_on_replays_earlier_ones(pair):
    content = trees.write(pair.source / "directory" / "file", 100)
    pair.copy()
    shutil.rmtree(pair.source / "directory")
    pair.sync(extras=True)
    assert trees.files(pair.replica) == {"directory/file"}

    pair.sender.spate("task", "set", pair.name, "--deletes")
    pair.sync()
    assert content in trees.in_history(pair.replica)


def test_extras_stay_with_their_directory(pair):
    trees.write(pair.source / "shared" / "sent", 100)
    pair.copy("--deletes")
    extras = {"extra", "shared/extra"}
    for key in extras:
        trees.write(pair.replica / key, 100)
    shutil.rmtree(pair.source / "shared")
    pair.sync(extras=True)
    assert trees.files(pair.replica) == extras
    assert pair.until_state("in-sync")["parked"] == 0


def test_a_delete_of_a_file_that_was_edited_in_the_replica_is_a_conflict(pair):
    trees.write(pair.source / "file", 100)
    pair.copy("--deletes")
    edit = trees.write(pair.replica / "file", 100)
    (pair.source / "file").unlink()
    pair.sync(conflicts=1)
    assert trees.kept_aside(pair.replica) == [edit]


@FEEDS
def test_a_file_and_a_directory_trade_a_name_with_no_conflict(pair, feed):
    pair.feed = feed
    thing = pair.source / "thing"
    first = trees.write(thing, 100)
    pair.copy("--deletes")

    thing.unlink()
    child = trees.write(thing / "sub" / "child", 100)
    pair.sync()

    shutil.rmtree(thing)
    trees.write(thing, 100)
    pair.sync()
    assert {first, child} <= trees.in_history(pair.replica)


def delete_while_stopped(pair, gone, kept):
    """Returns the deleted content. The tree is flat, so each key is a file."""
    doomed = {trees.write(pair.source / f"gone{number}", 16) for number in range(gone)}
    for number in range(kept):
        trees.write(pair.source / f"kept{number}", 16)
    pair.copy("--deletes")
    with pair.sender.stopped():
        trees.write(pair.source / "kept0", 32)
        for number in range(gone):
            (pair.source / f"gone{number}").unlink()
    return doomed


def test_a_mass_delete_is_held_until_it_is_confirmed(lab, pair):
    give_http(lab, pair.sender)
    doomed = delete_while_stopped(pair, gone=1001, kept=5)

    def assert_held():
        until(lambda: pair.status()["held_deletes"] == 1001, "the deletes to be held")
        assert "--confirm-deletes" in pair.wait(code=1).stderr
        trees.write(pair.source / "kept1", 32)
        pair.until_arrived("kept0")
        pair.until_arrived("kept1")
        assert len(trees.files(pair.replica)) == 1006
        assert pair.status()["state"] != "in-sync"

    assert_held()
    until_values(pair.sender, "spate_target_held_deletes", [1001])
    until_values(pair.sender, "spate_target_parked_keys", [1001])
    assert "holds 1,001 deletes" in pair.sender.spate("status", "--check", code=1).stderr
    pair.sender.restart()
    assert_held()
    pair.resume()
    assert_held()

    pair.resume("--confirm-deletes")
    pair.sync()
    assert pair.status()["held_deletes"] == 0
    assert doomed <= trees.in_history(pair.replica)


@pytest.mark.root
def test_a_confirmed_delete_that_fails_at_first_is_not_held_again(lab):
    pair = lab.pair(replica=lab.tmpfs("replica", "64m").path)
    delete_while_stopped(pair, gone=1001, kept=5)
    until(lambda: pair.status()["held_deletes"] == 1001, "the deletes to be held")
    run("chattr", "+i", pair.replica)
    pair.resume("--confirm-deletes")
    assert "not permitted" in pair.wait(code=1).stderr
    run("chattr", "-i", pair.replica)
    pair.sync()
    pair.sync()
    assert pair.status()["held_deletes"] == 0


@pytest.mark.parametrize("gone, kept", [(1000, 5), (1001, 1001)], ids=["a-thousand", "half"])
def test_deletes_just_under_the_threshold_travel(pair, gone, kept):
    delete_while_stopped(pair, gone, kept)
    pair.sync()
