"""Volumes: the first copy, sync and async tasks, recovery, and what `status` and `wait` say."""

import os
import random

import nbd
import pytest

from support import volumes
from support.site import link
from support.system import GIB, KIB, MIB, run, until
from support.volumes import BLOCK, PIECE, SIZE, Client, Task, Volume
from support.workloads import Ledger


def existing_primary(site, size, *extents):
    primary = Volume(site)
    volumes.make_image(primary.path, size, *extents)
    return primary.add_primary()


def test_the_first_copy_of_an_image_skips_its_holes(lab, site):
    size = 64 * GIB + 512
    primary = existing_primary(site, size, (0, MIB), (5 * GIB + 100, 3000), (size - 700, 700))
    before = primary.path.stat().st_mtime_ns
    task = volumes.replicate(primary, Volume(lab.site("tokyo")))
    task.sync()
    assert task.sent_bytes() < 1.5 * MIB
    assert volumes.allocated(task.replica.path) < 1.5 * MIB
    assert primary.path.stat().st_mtime_ns == before


def test_an_interrupted_first_copy_does_not_send_again_what_arrived(lab, site):
    primary = existing_primary(site, SIZE, (0, SIZE))
    task = volumes.replicate(primary, Volume(lab.site("tokyo")), "--limit", "8MB/s")
    until(lambda: volumes.allocated(task.replica.path) > SIZE / 2, "half", longest_pause=0.01)
    site.kill()
    site.start()
    task.sync()
    assert task.sent_bytes() < SIZE * 0.75


def test_a_replica_that_held_other_data_ends_equal(lab, site):
    primary = existing_primary(site, SIZE, (MIB, MIB))
    replica = Volume(lab.site("tokyo"))
    volumes.make_image(replica.path, SIZE, (0, MIB + BLOCK), (SIZE - PIECE, PIECE))
    link(site, replica.site)
    Task(primary, replica.add_replica(primary, "--overwrite")).add().sync()


def test_sync_async_and_local_replicas_at_once(lab):
    tokyo = volumes.mirrored(lab)
    primary = tokyo.primary
    oslo = volumes.replicate(primary, Volume(lab.site("oslo")), "--async")
    local = volumes.replicate(primary, Volume(primary.site, name="disk-copy"), "--min-copies", 3)
    primary.site.wait()
    assert [task.status()["mode"] for task in (tokyo, oslo, local)] == ["sync", "async", "sync"]
    primary.until(copies_in_sync=3, min_copies=3)

    ledger = Ledger(random.Random(1), SIZE)
    ledger.connect(primary.uri)
    with oslo.replica.site.frozen():
        ledger.run(300)
        ledger.check()
        for task in (tokyo, local):
            volumes.assert_same(primary.path, task.replica.path)
        oslo_status = until(lambda: (now := oslo.status())["pending_bytes"] and now, "a backlog")
        assert oslo_status["state"] != "in-sync"
    oslo.sync()


def test_one_task_to_two_replicas(lab, site):
    primary = Volume(site).add_primary()
    replicas = [Volume(site, name=name).add_replica(primary) for name in ("one", "two")]
    site.spate("task", "add", "both", primary.name, "one", "two")
    site.wait()
    primary.write(100, MIB)
    for replica in replicas:
        volumes.assert_same(primary.path, replica.path)


def test_a_sync_write_is_not_answered_before_the_replica_has_it(lab):
    task = volumes.mirrored(lab)
    with task.primary.client() as client:
        with task.replica.site.frozen():
            write = client.begin_write(0, b"both")
            assert not client.is_done(write)
        client.finish(write)
        assert volumes.read_at(task.replica.path, 0, 4) == b"both"


def test_writes_wait_for_enough_copies_and_reads_do_not(lab):
    task = volumes.mirrored(lab)
    primary = task.primary
    old = primary.write(BLOCK, PIECE)
    with primary.client() as client:
        with task.replica.site.stopped():
            primary.until(writes_wait=True, copies_in_sync=1, min_copies=2)
            write = client.begin_write(0, b"until it is back")
            assert client.read(BLOCK, PIECE) == old
            assert not client.is_done(write)
            primary.site.spate("status", "--check", code=1)
        client.finish(write)
        primary.until(writes_wait=False, copies_in_sync=2)

        with task.paused():
            primary.until(writes_wait=True)
            write = client.begin_write(100, b"until one copy is enough")
            assert not client.is_done(write)
            primary.site.spate("task", "set", task.name, "--min-copies", 1)
            client.finish(write)
            assert volumes.differences(primary.path, task.replica.path) == [0]
    task.sync()


def test_a_daemon_stops_cleanly_while_writes_wait(lab):
    task = volumes.mirrored(lab)
    task.replica.site.stop()
    with task.primary.client() as client:
        write = client.begin_write(0, b"never answered")
        assert not client.is_done(write)
        task.site.stop()
        with pytest.raises(nbd.Error):
            client.finish(write)


@pytest.mark.parametrize("mode", [["--min-copies", 1], ["--async"]], ids=["sync", "async"])
def test_only_what_a_replica_missed_is_read_and_sent(lab, mode):
    task = volumes.mirrored(lab, *mode, size=100 * GIB)
    task.primary.write(0, 2 * MIB)
    task.wait()
    blocks = [*range(8), *random.Random(1).sample(range(100, 100 * GIB // BLOCK), 192)]
    missed = len(blocks) * PIECE
    with task.replica.site.stopped(), task.primary.client() as client:
        client.finish(*(client.begin_write(block * BLOCK + PIECE, os.urandom(PIECE))
                        for block in blocks))
        client.flush()
        until(lambda: task.status()["pending_bytes"], "status to show a backlog")
        before = task.sent_bytes()
    task.sync()
    assert missed <= task.sent_bytes() - before < 1.2 * missed
    assert task.status()["repaired_bytes"] == missed
    assert task.status()["candidate_bytes"] <= len(blocks) * BLOCK


@pytest.mark.parametrize("mode", [["--min-copies", 1], ["--async"]], ids=["sync", "async"])
def test_what_an_absent_replica_lacks_is_known_after_a_restart(lab, mode):
    task = volumes.mirrored(lab, *mode)
    task.primary.write(0, MIB)
    task.wait()
    with task.replica.site.stopped():
        task.primary.write(0, BLOCK)
        lag = until(lambda: task.status()["lag_seconds"], "a lag")
        pending = task.status()["pending_bytes"]
        task.site.restart()
        task.primary.until_served()
        assert task.status()["pending_bytes"] == pending >= BLOCK
        assert task.status()["lag_seconds"] >= lag
        task.primary.write(MIB, PIECE)
        assert task.status()["pending_bytes"] == pending + PIECE
    task.sync()
    with task.replica.site.stopped():
        task.site.restart()
        task.primary.until_served()
        assert (task.status()["pending_bytes"], task.status()["lag_seconds"]) == (0, 0)


def test_of_a_block_that_was_written_twice_only_pieces_that_differ_are_sent(lab):
    task = volumes.mirrored(lab, "--min-copies", 1)
    old = task.primary.write(0, MIB)
    with task.paused():
        task.primary.write(0, MIB)
        task.primary.write(0, old[:-1] + bytes([old[-1] ^ 1]))
        before = task.sent_bytes()
    task.sync()
    assert task.status()["repaired_bytes"] == PIECE
    assert task.sent_bytes() - before < BLOCK


def test_a_clean_restart_of_both_repairs_nothing(lab):
    task = volumes.mirrored(lab)
    task.primary.write(0, MIB)
    epoch = task.primary.status()["epoch"]
    with task.site.stopped():
        task.replica.site.restart()
    task.sync()
    assert task.status()["candidate_bytes"] == 0
    assert task.primary.status()["epoch"] == epoch


def test_writes_go_on_during_a_recovery(lab):
    task = volumes.mirrored(lab, "--min-copies", 1)
    ledger = Ledger(random.Random(1), SIZE)
    with task.paused(), task.primary.client() as client:
        client.write(0, SIZE)
        ledger.connect(task.primary.uri)
        ledger.clear()
        task.site.spate("task", "set", task.name, "--limit", "1Mbit")
    task.replica.until(consistent=False)
    ledger.run(50)
    ledger.drain()
    status = task.until(state="syncing", consistent=False)
    assert status["repaired_bytes"] < status["candidate_bytes"]
    task.site.spate("task", "set", task.name, "--no-limit")
    until(lambda: ledger.run(50) or task.primary.status()["copies_in_sync"] == 2,
          "the recovery to end under load", longest_pause=0)
    ledger.check()
    task.sync()


def test_an_async_replica_that_falls_far_behind_is_dropped_and_recovers(lab):
    primary = Volume(lab.site("berlin", options=["--memory", "64M"])).add_primary()
    task = volumes.replicate(primary, Volume(lab.site("tokyo")), "--async", "--limit", "1Mbit")
    task.wait()
    content = os.urandom(MIB)
    with primary.client() as client:
        for number in range(96):
            client.write(number % 4 * MIB + number, content)
    task.replica.until(consistent=False)
    assert "behind" in primary.site.log()
    task.site.spate("task", "set", task.name, "--no-limit")
    task.sync()
    assert task.sent_bytes() < 48 * MIB


def test_a_volume_gives_up_memory_to_those_that_are_added(lab):
    """Alone its replica may lag by 32 MiB, and as one of four by 8."""
    site = lab.site("berlin", options=["--memory", "256M"])
    primary = Volume(site).add_primary()
    task = volumes.replicate(primary, Volume(lab.site("tokyo")), "--async", "--limit", "1Mbit")
    task.wait()
    for name in ("second", "third", "fourth"):
        Volume(site, name=name).add_primary()
    with primary.client() as client:
        for _ in range(20):
            client.write(0, MIB)
    until(lambda: "behind" in site.log(), "the replica to be dropped")


def test_trims_and_zeroes_reach_a_replica_live_and_by_recovery(lab):
    task = volumes.mirrored(lab, "--min-copies", 1)
    expected = bytearray(task.primary.write(0, SIZE))

    def clear(start):
        with task.primary.client() as client:
            client.trim(start, MIB)
            client.zero(start + MIB, MIB)
            client.zero(start + 2 * MIB, BLOCK, keep_allocated=True)
            client.zero(start + 2 * MIB + BLOCK, 777)
        expected[start:start + 2 * MIB + BLOCK + 777] = bytes(2 * MIB + BLOCK + 777)

    before = task.sent_bytes()
    clear(0)
    with task.paused():
        clear(4 * MIB)
    task.sync()
    assert not volumes.differing_pieces(task.primary.read(0, SIZE), expected)
    assert task.sent_bytes() - before < 256 * KIB
    for copy in (task.primary, task.replica):
        assert 4 * MIB - BLOCK <= volumes.allocated(copy.path) <= 4 * MIB + BLOCK


@pytest.mark.root
def test_block_devices(lab):
    source, target = lab.block_device("source", SIZE), lab.block_device("target", SIZE)
    volumes.write_at(source, MIB, 5000)
    task = volumes.mirrored(lab, primary_path=source, replica_path=target)
    with task.primary.client() as client:
        client.write(SIZE - BLOCK - 3, BLOCK + 3)
        client.trim(SIZE - 2 * PIECE, PIECE)
        client.zero(MIB + 1, 1000)
        assert client.read(MIB + 1, 1000) == bytes(1000)
    task.site.kill()
    task.site.start()
    task.sync()
    volumes.assert_same(lab.path / "source.image", lab.path / "target.image")


def test_qemu_and_nbdcopy_write_through_to_the_replica(lab):
    task = volumes.mirrored(lab)
    image = volumes.make_image(lab.path / "image", SIZE, (0, 2 * MIB), (5 * MIB, 999))
    run("nbdcopy", "--flush", image, task.primary.uri)
    volumes.assert_same(image, task.replica.path)
    run("qemu-io", "-f", "raw", "-c", "write -P 7 1000 300k", "-c", "flush", task.primary.uri)
    assert volumes.read_at(task.replica.path, 1000, 300 * KIB) == b"\7" * 300 * KIB


def test_status_shows_each_copy_and_only_the_primary_is_served(lab):
    task = volumes.mirrored(lab)
    first = task.primary.status()
    with task.primary.client() as client:
        client.write(0, PIECE)
        task.wait()
        primary = task.primary.until(clients=1, state="ready", role="primary", bytes=SIZE,
                                     size=SIZE, consistent=True, served=True, writes_wait=False,
                                     copies_in_sync=2, min_copies=2, reason=None)
    assert primary["sequence"] > first["sequence"] and primary["epoch"] > 0
    same = {"size": SIZE, "epoch": primary["epoch"], "watermark": primary["sequence"],
            "consistent": True}
    task.primary.until(clients=0, **same)
    task.replica.until(role="replica", served=False, promotable=False, **same)
    task.until(state="in-sync", mode="sync", pending_bytes=0, lag_seconds=0, reason=None, **same)
    task.site.spate("status", "--check")
    assert "watermark" in task.site.spate("status").stdout.lower()
    with pytest.raises(nbd.Error):
        Client(task.replica.uri)


def test_wait_lasts_through_an_outage(lab):
    task = volumes.mirrored(lab, "--async")
    with task.replica.site.stopped():
        task.primary.write(0, PIECE)
        waiting = task.site.spate_in_background("wait", task.name)
        assert task.until(state="unreachable")["reason"]
        assert waiting.is_running()
    waiting.finish()
    volumes.assert_same(task.primary.path, task.replica.path)


@pytest.mark.root
def test_what_wait_reported_survives_a_power_cut_at_an_async_replica(lab, site):
    disk = lab.ext4("tokyo")
    primary = Volume(site).add_primary()
    task = volumes.replicate(primary, volumes.volume_on(disk, lab, "tokyo"), "--async")
    task.wait()
    with primary.client() as client:
        client.write(PIECE, MIB)
        task.wait()
        disk.cut_power(task.replica.site)
    volumes.assert_same(primary.path, task.replica.path)


def test_removing_the_task_lets_writes_go_on_and_a_new_one_catches_up(lab):
    task = volumes.mirrored(lab)
    task.primary.write(0, 2 * MIB)
    task.site.spate("task", "remove", task.name)
    task.primary.write(MIB, PIECE)
    assert volumes.differences(task.primary.path, task.replica.path) == [MIB]
    before = task.sent_bytes()
    task.add().sync()
    assert task.sent_bytes() - before < BLOCK
