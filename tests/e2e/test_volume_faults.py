"""Volumes on disks that fail, fill up or rot, and images that change behind Spate's back."""

import contextlib
import errno
import json

import nbd
import pytest

from support import volumes
from support.system import MIB, run, until
from support.volumes import BLOCK, PIECE, SIZE, Volume


def verify(task, *options, code):
    outcome = json.loads(task.site.spate("--json", "verify", task.name, *options, code=code).stdout)
    return [finding["key"] for finding in outcome["findings"]]


def test_verify_finds_and_mends_damage_on_the_replica(lab):
    task = volumes.mirrored(lab)
    content = task.primary.write(0, 2 * MIB)
    before = task.sent_bytes()
    assert verify(task, code=0) == []
    in_data, in_a_hole = BLOCK + PIECE, 5 * MIB
    for offset in (in_data, in_a_hole):
        volumes.write_at(task.replica.path, offset + 9, b"damage")
    assert verify(task, code=1) == [f"{in_data}+{PIECE}", f"{in_a_hole}+{PIECE}"]
    assert volumes.differences(task.primary.path, task.replica.path) == [in_data, in_a_hole]
    verify(task, "--repair", code=1)
    assert volumes.differences(task.primary.path, task.replica.path) == [in_a_hole]
    verify(task, "--repair", "--force", code=0)
    assert verify(task, code=0) == []
    task.sync()
    assert task.primary.read(0, 2 * MIB) == content
    assert task.sent_bytes() - before < MIB


def test_damage_on_the_primary_is_mended_from_the_replica(lab):
    task = volumes.mirrored(lab)
    content = task.primary.write(0, MIB)
    volumes.write_at(task.primary.path, BLOCK + 9, b"damage")
    assert verify(task, code=1) == [f"{BLOCK}+{PIECE}"]
    verify(task, "--repair", code=0)
    task.sync()
    assert task.primary.read(0, MIB) == content


def test_a_repair_replaces_nothing_that_may_be_the_good_copy(lab):
    """A block's checksum covers only its last write, which here is its second piece."""
    task = volumes.mirrored(lab)
    primary, replica = task.primary.path, task.replica.path
    task.primary.write(0, 2 * BLOCK)
    for block in (0, BLOCK):
        task.primary.write(block + PIECE, PIECE)
    good = volumes.read_at(primary, 0, 2 * BLOCK)
    for path, offset in ((primary, 0), (primary, BLOCK + PIECE), (replica, BLOCK + 2 * PIECE)):
        volumes.write_at(path, offset + 9, b"damage")

    result = task.site.spate("verify", task.name, "--repair", code=1)

    assert [line.split()[:3:2] for line in result.stdout.splitlines()[:-1]] == [
        ["different", f"0+{PIECE}"],
        ["repaired", f"{BLOCK + PIECE}+{PIECE}"],
        ["different", f"{BLOCK + 2 * PIECE}+{PIECE}"],
    ]
    assert "2 different; 1 repaired" in result.stdout and "--force" in result.stderr
    assert volumes.read_at(replica, 0, BLOCK) == good[:BLOCK]
    assert volumes.read_at(primary, BLOCK, BLOCK) == good[BLOCK:]


def test_a_block_that_is_damaged_on_both_copies_is_named_and_left(lab):
    task = volumes.mirrored(lab)
    task.primary.write(0, MIB)
    volumes.write_at(task.primary.path, BLOCK, b"one")
    volumes.write_at(task.replica.path, BLOCK + PIECE, b"other")
    result = task.site.spate("verify", task.name, "--repair", code=1)
    assert str(BLOCK) in result.stderr + result.stdout
    assert volumes.differences(task.primary.path, task.replica.path) == [BLOCK, BLOCK + PIECE]


def test_writes_during_a_verify_are_no_damage(lab):
    task = volumes.mirrored(lab, "--async")
    with task.primary.client() as client:
        client.write(0, SIZE)
        task.wait()
        verifying = task.site.spate_in_background("verify", task.name)
        while verifying.is_running():
            client.write(MIB - PIECE, BLOCK)
    verifying.finish()


def test_a_primary_that_was_edited_while_the_daemon_was_stopped_is_compared(lab):
    task = volumes.mirrored(lab)
    task.primary.write(0, MIB)
    with task.primary.site.stopped():
        for offset in (BLOCK, 5 * MIB):
            volumes.write_at(task.primary.path, offset, b"edited")
        truth = task.primary.path.read_bytes()
    task.sync()
    assert not volumes.differing_pieces(task.primary.read(0, SIZE), truth)


@pytest.mark.parametrize("cause", ["was written to", "is not the file"])
def test_a_replica_that_was_edited_or_swapped_is_kept_until_it_is_given_up(lab, cause):
    task = volumes.mirrored(lab)
    replica = task.replica
    content = task.primary.write(0, MIB)
    with replica.site.stopped():
        if cause == "is not the file":
            volumes.make_image(lab.path / "other", SIZE).rename(replica.path)
        own = volumes.write_at(replica.path, BLOCK, PIECE)
    until_blamed(replica.status, cause)
    replica.site.spate("store", "reset", replica.name, code=1)
    assert volumes.read_at(replica.path, BLOCK, PIECE) == own
    replica.site.spate("store", "reset", replica.name, "--overwrite")
    task.until(state="in-sync")
    task.sync()
    assert task.primary.read(0, MIB) == content


@pytest.mark.parametrize("extents", [[], [(0, BLOCK)]], ids=["blank", "used"])
def test_another_image_in_the_place_of_the_primary_harms_no_replica(lab, extents):
    task = volumes.mirrored(lab)
    primary = task.primary
    content = primary.write(0, MIB)
    with primary.site.stopped():
        volumes.make_image(lab.path / "other", SIZE, *extents).rename(primary.path)
    status = until(lambda: (now := primary.status())["reason"] and now, "a reason")
    assert "reset" in status["reason"] and not status.get("served")
    assert volumes.read_at(task.replica.path, 0, MIB) == content


def test_a_replica_that_was_rolled_back_with_its_records_catches_up(lab):
    task = volumes.mirrored(lab)
    folder, backup = task.replica.path.parent, lab.directory("backup")
    task.primary.write(0, MIB)
    with task.replica.site.stopped():
        run("cp", "-a", *folder.glob("disk.raw*"), backup)
    task.primary.write(MIB - PIECE, BLOCK)
    with task.replica.site.stopped():
        run("cp", "-a", *backup.iterdir(), folder)
    task.sync()


@pytest.mark.root
def test_a_primary_rolled_back_to_a_snapshot_never_passes_for_its_replicas_source(lab):
    """Once it has numbered as many writes again, only its epochs show what it has lost."""
    disk = lab.ext4("snapshots", 32 * MIB)
    task = volumes.mirrored(lab, "--min-copies", 1, primary_path=disk.path / "image")
    primary = task.primary
    with primary.site.stopped():
        snapshot = disk.back_up()
    task.wait()
    content = primary.write(0, PIECE)
    task.wait()
    with task.replica.site.stopped():
        with primary.site.stopped():
            disk.restore(snapshot)
        for offset in (MIB, 2 * MIB, 3 * MIB):
            primary.write(offset, PIECE)
    status = until(lambda: (now := task.status())["state"] in ("blocked", "in-sync") and now,
                   "the replica's answer")
    assert status["state"] == "blocked" and "restored from a backup" in status["reason"]
    assert volumes.read_at(task.replica.path, 0, PIECE) == content


@contextlib.contextmanager
def filled(disk):
    filler = disk.path / "filler"
    with pytest.raises(OSError, match="No space"), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(BLOCK))
    yield
    filler.unlink()


def until_blamed(status, cause):
    until(lambda: cause in (status()["reason"] or ""), f"status to say: {cause}")


@pytest.mark.root
def test_a_replica_with_a_full_disk_is_out_until_there_is_room(lab):
    disk = lab.tmpfs("small", 16 * MIB)
    task = volumes.mirrored(lab, "--min-copies", 1, replica_path=disk.path / "image")
    with filled(disk):
        content = task.primary.write(0, MIB)
        until_blamed(task.status, "No space left")
        until_blamed(task.replica.status, "No space left")
        task.primary.until(copies_in_sync=1)
        task.site.spate("status", "--check", code=1)
    task.until(state="in-sync")
    task.sync()
    assert task.primary.read(0, MIB) == content


@pytest.mark.root
def test_a_primary_with_a_full_disk_fails_the_write_and_comes_back(lab):
    disk = lab.tmpfs("small", 16 * MIB)
    task = volumes.mirrored(lab, primary_path=disk.path / "image")
    content = task.primary.write(0, BLOCK)
    with task.primary.client() as client, filled(disk):
        with pytest.raises(nbd.Error) as failure:
            client.write(MIB, BLOCK)
        assert failure.value.errnum == errno.ENOSPC
        until_blamed(task.primary.status, "No space left")
    task.primary.write(2 * MIB, BLOCK)
    task.sync()
    assert task.primary.read(0, BLOCK) == content


@pytest.mark.root
def test_a_write_that_never_reached_a_replicas_disk_is_made_again(lab):
    disk = lab.thin_ext4("disk")
    task = volumes.mirrored(lab, "--min-copies", 1, replica_path=disk.path / "image")
    old = task.primary.write(0, BLOCK)
    task.sync()
    with disk.failing_to_overwrite(old):
        new = task.primary.write(0, BLOCK)
    task.until(state="in-sync")
    task.sync()
    assert disk.has(new)


@pytest.mark.root
def test_a_disk_error_takes_a_replica_out_and_the_other_goes_on(lab):
    disk = lab.ext4("failing")
    task = volumes.mirrored(lab, replica_path=disk.path / "image")
    other = volumes.replicate(task.primary, Volume(task.site, name="disk-copy"))
    other.wait()
    disk.fail()
    task.primary.write(0, MIB)
    until_blamed(task.status, "Input/output error")
    until_blamed(task.replica.status, "Input/output error")
    task.primary.until(copies_in_sync=2)
    other.sync()
    with task.replica.site.stopped():
        disk.unmount()
        disk.mount()
    task.until(state="in-sync")
    task.sync()


@pytest.mark.root
def test_a_disk_error_on_the_primary_is_told_and_the_replica_can_take_over(lab):
    disk = lab.ext4("failing")
    task = volumes.mirrored(lab, primary_path=disk.path / "image")
    content = task.primary.write(0, MIB)
    with task.primary.client() as client:
        disk.fail()
        with pytest.raises(nbd.Error) as failure:
            client.write(MIB, PIECE, fua=True)
    assert failure.value.errnum == errno.EIO
    until_blamed(task.primary.status, "Input/output error")
    assert not task.primary.status().get("served")
    task.replica.promote("--force")
    assert task.replica.read(0, MIB) == content
