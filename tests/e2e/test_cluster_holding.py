"""A member scans, catalogs and sends only the ranges that it holds."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cluster import are_level
from support.system import repeating, until


def fill(bucket, keys, size=10):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: bucket.put(key, key.encode().ljust(size)), keys))
    return bucket


def numbered(count):
    return [f"data/part-{number:04}" for number in range(count)]


def shares(member):
    return [each["keys"] for each in member.status()["members"]]


def until_shared(member, members, keys):
    def is_shared():
        held = shares(member)
        return len(held) == members and min(held) > 0 and sum(held) == keys

    until(is_shared, f"{members} members to hold {keys} keys")


def test_keys_that_a_server_lists_out_of_order_are_each_catalogued_once(cluster, lab, seaweed):
    keys = [f"{a}{joint}{b}{last}x" for a in "ab" for joint in "/-. 0" for b in "01"
            for last in "/-.0"]
    source, replica = fill(seaweed.bucket(lab), keys), cluster.bucket()
    first = cluster.add()
    cluster.copy(source, replica, options=["--deletes"])
    first.wait()
    cluster.grow(2)
    until_shared(first, 3, len(keys))
    for key in keys[::3]:
        source.delete(key)
    fill(source, [key + "y" for key in keys[::2]])
    first.wait()
    assert sorted(replica.keys()) == sorted(source.keys())
    count = len(source.keys())
    until_shared(first, 3, count)
    until(lambda: first.store("r0")["keys"] == count, "the giver's replica to forget too")


def test_a_range_that_moves_in_mid_copy_is_neither_copied_twice_nor_deleted(cluster, lab):
    keys = numbered(60)
    source, replica = fill(cluster.bucket(), keys, 200_000), cluster.bucket()
    proxy = lab.proxy(cluster.minio)
    cluster.lease = 60
    first = cluster.add()
    cluster.copy(source, replica, options=["--deletes", "--limit", "300kB/s"], via=proxy)
    until(replica.keys, "the first object to land")
    cluster.add()
    until_shared(first, 2, len(keys))
    first.spate("task", "set", "dr", "--no-limit")
    first.wait()
    assert sorted(replica.keys()) == keys
    assert not replica.kept_aside()
    # On a slow machine the hand-over may run out of patience with the few that are landing.
    assert len(proxy.requests("put")) <= len(keys) + 3
    assert not proxy.requests("delete")
    assert "parked" not in first.log()


def test_a_member_that_is_back_within_its_lease_keeps_its_catalog(cluster, lab):
    keys = numbered(20)
    source, replica = fill(cluster.bucket(), keys), cluster.bucket()
    cluster.lease = 60
    member = cluster.add()
    cluster.copy(source, replica, options=["--deletes"])
    member.wait()
    member.kill()
    source.delete(keys[0])
    member.start()
    cluster.until_joined(member)
    member.wait()
    assert sorted(replica.keys()) == keys[1:]
    assert member.target("dr", "r0")["offers"] < len(keys) - 1


def test_only_live_means_the_same_to_a_ranges_next_holder(cluster):
    old = numbered(20)
    source, replica = fill(cluster.bucket(), old), cluster.bucket()
    first = cluster.add()
    time.sleep(2)  # An object's time is cut to the second.
    cluster.copy(source, replica, options=["--only", "live"])
    first.wait()
    first.spate("task", "pause", "dr")
    source.put("new")
    time.sleep(2)
    second = cluster.add()
    first.stop()
    second.spate("task", "resume", "dr")
    second.wait()
    assert replica.keys() == ["new"]


@pytest.mark.once
def test_most_of_one_members_share_may_go_if_most_of_the_source_stays(cluster):
    keys = numbered(520)
    source, replica = fill(cluster.bucket(), keys), cluster.bucket()
    first = cluster.grow(2)[0]
    cluster.copy(source, replica, options=["--deletes"], source_options=["--feed", "none"])
    until_shared(first, 2, len(keys))
    first.wait()
    source.clear()
    seen = []
    with repeating(lambda: seen.append(first.target("dr", "r0")), pause=0.05):
        first.wait()
    assert not replica.keys()
    # While the members count, nobody is asked to confirm anything.
    assert not any(target["held_deletes"] or target["state"] == "blocked" for target in seen)
    assert not any("deletes are held" in member.log() for member in cluster.members)


def holder_of(cluster, key):
    name = json.loads(cluster[0].spate("stat", "source", key, "--json").stdout)["member"]
    return next(member for member in cluster.members if name.endswith(f":{member.port}"))


@pytest.mark.once
def test_a_mass_delete_is_judged_as_a_whole_and_its_hold_outlives_the_members(cluster):
    keys = numbered(1200)
    source, replica = fill(cluster.bucket(), keys), cluster.bucket()
    first = cluster.grow(3)[0]
    cluster.copy(source, replica, options=["--deletes"], source_options=["--feed", "none"])
    first.wait()
    # The heir of a range that moved in mid-delete would rightly let the first deletes go ahead.
    until(lambda: are_level(held := shares(first)) and sum(held) == len(keys) and len(held) == 3,
          "the ranges to come to rest")
    first.wait()

    def assert_held():
        assert "--confirm-deletes" in cluster.running()[0].wait(code=1).stderr
        assert len(replica.keys()) == len(keys)

    # Only an heir looks, and only at the part that has lost least.
    source.delete_many(keys[:1010])
    holder_of(cluster, keys[-1]).stop()
    until(lambda: any("deletes are held" in member.log() for member in cluster.running())
          or len(replica.keys()) < len(keys), "a verdict")
    assert_held()

    # What is left would not be held if it were counted anew.
    fill(source, keys[:20])
    for member in cluster.running():
        member.kill()
    heir = cluster.add()
    assert_held()

    heir.spate("task", "resume", "dr", "--confirm-deletes")
    heir.wait()
    assert replica.keys() == source.keys()
    until(lambda: "no longer held" in heir.log(), "the hold to end")
    source.delete(keys[-1])
    heir.wait()
    assert replica.get(keys[-1]) is None


def test_a_member_from_a_backup_deletes_a_key_that_it_has_forgotten(cluster, lab):
    source, replica = fill(cluster.bucket(), ["steady"]), cluster.bucket()
    backup = lab.directory("backup") / "home"
    member = cluster.add()
    cluster.copy(source, replica, options=["--deletes"], source_options=["--feed", "none"])
    member.wait()
    with member.stopped():
        shutil.copytree(member.home, backup)
    source.put("brief")
    cluster.until_joined(member)
    member.wait()
    assert replica.keys() == ["brief", "steady"]

    with member.stopped():
        source.delete("brief")
        shutil.rmtree(member.home)
        shutil.move(backup, member.home)
    cluster.until_joined(member)
    member.wait()
    assert replica.keys() == ["steady"]


@pytest.mark.once
def test_no_range_is_shared_while_deletes_are_held(cluster):
    keys = numbered(1070)
    source, replica = fill(cluster.bucket(), keys), cluster.bucket()
    first = cluster.add()
    cluster.copy(source, replica, options=["--deletes"], source_options=["--feed", "none"])
    first.wait()
    source.clear()
    left = keys[-128::2]
    fill(source, left)
    assert "--confirm-deletes" in first.wait(code=1).stderr

    cluster.add()
    time.sleep(3)
    first.wait(code=1)
    assert len(replica.keys()) == len(keys)

    first.spate("task", "resume", "dr", "--confirm-deletes")
    until_shared(first, 2, len(left))
