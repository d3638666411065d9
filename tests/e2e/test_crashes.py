"""kill -9 and power cuts."""

import random
import time

import pytest

from support import trees
from support.system import KIB, MIB, run, until


class History:
    """Writes files, and remembers every content that each has had."""

    def __init__(self, root, sizes):
        self._root = root
        self._sizes = sizes
        self._contents = {key: set() for key in sizes}

    def rewrite(self):
        for key, size in self._sizes.items():
            self._contents[key].add(hash(trees.write(self._root / key, size)))

    def assert_whole(self, replica):
        for key in trees.files(replica):
            assert key in self._contents, f"{key} is litter"
            assert hash((replica / key).read_bytes()) in self._contents[key], f"{key} is torn"


def mixed_history(root):
    sizes = {f"d{number % 7}/small{number}": 4 * KIB for number in range(400)}
    sizes.update({f"d{number}/large": 3 * MIB for number in range(4)})
    history = History(root, sizes)
    history.rewrite()
    return history


def run_until_part_way(pair, generator):
    """Lets a transfer of mixed_history() come to a point picked by chance, or to its end."""
    def received():
        return pair.receiver.peer(pair.sender.name)["received_bytes"]

    goal = received() + generator.choice([0, 1, 6, 13]) * MIB
    waiting = pair.sender.spate_in_background("wait")
    until(lambda: received() >= goal or not waiting.is_running(), "the transfer")
    time.sleep(generator.uniform(0, 0.04))
    return waiting


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_kill_at_any_moment(pair, end):
    generator = random.Random(end)
    site = getattr(pair, end)
    history = mixed_history(pair.source)
    pair.start()
    for _ in range(8):
        waiting = run_until_part_way(pair, generator)
        site.kill()
        waiting.abandon()
        history.assert_whole(pair.replica)
        # With the sender stopped, no half-written state of a file can travel.
        if end == "receiver":
            pair.sender.stop()
        history.rewrite()
        site.start()
        if end == "receiver":
            pair.sender.start()
    pair.sync()
    pair.until_no_litter()


@pytest.mark.root
@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_kill_in_the_middle_of_a_large_file(lab, end):
    pair = lab.cabled_pair()
    pair.feed = "none"
    old = trees.write(pair.source / "file", MIB)
    pair.copy()
    trees.write(pair.source / "file", 24 * MIB)
    with pair.far.stalled_after(8 * MIB) as until_stalled:
        pair.sender.spate_in_background("wait")
        until_stalled()
        getattr(pair, end).kill()
        assert trees.files(pair.replica) == {"file"}
        assert (pair.replica / "file").read_bytes() == old
    getattr(pair, end).start()
    pair.catch_up()
    pair.until_no_litter()


@pytest.mark.root
@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_work_resumes_from_its_cursor(lab, end):
    """The files ride with their offers, so each offer that is made again shows on the wire."""
    pair = lab.cabled_pair()
    count, size = 3000, 16 * KIB
    trees.write_many(pair.source, count, size)
    with pair.near.throttled("100mbit"):
        pair.start()
        until(lambda: pair.status()["done_keys"] > count * 2 / 3, "most keys to be acknowledged")
        getattr(pair, end).kill()
    before = pair.near.sent_bytes()
    getattr(pair, end).start()
    pair.sync()
    assert pair.near.sent_bytes() - before < count * size * 0.8


def pair_on_disk(lab, disk, home_too):
    home = disk.path / "home" if home_too else None
    return lab.pair(receiver=lab.site("tokyo", home=home), replica=disk.path / "replica")


HOMES = pytest.mark.parametrize("home_too", [True, False], ids=["one-disk", "home-apart"])


@pytest.mark.root
@HOMES
def test_all_that_wait_reported_survives_a_power_cut(lab, home_too):
    disk = lab.ext4("disk")
    pair = pair_on_disk(lab, disk, home_too)
    changes = [
        lambda: trees.write_mixed(pair.source),
        lambda: trees.write_many(pair.source / "many", 1000, KIB),
        lambda: trees.write(pair.source / "sizes" / "1", b"one small file"),
        lambda: trees.write(pair.source / "sizes" / "0", 2 * MIB),
        lambda: (pair.source / "sizes" / "0").chmod(0o600),
        lambda: (pair.source / "empty" / "inner").mkdir(),
        lambda: (pair.source / "empty" / "symlink").symlink_to("inner"),
    ]
    pair.start()
    for change in changes:
        change()
        pair.wait()
        disk.cut_power(pair.receiver)
        trees.assert_same(pair.source, pair.replica)
        pair.receiver.start()
    pair.sync()


@pytest.mark.root
def test_what_was_adopted_or_kept_aside_survives_a_power_cut(lab):
    disk = lab.ext4("disk")
    pair = pair_on_disk(lab, disk, home_too=False)
    pair.add_replica()
    trees.write(pair.source / "clash", 100)
    foreign = trees.write(pair.replica / "clash", 100)
    trees.write(pair.replica / "seeded", trees.write(pair.source / "seeded", MIB))
    pair.add_source()
    pair.add_task()
    pair.wait()
    disk.cut_power(pair.receiver)
    trees.assert_same(pair.source, pair.replica)
    assert trees.kept_aside(pair.replica) == [foreign]


@pytest.mark.root
@HOMES
def test_a_power_cut_at_any_moment_tears_nothing(lab, home_too):
    generator = random.Random(home_too)
    disk = lab.ext4("disk")
    pair = pair_on_disk(lab, disk, home_too)
    pair.feed = "none"
    history = mixed_history(pair.source)
    pair.start()
    for _ in range(4):
        waiting = run_until_part_way(pair, generator)
        disk.cut_power(pair.receiver)
        history.assert_whole(pair.replica)
        pair.receiver.start()
        waiting.finish()
        pair.check()
        history.rewrite()
    pair.until_no_litter()


@pytest.mark.root
def test_a_power_cut_at_the_source_catalog_makes_no_false_conflict(lab):
    disk = lab.ext4("disk")
    pair = lab.pair(lab.site("berlin", home=disk.path / "home"))
    pair.start()
    for _ in range(3):
        trees.write(pair.source / "file", 100)
        pair.sync()
        disk.cut_power(pair.sender)
        trees.write(pair.source / "file", 100)
        pair.sender.start()
        pair.catch_up()


@pytest.mark.root
@pytest.mark.parametrize("changes", ["entry", "mode", "mode-entry"])
def test_a_directory_is_not_offered_as_a_power_cut_can_unmake_it(lab, changes):
    """The change has no version yet, so if it travels and is then lost, no scan finds news."""
    disk = lab.ext4("disk")
    folder = disk.path / "source" / "folder"
    folder.mkdir(parents=True)
    pair = lab.pair(source=folder.parent)
    pair.feed = "none"
    pair.copy()
    with pair.paused():
        trees.write(folder / "file", 100)
        folder.chmod(0o700)
        run("sync", "--file-system", folder)
        pair.rescan()
        if "mode" in changes:
            folder.chmod(0o750)
        if "entry" in changes:
            (folder / "new").mkdir()
    until(lambda: (pair.replica / "folder").stat().st_mode & 0o005 == 0, "the folder to land")
    disk.cut_power(pair.sender)
    pair.sender.start()
    pair.sync()
