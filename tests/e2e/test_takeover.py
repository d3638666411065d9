"""A new appliance takes over from a dead one, by the runbook of docs/runbooks.md."""

import shutil

import pytest

from support import buckets, trees, volumes
from support.runbooks import read_runbooks, type_line
from support.system import KIB, MIB

SAVE = read_runbooks("operations.md")["Backing up a site"][0]
INSTALL, APPLY, CATCH_UP, TIDY = read_runbooks("runbooks.md")["Replacing an appliance"]
CHATTER = 128 * KIB  # names, hashes and answers


def follow(lab, site, step):
    """The page speaks of berlin, and `site` is whichever one is replaced."""
    (lab.path / "work").mkdir(exist_ok=True)
    for _, line in step:
        type_line(site, lab.path / "work", line,
                  {"/mnt/safe": lab.path / "work", "/var/lib/spate": site.home})


def replace(lab, old, meanwhile=lambda: None):
    """Returns the new site, which has the old one's address."""
    follow(lab, old, SAVE)
    old.kill()
    shutil.rmtree(old.home)
    meanwhile()
    new = lab.site(old.name, start=False)
    new.port = old.port
    follow(lab, new, INSTALL)
    new.start()
    follow(lab, new, APPLY)
    return new


def inodes(root):
    """A file with several names is copied anew, within the replica."""
    found = {key: (root / key).stat() for key in trees.files(root)}
    return {key: status.st_ino for key, status in found.items() if status.st_nlink == 1}


@pytest.fixture
def copied(pair):
    trees.write_mixed(pair.source)
    trees.write_many(pair.source / "small", 100, 30 * KIB)
    trees.write_many(pair.source / "middling", 10, 62 * KIB)
    (pair.source / "large-link").hardlink_to(pair.source / "sizes" / str(MIB))
    pair.name = "dr"
    pair.copy("--deletes")
    return pair


def test_a_new_source_resends_nothing(lab, copied):
    files = inodes(copied.replica)
    stale = [(copied.source / key).read_bytes() for key in ("small/d0/f3", "sizes/1")]

    def users_go_on():
        trees.write(copied.source / "small/d0/f3", 100)
        trees.write(copied.source / "new", 100)
        (copied.source / "sizes/1").unlink()

    copied.sender = replace(lab, copied.sender, users_go_on)
    follow(lab, copied.sender, CATCH_UP)
    assert copied.sent_bytes() < CHATTER
    assert {key for key, _ in inodes(copied.replica).items() - files.items()} == {
        "small/d0/f3", "new"}

    follow(lab, copied.sender, TIDY)
    trees.write(copied.source / "small/d0/f4", 100)
    (copied.source / "small/d0/f5").unlink()
    copied.sync(conflicts=2)
    assert trees.kept_aside(copied.replica) == sorted(stale)


def test_a_new_replica_is_resent_nothing(lab, copied):
    trees.write_many(copied.source / "live", 20, 30 * KIB)
    copied.sync()
    files = inodes(copied.replica)
    before = copied.sent_bytes()

    copied.receiver = replace(lab, copied.receiver, lambda: trees.write(copied.source / "new", 9))
    copied.sync()
    assert copied.sent_bytes() - before < CHATTER
    assert {key for key, _ in inodes(copied.replica).items() - files.items()} == {"new"}

    trees.write(copied.source / "small/d0/f4", 100)
    (copied.source / "small/d0/f5").unlink()
    copied.sync()


def test_two_way_sites_resend_nothing(lab, pair):
    trees.write_many(pair.source, 100, 30 * KIB)
    pair.add_source("--accept", "tokyo", "--writable")
    pair.add_replica("--writable")
    pair.add_task("--deletes")
    pair.receiver.spate("task", "add", "back", "data-copy", "berlin:data", "--deletes")
    pair.wait()
    pair.receiver.wait()
    before = pair.sent_bytes()

    tokyo = replace(lab, pair.receiver, lambda: trees.write(pair.source / "d0/f1", b"later"))
    for site in (pair.sender, tokyo):
        site.wait()
    assert pair.sent_bytes() - before + tokyo.peer("berlin")["sent_bytes"] < CHATTER
    assert (pair.source / "d0/f1").read_bytes() == b"later"
    trees.assert_same(pair.source, pair.replica, ignore=["directory mtime"])


@pytest.mark.once
@pytest.mark.parametrize("dead", ["berlin", "tokyo"])
def test_buckets_resend_nothing(lab, pair, minio, dead):
    source, replica = minio.bucket(lab), minio.bucket(lab)
    for number, size in enumerate([MIB, *[30 * KIB] * 20]):
        source.put(f"key{number}", size)
    pair.sender.spate("store", "add", "data", *source.arguments())
    pair.receiver.spate("store", "add", "data-copy", *replica.arguments(), "--accept", "berlin")
    pair.add_task()
    pair.wait()

    before = 0
    if dead == "berlin":
        pair.sender = replace(lab, pair.sender)
    else:
        before = pair.sent_bytes()
        pair.receiver = replace(lab, pair.receiver)
    pair.wait()
    assert pair.sent_bytes() - before < CHATTER
    buckets.assert_same(source, replica)
    assert pair.replica_status()["conflicts"] == 0


@pytest.mark.parametrize("dead", ["primary", "replica"])
def test_a_volume_resends_nothing(lab, dead):
    task = volumes.mirrored(lab)
    task.primary.write(0, 4 * MIB)
    task.sync()
    old = getattr(task, dead)
    before = task.sent_bytes() if dead == "replica" else 0

    setattr(task, dead, volumes.Volume(replace(lab, old.site), old.path))
    task.site = task.primary.site
    task.sync()
    assert task.sent_bytes() - before < CHATTER
    task.primary.write(MIB, 4 * KIB)
    task.sync()
