"""Changes at the source that are easy to miss or to get wrong."""

import contextlib
import os
import shutil

import pytest

from support import trees
from support.system import MIB, repeating, until


@pytest.mark.parametrize("feed", ["auto", "none"])
@pytest.mark.parametrize("size", [100, MIB])
def test_other_content_of_equal_size_and_time_arrives(pair, size, feed):
    pair.feed = feed
    file = pair.source / "file"

    def replace():
        trees.write(file, size)
        os.utime(file, ns=(1000, 1000))

    replace()
    pair.copy()
    replace()
    pair.sync()

    pair.sender.stop()
    replace()
    pair.sender.start()
    pair.catch_up()


@pytest.mark.parametrize("feed", ["auto", "inotify", "none"])
def test_a_change_right_after_each_wait_is_seen(pair, feed):
    pair.feed = feed
    pair.start()
    for number in range(25):
        trees.write(pair.source / "file", b"%04d" % number)
        pair.wait()
        assert (pair.replica / "file").read_bytes() == b"%04d" % number
    pair.check()


def test_a_file_becomes_a_directory_and_a_file_again(pair):
    thing = pair.source / "thing"
    trees.write(thing, b"first a file")
    pair.copy()

    thing.unlink()
    trees.write(thing / "sub" / "child", b"then a child")
    trees.write(pair.source / "bystander", 10)
    pair.sync(conflicts=1)
    assert trees.kept_aside(pair.replica) == [b"first a file"]

    shutil.rmtree(thing)
    trees.write(thing, b"a file again")
    trees.write(pair.source / "bystander", 20)
    pair.sync(conflicts=2)
    assert trees.kept_aside(pair.replica) == [b"first a file", b"then a child"]
    assert [entry["key"] for entry in pair.replica_status()["recent_conflicts"]] == ["thing"] * 2

    thing.unlink()
    trees.write(thing / "sub" / "child", b"then a child")
    pair.sync(conflicts=3)


def test_deletes_do_not_travel(pair):
    kept = trees.write(pair.source / "directory" / "file", 100)
    trees.write(pair.source / "reborn", 100)
    pair.copy()

    shutil.rmtree(pair.source / "directory")
    (pair.source / "reborn").unlink()
    pair.sync(extras=True)
    assert (pair.replica / "directory" / "file").read_bytes() == kept
    assert (pair.replica / "reborn").exists()

    trees.write(pair.source / "reborn", 200)
    pair.sync(extras=True)


def test_a_file_deleted_before_it_was_sent_holds_nothing_up(pair):
    pair.copy()
    pair.receiver.stop()
    trees.write(pair.source / "fleeting", MIB)
    until(lambda: pair.source_status()["bytes"] == MIB, "the file to be seen")
    (pair.source / "fleeting").unlink()
    pair.receiver.start()
    pair.sync()


def test_the_source_is_never_written_to(pair):
    trees.write_mixed(pair.source)
    before = trees.fingerprints(pair.source)
    pair.copy()
    pair.sender.restart()
    pair.sync()
    pair.sender.spate("task", "remove", pair.name)
    pair.sender.spate("store", "remove", pair.name)
    assert trees.fingerprints(pair.source) == before
    assert not (pair.source / ".spate").exists()


def counters(file):
    """The numbers in a file's first and last eight bytes."""
    size = os.fstat(file.fileno()).st_size
    return [int.from_bytes(os.pread(file.fileno(), 8, offset), "big") for offset in (0, size - 8)]


@pytest.mark.root
def test_a_read_that_overlapped_a_write_is_not_published(lab):
    pair = lab.cabled_pair()
    size = 96 * MIB
    trees.write(pair.source / "busy", bytes(size))
    trees.write(pair.source / "quiet", MIB)

    def count_up():
        with open(pair.source / "busy", "r+b") as file:
            number = (counters(file)[0] + 1).to_bytes(8, "big")
            for offset in (0, size - 8):
                os.pwrite(file.fileno(), number, offset)

    def look():
        with contextlib.suppress(FileNotFoundError), open(pair.replica / "busy", "rb") as file:
            first, last = counters(file)
            assert first - last in (0, 1), "the source never held this"

    # So slow that no read of the whole file fits between two writes.
    with repeating(look):
        with pair.near.throttled("100mbit"), repeating(count_up):
            pair.start()
            assert "busy" in pair.wait(code=1).stderr
            assert "chang" in until(lambda: pair.parked().get("busy"), "status to name the file")
            pair.until_arrived("quiet")
        pair.sync()
    pair.until_no_litter()
