"""A cluster as one site: its key, its peers, its secrets, and how a single daemon becomes one."""

import contextlib
import http.client
import json
import shutil

from support import buckets
from support.cluster import Cluster
from support.control import assert_one_line
from support.credentials import KEYS
from support.nats import Nats
from support.site import Command
from support.system import DEADLINE, until

# As docs/cluster.md gives them.
PERMISSIONS = {"publish": ["spate.berlin.>", "$KV.>", "$JS.API.>", "$JS.ACK.>", "_INBOX.>"],
               "subscribe": ["spate.berlin.>", "_INBOX.>"]}


def fill(bucket, count=40):
    for number in range(count):
        bucket.put(f"key-{number:03}", f"content {number}")
    return bucket


def entry_of(member, seen_by):
    (entry,) = (entry for entry in seen_by.status()["members"]
                if entry["name"].endswith(f":{member.port}"))
    return entry


def post(port, token, bucket, key):
    event = {"Records": [{"eventName": "ObjectCreated:Put",
                          "s3": {"bucket": {"name": bucket.name}, "object": {"key": key}}}]}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
    with contextlib.closing(connection):
        connection.request("POST", "/feeds/source", json.dumps(event),
                           {"Authorization": f"Bearer {token}"})
        return connection.getresponse().status


def test_a_single_daemon_becomes_a_cluster_and_goes_on_alone_again(lab, cluster):
    source, replica = fill(cluster.bucket()), cluster.bucket()
    single = lab.site("berlin")
    key = single.key()
    single.spate("store", "add", "source", *source.arguments())
    single.spate("store", "add", "copy", *replica.arguments(), "--accept", "berlin")
    single.spate("task", "add", "dr", "source", "copy", "--deletes")
    single.wait()

    with single.stopped():
        source.put("key-001", "changed before joining")
        source.delete("key-002")
        cluster.enlist(single)
    until(lambda: "joined site" in single.log(), "the first member to join")
    other = cluster.add()
    assert other.key() == key
    other.wait()
    buckets.assert_same(source, replica)

    other.stop()
    with single.stopped():
        single.options.clear()
        assert_one_line(Command(single.command_line()).finish(1), "--cluster", "cluster.json")
        (single.home / "cluster.json").unlink()
        shutil.rmtree(single.home / "catalog")
    single.wait()
    source.put("key-003", "changed after leaving")
    single.wait()
    buckets.assert_same(source, replica)
    assert replica.kept_aside() == []


def test_every_member_takes_a_webhook_and_no_secret_reaches_nats(lab, minio):
    nats = Nats(lab, auth="password")
    login = nats.nodes[0].settings["authorization"]
    login["users"] = [{"user": login.pop("user"), "password": login.pop("password"),
                       "permissions": PERMISSIONS}]
    nats.stop()
    nats.start()
    cluster = Cluster(lab, nats, minio)
    ports = [lab.port(), lab.port()]
    maker, other = (cluster.add(options=["--http", f"127.0.0.1:{port}"]) for port in ports)
    source, replica = fill(cluster.bucket(), 3), cluster.bucket()
    cluster.copy(source, replica, source_options=["--feed", "webhook", "--scan", "1d"])
    maker.wait()

    old = maker.spate("store", "token", "source").stdout.strip()
    assert_one_line(other.spate("store", "token", "source", code=1), "--rotate")
    other.spate("task", "set", "dr", "--deletes")
    maker.restart()
    assert maker.spate("store", "token", "source").stdout.strip() == old
    token = other.spate("store", "token", "source", "--rotate").stdout.strip()
    assert_one_line(maker.spate("store", "token", "source", code=1), "--rotate")
    for port in ports:
        content = source.put(f"at-{port}", f"the content that {port} was told of")
        assert post(port, old, source, f"at-{port}") == 401
        until(lambda: post(port, token, source, f"at-{port}") == 200, "the webhook to be taken")
        until(lambda: replica.get(f"at-{port}") == content, "the object to be copied")

    nats.stop()
    assert "Violation" not in nats.nodes[0].log()
    stored = b"".join(path.read_bytes() for path in (nats.nodes[0].folder / "jetstream").rglob("*")
                      if path.is_file())
    assert source.name.encode() in stored
    key_lines = (maker.home / "site.key").read_text().splitlines()[2:-1]
    for secret in old, token, nats.secret, *KEYS["minio"], *key_lines, content.decode():
        assert secret.encode() not in stored


def test_each_member_with_the_key_has_its_own_link_to_a_peer(lab, cluster):
    first, second = cluster.grow(2)
    tokyo = lab.site("tokyo")
    source, replica = fill(cluster.bucket()), cluster.bucket()
    tokyo.trust(second)
    tokyo.spate("store", "add", "copy", *replica.arguments(), "--accept", "berlin")
    second.trust(tokyo, tokyo.address())
    second.spate("store", "add", "source", *source.arguments())
    second.spate("task", "add", "dr", "source", "tokyo:copy", "--deletes")
    second.wait()
    buckets.assert_same(source, replica)
    until(lambda: "copy site.key" in first.spate("status").stdout, "the advice")
    assert not entry_of(second, first)["ranges"].get("source")
    assert tokyo.refused("unknown_key") == 0

    with second.stopped():
        shutil.copy(first.home / "site.key", second.home)
    until(lambda: len({each["member"] for each in tokyo.peer("berlin")["connections"]}) == 2,
          "a link for each member")
    assert "site.key" not in first.spate("status").stdout
    first.stop()
    source.put("key-001", "changed")
    source.delete("key-002")
    second.wait()
    buckets.assert_same(source, replica)
    assert replica.kept_aside() == []


def test_a_member_that_lacks_credentials_says_so(cluster):
    able, lacking = cluster.grow(2)
    lacking.credentials.write_text("")
    able.spate("store", "add", "source", *cluster.bucket().arguments())

    def names_it(member):
        reason = member.store("source")["reason"] or ""
        return "minio" in reason and f":{lacking.port}" in reason

    until(lambda: names_it(able) and names_it(lacking), "both to name the member and the profile")
