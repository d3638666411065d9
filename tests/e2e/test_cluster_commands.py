"""A command on any member of a cluster covers the whole site."""

import hashlib
import json

from support import buckets, control, faults
from support.cluster import Cluster
from support.control import assert_one_line
from support.nats import Nats
from support.site import named
from support.system import until
from test_bucket_trees import add_replica, add_store, assert_verifies
from test_bucket_verify import kinds, result_of, rewrite
from test_verify import found

KEYS = [f"folder/{number:03}" for number in range(90)]
ENDS = [KEYS[0], KEYS[-1]]


def filled(bucket):
    for key in KEYS:
        bucket.put(key, key)
    return bucket


def name_of(member):
    return member.status()["member"]


def holder_of(member, key, store="source"):
    return result_of(member, "stat", store, key)["member"]


def until_shared(member, count):
    def is_shared():
        status = member.status()
        keys = [each["keys"] for each in status["members"]]
        return (len(keys) == count and min(keys) > 0 and sum(keys) == len(KEYS)
                and all(target["state"] == "in-sync" for target in status["tasks"][0]["targets"]))

    until(is_shared, "every member to hold keys")


def findings(member, *options, code=1):
    return kinds(found(result_of(member, "verify", "dr", *options, code=code)))


def test_commands_cover_all_members(lab, minio):
    # Batches of a verify are larger than the payloads of this server.
    cluster = Cluster(lab, Nats(lab, settings={"max_payload": 4096}), minio)
    source, replica, proxy = filled(cluster.bucket()), cluster.bucket(), lab.proxy(minio)
    one, two = cluster.grow(2)
    cluster.copy(source, replica, options=["--deletes"], source_options=["--feed", "none"],
                 via=proxy)
    two.wait()
    buckets.assert_same(source, replica)
    until_shared(one, 2)
    names = {name_of(one), name_of(two)}
    assert {holder_of(one, key) for key in ENDS} == names
    assert {holder_of(two, key, "r0") for key in ENDS} == names
    assert_one_line(two.spate("stat", "source", "none", code=1), "knows no key none")
    table = two.spate("status", "--check").stdout
    assert "MEMBER" in table and all(name in table for name in names)
    assert two.store("source")["keys"] == len(KEYS)

    with control.connect(one) as connection, connection.makefile("rb") as lines:
        connection.sendall(control.request("events"))
        assert json.loads(lines.readline())["result"] == {"subscribed": True}
        for key in ENDS:
            source.put(key, "new")
        two.spate("store", "rescan", "source")
        senders = {}
        while len(senders) < len(ENDS):
            event = json.loads(lines.readline())["params"]
            if event["event"] == "sent":
                senders[event["key"]] = event["member"]
    assert senders == {key: holder_of(one, key) for key in ENDS}

    refusal = proxy.inject(faults.error(403, "AccessDenied"), "put copy", times=None)
    for key in KEYS[:6] + KEYS[-6:]:
        source.put(key, "newer")
    assert_one_line(one.wait(code=1), KEYS[0], KEYS[-6])
    target = two.target("dr", "r0")
    assert (target["state"], target["parked"], target["pending_keys"]) == ("blocked", 12, 12)
    assert [entry["key"] for entry in target["parked_keys"]] == KEYS[:6] + KEYS[-6:-2]
    refusal.end()
    two.wait()

    report = lab.directory("reports") / "report"
    one.spate("verify", "dr", "--report", report)
    rows = [json.loads(line) for line in report.read_text().splitlines()]
    assert sorted((row["key"], row["sha256"]) for row in rows) == \
        [(key, hashlib.sha256(source.get(key)).hexdigest()) for key in KEYS]

    for key in ENDS:
        rewrite(replica, key, b"wrong")
    replica.delete(KEYS[40])
    extras = ["an extra", "the last extra"]
    for key in extras:
        replica.put(key, "extra")
    outcome = result_of(two, "verify", "dr", code=1)
    assert kinds(found(outcome)) == {**dict.fromkeys(ENDS, "different"), KEYS[40]: "missing",
                                     **dict.fromkeys(extras, "extra")}
    assert (outcome["targets"][0]["keys"], outcome["targets"][0]["extra"]) == (len(KEYS), 2)
    assert findings(one, "--repair", "--extras", code=0) == \
        {**dict.fromkeys([*ENDS, KEYS[40]], "repaired"), **dict.fromkeys(extras, "moved")}
    buckets.assert_same(source, replica)

    assert sorted(entry["key"] for entry in result_of(two, "conflicts", "r0")["conflicts"]) == \
        sorted(ENDS + extras)
    assert one.target("dr", "r0")["conflicts"] == 4
    assert result_of(one, "conflicts", "r0", "--clear")["cleared"] == 4
    assert two.store("r0")["conflicts"] == 0
    assert result_of(two, "task", "resume", "dr", "--confirm-deletes")["name"] == "dr"


def test_verify_covers_a_bucket_and_a_directory_at_a_peer(lab, cluster):
    source, replica, tree = filled(cluster.bucket()), cluster.bucket(), lab.directory("tree")
    one, tokyo = cluster.add(), lab.site("tokyo")
    two = cluster.add(with_key=True)
    one.trust(tokyo, tokyo.address())
    tokyo.trust(one)
    add_store(one, "source", source)
    add_replica(tokyo, "bucket", replica, sender=one)
    add_replica(tokyo, "tree", tree, sender=one)
    one.spate("task", "add", "dr", "source", "tokyo:bucket", "tokyo:tree")
    two.spate("wait", "--cascade")
    until_shared(one, 2)
    assert_verifies(two, "dr")

    for key in ENDS:
        replica.put(key + " extra", "extra")
        (tree / (key + " stray")).write_text("extra")
    (tree / "old").mkdir()
    (tree / "old/file").write_text("extra")
    extras = [key + suffix for key in ENDS for suffix in (" extra", " stray")] + ["old", "old/file"]
    assert findings(one) == dict.fromkeys(extras, "extra")
    assert findings(two, "--repair", "--extras", code=0) == dict.fromkeys(extras, "moved")
    assert sorted(replica.keys()) == KEYS
    assert sorted(f"folder/{path.name}" for path in (tree / "folder").iterdir()) == KEYS
    until(lambda: one.target("dr", "tokyo:bucket")["conflicts"] == 2, "the peer's count")


def test_commands_meet_a_frozen_member_a_dead_one_and_no_nats(lab, cluster, minio):
    source, replica, proxy = filled(cluster.bucket()), cluster.bucket(), lab.proxy(minio)
    one = cluster.add()
    cluster.copy(source, replica, source_options=["--feed", "none"], source_via=proxy)
    one.wait()
    two = cluster.add()
    name = name_of(one)
    until_shared(two, 2)

    # The member dies in the middle of its part.
    reads = proxy.inject(faults.stall, "get", times=None)
    verify = two.spate_in_background("--json", "verify", "dr")
    until(lambda: {holder_of(two, request.key) for request in reads.hits} >= {name}, "its reads")
    one.halt()
    proxy.heal()
    status = two.status()
    assert named(status["members"], name)["state"] == "silent"
    target = status["tasks"][0]["targets"][0]
    assert (target["state"], target["unheld"]) == ("syncing", True)
    assert "no member that answered holds the keys" in target["reason"]
    one.kill()
    assert_one_line(two.spate("store", "rescan", "source", code=1), name, "did not answer")
    assert f"member {name} is silent" in two.spate("status", "--check", code=1).stderr
    outcome = json.loads(verify.finish().stdout)
    assert outcome["equal"] and outcome["targets"][0]["keys"] == len(KEYS)

    with cluster.nats.stopped():
        until(lambda: two.target("dr", "r0")["state"] == "paused", "the outage to show")
        assert "NATS" in two.target("dr", "r0")["reason"]
        assert "task resume" not in two.spate("status").stdout
        assert_one_line(two.spate("verify", "dr", code=1), "NATS")
        assert "timed out" in two.spate("wait", "--timeout", "1s", code=1).stderr
        waiting = two.spate_in_background("wait")
    waiting.finish()


def test_a_member_without_keys_refuses_another_bucket_for_a_source(cluster, garage, lab):
    source = cluster.bucket()
    source.put("key", "content")
    garage.client.create_bucket(Bucket=source.name)
    lab.at_end(garage.remove_bucket, source.name)
    one = cluster.add()
    cluster.copy(source, cluster.bucket())
    one.wait()
    two = cluster.add()
    until(lambda: len(two.status()["members"]) == 2, "the members to meet")
    assert named(two.status()["members"], name_of(two))["keys"] == 0
    assert_one_line(two.spate("store", "set", "source", *garage.options(), code=1),
                    "another bucket")
    two.spate("store", "set", "source", "--endpoint", lab.proxy(cluster.minio).endpoint)
    two.wait()
