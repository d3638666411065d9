"""--prefix, --include and --exclude."""

import os

import pytest

from support import trees
from support.system import MIB

KEYS = {"top.txt", "top.tmp", "docs/a.txt", "docs/b.tmp", "docs/deep/c.txt", "docs/cache/d.txt",
        "media/e.jpg", "media/cache/f.jpg"}


@pytest.fixture
def stocked(pair):
    for key in KEYS:
        trees.write(pair.source / key, 100)
    return pair


def assert_holds(pair, keys):
    pair.wait()
    assert trees.files(pair.replica) == keys
    pair.check(skip=trees.snapshot(pair.source).keys() - trees.snapshot(pair.replica).keys())
    assert pair.until_state("in-sync")["pending_keys"] == 0


@pytest.mark.parametrize("options, keys", [
    ("--prefix docs/deep", {"docs/deep/c.txt"}),
    ("--prefix media/", {"media/e.jpg", "media/cache/f.jpg"}),
    ("--include *.jpg --include top.txt", {"media/e.jpg", "media/cache/f.jpg", "top.txt"}),
    ("--exclude *.tmp --exclude cache",
     {"top.txt", "docs/a.txt", "docs/deep/c.txt", "media/e.jpg"}),
    ("--prefix docs --include *.txt --exclude cache", {"docs/a.txt", "docs/deep/c.txt"}),
    ("--include nothing", set()),
], ids=lambda value: value if isinstance(value, str) else "")
def test_only_what_passes_arrives(stocked, options, keys):
    stocked.start(*options.split())
    assert_holds(stocked, keys)


def test_patterns_from_a_file_outlive_the_file_and_a_restart(lab, stocked):
    trees.write(lab.path / "patterns", b"*.tmp\n*.jpg\n")
    stocked.start("--exclude", f"@{lab.path}/patterns")
    (lab.path / "patterns").unlink()
    stocked.sender.restart()
    assert_holds(stocked, {key for key in KEYS if key.endswith(".txt")})


def test_a_wider_filter_brings_the_old_keys_that_it_now_passes(stocked):
    trees.write(stocked.source / "media" / "e.jpg", 8 * MIB)
    stocked.start("--prefix", "media")
    assert_holds(stocked, {"media/e.jpg", "media/cache/f.jpg"})

    before = stocked.sent_bytes()
    stocked.sender.spate("task", "set", stocked.name, "--no-prefix")
    assert_holds(stocked, KEYS)
    assert stocked.sent_bytes() - before < MIB


def test_changes_missed_under_a_narrower_filter_arrive_later(stocked):
    stocked.copy()
    old = (stocked.replica / "top.txt").read_bytes()
    stocked.sender.spate("task", "set", stocked.name, "--prefix", "docs")
    for size in (200, 300):
        trees.write(stocked.source / "top.txt", size)
        trees.write(stocked.source / "docs" / "a.txt", size)
        stocked.sync(skip={"top.txt"})
    assert (stocked.replica / "top.txt").read_bytes() == old

    stocked.sender.spate("task", "set", stocked.name, "--no-prefix")
    stocked.sync()


def test_a_file_arrives_though_its_other_names_are_excluded(pair):
    trees.write(pair.source / "b.txt", MIB)
    for name in ("a.tmp", "c.txt", "d.tmp"):
        os.link(pair.source / "b.txt", pair.source / name)
    pair.start("--exclude", "*.tmp")
    assert_holds(pair, {"b.txt", "c.txt"})
