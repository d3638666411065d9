"""A command on any member of a cluster covers the whole site."""

import hashlib
import json

from support import buckets, control, faults
from support.cluster import Cluster, are_level
from support.control import assert_one_line
from support.nats import Nats
from support.site import named
from support.system import KIB, until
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
        return (len(keys) == count and are_level(keys) and sum(keys) == len(KEYS)
                and all(target["state"] == "in-sync" for target in status["tasks"][0]["targets"]))

    until(is_shared, "every member to hold its share")


def parking(member):
    target = member.target("dr", "r0")
    return target["state"], target["parked"], [entry["key"] for entry in target["parked_keys"]]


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
    until(lambda: parking(two) == ("blocked", 12, KEYS[:6] + KEYS[-6:-2]), "all parked keys")
    refusal.end()
    two.wait()

    report = lab.directory("reports") / "report"
    earlier = len(proxy.requests("list"))
    one.spate("verify", "dr", "--report", report)
    assert any("start-after" in request.query for request in proxy.requests("list")[earlier:])
    rows = [json.loads(line) for line in report.read_text().splitlines()]
    assert sorted((row["key"], row["sha256"]) for row in rows) == \
        [(key, hashlib.sha256(source.get(key)).hexdigest()) for key in KEYS]

    for key in ENDS:
        rewrite(replica, key, b"wrong")
    replica.delete(KEYS[40])
    # More than a page of conflicts, at both ends.
    extras = [f"{side} extra {number}" for side in ("an", "the") for number in range(130)]
    for key in extras:
        replica.put(key, "extra")
    outcome = result_of(two, "verify", "dr", code=1)
    assert kinds(found(outcome)) == {**dict.fromkeys(ENDS, "different"), KEYS[40]: "missing",
                                     **dict.fromkeys(extras, "extra")}
    assert (outcome["targets"][0]["keys"], outcome["targets"][0]["extra"]) == (len(KEYS), 260)
    assert findings(one, "--repair", "--extras", code=0) == \
        {**dict.fromkeys([*ENDS, KEYS[40]], "repaired"), **dict.fromkeys(extras, "moved")}
    buckets.assert_same(source, replica)

    assert sorted(entry["key"] for entry in result_of(two, "conflicts", "r0")["conflicts"]) == \
        sorted(ENDS + extras)
    assert one.target("dr", "r0")["conflicts"] == 262
    assert result_of(one, "conflicts", "r0", "--clear")["cleared"] == 262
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


def test_an_empty_source_bucket_does_not_empty_its_target(cluster):
    source, empty, replica = cluster.bucket(), cluster.bucket(), cluster.bucket()
    source.put("key", "content")
    empty.put("folder/", b"")
    member = cluster.add()
    cluster.copy(source, replica, options=["--deletes"])
    member.wait()
    member.spate("task", "remove", "dr")
    member.spate("store", "remove", "source")
    add_store(member, "source", empty)
    member.spate("task", "add", "dr", "source", "r0", "--deletes")
    member.wait()

    assert findings(member, "--repair", "--extras") == {"key": "extra"}
    assert replica.get("key") == b"content"

    empty.put("other", "content")
    member.spate("store", "rescan", "source")
    member.wait()
    assert findings(member, "--repair", "--extras", code=0) == {"key": "moved"}


def holder_and_bystander(cluster, source, **copying):
    """The source has too few keys to be shared."""
    holder = cluster.add()
    cluster.copy(source, cluster.bucket(), source_options=["--feed", "none"], **copying)
    holder.wait()
    bystander = cluster.add()
    until(lambda: len(bystander.status()["members"]) == 2, "the members to meet")
    return holder, bystander


def test_commands_name_a_member_that_does_not_answer(lab, minio, garage):
    # It stays a member throughout.
    cluster = Cluster(lab, Nats(lab), minio, lease=60)
    source = cluster.bucket()
    source.put("key", "content")
    garage.client.create_bucket(Bucket=source.name)
    lab.at_end(garage.remove_bucket, source.name)
    holder, other = holder_and_bystander(cluster, source)
    name = name_of(holder)
    redirect = ["store", "set", "source", *garage.options()]
    assert_one_line(other.spate(*redirect, code=1), "another bucket")
    other.spate("store", "set", "source", "--endpoint", lab.proxy(minio).endpoint)
    other.wait()

    holder.halt()
    status = other.status()
    assert named(status["members"], name)["state"] == "silent"
    target = status["tasks"][0]["targets"][0]
    assert (target["state"], target["unheld"]) == ("syncing", True)
    assert target["reason"].startswith("no member that answered holds")
    holder.kill()
    for command in (["store", "rescan", "source"], ["task", "resume", "dr", "--confirm-deletes"],
                    ["conflicts", "r0"], ["conflicts", "r0", "--clear"], ["stat", "source", "key"],
                    redirect):
        assert_one_line(other.spate(*command, code=1), name, "did not answer")
    assert f"member {name} is silent" in other.spate("status", "--check", code=1).stderr
    with other.events() as events:
        until(lambda: events(event="member", member=name), "the news that it is not heard")

    waiting = other.spate_in_background("wait")
    with cluster.nats.stopped():
        until(lambda: other.target("dr", "r0")["state"] == "paused", "the outage to show")
        assert "NATS" in other.target("dr", "r0")["reason"]
        assert "task resume" not in other.spate("status").stdout
        assert_one_line(other.spate("verify", "dr", code=1), "NATS")
        assert_one_line(other.spate("wait", "--timeout", "1s", code=1), "timed out", "NATS")
        assert waiting.is_running()
    holder.start()
    waiting.finish()


def test_a_verify_whose_member_leaves_begins_anew_unless_it_has_reported(lab, cluster, minio):
    source, proxy = cluster.bucket(), lab.proxy(minio)
    source.put("key", 100 * KIB)
    one, two = holder_and_bystander(cluster, source, source_via=proxy)

    reads = proxy.inject(faults.stall, "get")
    verify = two.spate_in_background("--json", "verify", "dr")
    until(lambda: reads.hits, "the holder to read")
    one.stop()
    outcome = json.loads(verify.finish().stdout)
    assert outcome["equal"] and outcome["targets"][0]["keys"] == 1

    one.start()
    cluster.until_joined(one)
    name = name_of(two)
    replica = one.store("r0")["location"].removeprefix("s3://")
    minio.client.put_object(Bucket=replica, Key="extra", Body=b"")
    proxy.inject(faults.stall, "get")
    with control.connect(one) as connection, connection.makefile("rb") as lines:
        connection.sendall(control.request("verify", task="dr"))
        messages = map(json.loads, lines)
        next(message for message in messages if message["params"]["findings"])
        two.stop()
        last = next(message["result"] for message in messages if "result" in message)
    assert not last["equal"] and name in last["failure"] and "run it again" in last["failure"]
