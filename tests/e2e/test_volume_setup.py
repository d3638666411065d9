"""Adding, growing and resetting volumes, and what the operator is told."""

import json
import os
import re

import pytest

from support.control import assert_one_line
from support.site import BUILD, Command
from support.system import MIB
from support.terminal import on_a_terminal, read_until
from support.volumes import (SIZE, Task, Volume, allocated, assert_same, make_image, mirrored,
                             read_at, replicate, size_of, write_at)


def snapshot(site, folder):
    """All that a refused command must leave as it is."""
    return ((site.home / "config.json").read_bytes(), sorted(site.home.glob("*.spate")),
            {path: path.is_file() and (path.stat().st_size, path.stat().st_mtime_ns)
             for path in folder.rglob("*")})


def linked_device(lab, name, offset, content):
    link = lab.path / f"{name}-by-id"
    link.symlink_to(lab.block_device(name, SIZE))
    write_at(link, offset, content)
    return link


def test_a_refused_store_writes_and_creates_nothing(lab):
    site, images = lab.site("berlin"), lab.directory("images")
    site.spate("store", "add", "tree", lab.directory("images/tree"))
    site.spate("store", "add", "taken.spate", lab.directory("images/taken.spate"))
    make_image(images / "data", SIZE, (SIZE - 1, b"x"))
    os.mkfifo(images / "fifo")
    (images / "symbolic").symlink_to(Volume(site).add_primary().path)
    (images / "hard").hardlink_to(Volume(site).path)
    before = snapshot(site, images)

    for path, options, words in [
        ("new", "", "--size"),
        ("new", "--size 1000", "512"),
        ("new", "--size 257T", "at most"),
        ("new", "--size 1M --accept tokyo --writable", "one primary"),
        ("new", "--size 1M --accept tokyo --keep 1d", "not for volumes"),
        ("new", "--size 1M --overwrite", "is a primary"),
        ("new/", "--size 1M", "directory"),
        ("unmounted/new", "--size 1M", "unmounted"),
        ("data", "--size 4M", "--size"),
        ("data", "--size 16M --accept tokyo --overwrite", "--size"),
        ("data", "--accept tokyo", "--overwrite"),
        ("fifo", "", "block device"),
        ("symbolic", "", "store disk"),
        ("hard", "--accept tokyo --overwrite", "another name of store disk"),
        ("tree/new", "--size 1M", "overlaps store tree"),
        ("taken", "--size 1M", "overlaps store taken.spate"),
        (site.home / "new", "--size 1M", "inside the home"),
    ]:
        location = f"volume:{os.path.join(images, path)}"
        refusal = site.spate("store", "add", "new", location, *options.split(), code=1)
        assert_one_line(refusal, words)
    assert_one_line(site.spate("store", "add", "disk", f"volume:{images}/new", "--size", "1M",
                               code=1), "already a store")
    assert snapshot(site, images) == before
    assert not (site.home / "new").exists()

    for command in ["stat disk key", "conflicts disk", "store rescan disk",
                    "restore disk --at 1d --to out"]:
        assert_one_line(site.spate(*command.split(), code=1), "is a volume")
    assert_one_line(site.spate("store", "reset", "tree", "--overwrite", code=1), "is for volumes")


def test_sizes_and_paths_as_people_type_them(lab):
    site, images = lab.site("berlin"), lab.directory("images")
    sizes = {"1.5G": 1536 * MIB, "64m": 64 * MIB, "2 GiB": 2048 * MIB, "1GB": 10**9, "4608": 4608}
    for number, (typed, size) in enumerate(sizes.items()):
        Command(["env", "-C", images, BUILD / "spate", "--home", site.home, "store", "add",
                 f"v{number}", f"volume:./größe {number}", "--size", typed]).finish()
        volume = Volume(site, images / f"größe {number}", f"v{number}")
        assert volume.until_served()["size"] == size_of(volume.path) == size
        assert allocated(volume.path) < MIB
    assert re.search(rf"v0 +primary +- +volume:{images}/größe 0\n",
                     site.spate("store", "list").stdout)


def test_a_replica_of_another_size_is_left_untouched(lab):
    primary = Volume(lab.site("berlin")).add_primary()
    replica = Volume(primary.site, make_image(lab.path / "copy", 2 * SIZE, (0, MIB)), "copy")
    content = replica.path.read_bytes()
    replica.add("--accept", "berlin", "--overwrite")
    assert_one_line(Task(primary, replica).add().wait(code=1), str(SIZE), str(2 * SIZE))
    assert replica.path.read_bytes() == content


def test_overwrite_is_spent_by_the_first_copy(lab):
    site = lab.site("berlin")
    first, second, replica = (Volume(site, make_image(lab.path / name, SIZE, (at, MIB)), name)
                              for name, at in [("first", 0), ("second", MIB), ("copy", 2 * MIB)])
    first.add_primary()
    Task(first, replica.add_replica(first, "--overwrite")).add().sync()
    site.spate("task", "remove", "berlin")
    site.restart()

    task = Task(second.add_primary(), replica).add()
    task.wait(code=1)
    assert_one_line(site.spate("store", "reset", "copy", "--size", "4M", code=1), "--size")
    replica.until(state="ready")
    assert_same(first.path, replica.path)

    site.spate("store", "reset", "copy", "--overwrite")
    task.until(state="in-sync")
    task.sync()


def test_only_a_primary_grows_and_nothing_shrinks(lab):
    task = mirrored(lab)
    berlin, tokyo = task.primary.site, task.replica.site
    assert_one_line(berlin.spate("store", "set", "disk", "--size", "4M", code=1), "shrink")
    assert_one_line(berlin.spate("store", "set", "disk", "--size", 2 * SIZE + 1, code=1), "512")
    assert_one_line(tokyo.spate("store", "set", "disk", "--size", "16M", code=1), "is a replica")
    assert size_of(task.primary.path) == size_of(task.replica.path) == SIZE

    for _ in range(2):
        berlin.spate("store", "set", "disk", "--size", "16M")
        assert size_of(task.primary.path) == 16 * MIB
    with task.primary.client() as client:
        client.write(15 * MIB, MIB)
        assert_one_line(berlin.spate("store", "reset", "disk", code=1), "in use")
    task.sync()


@pytest.mark.root
def test_block_devices(lab):
    site = lab.site("berlin")
    primary = Volume(site, linked_device(lab, "one", MIB, MIB)).add_primary()
    replica = Volume(site, linked_device(lab, "other", SIZE - 1, b"x"), "copy")
    assert site.store("disk")["location"] == f"volume:{primary.path}"
    assert_one_line(Volume(site, primary.path.resolve(), "again").add(code=1), "another name")
    assert_one_line(replica.add("--accept", "berlin", code=1), "--overwrite")
    assert read_at(replica.path, SIZE - 1, 1) == b"x"

    task = Task(primary, replica.add_replica(primary, "--overwrite")).add()
    primary.write(0, MIB)
    task.sync()
    assert_one_line(site.spate("store", "set", "disk", "--size", "16M", code=1), "device")
    assert primary.until_served()["size"] == SIZE
    assert not list(lab.path.glob("*.spate"))


def test_the_operator_is_told_when_writes_wait(lab):
    site = lab.site("berlin")
    primary = Volume(site).add_primary()
    task = Task(primary, Volume(site, name="copy").add_replica(primary), "dr")
    told = site.spate("task", "add", "dr", "disk", "copy").stdout
    assert "until new targets catch up" in told and "`spate task set dr --min-copies 1`" in told
    primary.write(0, MIB)
    task.sync()
    write_at(task.replica.path, 4096, 4096)
    differing = site.spate("verify", "dr", code=1)
    assert "4096+4096" in differing.stdout and "has ranges that" in differing.stderr
    shown = site.spate("status", "--check").stdout
    assert re.search(r"disk +primary +ready +- +8\.0 MiB", shown), shown
    assert re.search(r"sync replica: epoch \d+, watermark [1-9]\d*, consistent", shown), shown
    assert str(primary.socket) in shown and "key" not in shown

    assert "--min-copies 1" in site.spate("task", "pause", "dr").stdout
    primary.until(writes_wait=True)
    amiss = site.spate("status", "--check", code=1)
    assert "writes wait: 1 of the 2 copies" in amiss.stdout
    assert "writes to volume disk wait" in amiss.stderr and "dr to copy is paused" in amiss.stderr

    site.spate("task", "set", "dr", "--min-copies", 2)
    assert site.spate("task", "set", "dr", "--async").stdout == ""
    assert "async" in site.spate("task", "list").stdout
    primary.until(writes_wait=False)
    assert "notice" in json.loads(site.spate("task", "set", "dr", "--sync", "--json").stdout)
    primary.until(writes_wait=True)


def test_the_progress_of_a_first_copy_is_shown(lab):
    primary = Volume(lab.site("berlin"), make_image(lab.path / "full", 4 * SIZE, (0, 4 * SIZE)))
    task = replicate(primary.add_primary(), Volume(lab.site("tokyo")), "--limit", "10Mbit")
    with on_a_terminal(primary.site, "wait") as (_, screen):
        read_until(screen, rb"\] +[1-9]\d?%  [\d.]+ [KM]iB / [\d.]+ MiB  [\d.]+ \w+/s\x1b")
    shown = primary.site.spate("status").stdout
    assert re.search(r"not consistent\n +recovery: \d+%, .* of 32\.0 MiB checked", shown), shown
    assert "not consistent" in task.replica.site.spate("status", "--check", code=1).stderr


def test_data_put_into_a_replica_before_its_first_copy_is_kept(lab):
    primary = Volume(lab.site("berlin")).add_primary()
    replica = Volume(primary.site, name="copy").add_replica(primary)
    with primary.site.stopped():
        content = write_at(replica.path, MIB, 4096)
    primary.site.restart()
    task = Task(primary, replica).add()
    assert_one_line(task.wait(code=1), "written to after it was added", "reset copy --overwrite")
    assert read_at(replica.path, MIB, 4096) == content

    primary.site.spate("store", "reset", "copy", "--overwrite")
    task.until(state="in-sync")
    task.sync()
