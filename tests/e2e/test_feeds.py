"""Changes travel by themselves, and scans find what no feed can see."""

import os
from pathlib import Path

import pytest

from support import trees
from support.system import MIB, repeating, unprivileged_uid, until

FEEDS = [pytest.param("fanotify", marks=pytest.mark.root), "inotify"]


@pytest.fixture(params=FEEDS)
def followed(request, lab):
    """A pair in sync under that feed. With root the source is a tmpfs, which is quick to flood."""
    is_unprivileged = request.param == "unprivileged"
    pair = lab.pair(lab.site("berlin", uid=unprivileged_uid() if is_unprivileged else None),
                    source=lab.tmpfs("source", "256m").path if os.geteuid() == 0 else None)
    pair.feed = None if is_unprivileged else request.param
    trees.write(pair.source / "old" / "file", 100)
    pair.copy("--deletes")
    status = pair.source_status()
    assert (status["feed"], status["feed_reason"]) == (pair.feed or "inotify", None)
    return pair


@pytest.mark.parametrize("followed", [*FEEDS, "unprivileged"], indirect=True)
def test_each_kind_of_change_arrives_with_no_command_and_no_scan(followed):
    source = followed.source
    changes = [
        lambda: trees.write(source / "old" / "file", 200),
        lambda: trees.write(source / "new" / "deep" / "er" / "large", MIB),
        lambda: os.truncate(source / "old" / "file", 10),
        lambda: (source / "old" / "file").chmod(0o664),
        lambda: os.utime(source / "old", ns=(5, 5)),
        lambda: source.chmod(0o775),
        lambda: (source / "symlink").symlink_to("old"),
        lambda: os.link(source / "old" / "file", source / "link"),
        lambda: trees.write(source / "link", 300),
        lambda: (source / "new").rename(source / "old" / "moved"),
        lambda: trees.write(source / "old" / "moved" / "deep" / "later", 100),
        lambda: (source / "link").unlink(),
    ]
    scans = followed.scans()
    for change in changes:
        change()
        followed.catch_up()
    assert followed.scans() == scans
    assert followed.replica_status()["feed"] is None


def test_wait_is_a_barrier_on_the_feed(followed):
    scans = followed.scans()
    for number in range(10):
        trees.write_many(followed.source / f"new{number}" / "deep", 20, 100)
        followed.sync()
    assert followed.scans() == scans


def test_changes_lost_in_an_overflow_are_found(followed):
    room = int(Path(f"/proc/sys/fs/{followed.feed}/max_queued_events").read_text())
    assert followed.source_status()["overflows"] == 0
    with followed.sender.frozen():
        for number in range(room + 100):
            fleeting = f"{followed.source}/fleeting{number}"
            os.mknod(fleeting)
            os.unlink(fleeting)
        trees.write(followed.source / "old" / "file", 100)
        trees.write(followed.source / "unheard" / "file", 100)
    followed.sync()
    assert followed.source_status()["overflows"] > 0

    trees.write(followed.source / "unheard" / "later", 100)
    followed.catch_up()


def test_changes_made_while_stopped_are_found_and_the_feed_goes_on(followed):
    with followed.sender.stopped():
        (followed.source / "old" / "file").unlink()
        trees.write(followed.source / "unheard" / "file", 100)
    followed.catch_up()

    scans = followed.scans()
    trees.write(followed.source / "unheard" / "later", 100)
    followed.catch_up()
    assert followed.scans() == scans > 0


@pytest.mark.parametrize("size", [10, 4 * MIB])
def test_a_log_that_is_held_open_travels_as_it_grows(followed, size):
    log, copy = followed.source / "log", followed.replica / "log"

    def length_arrived():
        arrived = copy.read_bytes() if copy.exists() else b""
        assert log.read_bytes().startswith(arrived), "the source never held this"
        return len(arrived)

    with log.open("ab", buffering=0) as file:
        file.write(os.urandom(size))
        with repeating(lambda: file.write(os.urandom(4)), pause=0.0001):
            for _ in range(2):
                written = log.stat().st_size
                until(lambda: length_arrived() > written, "the log to travel by itself")
                written = log.stat().st_size
                followed.wait()
                assert length_arrived() >= written
        followed.sync()


def assert_wait_scans(pair, change):
    assert pair.source_status()["feed_reason"]
    scans = pair.scans()
    change()
    pair.sync()
    assert pair.scans() > scans


def test_without_a_feed_wait_scans(pair):
    pair.feed = "none"
    pair.copy()
    assert pair.source_status()["feed"] == "scan"
    assert_wait_scans(pair, lambda: trees.write(pair.source / "file", 100))


@pytest.mark.root
def test_a_fuse_source_falls_back_to_scans(lab):
    backing = lab.directory("backing")
    trees.write(backing / "old" / "file", 100)
    pair = lab.pair(source=lab.fuse("source", backing).path)
    pair.copy()
    assert "fuse" in pair.source_status()["feed_reason"].lower()
    assert_wait_scans(pair, lambda: trees.write(backing / "old" / "file", 200))


class FewWatches:
    """A user namespace, whose limit on inotify watches is its own."""

    @staticmethod
    def command(*words):
        return ["unshare", "--map-root-user", "sh", "-c",
                'echo 5 >/proc/sys/user/max_inotify_watches && exec "$@"', "sh", *words]


@pytest.mark.root
def test_past_the_watch_limit_scans_take_over(lab):
    pair = lab.pair(lab.site("berlin", namespace=FewWatches))
    pair.feed = "inotify"

    def write_everywhere():
        for number in range(20):
            trees.write(pair.source / f"d{number}" / "file", 100)

    write_everywhere()
    pair.copy()
    assert "watch" in pair.source_status()["feed_reason"]
    assert_wait_scans(pair, write_everywhere)


def test_scans_come_at_the_pace_that_was_set(pair):
    pair.feed = "none"
    pair.add_source("--scan", "1s")
    pair.add_replica()
    pair.add_task()
    pair.sync()
    for _ in range(2):
        trees.write(pair.source / "file", 100)
        pair.until_arrived("file")


def test_a_rescan_of_the_source_finds_changes(pair):
    pair.feed = "none"
    pair.copy()
    trees.write(pair.source / "directory" / "file", 100)
    pair.rescan()
    pair.catch_up()


def test_a_rescan_of_the_replica_mends_changes_made_by_hand(pair):
    for key in ("edited", "directory/removed"):
        trees.write(pair.source / key, 100)
    pair.copy()
    edit = trees.write(pair.replica / "edited", 100)
    (pair.replica / "directory" / "removed").unlink()
    pair.receiver.spate("store", "rescan", pair.replica_name)
    pair.catch_up(conflicts=1)
    assert trees.kept_aside(pair.replica) == [edit]
