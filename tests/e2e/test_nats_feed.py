"""--feed nats://: S3 events from a JetStream stream."""

import json

import pytest

from support.nats import Nats, event_of
from support.shared_servers import scratch
from support.system import MIB, until

ODD_KEYS = ["a b", "a+b", "a%2Bb", "100%", "ünï/çödé ✓", "q?x=1&y=#", 'say "\\n"']


class Followed:
    """A site that copies a bucket, whose events are in the stream `events`, to another."""

    def __init__(self, lab, nats, source, replica, **url_options):
        self.nats, self.source, self.replica = nats, source, replica
        self.site = lab.site("berlin", home=scratch(lab) / "home")
        self.site.spate("store", "add", "from", *source.arguments(), "--scan", "1d",
                        "--feed", nats.url("events", **url_options))
        self.site.spate("store", "add", "to", *replica.arguments(), "--accept", "berlin")
        self.site.spate("task", "add", "t", "from", "to", "--deletes")

    def status(self):
        return self.site.store("from")

    def settle(self):
        until(lambda: self.status()["feed_live"], "the feed to be live")
        self.site.wait()
        return self.status()["scans"]

    def change(self, key, content):
        self.source.put(key, content)
        self.nats.publish("s3.ours", event_of(self.source, key))

    def until_copied(self, key, content):
        until(lambda: self.replica.get(key) == content, f"{key} to be copied")

    def consumer(self):
        [consumer] = self.nats.api("CONSUMER.LIST.events")["consumers"]
        return consumer

    def until_acknowledged(self):
        """Not by num_pending, which NATS may raise only after it has answered a publisher."""
        last = self.nats.api("STREAM.INFO.events")["state"]["last_seq"]
        until(lambda: (consumer := self.consumer())["delivered"]["stream_seq"] >= last
              and consumer["num_ack_pending"] == 0, "all to be acknowledged")


def follow(lab, minio, stream=(), **url_options):
    nats = Nats(lab, settings={"max_payload": 4 * MIB})
    nats.add_stream("events", "s3.*", **dict(stream))
    followed = Followed(lab, nats, minio.bucket(lab), minio.bucket(lab), **url_options)
    followed.settle()
    return followed


def until_reason(site, store, words):
    until(lambda: words in (site.store(store)["feed_reason"] or ""), f"{store} to say {words}")


def test_the_events_that_minio_publishes_bring_changes_without_scans(lab, minio):
    nats = Nats(lab)
    nats.add_stream("events", "s3.*")
    own = lab.minio(environment={
        "MINIO_NOTIFY_NATS_ENABLE_spate": "on", "MINIO_NOTIFY_NATS_JETSTREAM_spate": "on",
        "MINIO_NOTIFY_NATS_ADDRESS_spate": f"127.0.0.1:{nats.nodes[0].port}",
        "MINIO_NOTIFY_NATS_SUBJECT_spate": "s3.ours"})
    bucket = own.bucket(lab)
    until(lambda: bucket.announce_to("nats"), "the rule to be taken")
    with own.stopped():  # a rule that is set while MinIO starts can cease to work
        pass
    until(lambda: bucket.put("first", 1) and nats.api("STREAM.INFO.events")["state"]["messages"],
          "the first event")
    source = bucket.folder("in here")
    followed = Followed(lab, nats, source, minio.bucket(lab))
    scans = followed.settle()

    bucket.put("outside")
    for key in ODD_KEYS:
        source.put(key, key)
    for key in ODD_KEYS:
        followed.until_copied(key, key.encode())
    source.set_tags("a b", {"colour": "red"})
    until(lambda: followed.replica.tags("a b") == {"colour": "red"}, "the tag to be copied")
    source.delete("a+b")
    followed.until_copied("a+b", None)
    followed.until_acknowledged()
    assert followed.status()["scans"] == scans
    assert followed.status()["feed_events"]["malformed"] == 0


@pytest.mark.parametrize("retention", ["limits", "workqueue"])
def test_it_goes_on_after_restarts_with_no_scan_and_counts_what_is_bad(lab, minio, retention):
    followed = follow(lab, minio, {"retention": retention})
    nats, source = followed.nats, followed.source
    config = nats.api("STREAM.INFO.events")["config"]
    followed.change("before", "1")
    followed.until_acknowledged()
    followed.site.kill()
    followed.change("meanwhile", "2")
    nats.publish("s3.ours", b"", b"\xff{", {"Records": [{}]}, event_of(followed.replica, "foreign"),
                 event_of(source, *["meanwhile"] * 9000))
    followed.site.start()
    followed.until_copied("before", b"1")
    followed.until_copied("meanwhile", b"2")
    followed.until_acknowledged()
    assert followed.status()["feed_events"] == {"taken": 9001, "ignored": 1, "malformed": 3}

    with nats.stopped():
        until_reason(followed.site, "from", "NATS")
    followed.change("after", "3")
    followed.until_copied("after", b"3")
    assert followed.status()["scans"] == 0
    assert nats.api("STREAM.INFO.events")["config"] == config


@pytest.mark.parametrize("loss", ["consumer", "stream", "limits", "filtered limits"])
def test_what_nats_has_lost_is_found_by_a_scan(lab, minio, loss):
    subject = "s3.ours" if loss == "filtered limits" else None
    followed = follow(lab, minio, {"max_msgs": 3}, subject=subject)
    nats = followed.nats
    with followed.site.stopped():
        followed.change("lost", "1")
        if loss == "consumer":
            nats.api(f"CONSUMER.DELETE.events.{followed.consumer()['name']}")
        elif loss == "stream":
            nats.api("STREAM.DELETE.events")
            nats.add_stream("events", "s3.*")
        else:
            nats.publish("s3.ours", *[event_of(followed.source, "other")] * 3)
    followed.until_copied("lost", b"1")
    assert ("has dropped" if "limits" in loss else "deleted or made anew") in followed.site.log()


def test_a_stream_that_is_missing_is_awaited_and_never_made(lab, minio):
    followed = follow(lab, minio)
    followed.nats.api("STREAM.DELETE.events")
    until_reason(followed.site, "from", "NATS has no stream events")
    followed.source.put("found", "1")
    followed.site.wait()
    assert followed.replica.get("found") == b"1"
    assert followed.nats.streams() == []

    followed.source.put("lost", "2")
    followed.nats.add_stream("events", "s3.*")
    followed.until_copied("lost", b"2")


def test_other_subjects_are_left_to_others(lab, minio):
    followed = follow(lab, minio, subject="s3.ours", consumer="mine")
    followed.nats.publish("s3.theirs", b"not ours")
    followed.change("ours", "1")
    followed.until_copied("ours", b"1")
    assert followed.status()["feed_events"] == {"taken": 1, "ignored": 0, "malformed": 0}
    assert followed.status()["overflows"] == 0
    followed.site.spate("store", "add", "other", *minio.bucket(lab).arguments(), "--feed",
                        followed.nats.url("events", subject="s3.theirs", consumer="mine"))
    until_reason(followed.site, "other", "filters by another subject")


def test_credentials_and_tls(lab, site, minio):
    password = Nats(lab, auth="password", tls="mutual")
    token, creds, plain = Nats(lab, auth="token"), Nats(lab, auth="creds"), Nats(lab)
    stranger = Nats(lab, auth="token", tls=True, start=False)
    (lab.path / "from-windows").write_bytes(f"\ufeff{token.secret}\r\n\r\n".encode())
    (lab.path / "pasted").write_bytes(
        creds.options["creds_file"].read_bytes().replace(b"\n", b" \r\n"))
    (lab.path / "replaced").write_text("wrong")
    # Being told that there is no such stream proves that the feed was let in.
    cases = {
        "password": (password.url("e"), "has no stream"),
        "token": (token.url("e", token_file=lab.path / "from-windows"), "has no stream"),
        "creds": (creds.url("e"), "has no stream"),
        "pasted": (creds.url("e", creds_file=lab.path / "pasted"), "has no stream"),
        "not-creds": (creds.url("e", creds_file=lab.path / "from-windows"), "JWT and nkey seed"),
        "no-creds": (creds.url("e", creds_file=None), "check user="),
        "replaced": (token.url("e", token_file=lab.path / "replaced"), "check user="),
        "no-file": (token.url("e", token_file=lab.path / "none"), "No such file"),
        "no-certificate": (password.url("e", cert_file=None, key_file=None), "cannot connect"),
        "other-authority": (password.url("e", ca_file=stranger.options["ca_file"]), "issuer"),
        "no-authority": (password.url("e", ca_file=None, cert_file=None, key_file=None), "issuer"),
        "other-name": (password.url("e").replace("127.0.0.1", "localhost"), "mismatch"),
        "no-tls": (plain.url("e").replace("nats:", "tls:"), "check the server's TLS"),
    }
    bucket = minio.bucket(lab)
    for name, (url, _) in cases.items():
        site.spate("store", "add", name, *bucket.folder(name).arguments(), "--feed", url)
    for name, (_, words) in cases.items():
        until_reason(site, name, words)
    (lab.path / "replaced").write_text(token.secret)
    until_reason(site, "replaced", "has no stream")
    assert "nats-secret" not in site.log() + json.dumps(site.status())
