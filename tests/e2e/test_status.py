"""What `status`, `wait`, `stat` and `events` say is true."""

import os
import time

import pytest

from support import trees
from support.system import KIB, MIB, acting_as, unprivileged_uid, until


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
    pair.feed = "none"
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


def test_a_key_that_is_overwritten_during_an_outage_counts_once_and_keeps_its_age(pair):
    for key in ("busy", "other"):
        trees.write(pair.source / key, 100)
    pair.copy()
    pair.receiver.stop()

    def until_pending(size):
        return until(lambda: (status := pair.status())["pending_bytes"] == size and status,
                     f"{size} bytes to be pending")

    before_the_change = time.time()
    trees.write(pair.source / "busy", 200)
    until_pending(200)
    time.sleep(2)
    for size in range(201, 211):
        trees.write(pair.source / "busy", size)
        status = until_pending(size)
    assert status["pending_keys"] == 1
    assert 2 <= status["lag_seconds"] <= time.time() - before_the_change + 1

    trees.write(pair.source / "other", 1000)
    status = until_pending(1210)
    assert status["pending_keys"] == 2 and status["lag_seconds"] >= 2

    pair.receiver.start()
    pair.sync()
    status = pair.until_state("in-sync")
    assert (status["pending_keys"], status["pending_bytes"], status["lag_seconds"]) == (0, 0, 0)


def test_stat_follows_a_key_through_its_life(pair):
    def state(key):
        (target,) = pair.stat(key)["targets"]
        assert (target["task"], target["target"]) == (pair.name, pair.target)
        return target["state"]

    trees.write(pair.source / "file", 100)
    trees.write(pair.source / "scratch.tmp", 100)
    pair.start("--deletes", "--exclude", "*.tmp")
    pair.wait()
    first = pair.stat("file")
    assert (first["key"], first["type"], first["size"]) == ("file", "file", 100)
    assert first["origin"] and first["seen"] and first["moved_from"] is None
    assert (state("file"), state("scratch.tmp")) == ("in-sync", "not-carried")
    assert "unknown" in pair.sender.spate("stat", pair.name, "unknown", code=1).stderr

    with pair.paused():
        trees.write(pair.source / "file", 200)
        until(lambda: pair.stat("file")["size"] == 200, "the change to be seen")
        assert pair.stat("file")["version"] > first["version"]
        assert state("file") == "pending"
    pair.wait()

    (pair.source / "file").rename(pair.source / "renamed")
    pair.wait()
    assert pair.stat("file")["type"] == "deleted"
    assert pair.stat("renamed")["moved_from"] == "file"
    assert state("renamed") == "in-sync"


def test_events_tell_of_each_step_at_both_ends(pair):
    pair.copy("--deletes")
    with pair.sender.events() as here, pair.receiver.events() as there:
        def are_listening():
            trees.write(pair.source / "probe", 10)
            return here() and there()

        def expect(events, event, **fields):
            pair.wait()
            store = pair.name if events is here else pair.replica_name
            found = until(lambda: events(event=event, store=store, **fields), f"a {event} event")
            assert found[0]["time"]
            return found[0]

        until(are_listening, "both commands to listen")
        trees.write(pair.source / "file", 100)
        expect(here, "changed", key="file")
        expect(here, "sent", key="file", task=pair.name, target=pair.target)
        expect(there, "received", key="file")

        (pair.source / "file").rename(pair.source / "renamed")
        assert expect(there, "moved", key="renamed")["from"] == "file"
        (pair.source / "renamed").unlink()
        expect(there, "deleted", key="renamed")

        foreign = trees.write(pair.replica / "clash", 100)
        trees.write(pair.source / "clash", 100)
        kept_as = expect(there, "conflict", key="clash")["kept_as"]
        assert (pair.replica / kept_as).read_bytes() == foreign

        pair.rescan()
        expect(here, "scan")
        expect(here, "scanned")


def test_a_parked_key_is_pending_once_however_often_it_changes(lab):
    pair = lab.pair(lab.site("berlin", uid=unprivileged_uid()))
    pair.copy()
    with acting_as(pair.sender.uid):
        (pair.source / "closed").touch(mode=0)
    pair.wait(code=1)

    pair.receiver.stop()
    pair.until_state("unreachable")
    version = pair.sender.spate("--json", "stat", "data", "closed").stdout
    os.utime(pair.source / "closed", ns=(1, 1))
    until(lambda: pair.sender.spate("--json", "stat", "data", "closed").stdout != version,
          "the change to be seen")
    assert pair.status()["pending_keys"] == 1
