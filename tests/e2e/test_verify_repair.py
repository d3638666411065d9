"""`verify --repair` and `--extras` make a target equal, and lose nothing on the way."""

import json
import os
import shutil

import pytest

from support import trees
from support.system import MIB, until
from test_verify import (assert_equal, copy, damage_in_every_way, findings, flip, found, in_memory,
                         rot, until_patrolled)


def verify_at(master, slave, *options, code):
    result = master.site.spate("--json", "verify", slave.name, *options, code=code)
    return json.loads(result.stdout)


def test_each_kind_of_damage_is_repaired_and_what_was_there_is_kept(pair):
    damaged = damage_in_every_way(pair)
    displaced = [(pair.replica / key).read_bytes() for key in ("small", "large", "longer")]

    repaired = findings(pair, "--repair", code=0)

    assert {key: kind for key, (kind, _) in repaired.items()} == dict.fromkeys(damaged, "repaired")
    trees.assert_same(pair.source, pair.replica)
    assert trees.kept_aside(pair.replica) == sorted(displaced)
    assert_equal(pair)


@pytest.mark.root
@pytest.mark.parametrize("side", ["source", "replica"])
def test_rot_under_an_unchanged_fingerprint_is_found_and_both_contents_survive(lab, side):
    pair = in_memory(lab)
    sizes = {"small": 100, "large": 2 * MIB}
    for key, size in sizes.items():
        trees.write(pair.source / key, size)
    copy(pair)
    for key in sizes:
        rot(getattr(pair, side) / key, 50)
    pair.wait()
    displaced = sorted((pair.replica / key).read_bytes() for key in sizes)

    assert findings(pair) == dict.fromkeys(sizes, ("different", "content"))
    assert findings(pair, "--repair", code=0) == dict.fromkeys(sizes, ("repaired", "content"))
    pair.check(conflicts=2)
    assert trees.kept_aside(pair.replica) == displaced


@pytest.mark.root
def test_a_rotten_file_with_several_names_is_one_file_again(lab):
    pair = in_memory(lab)
    trees.write(pair.source / "one", MIB)
    for name in ("two", "three"):
        os.link(pair.source / "one", pair.source / name)
    copy(pair)
    rot(pair.replica / "one")

    assert findings(pair, "--repair", code=0).keys() == {"one", "two", "three"}
    trees.assert_same(pair.source, pair.replica)


def test_more_damage_than_one_message_holds(pair):
    trees.write_many(pair.source, 600, 10)
    copy(pair)
    for number in range(3):
        shutil.rmtree(pair.replica / f"d{number}")
    trees.write_many(pair.replica / "extra", 400, 10)

    findings(pair, "--repair", "--extras", code=0)

    trees.assert_same(pair.source, pair.replica)
    assert len(trees.kept_aside(pair.replica)) == 400


def test_extras_stay_unless_asked_and_are_then_kept_aside(pair):
    deleted = trees.write(pair.source / "deleted", 10)
    copy(pair, "--exclude", "*.own")
    (pair.source / "deleted").unlink()
    pair.wait()
    made = trees.write(pair.replica / "a" / "b" / "made", 20)
    os.link(pair.replica / "a" / "b" / "made", pair.replica / "a" / "name")
    trees.write(pair.replica / "file.own", 30)
    extras = ["deleted", "a", "a/b", "a/b/made", "a/name"]

    assert findings(pair, "--repair") == dict.fromkeys(extras, ("extra", None))
    assert findings(pair, "--repair", "--extras", code=0) == dict.fromkeys(extras, ("moved", None))

    assert trees.kept_aside(pair.replica) == sorted([deleted, made, made])
    assert sorted(os.listdir(pair.replica)) == [".spate", "file.own"]
    status = pair.replica_status()
    assert (status["conflicts"], status["keys"]) == (3, 0)
    trees.write(pair.source / "deleted", 11)
    pair.sync(conflicts=3, extras=True)


def test_only_the_repair_of_a_volume_is_forced(pair):
    copy(pair)
    assert "needs --repair" in pair.sender.spate("verify", pair.name, "--force", code=2).stderr
    assert "volume" in pair.sender.spate("verify", pair.name, "--repair", "--force", code=1).stderr


def test_a_source_that_is_not_mounted_does_not_empty_its_target(pair):
    content = trees.write(pair.source / "folder" / "file", 10)
    copy(pair, "--deletes")
    pair.sender.spate("task", "remove", pair.name)
    pair.sender.spate("store", "remove", pair.name)
    shutil.rmtree(pair.source / "folder")
    (pair.source / "lost+found").mkdir()
    pair.add_source()
    pair.add_task("--deletes")
    pair.wait()

    kind, detail = findings(pair, "--repair", "--extras")["folder/file"]

    assert kind == "extra" and "mounted" in detail
    assert (pair.replica / "folder" / "file").read_bytes() == content


def test_a_crash_among_the_extras_loses_none_and_lists_each(pair):
    copy(pair)
    contents = sorted(trees.write(pair.replica / f"f{number}", 10) for number in range(1000))
    command = pair.sender.spate_in_background("verify", pair.name, "--repair", "--extras")
    until(lambda: len(os.listdir(pair.replica)) <= len(contents), "a move", longest_pause=0.002)
    pair.receiver.kill()
    command.finish(code=None)
    pair.receiver.start()
    pair.sender.until_peer("tokyo", "up")
    pair.wait()

    findings(pair, "--repair", "--extras", code=0)

    assert trees.kept_aside(pair.replica) == contents
    pair.check(conflicts=len(contents))


def test_an_extra_directory_keeps_what_is_outside_the_filter(pair):
    copy(pair, "--exclude", "*.own")
    trees.write(pair.replica / "extra" / "file.own", 1)

    assert findings(pair, "--repair", "--extras") == {
        "extra": ("extra", "it cannot be moved aside: the directory is not empty")}
    assert trees.files(pair.replica) == {"extra/file.own"}


def test_a_paused_task_cannot_repair(pair):
    copy(pair)
    pair.pause()
    assert "task resume" in pair.sender.spate("verify", pair.name, "--repair", code=1).stderr


@pytest.mark.root
def test_a_repair_that_cannot_land_says_why(lab):
    pair = lab.pair(replica=lab.tmpfs("replica", 3 * MIB).path)
    trees.write(pair.source / "file", 2 * MIB)
    copy(pair)
    flip(pair.replica / "file")

    assert findings(pair, "--repair") == {
        "file": ("different", "content; parked: at the target: the disk is full")}


def test_a_newer_version_that_never_comes_back_is_overruled_and_kept(lab):
    berlin, tokyo = sites = lab.topology("berlin tokyo", writers="berlin tokyo")
    ours = trees.write(berlin / "file", 10)
    sites.copy()
    theirs = tokyo.write("file", 20)

    assert found(verify_at(berlin, tokyo, code=1)) == {
        "file": ("different", "size; the target holds a newer version")}
    verify_at(berlin, tokyo, "--repair", code=0)

    assert (tokyo / "file").read_bytes() == ours
    assert tokyo.kept_aside() == [theirs]


def test_a_writable_targets_own_changes_are_left_to_travel(two_way):
    berlin, tokyo = two_way
    trees.write(berlin / "changed", 10)
    trees.write(berlin / "deleted", 10)
    two_way.copy("--deletes")
    tokyo.site.spate("task", "pause", "berlin")
    (tokyo / "deleted").unlink()
    written = {key: tokyo.write(key, 20) for key in ("changed", "new")}

    kinds = {key: kind for key, (kind, _) in
             found(verify_at(berlin, tokyo, "--repair", code=1)).items()}
    refused = verify_at(berlin, tokyo, "--repair", "--extras", code=1)

    assert kinds == dict.fromkeys(["changed", "new", "deleted"], "pending")
    assert "writable" in refused["targets"][0]["failure"]
    tokyo.site.spate("task", "resume", "berlin")
    two_way.sync()
    assert {key: (berlin / key).read_bytes() for key in trees.files(berlin.root)} == written
    verify_at(berlin, tokyo, code=0)
    verify_at(tokyo, berlin, code=0)


def test_an_extra_that_is_moved_aside_is_not_deleted_further_on(lab):
    berlin, tokyo, oslo = sites = lab.topology("berlin tokyo oslo")
    content = trees.write(berlin / "file", 10)
    for node in sites:
        node.add_store()
    berlin.add_tasks()
    tokyo.add_tasks("--deletes")
    sites.sync()
    (berlin / "file").unlink()
    berlin.wait()

    verify_at(berlin, tokyo, "--repair", "--extras", code=0)
    berlin.wait()

    assert tokyo.kept_aside() == [content]
    assert (oslo / "file").read_bytes() == content


def test_a_replica_repairs_its_own_targets_but_passes_on_no_hand_made_change(lab):
    berlin, tokyo, oslo = sites = lab.topology("berlin tokyo oslo")
    trees.write(berlin / "far", 10)
    middle = trees.write(berlin / "middle", 10)
    sites.copy()
    for node in (tokyo, oslo):
        until_patrolled(node.site, "data")
    sites.sync()
    flip(oslo / "far")
    flip(tokyo / "middle")

    outcome = found(verify_at(tokyo, oslo, "--repair", code=1))

    assert outcome["far"] == ("repaired", "content")
    assert outcome["middle"][0] == "different" and "by hand" in outcome["middle"][1]
    assert (oslo / "middle").read_bytes() == middle


@pytest.mark.root
def test_rot_in_a_writable_target_does_not_travel_back(lab, two_way):
    berlin, tokyo = two_way
    tokyo.root = lab.tmpfs("memory", 16 * MIB).path
    content = trees.write(berlin / "file", MIB)
    two_way.copy()
    rot(tokyo / "file")
    rotten = (tokyo / "file").read_bytes()

    assert found(verify_at(berlin, tokyo, "--repair", code=0)) == {"file": ("repaired", "content")}
    two_way.sync(aside=[rotten])
    assert (berlin / "file").read_bytes() == content


def test_what_a_replica_has_lost_is_no_extra_beyond_it(lab):
    chain = lab.topology("berlin tokyo lima")
    berlin, tokyo, lima = chain
    content = trees.write(berlin / "directory/file", 100)
    chain.copy()
    with berlin.site.stopped():
        shutil.rmtree(tokyo / "directory")
        verify_at(tokyo, lima, "--repair", "--extras", code=1)
    assert (lima / "directory/file").read_bytes() == content


def test_a_third_sites_write_on_its_way_is_not_overruled(lab):
    line = lab.topology("berlin tokyo lima tokyo berlin", writers="berlin tokyo lima")
    berlin, tokyo, lima = line
    trees.write(berlin / "file", 100)
    line.copy()
    tokyo.site.spate("task", "pause", "berlin")
    latest = lima.write("file", 200)
    lima.site.wait()
    verify_at(berlin, tokyo, "--repair", code=1)
    tokyo.site.spate("task", "resume", "berlin")
    line.sync()
    assert (berlin / "file").read_bytes() == latest
