"""Volumes in the daemon: commands, changes of tasks while clients write, and what is refused."""

import json
import stat
import subprocess
import sys

import pytest

from support import trees, volumes, without_io_uring
from support.site import link
from support.system import MIB, run, until
from support.volumes import PIECE, SIZE, Task, Volume


def test_a_client_stays_connected_while_the_tasks_change(lab):
    task = volumes.mirrored(lab)
    spate = task.site.spate
    with task.primary.client() as client:
        task.pause()
        write = client.begin_write(0, b"waits for the paused replica")
        task.primary.until(writes_wait=True)
        spate("task", "set", task.name, "--min-copies", 1)
        client.finish(write)
        task.resume()
        spate("task", "remove", task.name)
        client.write(MIB, PIECE)
        task.add("--async")
        spate("store", "set", "disk", "--size", f"{2 * SIZE}B")
        client.write(2 * MIB, PIECE)
        task.sync()
        assert task.status()["mode"] == "async"
    assert volumes.size_of(task.replica.path) == 2 * SIZE


def test_a_primary_that_is_no_longer_accepted_is_cut_off(lab):
    task = volumes.mirrored(lab, "--async")
    task.replica.site.spate("store", "set", "disk", "--accept", "tokyo")
    assert "--accept berlin" in task.until(state="blocked")["reason"]
    task.primary.write(0, PIECE)
    assert "--accept berlin" in task.wait(code=1).stderr
    assert volumes.read_at(task.replica.path, 0, PIECE) == bytes(PIECE)
    task.replica.site.spate("store", "set", "disk", "--accept", "berlin")
    task.sync()


def test_volumes_and_directories_refuse_each_other(lab):
    berlin, tokyo = lab.site("berlin"), lab.site("tokyo")
    link(berlin, tokyo)
    Volume(tokyo).add_replica(Volume(berlin).add_primary())
    berlin.spate("store", "add", "tree", lab.directory("source"))
    tokyo.spate("store", "add", "tree", lab.directory("replica"), "--accept", "berlin")
    berlin.spate("task", "add", "one", "disk", "tokyo:tree")
    berlin.spate("task", "add", "other", "tree", "tokyo:disk")
    assert "tree at tokyo is a directory" in berlin.wait("one", code=1).stderr
    assert "disk at tokyo is a volume" in berlin.wait("other", code=1).stderr
    assert "is a directory" in berlin.spate("verify", "one", code=1).stderr


def crash_before_the_configuration_is_saved(volume, command):
    configuration = volume.site.home / "config.json"
    before = configuration.read_bytes()
    command()
    volume.site.kill()
    configuration.write_bytes(before)
    volume.site.start()
    status = volume.until(state="blocked")
    assert not status["served"]
    return status["reason"]


def test_the_same_command_finishes_a_change_of_role_that_was_cut_short(lab):
    task = volumes.mirrored(lab)
    old, new = task.primary, task.replica
    content = old.write(0, PIECE)
    back = task.reversed().add()
    assert "dormant" in back.until(state="paused")["reason"]
    new.site.wait()

    def demote():
        old.demote("--accept", "tokyo")

    assert "demote" in crash_before_the_configuration_is_saved(old, demote)
    demote()
    assert "promote" in crash_before_the_configuration_is_saved(new, new.promote)
    new.promote()
    with volumes.Client(new.uri) as client:
        assert client.read(0, PIECE) == content
        client.write(PIECE, PIECE)
    back.sync()


def test_a_demotion_goes_on_when_its_client_leaves(lab):
    task = volumes.mirrored(lab)
    with task.replica.site.frozen():
        demotion = task.site.spate_in_background("demote", "disk", "--accept", "tokyo")
        task.primary.until(served=False)
        demotion.abandon()
    task.primary.until(role="replica", state="ready")
    task.replica.promote()


@pytest.mark.root
def test_a_hung_disk_holds_up_no_other_store(lab):
    disk = lab.ext4("disk")
    site = lab.site("berlin")
    hung = Volume(site, disk.path / "hung.raw", name="hung").add_primary()
    other = Volume(site).add_primary()
    with hung.client() as client:
        client.write(0, PIECE)
        run("fsfreeze", "--freeze", disk.path)
        try:
            write = client.begin_write(PIECE, b"held up")
            assert "does not answer" in hung.until(state="blocked")["reason"]
            other.write(0, PIECE)
        finally:
            run("fsfreeze", "--unfreeze", disk.path)
        client.finish(write)
    hung.until(state="ready")


@pytest.mark.root
def test_a_volume_is_served_while_the_catalog_has_failed(lab):
    disk = lab.tmpfs("disk", "16m").path
    site = lab.site("berlin", home=disk / "home")
    volume = Volume(site, lab.directory("images") / "disk.raw").add_primary()
    tree = lab.directory("source")
    site.spate("store", "add", "tree", tree)
    with volume.client() as client:
        trees.fill_up(disk / "ballast")
        trees.write_many(tree, 500, 100)
        site.until_store("tree", "missing")
        client.write(0, PIECE, fua=True)
        (disk / "ballast").unlink()
        site.until_store("tree", "ready")
        client.write(0, PIECE, fua=True)


def test_a_missing_image_is_told_of_and_taken_up_again(lab):
    task = volumes.mirrored(lab)
    image, site = task.replica.path, task.replica.site
    away = image.with_name("away")
    with site.stopped():
        image.rename(away)
    assert str(image) in task.replica.until(state="missing")["reason"]
    assert str(image) in task.wait(code=1).stderr
    assert str(image) in task.replica.promote("--force", code=1).stderr
    site.spate("status", "--check", code=1)
    away.rename(image)
    task.replica.until(state="ready")
    task.sync()


def test_a_report_covers_the_volume_however_many_ranges_differ(lab):
    size = 16 * MIB
    primary = Volume(lab.site("berlin")).add_primary(size)
    task = Task(primary, Volume(primary.site, name="copy").add_replica(primary)).add()
    task.wait()
    damaged = range(PIECE, size, 2 * PIECE)
    with task.replica.path.open("r+b") as image:
        for offset in damaged:
            image.seek(offset)
            image.write(b"damage")
    report = lab.directory("reports") / "report"
    primary.site.spate("verify", task.name, "--report", report, code=1)
    rows = [json.loads(line) for line in report.read_text().splitlines()]
    assert [(row["key"], row["state"]) for row in rows] == \
        [(f"{offset}+{PIECE}", "different" if offset in damaged else "equal")
         for offset in range(0, size, PIECE)]


def test_events_tell_of_a_replica_that_goes_out(lab):
    task = volumes.mirrored(lab, "--min-copies", 1)
    with task.site.events() as events:
        def is_told():
            with task.paused():
                task.primary.write(0, PIECE)
            task.wait()
            return events(event="volume", store="disk")

        assert any(task.target in event["reason"] for event in until(is_told, "an event"))


def test_the_socket_may_lie_outside_the_home(lab):
    socket = lab.directory("run") / "disks.sock"
    volume = Volume(lab.site("berlin", options=["--nbd", socket]))
    volume.socket = socket
    volume.add_primary().write(0, PIECE)
    assert volume.site.status()["nbd"] == str(socket)
    assert stat.S_IMODE(socket.stat().st_mode) == 0o660
    volume.site.stop()
    assert not socket.exists()


def test_only_volumes_need_io_uring(lab, monkeypatch):
    site = lab.site("berlin", start=False)
    command = [sys.executable, without_io_uring.__file__, *site.command_line()]
    monkeypatch.setattr(site, "command_line", lambda: command)
    site.start()
    site.spate("store", "add", "tree", lab.directory("source"))
    site.until_store("tree", "ready")
    volume = Volume(site)
    volume.add("--size", "1M")
    assert "io_uring" in volume.until(state="missing", role="failed")["reason"]
    assert "io_uring" in volume.demote("--accept", "berlin", code=1).stderr


@pytest.mark.parametrize("command", ["wait", "verify"])
def test_a_command_that_is_held_up_ends_with_its_task(lab, command):
    task = volumes.mirrored(lab, "--async")
    with task.replica.site.frozen():
        task.primary.write(0, PIECE)
        running = task.site.spate_in_background(command, task.name)
        with pytest.raises(subprocess.TimeoutExpired):
            running.process.wait(0.3)
        task.site.spate("task", "remove", task.name)
        running.finish(code=1)
