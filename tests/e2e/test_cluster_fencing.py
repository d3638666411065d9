"""Targets end right when a range of a cluster's source changes hands."""

from concurrent.futures import ThreadPoolExecutor

from support import faults
from support.buckets import IMPRINT, assert_same, differences
from support.site import link
from support.system import MIB, until

WRITES = "put copy delete tags create part complete"


def put_many(bucket, keys):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: bucket.put(key, key), keys))


def hold_writes(member, proxy, source, replica):
    """Four kinds of write get stuck in the proxy, and the source then moves on from each."""
    held = [proxy.inject(faults.stall, "put delete", key=key)
            for key in ("gone", "dressed", "undone", "back")]
    source.put("gone", "brief")
    source.put("dressed", "late")
    source.put("undone", "late")
    source.delete("back")
    member.spate("store", "rescan", "source")
    until(lambda: all(rule.hits for rule in held), "the writes to be held")
    member.freeze()
    source.delete("gone")
    source.put("dressed", "first", Metadata={"colour": "red"})
    source.put("undone", "first")
    source.put("back", "again")

    def land():
        assert_same(source, replica)
        proxy.release()
        until(lambda: all(rule.hits[0].status for rule in held), "the late writes to land")
        assert [replica.get(key) for key in ("gone", "undone", "back")] == [b"brief", b"late", None]

    return land


def begin_with_one_member(lab, cluster, server):
    source, replica, proxy = cluster.bucket(), server.bucket(lab), lab.proxy(server)
    for key in "dressed", "undone", "back", "steady":
        source.put(key, "first")
    member = cluster.add()
    cluster.copy(source, replica, options=["--deletes"], via=proxy)
    member.wait("dr")
    return member, proxy, source, replica


def test_the_late_writes_of_a_frozen_member_are_mended_when_it_wakes(lab, cluster, minio):
    old, proxy, source, replica = begin_with_one_member(lab, cluster, minio)
    land = hold_writes(old, proxy, source, replica)
    cluster.add().wait("dr")
    land()

    old.thaw()

    until(lambda: replica.keys() == source.keys() and not differences(source, replica),
          "the late writes to be mended")
    assert not replica.kept_aside()


def test_a_scan_mends_the_late_writes_of_a_member_that_never_wakes(lab, cluster, garage):
    old, proxy, source, replica = begin_with_one_member(lab, cluster, garage)
    land = hold_writes(old, proxy, source, replica)
    new = cluster.add()
    new.wait("dr")
    land()
    old.kill()

    new.spate("store", "rescan", "source")
    new.wait("dr")

    assert_same(source, replica)
    assert not replica.kept_aside()


def test_a_new_holder_copies_only_what_changed_and_deletes_only_what_was_sent(lab, cluster, minio):
    source, replica, far = cluster.bucket(), cluster.bucket("in"), cluster.bucket()
    tree, reads, writes = lab.directory("tree"), lab.proxy(minio), lab.proxy(minio)
    steady = [f"steady/{number}" for number in range(40)]
    put_many(source, [*steady, "changed", "gone/a", "edited", "edited and gone"])
    source.put("empty/")
    old, tokyo = cluster.add(), lab.site("tokyo")
    link(old, tokyo)
    old.spate("store", "add", "source", *source.arguments(reads))
    old.spate("store", "add", "near", *replica.arguments(writes), "--accept", "berlin")
    tokyo.spate("store", "add", "far", *far.arguments(writes), "--accept", "berlin")
    tokyo.spate("store", "add", "tree", tree, "--accept", "berlin")
    old.spate("task", "add", "dr", "source", "near", "tokyo:far", "tokyo:tree", "--deletes")
    old.wait("dr")
    new = cluster.add(start=False, with_key=True)
    old.stop()

    source.put("changed", "CHANGED")
    for key in "gone/a", "empty/", "edited and gone":
        source.delete(key)
    for key in "edited", "edited and gone":
        replica.put(key, key.upper(), Metadata={IMPRINT: replica.head(key)["Metadata"][IMPRINT]})
    replica.put("extra", "a user's")
    (tree / "extra").write_text("a user's")
    reads.log.clear()
    writes.log.clear()
    new.start()
    cluster.until_joined(new)
    new.wait("dr")

    assert {request.key for request in reads.requests("get")} == {"changed", "edited"}
    assert not writes.requests(WRITES, where=lambda request: "steady" in request.key)
    assert differences(source, replica) == [
        f"{key!r} is only in {replica.location}" for key in ("edited and gone", "extra")]
    assert replica.kept_aside() == [b"EDITED"]
    assert_same(source, far)
    assert not far.kept_aside()
    assert (tree / "changed").read_text() == "CHANGED"
    assert [(tree / name).exists() for name in ("gone/a", "empty", "extra")] == [False, False, True]
    assert tokyo.store("tree")["conflicts"] == 0


def test_a_peer_takes_stock_only_when_the_old_holders_write_has_landed(lab, cluster, minio):
    source, far, proxy = cluster.bucket(), cluster.bucket(), lab.proxy(minio)
    source.put("brief", "here and gone")
    held = proxy.inject(faults.stall, "put")
    old, tokyo = cluster.add(), lab.site("tokyo")
    link(old, tokyo)
    tokyo.spate("store", "add", "far", *far.arguments(proxy), "--accept", "berlin")
    old.spate("store", "add", "source", *source.arguments())
    old.spate("task", "add", "dr", "source", "tokyo:far", "--deletes")
    until(lambda: held.hits, "the write to be held")
    old.stop()
    source.delete("brief")
    new = cluster.add(with_key=True)
    until(lambda: new.store("source")["scans"], "the new holder's scan")
    assert new.spate("wait", "dr", "--timeout", "1s", code=None).returncode != 0

    proxy.release()
    new.wait("dr")

    assert held.hits[0].status == 200
    assert not far.keys()


def test_a_cluster_takes_over_from_a_single_daemon(lab, cluster, minio):
    source, other, replica = cluster.bucket(), cluster.bucket(), cluster.bucket()
    put_many(source, ["steady", "changed", "gone", "gone.log"])
    other.put("of another source", "stays")
    site, proxy = lab.site("berlin"), lab.proxy(minio)
    site.spate("store", "add", "source", *source.arguments())
    site.spate("store", "add", "other", *other.arguments())
    site.spate("store", "add", "replica", *replica.arguments(proxy), "--accept", "berlin")
    site.spate("task", "add", "dr", "source", "replica")
    site.spate("task", "add", "too", "other", "replica")
    site.wait()
    site.stop()
    source.put("changed", "CHANGED")
    source.delete("gone")
    source.delete("gone.log")

    cluster.enlist(site).start()
    cluster.until_joined(site)
    site.wait()
    assert replica.get("changed") == b"CHANGED"
    assert replica.get("gone")

    refusal = proxy.inject(faults.error(403, "AccessDenied"), "list", times=None,
                           where=lambda request: int(request.query.get("max-keys", 0)) > 1)
    site.spate("task", "set", "dr", "--deletes", "--exclude", "*.log")
    assert "cannot look for deleted keys: permission denied" in site.wait(code=1).stderr
    refusal.end()
    site.wait()
    assert replica.keys() == ["changed", "gone.log", "of another source", "steady"]
    assert not replica.kept_aside()


def test_a_source_that_was_emptied_between_two_leases_has_its_deletes_held(cluster):
    source, replica = cluster.bucket(), cluster.bucket()
    put_many(source, map(str, range(1001)))
    old = cluster.add()
    cluster.copy(source, replica, options=["--deletes"])
    old.wait("dr")
    old.stop()
    source.clear()

    new = cluster.add()

    assert "--confirm-deletes" in new.wait("dr", code=1).stderr
    assert len(replica.keys()) == 1001
    new.spate("task", "resume", "dr", "--confirm-deletes")
    new.wait("dr")
    assert not replica.keys()


def test_an_upload_is_left_alone_while_its_member_lives_and_aborted_after(lab, cluster, minio):
    source, replica, proxy = cluster.bucket(), cluster.bucket(), lab.proxy(minio)
    source.put_parts("large", [5 * MIB, 1])
    held = proxy.inject(faults.stall, "complete")
    old = cluster.add()
    cluster.copy(source, replica, via=proxy)
    until(lambda: held.hits, "the upload to be held")
    begun = replica.uploads()

    def listings_of_records():
        return sum("partials" in request.query.get("prefix", "") for request in proxy.log)

    before = listings_of_records()
    new = cluster.add()
    until(lambda: listings_of_records() >= before + 2, "the new member to see to the records")
    assert replica.uploads() == begun

    old.kill()
    new.wait("dr")

    assert_same(source, replica)
    assert not replica.uploads()
    assert not replica.folder(".spate/partials").all_keys()


def test_a_seeded_replica_is_no_stranger_to_the_next_holder(cluster):
    source, replica = cluster.bucket(), cluster.bucket()
    for bucket in source, replica:
        put_many(bucket, ["changed", "deleted", "steady"])
        bucket.put_parts("uneven", [bytes(6 * MIB), bytes(5 * MIB), b"end"])
    old = cluster.add()
    cluster.copy(source, replica, options=["--deletes"])
    old.wait("dr")
    old.stop()
    imprint = replica.head("steady")["Metadata"].get(IMPRINT)
    source.put("changed", "anew")
    source.delete("deleted")
    source.delete("uneven")

    cluster.add().wait("dr")

    assert_same(source, replica)
    assert replica.kept_aside() == []
    assert replica.head("steady")["Metadata"][IMPRINT] == imprint
