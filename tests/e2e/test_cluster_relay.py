"""Live events in a cluster: one member follows the feed, and each looks at the keys it holds."""

import contextlib
import http.client
import json
import shutil
import time

from support.mongodb import ReplicaSet
from support.nats import event_of
from support.shared_servers import scratch
from support.system import DEADLINE, until

# Enough for the members to share. Those that change lie in every part.
ALL_KEYS = [f"folder/{number:02}" for number in range(64)]
KEYS = ALL_KEYS[::9]


class Relayed:
    """Two members that share a copy. No timed scan comes to the feed's aid."""

    def __init__(self, cluster, feed):
        self.cluster, self.nats = cluster, cluster.nats
        self.source, self.replica = cluster.bucket(), cluster.bucket()
        self.ports = [cluster.lab.port(), cluster.lab.port()]
        for key in ALL_KEYS:
            self.source.put(key, "old")
        for port in self.ports:
            cluster.add(options=["--http", f"127.0.0.1:{port}"])
        cluster.copy(self.source, self.replica, options=["--deletes"],
                     source_options=["--feed", feed, "--scan", "1d"])
        self.member.wait()
        until(lambda: all(member["keys"] for member in self.member.status()["members"]),
              "both to hold keys")
        self.member.wait()

    @property
    def member(self):
        return self.cluster.running()[0]

    def status(self):
        return self.member.store("source")

    def until_live(self):
        until(lambda: self.status()["feed_live"], "the feed to be live")

    def leader(self):
        def leads(member):
            return member.log().rpartition(" follows its feed")[0].endswith("this member")

        return until(lambda: next(filter(leads, self.cluster.running()), None), "a leader")

    def stream(self):
        [name] = [name for name in self.nats.streams() if "_FEED_" in name]
        return name

    def subject(self):
        config = self.nats.api(f"STREAM.INFO.{self.stream()}")["config"]
        return config["subjects"][0].replace("*", "aside")

    def change_all(self, content, announce=lambda key: None):
        for key in KEYS:
            self.source.put(key, content)
            announce(key)

    def until_all_are(self, content):
        for key in KEYS:
            until(lambda: self.replica.get(key) == content, f"{key} to be {content}")

    def post(self, port, body):
        token = self.member.spate("store", "token", "source").stdout.strip()
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
        with contextlib.closing(connection):
            connection.request("POST", "/feeds/source", body, {"Authorization": token})
            return connection.getresponse().status


def test_mongodb_is_followed_by_the_next_member_from_where_the_last_died(lab, cluster):
    mongodb = ReplicaSet(scratch(lab), lab.port(), lab.at_end)
    collection = mongodb.collection()
    relayed = Relayed(cluster, mongodb.url(collection, key="name", serverSelectionTimeoutMS=1000))

    def announce(key):
        collection.insert_one({"name": key})

    def waits_without_scanning():
        scans = relayed.status()["scans"]
        relayed.change_all(f"after {scans}", announce)
        relayed.member.wait()
        assert {relayed.replica.get(key) for key in KEYS} == {f"after {scans}".encode()}
        return relayed.status()["scans"] == scans

    relayed.until_live()
    until(waits_without_scanning, "a wait that needs no scan")
    leader = relayed.leader()
    [other] = [member for member in cluster.members if member is not leader]
    leader.kill()
    # Only the feed can count it, and only one that goes on from the stream's position.
    collection.insert_many([{"name": f"absent {number}"} for number in range(1000)])
    relayed.change_all("unled", announce)
    other.wait()
    assert {relayed.replica.get(key) for key in KEYS} == {b"unled"}
    until(lambda: relayed.status()["feed_events"]["taken"] >= 1000, "the events of the interval")
    assert relayed.leader() is other
    assert relayed.replica.kept_aside() == []
    until(waits_without_scanning, "a wait that needs no scan")

    mongodb.client.close()
    mongodb.nodes[0].kill()
    relayed.change_all("unannounced")
    other.wait()
    assert {relayed.replica.get(key) for key in KEYS} == {b"unannounced"}


def test_a_nats_feed_outlasts_an_outage_and_the_loss_of_the_relays_stream(cluster):
    nats = cluster.nats
    nats.add_stream("events", "s3")
    relayed = Relayed(cluster, nats.url("events"))

    def announce(key):
        nats.publish("s3", event_of(relayed.source, key))

    relayed.until_live()
    relayed.member.wait()
    nats.publish(relayed.subject(), b"from a stranger")
    relayed.change_all("first", announce)
    relayed.until_all_are(b"first")
    until(lambda: relayed.status()["feed_events"] == {"taken": len(KEYS), "ignored": 0,
                                                      "malformed": 1}, "the counts")
    nats.kill()
    nats.start()
    relayed.change_all("second", announce)
    relayed.until_all_are(b"second")
    assert not any("has lost" in member.log() for member in cluster.members)

    relayed.change_all("unannounced")
    nats.api(f"STREAM.DELETE.{relayed.stream()}")
    relayed.until_all_are(b"unannounced")
    until(lambda: all("has lost the cluster's stream" in member.log()
                      for member in cluster.members), "both members to say so")


def test_the_loss_of_the_streams_end_is_noticed_even_if_it_has_grown_again(lab, cluster):
    nats = cluster.nats
    relayed = Relayed(cluster, "minio")
    relayed.until_live()
    subject = relayed.subject()
    [folder] = nats.folder.glob(f"*/jetstream/*/streams/{relayed.stream()}")
    with cluster[0].frozen(), cluster[1].frozen(), nats.stopped():
        shutil.copytree(folder, lab.path / "earlier")
    until(lambda: relayed.source.put("last", 1) and relayed.replica.get("last"), "a live change")
    relayed.member.wait()
    with cluster[0].frozen(), cluster[1].frozen():
        with nats.stopped():
            shutil.rmtree(folder)
            shutil.copytree(lab.path / "earlier", folder)
        nats.publish(subject, *[b"filling"] * 1000)
    until(lambda: all("has lost the cluster's stream" in member.log()
                      for member in cluster.members), "both members to say so")


def test_minios_listen_stream_is_relayed_until_the_store_goes(cluster):
    relayed = Relayed(cluster, "minio")
    relayed.until_live()
    relayed.member.wait()
    relayed.change_all("new")
    relayed.until_all_are(b"new")

    leader = relayed.leader()
    relayed.member.spate("task", "remove", "dr")
    relayed.member.spate("store", "remove", "source")
    until(lambda: not any("_FEED_" in name for name in cluster.nats.streams()), "the stream to go")
    until(lambda: "no longer follows" in leader.log(), "the leader to stop")


def test_only_live_carries_a_change_of_tags_whoever_held_the_key_then(cluster):
    source, replica = cluster.bucket(), cluster.bucket()
    for key in ("heard", "orphaned", "untouched"):
        source.put(key)
    first = cluster.add()
    cluster.nats.add_stream("events", "s3")
    until(lambda: time.time() > source.head("untouched")["LastModified"].timestamp() + 2,
          "the objects to be old, though their times are cut to the second")
    cluster.copy(source, replica, options=["--only", "live"],
                 source_options=["--feed", cluster.nats.url("events")])
    until(lambda: first.store("source")["feed_live"], "the feed to be live")
    first.wait()

    def retag(key):
        source.set_tags(key, {"colour": "red"})
        cluster.nats.publish("s3", event_of(source, key))

    retag("heard")
    # A wait scans instead of waiting for this feed, and no scan shows a change of tags.
    until(replica.keys, "the event to be heard")
    first.wait()
    assert replica.keys() == ["heard"]

    first.spate("task", "pause", "dr")
    retag("orphaned")
    until(lambda: first.target("dr", "r0")["pending_keys"], "the event to be heard")
    first.stop()
    heir = cluster.add()
    heir.spate("task", "resume", "dr")
    heir.wait()
    assert {key: replica.tags(key) for key in replica.keys()} == {
        "heard": {"colour": "red"}, "orphaned": {"colour": "red"}}


def test_a_webhook_is_answered_once_nats_has_its_keys(cluster):
    relayed = Relayed(cluster, "webhook")
    everything = json.dumps(event_of(relayed.source, *KEYS))
    assert "no event has come" in relayed.status()["feed_reason"]
    assert relayed.post(relayed.ports[0], everything) == 200
    assert relayed.post(relayed.ports[0], "{") == 400
    relayed.until_live()
    relayed.member.wait()
    relayed.change_all("new")
    assert relayed.post(relayed.ports[1], everything) == 200
    relayed.until_all_are(b"new")

    cluster.nats.api(f"STREAM.UPDATE.{relayed.stream()}", {
        **cluster.nats.api(f"STREAM.INFO.{relayed.stream()}")["config"], "max_msg_size": 1})
    assert relayed.post(relayed.ports[0], everything) == 503


def test_a_newer_members_events_are_refused_and_a_wait_scans(cluster):
    relayed = Relayed(cluster, "none")
    cluster.nats.publish(relayed.subject(), b"spate\0\x7f")
    until(lambda: "upgrade this one" in relayed.status()["feed_reason"], "the refusal")
    relayed.change_all("new")
    relayed.member.wait()
    assert {relayed.replica.get(key) for key in KEYS} == {b"new"}
