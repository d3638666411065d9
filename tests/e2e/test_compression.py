"""`--compress`. When `auto` turns on and off is tested in tests/unit/compression/."""

import json
import os
import random

import pytest

from support import trees
from support.control import assert_one_line, exchange, request
from support.replication import Replication
from support.site import link, memory_allowance
from support.system import KIB, MIB, until

WORDS = "the of link site key store target source offer piece chunk window credit".split()


def text(size, seed=0):
    """Shrinks to about a quarter."""
    block = " ".join(random.Random(seed).choices(WORDS, k=min(size, MIB) // 3 + 1)).encode()
    return (block * (size // len(block) + 1))[:size]


def until_compressing(pair, expected=True):
    until(lambda: pair.status()["compressing"] == expected, f"compressing to be {expected}")


def test_text_shrinks_whatever_the_size_and_random_data_does_not_grow(pair):
    sizes = [0, 1, 300, 16 * KIB, 64 * KIB, 64 * KIB + 1, 256 * KIB, 256 * KIB + 1, 5 * MIB + 17]
    for size in sizes:
        trees.write(pair.source / str(size), text(size))
    with open(pair.source / "sparse", "wb") as sparse:
        for offset in (MIB, 9 * MIB):
            os.pwrite(sparse.fileno(), text(100 * KIB), offset)
    pair.copy("--compress", "on")
    assert pair.sent_bytes() < sum(sizes) / 2 < pair.status()["saved_bytes"]
    assert "MiB saved" in pair.sender.spate("status").stdout

    saved = pair.status()["saved_bytes"]
    assert pair.cost_of_sync(lambda: trees.write(pair.source / "random", 4 * MIB)) > 4 * MIB
    assert 0 <= pair.status()["saved_bytes"] - saved < KIB
    mixed = b"".join(os.urandom(MIB) + text(MIB) for _ in range(4))
    trees.write(pair.source / "mixed", mixed)
    pair.sync()
    assert pair.status()["saved_bytes"] - saved > 2 * MIB


@pytest.mark.parametrize("size", [0, 2000], ids=["names", "small-files"])
def test_offers_shrink(pair, size):
    name = "a-name-that-is-much-like-the-next-one-" * 4
    for number in range(500):
        trees.write(pair.source / f"{name}{number}", text(size, number))
    pair.add_source()
    pair.add_replica()
    pair.add_task("--compress", "on")
    pair.sync()
    assert pair.status()["saved_bytes"] > 500 * (len(name) + size) / 2


def test_a_message_refers_to_those_before_it(pair):
    """Alone, each shrinks by half at most."""
    block = os.urandom(200 * KIB).hex().encode()
    trees.write(pair.source / "large", block * 100)
    pair.start("--compress", "on", "--limit", "8Mbit")
    until(lambda: pair.status()["saved_bytes"] > 2 * pair.sent_bytes() + MIB, "a gain")
    trees.write(pair.source / "large", block[::-1] * 20)
    pair.sender.spate("task", "set", "data", "--no-limit")
    pair.sync()
    assert pair.replica_status()["refused"]["message"] == 0


def test_auto_compresses_under_a_limit_and_the_choice_changes_within_one_transfer(pair):
    trees.write(pair.source / "large", text(48 * MIB))
    pair.start("--limit", "8Mbit", "--compress", "off")
    until(lambda: pair.sent_bytes() > 500 * KIB, "some progress")
    assert (pair.status()["compressing"], pair.status()["saved_bytes"]) == (False, 0)

    pair.sender.spate("task", "set", "data", "--compress", "auto")
    until_compressing(pair)
    pair.sender.spate("task", "set", "data", "--compress", "off")
    until_compressing(pair, False)
    saved = pair.status()["saved_bytes"]
    pair.sender.spate("task", "set", "data", "--no-limit")
    pair.sync()
    assert pair.status()["saved_bytes"] == saved
    assert pair.source_status()["read_bytes"] == 48 * MIB


@pytest.mark.root
def test_auto_compresses_on_a_slow_link(lab):
    pair = lab.cabled_pair()
    trees.write(pair.source / "large", text(32 * MIB))
    with pair.near.throttled("20mbit"):
        pair.start()
        until_compressing(pair)
    pair.sync()


def test_one_read_serves_targets_that_compress_and_one_on_the_site_that_does_not(lab, pair):
    sender = pair.sender
    other = lab.site("lima")
    link(sender, other)
    pairs = [pair, *(Replication(sender, site, pair.source, lab.directory(f"at-{site.name}"))
                     for site in (other, sender))]
    trees.write(pair.source / "large", text(8 * MIB))
    pair.add_source()
    for each in pairs:
        each.add_replica()
    sender.spate("task", "add", "data", "data", *(each.target for each in pairs),
                 "--compress", "on")
    for each in pairs:
        each.sync()
    saved = [each.status()["saved_bytes"] for each in pairs]
    assert min(saved[:2]) > 4 * MIB and saved[2] == 0


@pytest.mark.root
def test_what_inflates_a_thousandfold_waits_within_memory_for_a_disk_that_hangs(lab):
    small = {"options": ["--memory", "32M"]}
    view = lab.fuse("view", lab.directory("backing"))
    pair = lab.pair(lab.site("berlin", **small), lab.site("tokyo", **small), replica=view.path)
    trees.write(pair.source / "large", b"x" * (128 * MIB))
    at_rest = {site: site.peak_memory() for site in (pair.sender, pair.receiver)}
    pair.start("--compress", "on", "--limit", "100kbit")
    until(lambda: pair.status()["saved_bytes"] > MIB, "content to be asked for")
    with view.hanging():
        pair.sender.spate("task", "set", "data", "--no-limit")
        until(lambda: pair.status()["saved_bytes"] > 120 * MIB, "all to be sent")
    pair.sync(ignore=["mtime"])
    for site, memory in at_rest.items():
        assert site.peak_memory() - memory < 32 * MIB + memory_allowance()


def test_the_choice_is_listed_kept_and_checked(lab, site):
    site.spate("store", "add", "src", lab.directory("src"))
    site.spate("peer", "add", "tokyo", lab.site("tokyo").key())
    site.spate("task", "add", "dr", "src", "tokyo:copy", "--compress", "off")
    site.restart()
    assert "compress: off" in site.spate("task", "list").stdout
    assert_one_line(site.spate("task", "set", "dr", "--compress", "yes", code=2), "on, off")
    (answer,) = exchange(site, request("task.set", name="dr", compress=True))
    assert "auto, on or off" in answer["error"]["message"]
    changed = site.spate("--json", "task", "set", "dr", "--compress", "auto")
    assert json.loads(changed.stdout)["compress"] == "auto"
    assert "compress" not in site.spate("task", "list").stdout
