"""What `status` and `wait` say is true."""

import pytest

from support import trees
from support.system import KIB, MIB, until


def assert_in_sync_only_when_same(pair):
    """Asks as fast as it can, and looks at the replica the moment that status says in-sync."""
    until(lambda: pair.status()["state"] == "in-sync", "in-sync", longest_pause=0)
    claimed = trees.fingerprints(pair.replica)
    pair.sync()
    assert trees.fingerprints(pair.replica) == claimed


def test_never_in_sync_during_the_first_copy_or_a_scan(pair):
    trees.write_many(pair.source, 4000, 100)
    pair.start()
    assert_in_sync_only_when_same(pair)

    pair.sender.stop()
    trees.write(pair.source / "d19" / "f3999", 200)
    pair.sender.start()
    assert_in_sync_only_when_same(pair)


def test_never_in_sync_before_the_target_has_answered(pair):
    trees.write(pair.source / "file", 100)
    pair.add_source()
    pair.add_replica()
    pair.receiver.freeze()
    pair.add_task()
    until(lambda: pair.status()["pending_bytes"] == 100, "the scan")
    pair.sender.spate("wait", "--timeout", "1s", code=1)
    status = pair.status()
    assert status["state"] != "in-sync" and status["done_keys"] == 0
    assert status["lag_seconds"] > 0
    pair.receiver.thaw()
    assert_in_sync_only_when_same(pair)


@pytest.mark.root
def test_progress_shows_within_one_large_file(lab):
    pair = lab.cabled_pair()
    trees.write(pair.source / "large", 32 * MIB)
    with pair.far.stalled_after(16 * MIB) as until_stalled:
        pair.start()
        until_stalled()
        until(lambda: pair.status()["done_bytes"] > 0, "some progress")
        status = pair.status()
        assert status["state"] != "in-sync" and status["pending_keys"] > 0
        assert not (pair.replica / "large").exists()
    pair.sync()


def test_the_figures_after_a_copy(pair):
    trees.write(pair.source / "directory" / "small", KIB)
    trees.write(pair.source / "large", 2 * MIB)
    size = 2 * MIB + KIB
    pair.copy()

    status = pair.until_state("in-sync")
    for field in ("pending_keys", "pending_bytes", "lag_seconds", "parked", "superseded"):
        assert status[field] == 0, field
    assert status["reason"] is None
    assert status["done_bytes"] == size

    source, replica = pair.source_status(), pair.replica_status()
    assert (source["role"], replica["role"]) == ("source", "replica")
    for store in (source, replica):
        assert (store["keys"], store["bytes"]) == (3, size)
        assert store["free_bytes"] > 0
    assert source["last_scan"] and replica["last_received"]
    assert size < pair.receiver.peer("berlin")["received_bytes"] <= pair.sent_bytes()


def test_wait_lasts_through_an_outage(pair):
    pair.copy()
    pair.receiver.stop()
    trees.write_mixed(pair.source)
    waiting = pair.sender.spate_in_background("wait")
    assert pair.until_state("unreachable")["reason"]
    until(lambda: pair.status()["pending_keys"] > 60, "status to show the backlog")

    pair.sender.spate("wait", "--timeout", "1s", code=1)
    assert waiting.is_running()
    pair.receiver.start()
    waiting.finish()
    pair.check()


def test_each_of_many_waits_covers_the_changes_before_it(pair):
    trees.write_many(pair.source, 2000, 100)
    pair.start()
    waits = {}
    for number in range(6):
        trees.write(pair.source / f"late{number}", 100)
        waits[f"late{number}"] = pair.sender.spate_in_background("wait")
    waits.pop("late2").abandon()
    for key, waiting in reversed(waits.items()):
        waiting.finish()
        assert (pair.replica / key).read_bytes() == (pair.source / key).read_bytes()
    pair.check()


@pytest.mark.parametrize("ending", ["task-removed", "daemon-stopped"])
def test_a_wait_that_is_cut_short_fails(pair, ending):
    pair.copy()
    pair.receiver.stop()
    trees.write(pair.source / "file", 100)
    waiting = pair.sender.spate_in_background("wait", pair.name)
    until(lambda: pair.source_status()["keys"] == 1, "the wait's scan")
    if ending == "task-removed":
        pair.sender.spate("task", "remove", pair.name)
    else:
        pair.sender.stop()
    assert waiting.finish(code=None).returncode in (1, 3)
