"""A store's fault is named in status, holds up nothing else, and heals when its cause goes."""

import os

import pytest

from support import trees
from support.monitoring import fetch, until_values, watched
from support.replication import Replication
from support.system import KIB, MIB, run, unprivileged_uid, until


def assert_named(pair, key, cause):
    assert key in pair.wait(code=1).stderr
    assert cause in until(lambda: pair.parked().get(key), f"status to name {key}").lower()
    assert pair.until_state("blocked")["reason"]


@pytest.mark.root
def test_a_file_that_does_not_fit(lab):
    pair = lab.pair(replica=lab.tmpfs("disk", "16m").path / "replica")
    pair.feed = "none"
    ballast = lab.path / "disk" / "ballast"
    old = trees.write(pair.source / "grown", MIB)
    pair.copy()

    trees.write(ballast, 12 * MIB)
    trees.write(pair.source / "grown", 8 * MIB)
    trees.write(pair.source / "small", 100)
    assert_named(pair, "grown", "full")
    pair.until_arrived("small")
    assert (pair.replica / "grown").read_bytes() == old

    ballast.unlink()
    pair.catch_up()
    pair.until_no_litter()


@pytest.mark.root
def test_the_disk_fills_during_a_transfer(lab):
    pair = lab.cabled_pair(replica=lab.tmpfs("disk", "48m").path / "replica")
    pair.feed = "none"
    ballast = lab.path / "disk" / "ballast"
    trees.write_many(pair.source, 600, 16 * KIB)
    pair.copy()
    old = trees.snapshot(pair.replica)

    trees.write_many(pair.source, 600, 20 * KIB)
    trees.write(pair.source / "large", 16 * MIB)
    with pair.far.stalled_after(2 * MIB) as until_stalled:
        waiting = pair.sender.spate_in_background("wait")
        until_stalled()
        trees.fill_up(ballast)
    waiting.finish(code=1)
    until(lambda: any("full" in reason for reason in pair.parked().values()), "the cause")
    new, found = trees.snapshot(pair.source), trees.snapshot(pair.replica)
    for key in trees.files(pair.source) & old.keys():
        assert found[key] in (old[key], new[key])

    ballast.unlink()
    pair.sync()
    pair.until_no_litter()


@pytest.fixture
def unprivileged(lab):
    """Root can read anything, so the sender is not root."""
    return lab.pair(lab.site("berlin", uid=unprivileged_uid()))


@pytest.mark.parametrize("size", [100, MIB])
def test_an_unreadable_file(unprivileged, size):
    pair = unprivileged
    trees.write_many(pair.source, 20, 100)
    trees.write(pair.source / "d0" / "locked", size)
    (pair.source / "d0" / "locked").chmod(0)
    pair.start()
    assert_named(pair, "d0/locked", "permission")
    pair.check(skip={"d0/locked"})
    assert not (pair.replica / "d0" / "locked").exists()

    pair.sender.restart()
    until(lambda: "d0/locked" in pair.parked(), "the key to be parked still")

    (pair.source / "d0" / "locked").chmod(0o644)
    pair.catch_up()
    assert pair.status()["parked"] == 0


def test_a_directory_that_cannot_be_listed(unprivileged):
    pair = unprivileged
    pair.feed = "none"
    kept = trees.write(pair.source / "locked" / "old", 100)
    pair.copy()

    trees.write(pair.source / "locked" / "new", 100)
    trees.write(pair.source / "open" / "new", 100)
    (pair.source / "locked").chmod(0o300)
    assert_named(pair, "locked", "permission")
    pair.until_arrived("open/new")
    assert (pair.replica / "locked" / "old").read_bytes() == kept

    (pair.source / "locked").chmod(0o755)
    pair.catch_up()


def store_at(pair, end):
    return (pair.sender, pair.name) if end == "source" else (pair.receiver, pair.replica_name)


def assert_missing(pair, end):
    site, store = store_at(pair, end)
    assert pair.wait(code=1).stderr
    site.until_store(store, "missing")
    assert site.store(store)["reason"]
    assert pair.until_state("blocked")["reason"]


def assert_heals(pair, end):
    site, store = store_at(pair, end)
    site.until_store(store, "ready")
    trees.write(pair.source / "afterwards", 100)
    pair.sync()


@pytest.mark.parametrize("end", ["source", "replica"])
def test_a_missing_root(lab, pair, end):
    other = Replication(pair.sender, pair.receiver, lab.directory("other"),
                        lab.directory("other-copy"), "other")
    trees.write(pair.source / "file", 100)
    pair.copy()
    other.copy()

    root = getattr(pair, end)
    with pair.paused():
        trees.write(pair.source / "file", 200)
        root.rename(lab.path / "away")
    assert_missing(pair, end)
    trees.write(other.source / "file", 100)
    other.sync()
    assert not root.exists()

    (lab.path / "away").rename(root)
    assert_heals(pair, end)


@pytest.mark.root
@pytest.mark.parametrize("end", ["source", "replica"])
def test_an_unmounted_disk_is_not_taken_for_an_empty_one(lab, end):
    disk = lab.ext4("disk")
    (disk.path / "lost+found").rmdir()
    pair = lab.pair(**{end: disk.path})
    trees.write_mixed(pair.source)
    pair.copy("--deletes")
    landed = trees.fingerprints(pair.replica)

    with pair.paused():
        trees.write(pair.source / "new", 100)
        disk.unmount()
    assert_missing(pair, end)
    store_at(pair, end)[0].restart()
    assert_missing(pair, end)
    assert os.listdir(disk.path) == []

    if end == "source":
        assert trees.fingerprints(pair.replica) == landed
    disk.mount()
    assert_heals(pair, end)


def test_a_root_replaced_by_another_directory_is_missing(lab, pair):
    kept = trees.write(pair.source / "file", 100)
    pair.copy("--deletes")
    pair.source.rename(lab.path / "away")
    trees.write(pair.source / "file", b"from another directory")
    assert_missing(pair, "source")
    assert (pair.replica / "file").read_bytes() == kept


@pytest.mark.parametrize("end", ["source", "replica"])
def test_reset_takes_a_replaced_root_as_new(lab, pair, end):
    trees.write_many(pair.source, 20, 100)
    pair.copy()
    root = getattr(pair, end)
    root.rename(lab.path / "away")
    if end == "source":
        run("cp", "-a", lab.path / "away", root)
    else:
        root.mkdir()
    trees.write(pair.source / "new", 100)
    assert_missing(pair, end)

    site, store = store_at(pair, end)
    site.spate("store", "reset", store)
    pair.catch_up()
    site.restart()
    assert_heals(pair, end)


@pytest.mark.root
def test_a_subtree_that_cannot_be_written_holds_back_only_itself(lab):
    pair = lab.pair(replica=lab.ext4("disk").path / "replica")
    locked = pair.source / "locked"
    trees.write(locked / "old", 100)
    trees.write(pair.source / "open" / "old", 100)
    pair.copy("--deletes")

    def assert_only_it_is_held_back():
        trees.write(pair.source / "open" / "new", 100)
        assert "locked" in pair.wait(code=1).stderr
        pair.until_arrived("open/new")
        parked = until(pair.parked, "status to name the keys")
        assert {key.split("/")[0] for key in parked} == {"locked"}
        assert os.listdir(pair.replica / "locked") == ["old"]

    run("chattr", "+i", pair.replica / "locked")
    trees.write(locked / "first" / "deep" / "small", 100)
    trees.write(locked / "first" / "large", MIB)
    (locked / "old").rename(locked / "first" / "moved")
    assert_only_it_is_held_back()

    pair.sender.restart()
    pair.receiver.restart()
    (locked / "first").rename(locked / "second")
    trees.write(locked / "first", b"where a directory was")
    assert_only_it_is_held_back()

    run("chattr", "-i", pair.replica / "locked")
    pair.catch_up()
    assert pair.status()["parked"] == 0


@pytest.mark.root
@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_a_full_disk_under_the_catalog_is_named_and_heals(lab, end):
    disk = lab.tmpfs("disk", "16m").path
    name = "berlin" if end == "sender" else "tokyo"
    site = watched(lab, lab.site(name, home=disk / "home", start=False))
    pair = lab.pair(**{end: site})
    trees.write_many(pair.source, 10, 100)
    pair.copy()

    trees.fill_up(disk / "ballast")
    trees.write_many(pair.source / "more", 500, 100)
    assert "No space left" in pair.wait(code=1).stderr
    until(lambda: "No space left" in (pair.status()["reason"] or ""), "status to name the cause")
    until(lambda: "cannot write the catalog" in (site.status()["stores"][0]["reason"] or ""),
          "a try to open it again")
    until(lambda: "the catalog has failed" in fetch(site.http_port, "/healthz").text, "ill health")
    until_values(site, "spate_healthy", [0])

    (disk / "ballast").unlink()
    pair.catch_up()
    assert fetch(site.http_port, "/healthz").status == 200


@pytest.mark.root
def test_a_seeded_file_that_never_reached_the_disk_is_sent(lab):
    disk = lab.thin_ext4("disk")
    pair = lab.pair(replica=disk.path / "replica")
    content = trees.write(pair.source / "file", 4 * KIB)
    old = trees.write(pair.replica / "file", 4 * KIB)
    run("sync", "--file-system", disk.path)
    pair.add_source()
    pair.add_replica()
    with disk.failing_to_overwrite(old):
        with (pair.replica / "file").open("r+b") as seed:
            seed.write(content)
        pair.add_task()
        pair.wait(code=None)
    pair.until_wait_succeeds("the file to land")
    assert disk.has(content)
