"""Live changes beside history, either alone, and pausing."""

import pytest

from support import trees
from support.system import KIB, until


@pytest.mark.root
def test_a_live_change_overtakes_a_backfill(lab):
    pair = lab.cabled_pair()
    count = 1500
    trees.write_many(pair.source, count, 32 * KIB)
    with pair.near.throttled("10mbit"):
        pair.start()
        until(lambda: pair.scans() and pair.status()["done_bytes"], "the backfill to be under way")
        trees.write(pair.source / "z" / "live", 4 * KIB)
        pair.until_arrived("z/live")
        assert len(trees.files(pair.replica)) < count / 2
    pair.sync()


def test_only_history_carries_nothing_after_it_was_in_sync(pair):
    trees.write_many(pair.source, 20, 100)
    pair.copy("--only", "history")
    pair.until_state("in-sync")
    landed = trees.fingerprints(pair.replica)

    trees.write(pair.source / "d0" / "f0", 200)
    trees.write(pair.source / "new", 100)
    pair.wait()
    with pair.sender.stopped():
        trees.write(pair.source / "meanwhile", 100)
    pair.wait()
    assert trees.fingerprints(pair.replica) == landed
    assert pair.until_state("in-sync")["pending_keys"] == 0


def test_only_live_carries_what_changes_after_it_was_added(pair):
    for key in ("still/old", "busy/old", "busy/deep/changed", "changed-while-stopped"):
        trees.write(pair.source / key, 100)
    (pair.source / "busy").chmod(0o750)
    pair.start("--only", "live")
    pair.wait()
    assert trees.files(pair.replica) == set()

    trees.write(pair.source / "busy" / "deep" / "changed", 200)
    pair.until_arrived("busy/deep/changed")
    with pair.sender.stopped():
        trees.write(pair.source / "changed-while-stopped", 200)
        trees.write(pair.source / "new" / "file", 100)
    pair.sync(skip={"still", "still/old", "busy/old"})
    assert trees.files(pair.replica) == {"busy/deep/changed", "changed-while-stopped", "new/file"}


def test_a_paused_task_sends_nothing_even_after_a_restart(pair):
    trees.write(pair.source / "file", 100)
    pair.copy()
    landed = trees.fingerprints(pair.replica)

    def assert_held_back(size):
        trees.write(pair.source / "file", size)
        until(lambda: pair.status()["pending_bytes"] == size, "status to show the backlog")
        assert "paused" in pair.wait(code=1).stderr
        assert pair.status()["state"] == "paused"
        assert trees.fingerprints(pair.replica) == landed

    pair.pause()
    assert_held_back(200)
    pair.sender.restart()
    pair.sender.until_peer("tokyo", "up")
    assert_held_back(300)
    pair.resume()
    pair.catch_up()
