"""What lands in a writable store is no change of its own, and so gets no version there."""

import os
import shutil
import signal
import sys

import pytest

from support import only_calls, trees
from support.control import exchange, request
from support.site import Command
from support.system import KIB, MIB, acting_as, run, unprivileged_uid, until
from support.topology import STORE

FEEDS = [pytest.param("fanotify", marks=pytest.mark.root), "inotify", "none"]


def assert_all_came_from(writer, other):
    keys = [key for key, _, _ in trees.walk(writer.root) if key]
    origin = writer.stat("witness")["origin"]
    answers = exchange(other.site, b"".join(request("stat", store=STORE, key=key) for key in keys))
    assert [answer["result"]["origin"] for answer in answers] == [origin] * len(keys)


def changes_of_every_kind(root):
    """Pauses after each batch."""
    trees.write(root / "tree/deep/large", MIB)
    trees.write(root / "tree/small", 100)
    trees.write(root / "doomed/file", 100)
    (root / "symlink").symlink_to("tree")
    os.link(root / "tree/small", root / "second-name")
    yield
    trees.write(root / "tree/small", 200)
    os.link(root / "tree/deep/large", root / "large-too")
    (root / "tree/deep").chmod(0o711)
    yield
    (root / "large-too").chmod(0o600)
    os.setxattr(root / "tree/small", "user.note", b"new")
    yield
    (root / "tree").rename(root / "renamed")
    yield
    (root / "second-name").rename(root / "renamed/second-name")
    (root / "large-too").unlink()
    shutil.rmtree(root / "doomed")
    yield
    trees.write(root / "doomed", 100)
    yield


def play(two_way, feed, **allowances):
    berlin, tokyo = two_way
    trees.write(berlin / "witness", 100)
    two_way.copy("--deletes", feed=feed, **allowances)
    changes = changes_of_every_kind(berlin.root)
    with tokyo.site.events() as events:
        until(lambda: tokyo.rescan() or events(event="scanned"), "the events to flow")
        for _ in changes:
            two_way.sync(**allowances)
        two_way.assert_silent(**allowances)
        until(lambda: events(event="received", key="doomed"), "the last event")
        assert events(event="changed") == []
    assert_all_came_from(berlin, tokyo)

    tokyo.site.restart()
    two_way.sync(**allowances)
    assert_all_came_from(berlin, tokyo)


@pytest.mark.parametrize("feed", FEEDS)
def test_no_kind_of_landing_echoes(two_way, feed):
    play(two_way, feed)


@pytest.fixture
def unequal(lab):
    """A two-way pair in which tokyo has no root."""
    return lab.topology("berlin tokyo berlin", writers="berlin tokyo",
                        sites={"tokyo": {"uid": unprivileged_uid()}})


@pytest.mark.root
def test_owners_that_a_site_cannot_set_do_not_travel_back(unequal):
    berlin, _ = unequal
    play(unequal, None, ignore=["owner"])
    assert {status.st_uid for _, _, status in trees.walk(berlin.root)} == {0}


@pytest.mark.root
def test_a_new_file_does_not_take_back_what_its_directory_had_to_drop(unequal):
    berlin, tokyo = unequal
    (berlin / "directory").mkdir(0o750)
    unequal.copy(ignore=["owner", "mode"])
    with acting_as(tokyo.site.uid):
        trees.write(tokyo / "directory/file", 100)
    unequal.sync(ignore=["owner", "mode"])
    status = (berlin / "directory").stat()
    assert (status.st_uid, oct(status.st_mode)) == (0, "0o40750")


@pytest.mark.root
@pytest.mark.parametrize("change", ["directory renamed", "file renamed", "written", "chmod"])
def test_a_change_leaves_alone_what_its_site_had_to_drop(unequal, change):
    berlin, tokyo = unequal
    key = "directory/file"
    trees.write(berlin / key, 100)
    os.chown(berlin / key, 4242, 4243)
    (berlin / key).chmod(0o640)
    unequal.copy(ignore=["owner", "mode"])
    if change == "directory renamed":
        (tokyo / "directory").rename(tokyo / "moved")
        key = "moved/file"
    elif change == "file renamed":
        (tokyo / key).rename(tokyo / "moved")
        key = "moved"
    elif change == "written":
        with open(tokyo / key, "ab") as file:
            file.write(b"more")
    else:
        (tokyo / key).chmod(0o400)
    unequal.sync(ignore=["owner", "mode"])
    status = (berlin / key).stat()
    assert (status.st_uid, status.st_gid) == (4242, 4243)
    assert oct(status.st_mode) == ("0o100400" if change == "chmod" else "0o100640")
    assert berlin.status()["dropped"] == {}


@pytest.mark.root
@pytest.mark.parametrize("is_new, fatal_call", [
    (True, "fchownat"), (True, "chmod=0o750"), (False, "fchownat"), (False, "setxattr")])
def test_a_directory_that_a_crash_left_half_changed_does_not_echo(two_way, is_new, fatal_call):
    berlin, tokyo = two_way
    folder = berlin / "folder"
    trees.write(berlin / "witness", 100)
    if not is_new:
        folder.mkdir(0o705)
    two_way.copy(feed="none")
    doomed = [sys.executable, only_calls.__file__, f"not {fatal_call}", *tokyo.site.command_line()]
    with tokyo.site.stopped():
        folder.mkdir(exist_ok=True)
        folder.chmod(0o750)
        os.chown(folder, 4242, 4243)
        run("setfacl", "-m", "u:1234:rx", folder)
        expected = trees.snapshot(berlin.root)
        berlin.rescan()
        Command(doomed, tokyo.site.environment).finish(-signal.SIGSYS)
        assert trees.snapshot(tokyo.root)["folder"] != expected["folder"]
    two_way.sync()
    assert trees.snapshot(berlin.root) == expected
    assert_all_came_from(berlin, tokyo)


@pytest.mark.parametrize("feed", FEEDS[1:])
def test_landings_that_a_kill_cut_short_do_not_echo(two_way, feed):
    berlin, tokyo = two_way
    trees.write(berlin / "witness", 100)
    two_way.copy("--deletes", feed=feed)
    for attempt in range(3):
        with two_way.apart():
            for number in range(60):
                trees.write(berlin / f"d{number % 3}/e{attempt}/f{number}", 4 * KIB)
            for number in range(10):
                trees.write(berlin / f"rewritten/f{number}", 100 * KIB)
            expected = trees.snapshot(berlin.root)
            berlin.rescan()
        sentinel = tokyo / f"d{attempt % 3}/e{attempt}"
        until(sentinel.exists, "landings to begin", longest_pause=0.001)
        tokyo.site.kill()
        tokyo.site.start()
        two_way.sync()
        assert trees.snapshot(berlin.root) == expected
    assert_all_came_from(berlin, tokyo)
