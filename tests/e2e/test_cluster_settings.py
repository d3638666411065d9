"""What the members of a cluster share, how they join, and what they refuse."""

import base64
import json
import shutil

import pytest

from support import control
from support.cluster import Cluster
from support.control import assert_one_line
from support.nats import Nats
from support.site import Command
from support.system import DEADLINE, until

STREAM = "KV_SPATE_berlin_CONFIG"
SUBJECT = "$KV.SPATE_berlin_CONFIG.config"


def names(member, kind="store"):
    return [entry["name"] for entry in control.call(member, f"{kind}.list")]


def add_store(cluster, member, name, *options, code=0):
    return member.spate("store", "add", name, *cluster.bucket().arguments(), *options, code=code)


def refused_start(site, code=1):
    """With only its last line: it may have logged before."""
    result = Command(site.command_line(), site.environment).finish(code)
    result.stderr = result.stderr.splitlines(keepends=True)[-1]
    return result


def until_refused(site, *words):
    process, site.process = site.process, None
    assert process.wait(DEADLINE) == 1
    for word in words:
        assert word in site.log().splitlines()[-1]


def record_in(nats):
    message = nats.api(f"STREAM.MSG.GET.{STREAM}", {"last_by_subj": SUBJECT})["message"]
    return json.loads(base64.b64decode(message["data"]))


def lose_data(nats):
    with nats.stopped():
        shutil.rmtree(nats.nodes[0].folder / "jetstream")


def test_a_command_on_any_member_holds_for_all(cluster):
    one, other = cluster.grow(2)
    assert other.key() == one.key()
    add_store(cluster, one, "source")
    add_store(cluster, other, "copy", "--accept", "berlin")
    one.spate("task", "add", "dr", "source", "copy")
    for number in range(1, 11):
        one, other = other, one
        one.spate("task", "set", "dr", "--workers", str(number))
        assert control.call(other, "task.list")[0]["workers"] == number

    one.spate("task", "remove", "dr")
    one.kill()
    other.spate("store", "remove", "copy")
    one.start()
    assert names(one) == ["source"]


def test_commands_at_once_take_effect_or_fail_cleanly(cluster):
    members = cluster.grow(3)
    add_store(cluster, members[0], "source")
    add_store(cluster, members[0], "copy", "--accept", "berlin")
    commands = {f"t{number}": members[number % 3].spate_in_background(
        "task", "add", f"t{number}", "source", "copy") for number in range(18)}
    results = {name: command.finish(None) for name, command in commands.items()}

    added = {name for name, result in results.items() if result.returncode == 0}
    for name in results.keys() - added:
        assert_one_line(results[name], "nothing was changed", "try again")
    assert added and all(set(names(member, "task")) == added for member in members)


def test_without_nats_a_member_starts_and_says_why_it_takes_no_change(cluster):
    member = cluster.add()
    add_store(cluster, member, "source")
    key = member.key()
    with cluster.nats.stopped():
        member.restart()
        assert (names(member), member.key()) == (["source"], key)
        assert "NATS" in member.spate("status").stdout
        assert_one_line(member.spate("store", "remove", "source", code=1),
                        "nothing was changed", "NATS")
        newcomer = cluster.add(start=False)
        newcomer.start()
        assert_one_line(newcomer.spate("id", code=1), "not known", "NATS")
    cluster.until_joined(newcomer)
    assert (names(newcomer), newcomer.key()) == (["source"], key)
    cluster.until_taken(member, "store", "remove", "source")


def test_a_frozen_nats_holds_up_no_command_for_long(cluster):
    member = cluster.add()
    add_store(cluster, member, "source")
    cluster.nats.nodes[0].freeze()
    assert_one_line(member.spate("store", "remove", "source", code=1), "nothing was changed")
    assert member.store("source")
    cluster.nats.nodes[0].thaw()
    cluster.until_taken(member, "store", "remove", "source")


def test_a_member_that_stops_gives_up_on_a_frozen_nats(cluster):
    member = cluster.add()
    cluster.nats.nodes[0].freeze()
    member.stop()
    cluster.nats.nodes[0].thaw()
    assert "stopping without NATS" in member.log()


def test_the_newest_home_seeds_a_nats_that_has_lost_its_data(cluster):
    stale, newest = cluster.grow(2)
    key = stale.key()
    add_store(cluster, stale, "first")
    stale.stop()
    add_store(cluster, newest, "second")
    newest.stop()
    lose_data(cluster.nats)

    fresh = cluster.add()
    assert names(fresh) == []
    for member, stores in (stale, ["first"]), (newest, ["first", "second"]):
        member.start()
        until(lambda: all(names(each) == stores for each in cluster.running()), "the seeding")
    assert fresh.key() == key

    lose_data(cluster.nats)
    cluster.until_taken(stale, "store", "remove", "first")
    until(lambda: names(newest) == ["second"], "the change to spread")


@pytest.mark.parametrize("bucket", ["SPATE_berlin_CONFIG", "SPATE_berlin_LEASES"])
def test_a_bucket_is_not_read_before_it_has_been_written(cluster, bucket):
    """Another member may still be making it, and NATS 2.9.10 would then crash."""
    with cluster.nats.client() as spy:
        spy.subscribe(f"$JS.API.STREAM.MSG.GET.KV_{bucket}")
        spy.subscribe(f"$KV.{bucket}.>")
        cluster.add()
        assert spy.receive()[0].startswith("$KV.")


def test_a_home_with_settings_of_its_own_is_refused_and_kept(lab, cluster):
    add_store(cluster, cluster.add(), "ours")
    single = lab.site("berlin")
    add_store(cluster, single, "theirs")
    single.stop()
    cluster.enlist(single)
    assert_one_line(refused_start(single), "another configuration", "empty home")
    with cluster.nats.stopped():
        single.start()
    until_refused(single, "another configuration")

    single.options.clear()
    single.start()
    assert names(single) == ["theirs"]
    until(lambda: record_in(cluster.nats)["config"]["stores"][0]["name"] == "ours", "NATS")


@pytest.mark.parametrize("is_unseen", [False, True])
def test_a_copied_home_is_refused(cluster, is_unseen):
    original, copy = cluster.add(), cluster.add(start=False)
    with original.stopped():
        shutil.copytree(original.home, copy.home)
    until(lambda: original.log().count("joined site") == 2, "the original to join")
    if is_unseen:
        with original.frozen():
            copy.start()
            until(lambda: "joined site" in copy.log(), "the copy to join")
        until_refused(copy, "another daemon runs as member")
    else:
        assert_one_line(refused_start(copy), "another daemon runs as member", "site.key")
    cluster.until_taken(original, "store", "add", "source", *cluster.bucket().arguments())


def spoil(record, how):
    store = record["config"]["stores"][0]
    if how == "directory":
        store.update(location="/srv/data", endpoint=None, region=None, profile=None)
    elif how == "name":
        store["name"] = "../up"
    elif how == "site":
        record["config"]["site"] = "tokyo"
    elif how == "key":
        record["key"] = "spate1" + "a" * 500
    return b"\xff{" if how == "syntax" else {**record, "revision": record["revision"] + 1}


def test_damage_in_nats_is_named_and_never_applied(cluster):
    member = cluster.add()
    add_store(cluster, member, "source")
    before = control.call(member, "store.list")
    for how in "directory", "name", "site", "key", "syntax":
        cluster.nats.publish(SUBJECT, spoil(record_in(cluster.nats), how))
        assert_one_line(member.spate("store", "remove", "source", code=1),
                        "is damaged", "SPATE_berlin_CONFIG")
        cluster.nats.api(f"STREAM.PURGE.{STREAM}")
        assert control.call(member, "store.list") == before


def test_a_newer_format_is_refused(cluster):
    member = cluster.add()
    cluster.nats.publish(SUBJECT, {"format": 2})
    until_refused(member, "format 2", "newer spated")
    assert_one_line(refused_start(member), "format 2", "newer spated")
    (member.home / "cluster.json").write_text('{"member": "1", "shared": {"format": 3}}')
    assert_one_line(refused_start(member), "cluster.json", "format 3")


def test_what_a_cluster_cannot_do_is_refused(lab, cluster):
    member = cluster.add()
    add_store(cluster, member, "source")
    for name in "copy", "next":
        add_store(cluster, member, name, "--accept", "berlin")
    bucket = cluster.bucket()
    patterns = lab.path / "patterns"
    patterns.write_text("".join(f"{number:0100}\n" for number in range(6000)))
    for command, words in [
        (["store", "add", "x", lab.path / "new", "--accept", "berlin"], "is a directory"),
        (["store", "add", "x", f"volume:{lab.path}/new", "--size", "1G"], "is a volume"),
        (["store", "add", "x", *bucket.arguments(), "--accept", "berlin", "--writable"], "one way"),
        (["store", "add", "x", *bucket.arguments(), "--accept", "tokyo"], "from no peer"),
        (["store", "set", "copy", "--accept", "tokyo"], "from no peer"),
        (["task", "add", "x", "copy", "next"], "from the replica copy"),
        (["task", "add", "x", "source", "copy", "--only", "history"], "--only history"),
        (["task", "add", "x", "source", "copy", "--exclude", f"@{patterns}"], "512 KiB"),
        (["promote", "copy"], "keep their roles"),
        (["demote", "source", "--accept", "berlin"], "keep their roles"),
    ]:
        assert_one_line(member.spate(*command, code=1), words)
    assert not (lab.path / "new").exists() and bucket.all_keys() == []


def test_a_start_that_cannot_work_is_refused(lab, cluster):
    single = lab.site("berlin")
    single.spate("store", "add", "files", lab.directory("files"))
    single.stop()
    assert_one_line(refused_start(cluster.enlist(single)), "cannot be a member's", "directory")

    for options, words in [(["--cluster", "nats://me:hunter2@127.0.0.1"], "--cluster"),
                           (["--lease", "5s"], "give --cluster"),
                           (["--cluster", cluster.nats.url(), "--lease", "1s"], "from 2s to 10m")]:
        single.options = options
        result = refused_start(single, 2)
        assert_one_line(result, words)
        assert "hunter2" not in result.stderr

    nameless = [word for word in cluster.add(start=False).command_line()
                if word not in ("--site", "berlin")]
    assert_one_line(Command(nameless).finish(1), "--cluster needs --site")


def test_sites_on_one_nats_keep_apart(lab, minio):
    nats = Nats(lab)
    clusters = [Cluster(lab, nats, minio, name) for name in ("a.b", "a_b", "a_-b")]
    for cluster in clusters:
        add_store(cluster, cluster.add(), cluster.name)
    assert [names(cluster[0]) for cluster in clusters] == [["a.b"], ["a_b"], ["a_-b"]]
