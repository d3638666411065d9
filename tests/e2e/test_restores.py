"""Sites that restart, or come back with an older memory or none."""

import shutil

import pytest

from support import trees
from support.system import KIB, MIB


def write_generation(root, number):
    trees.write(root / "small", 100)
    trees.write(root / "large", MIB)
    trees.write(root / f"generation{number}" / "file", 100)


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_nothing_is_sent_again_after_a_restart(pair, end):
    trees.write_many(pair.source, 2000, 4 * KIB)
    trees.write(pair.source / "large", 4 * MIB)
    pair.copy()
    landed = trees.fingerprints(pair.replica)
    received = pair.receiver.peer("berlin")["received_bytes"] if end == "sender" else 0

    getattr(pair, end).restart()
    pair.sync()
    # Less than the bare offers would take, with room for probing the path.
    assert pair.receiver.peer("berlin")["received_bytes"] - received < 128 * KIB
    assert trees.fingerprints(pair.replica) == landed


@pytest.mark.parametrize("end", ["sender", "receiver"])
@pytest.mark.parametrize("mishap", ["older-home", "no-catalog"])
def test_a_site_that_forgot_catches_up(pair, end, mishap):
    site = getattr(pair, end)
    write_generation(pair.source, 1)
    pair.copy()
    roll_back = site.back_up_home()
    # A file that is seen in mid-write gets a stamp past its ctime, which a new catalog cannot know.
    with pair.sender.stopped():
        write_generation(pair.source, 2)
    pair.sync()

    site.stop()
    if mishap == "older-home":
        roll_back()
    else:
        shutil.rmtree(site.home / "catalog")
    if end == "sender":
        trees.write(pair.source / "meanwhile", 100)
    else:
        shutil.rmtree(pair.replica / "generation2")
    site.start()
    pair.catch_up()

    write_generation(pair.source, 3)
    pair.sync()


def roll_back_a_generation(pair, site, disk):
    """Restores the site's disk to generation 1 after 2 has arrived, and leaves the site stopped."""
    write_generation(pair.source, 1)
    pair.copy()
    site.stop()
    backup = disk.back_up()
    site.start()
    write_generation(pair.source, 2)
    pair.sync()
    site.stop()
    disk.restore(backup)


@pytest.mark.root
def test_a_target_machine_restored_from_a_snapshot_catches_up(lab):
    disk = lab.ext4("disk")
    pair = lab.pair(receiver=lab.site("tokyo", home=disk.path / "home"),
                    replica=disk.path / "replica")
    roll_back_a_generation(pair, pair.receiver, disk)
    pair.receiver.start()
    pair.catch_up()


@pytest.mark.root
def test_a_source_restored_from_a_snapshot_cannot_destroy_what_it_forgot(lab):
    disk = lab.ext4("disk")
    pair = lab.pair(lab.site("berlin", home=disk.path / "home"), source=disk.path / "source")
    roll_back_a_generation(pair, pair.sender, disk)
    forgotten = sorted((pair.replica / name).read_bytes() for name in ("small", "large"))

    write_generation(pair.source, 3)
    pair.sender.start()
    pair.catch_up(extras=True, conflicts=2)
    assert trees.kept_aside(pair.replica) == forgotten
    assert (pair.replica / "generation2" / "file").exists()
