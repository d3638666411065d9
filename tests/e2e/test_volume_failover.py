"""Changing a volume's primary, splits, and growth."""

import os
import random
import time

import nbd
import pytest

from support import volumes
from support.changes import SEEDS
from support.control import assert_one_line
from support.site import Command, link
from support.system import MIB, run, until
from support.volumes import BLOCK, PIECE, SIZE, Client, Task, Volume


def swap_roles(task):
    task.primary.demote("--accept", task.replica.site.name)
    task.replica.promote()
    return task.reversed()


def assert_not_served(volume):
    assert not volume.status()["served"]
    with pytest.raises(nbd.Error):
        Client(volume.uri)


@pytest.mark.parametrize("mode", [[], ["--async"]], ids=["sync", "async"])
def test_a_planned_failover_and_back_copies_nothing(lab, mode):
    task = volumes.mirrored(lab, *mode)
    assert task.reversed().add(*mode).until(state="paused")["reason"]
    for _ in range(2):
        epoch = task.primary.status()["epoch"]
        with task.primary.client() as client:
            unflushed = client.write(100, MIB)
            task = swap_roles(task)
            with pytest.raises(nbd.Error):
                client.write(0, b"too late")
        assert task.primary.read(100, MIB) == unflushed
        task.sync()
        assert task.status()["repaired_bytes"] == 0
        task.primary.until(role="primary", epoch=epoch + 1)
        task.replica.until(role="replica", epoch=epoch + 1)
        assert_not_served(task.replica)


def test_a_replica_needs_force_unless_it_saw_the_primary_drain(lab):
    task = volumes.mirrored(lab, "--min-copies", 1)
    assert_one_line(task.replica.promote(code=1), "--force")
    with task.replica.site.stopped():
        task.primary.write(0, PIECE)
        task.primary.demote("--accept", "tokyo")
    assert_one_line(task.replica.promote(code=1), "--force")
    assert_not_served(task.replica)


def test_a_promotion_outlasts_a_crash(lab):
    task = volumes.mirrored(lab)
    content = task.primary.write(0, BLOCK)
    back = swap_roles(task)
    for copy in (back.primary, back.replica):
        copy.site.kill()
        copy.site.start()
    assert back.primary.read(0, BLOCK) == content
    back.add().sync()
    assert_not_served(back.replica)


def test_a_forced_promotion_fences_a_primary_that_still_runs(lab):
    task = volumes.mirrored(lab)
    old, new = task.primary, task.replica
    content = old.write(0, BLOCK)
    with old.client() as client:
        new.promote("--force")
        with pytest.raises(nbd.Error):
            client.write(0, b"from an old epoch", fua=True)
    old.until(role="fenced")
    assert new.read(0, BLOCK) == content
    new.write(MIB, BLOCK)
    new.site.stop()
    old.site.restart()
    old.until(role="fenced")
    assert_not_served(old)
    new.site.start()
    old.demote("--accept", "tokyo")
    task.reversed().add().sync()
    assert new.read(0, BLOCK) == content


def test_a_write_that_was_never_flushed_is_undone_on_the_old_primary(lab):
    task = volumes.mirrored(lab, "--async")
    old, new = task.primary, task.replica
    with new.site.stopped(), old.client() as client:
        client.write(0, BLOCK)
        old.site.kill()
    new.promote("--force")
    new.write(MIB, PIECE)
    back = task.reversed().add("--async")
    old.site.start()
    old.until(role="fenced")
    old.demote("--accept", "tokyo")
    back.sync()
    assert new.read(0, BLOCK) == bytes(BLOCK)


def test_after_a_split_neither_side_is_overwritten_until_the_operator_chooses(lab):
    task = volumes.mirrored(lab, "--min-copies", 1)
    old, new = task.primary, task.replica
    old.write(0, MIB)
    with new.site.stopped():
        old.write(BLOCK, 2 * BLOCK)
        old.site.stop()
    new.promote("--force")
    new.write(2 * BLOCK, 2 * BLOCK)
    back = task.reversed().add("--min-copies", 1)
    images = old.path.read_bytes(), new.path.read_bytes()

    old.site.start()
    assert "--discard" in old.until(role="blocked", state="blocked")["reason"]
    assert back.until(state="blocked")["reason"]
    assert_not_served(old)
    assert_one_line(old.demote("--accept", "tokyo", code=1), "--discard")
    old.site.restart()
    old.until(role="blocked")
    assert (old.path.read_bytes(), new.path.read_bytes()) == images

    old.demote("--accept", "tokyo", "--discard")
    back.until(state="in-sync")
    back.sync()
    assert new.path.read_bytes() == images[1]
    assert back.status()["repaired_bytes"] == 3 * BLOCK

    swap_roles(back).primary.write(0, PIECE)
    task.sync()


def test_a_third_copy_follows_the_new_primary(lab):
    task = volumes.mirrored(lab)
    oslo = Volume(lab.site("oslo"))
    link(task.replica.site, oslo.site)
    link(task.site, oslo.site)
    Task(task.primary, oslo.add_replica(task.primary, "--accept", "tokyo")).add("--async").wait()
    with oslo.site.stopped():
        content = task.primary.write(0, BLOCK)
        task.site.kill()
    task.replica.promote("--force")
    onward = Task(task.replica, oslo).add()
    task.replica.write(MIB, PIECE)
    onward.sync()
    assert volumes.read_at(oslo.path, 0, BLOCK) == content


def test_a_half_recovered_replica_is_neither_promoted_nor_copied(lab):
    task = volumes.mirrored(lab, "--min-copies", 1)
    good, half = task.primary, task.replica
    onward = volumes.replicate(half, Volume(half.site, name="disk-copy"))
    with task.paused():
        content = good.write(0, 4 * MIB)
        task.site.spate("task", "set", task.name, "--limit", "2Mbit")
    until(lambda: volumes.allocated(half.path), "the first repair")
    half.site.kill()
    good.site.stop()
    half.site.start()

    half.until(role="replica", consistent=False, promotable=False)
    for options in ([], ["--force"]):
        assert_one_line(half.promote(*options, code=1), "consistent")
    assert_not_served(half)
    assert onward.until(state="paused")["reason"]
    assert volumes.allocated(onward.replica.path) == 0

    task.reversed().add()
    good.site.start()
    task.site.spate("task", "set", task.name, "--no-limit")
    task.sync()
    assert good.read(0, 4 * MIB) == content


def grow(volume, size):
    volume.site.spate("store", "set", volume.name, "--size", size)
    volume.until(size=size)


def test_replicas_grow_with_the_volume_also_one_that_was_away(lab):
    task = volumes.mirrored(lab)
    away = volumes.replicate(task.primary, Volume(task.site, name="disk-copy"), "--async")
    away.wait()
    with away.paused():
        grow(task.primary, 2 * SIZE + 512)
        task.primary.write(2 * SIZE - BLOCK, BLOCK + 512)
        volumes.assert_same(task.primary.path, task.replica.path)
    away.sync()
    task.until(size=2 * SIZE + 512)
    assert swap_roles(task).primary.until_served()["size"] == 2 * SIZE + 512


@pytest.mark.root
def test_a_replica_that_cannot_grow_keeps_its_last_good_state(lab):
    task = volumes.mirrored(lab, "--min-copies", 1, replica_path=lab.block_device("small", SIZE))
    content = task.primary.write(0, BLOCK)
    grow(task.primary, 2 * SIZE)
    task.primary.write(SIZE, BLOCK)
    task.primary.write(0, BLOCK)
    reason = task.until(state="blocked", size=SIZE)["reason"]
    assert all(str(size) in reason or f"{size // MIB}.0 MiB" in reason for size in (SIZE, 2 * SIZE))
    task.replica.until(consistent=True, size=SIZE)
    task.site.stop()
    task.replica.promote("--force")
    assert task.replica.read(0, BLOCK) == content


# Each file is whole and durable before it gets its number, and that before the next is begun.
FILE_WRITER = """
import itertools, os, random, shutil, sys
os.chdir(sys.argv[1])
for number in itertools.count():
    os.makedirs(f"litter/{number}/inner")
    with open(f"litter/{number}/inner/unsynced", "wb") as file:
        file.write(os.urandom(9000))
    shutil.rmtree(f"litter/{number - 5}", ignore_errors=True)
    with open("new", "wb", buffering=0) as file:
        file.write(random.Random(number).randbytes(30000))
        os.fsync(file.fileno())
    os.rename("new", f"file{number}")
    os.fsync(root := os.open(".", os.O_RDONLY))
    os.close(root)
    with open(sys.argv[2], "ab") as progress:
        progress.write(b".")
    if number == 400:
        sys.exit()
"""


def files_after_fsck(lab, volume):
    """The contents of those that have numbers."""
    image, files = lab.path / "checked", lab.directory("files")
    run("nbdcopy", volume.uri, image)
    run("e2fsck", "-p", "-E", "journal_only", image)
    run("e2fsck", "-f", "-n", image)
    run("debugfs", "-R", f"rdump / {files}", image)
    return {int(path.name[4:]): path.read_bytes() for path in files.glob("file*")}


@pytest.mark.root
@pytest.mark.parametrize("seed", SEEDS)
def test_ext4_is_sound_on_an_async_replica_promoted_at_any_moment(lab, site, seed):
    """Under even seeds the replica loses its power at that moment too."""
    generator = random.Random(seed)
    disk = lab.ext4("tokyo")
    primary, replica = Volume(site).add_primary(64 * MIB), volumes.volume_on(disk, lab, "tokyo")
    task = volumes.replicate(primary, replica, "--async")
    task.wait()
    mount = lab.ext4_over_nbd("ext4", primary.uri)
    progress = lab.path / "progress"
    progress.touch()

    def until_written(count):
        until(lambda: os.path.getsize(progress) >= count, f"{count} files", longest_pause=0.01)
        return os.path.getsize(progress)

    writer = Command(["/usr/bin/python3", "-c", FILE_WRITER, mount.path, progress])
    lab.at_end(writer.abandon)
    lab.at_end(mount.close)  # first, or the writer might not die
    safe = until_written(5)
    task.wait()
    until_written(min(safe + generator.randrange(40), 400))
    time.sleep(generator.uniform(0, 0.02))
    if seed % 2 == 0:
        volumes.cut_power(disk, replica, generator)
    site.kill()
    mount.close()
    if not replica.site.process:
        replica.site.start()

    replica.until(consistent=True)
    replica.promote("--force")
    replica.until_served()
    files = files_after_fsck(lab, replica)
    assert len(files) >= safe and sorted(files) == list(range(len(files)))
    for number, content in files.items():
        assert content == random.Random(number).randbytes(30000), f"file{number} is damaged"
