"""`spate id --rotate`."""

import json
import shutil
import stat

import pytest

from support import trees, volumes
from support.control import assert_one_line
from support.runbooks import read_runbooks, type_line
from support.system import KIB, MIB, until


def rotate(site):
    (key,) = site.spate("id", "--rotate").stdout.split()
    return key


def until_reason(site, peer, words):
    until(lambda: words in (site.peer(peer)["reason"] or ""), f"{site.name} to say {words}")


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_peers_refuse_the_new_key_until_it_is_set_and_nothing_is_sent_again(pair, end):
    trees.write(pair.source / "large", 4 * MIB)
    trees.write_many(pair.source, 400, KIB)
    pair.copy()
    landed = trees.fingerprints(pair.replica / "d0")
    site, peer = (pair.sender, pair.receiver)[::1 if end == "sender" else -1]
    old = site.key()

    result = site.spate("id", "--rotate")
    new = site.key()
    assert result.stdout == f"{new}\n" and new != old
    assert f"at {peer.name}: spate peer set {site.name} --key {new}" in result.stderr
    assert site.peer(peer.name)["state"] == "down"
    until_reason(site, peer.name, "unknown key")
    until_reason(peer, site.name, "wrong key")
    trees.write(pair.source / "meanwhile", 100)

    # Less than the offers alone of the keys that are there.
    assert pair.cost_of_sync(lambda: peer.spate("peer", "set", site.name, "--key", new)) < 32 * KIB
    assert trees.fingerprints(pair.replica / "d0") == landed


def test_after_the_steps_in_the_manual_the_old_key_is_worth_nothing(lab, pair):
    copy = lab.site("berlin", start=False)
    copy.home.mkdir(mode=0o700)
    shutil.copy(pair.sender.home / "site.key", copy.home)
    (((_, at_berlin), (_, at_tokyo)),) = read_runbooks("runbooks.md")["Replacing a key"]
    key = type_line(pair.sender, lab.path, at_berlin, {}).strip()
    type_line(pair.receiver, lab.path, at_tokyo, {"KEY": key})
    pair.sender.until_peer("tokyo", "up")

    copy.start()
    copy.trust(pair.receiver, pair.receiver.address())
    until_reason(copy, "tokyo", "unknown key")
    assert_one_line(pair.sender.spate("peer", "add", "x", pair.sender.key(), code=1), "own key")


def test_a_volume_goes_on_without_a_new_copy(lab):
    task = volumes.mirrored(lab, "--async")
    task.primary.write(0, trees.write(lab.path / "random", 4 * MIB))
    task.sync()
    key = rotate(task.site)
    task.primary.write(0, b"meanwhile".ljust(4 * KIB))

    before = task.sent_bytes()
    task.replica.site.spate("peer", "set", "berlin", "--key", key)
    task.sync()
    assert task.sent_bytes() - before < MIB


def test_what_a_crash_left_of_a_rotation_does_no_harm(site):
    old = site.key()
    with site.stopped():
        (site.home / "site.key.new").write_text("Spate site key, for")
    assert site.key() == old

    result = site.spate("--json", "id", "--rotate")
    assert json.loads(result.stdout) == {"site": "berlin", "key": site.key(), "peers": []}
    assert result.stderr == "" and site.key() != old
    assert [(path.name, stat.S_IMODE(path.stat().st_mode))
            for path in site.home.glob("site.key*")] == [("site.key", 0o600)]


@pytest.mark.root
def test_the_key_that_was_printed_survives_a_power_cut(lab):
    disk = lab.ext4("disk")
    site = lab.site("berlin", home=disk.path / "home")
    key = rotate(site)
    disk.cut_power(site)
    site.start()
    assert site.key() == key


@pytest.mark.root
def test_a_full_disk_leaves_the_old_key_and_its_links(lab):
    disk = lab.tmpfs("disk", 16 * MIB)
    site = lab.pair(lab.site("berlin", home=disk.path / "home")).sender
    old = site.key()
    trees.fill_up(disk.path / "filler")

    assert_one_line(site.spate("id", "--rotate", code=1), "No space", "the old key stays")
    assert site.key() == old and site.peer("tokyo")["state"] == "up"
    assert [path.name for path in site.home.glob("site.key*")] == ["site.key"]
    (disk.path / "filler").unlink()
    site.restart()
    assert site.key() == old


def test_a_cluster_refuses(cluster):
    member = cluster.add()
    before = (member.home / "site.key").read_bytes(), member.key()
    assert_one_line(member.spate("id", "--rotate", code=1), "cluster", "go back to one daemon")
    assert ((member.home / "site.key").read_bytes(), member.key()) == before
