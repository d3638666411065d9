"""Live changes of a bucket: MinIO's listen stream, and webhooks."""

import contextlib
import http.client
import json
import queue
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus

import pytest

from support import faults
from support.control import assert_one_line
from support.site import Command
from support.system import DEADLINE, KIB, MIB, until

ODD_KEYS = ["a b", "a+b", "a%2Bb", "100%", "ünï/çödé ✓", "q?x=1&y=#", 'say "\\n"']


def is_listening(request):
    return "events" in request.query


def pinging(bursts):
    """The blocks of each list that is put in the queue, and spaces between them, until None."""
    while True:
        try:
            if (blocks := bursts.get(timeout=0.1)) is None:
                return
        except queue.Empty:
            blocks = [b" "]
        for block in blocks:
            yield block
            time.sleep(0.01)  # so that they tend to arrive apart


class Followed:
    """A site that copies a folder of a bucket, with a feed, to another bucket."""

    def __init__(self, lab, feed, server, replica_server, via=None, timeout=600, home=None):
        self.port = lab.port()
        self.site = lab.site("berlin", home=home, options=["--http", f"127.0.0.1:{self.port}"],
                             environment={"SPATE_S3_TIMEOUT": timeout})
        self.bucket = server.bucket(lab)
        self.source, self.replica = self.bucket.folder("in here"), replica_server.bucket(lab)
        # No scan comes to the feed's aid.
        self.site.spate("store", "add", "from", *self.source.arguments(via), "--feed", feed,
                        "--scan", "1d")
        self.site.spate("store", "add", "to", *self.replica.arguments(), "--accept", "berlin")
        self.site.spate("task", "add", "t", "from", "to", "--deletes")
        self.site.wait()
        self.token = feed == "webhook" and self.site.spate("store", "token", "from").stdout.strip()

    def status(self):
        return self.site.store("from")

    def until_live(self):
        until(lambda: self.status().items() >= {"feed_live": True, "state": "ready"}.items(),
              "the feed to be live")

    def until_copied(self, key, content):
        until(lambda: self.replica.get(key) == content, f"{key} to be copied")

    def ask(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            return connection.getresponse().status

    def post(self, body):
        return self.ask("POST", "/feeds/from", body, Authorization=f"Bearer {self.token}")

    def event(self, *keys, bucket=None, name="ObjectCreated:Put"):
        """As AWS writes it."""
        bucket = bucket or self.source
        return json.dumps({"Records": [
            {"eventVersion": "2.1", "eventSource": "aws:s3", "eventName": name,
             "s3": {"bucket": {"name": bucket.name},
                    "object": {"key": quote_plus(bucket.prefix + key, safe="/")}}}
            for key in keys]})

    def make_live(self):
        assert self.post(self.event("nothing")) == 200
        self.until_live()


def assert_followed_without_scans(followed):
    source, replica = followed.source, followed.replica
    scans = followed.status()["scans"]
    followed.bucket.put("outside")
    for key in ODD_KEYS:
        source.put(key, key)
    for key in ODD_KEYS:
        followed.until_copied(key, key.encode())

    source.set_tags("a b", {"colour": "red"})
    until(lambda: replica.tags("a b") == {"colour": "red"}, "the tag to be copied")
    source.client.delete_object_tagging(**source.at("a b"))
    until(lambda: replica.tags("a b") == {}, "the tag to go")
    source.delete("a+b")
    followed.until_copied("a+b", None)
    assert replica.keys() == source.keys()
    assert followed.status()["scans"] == scans
    assert followed.status()["feed_events"]["malformed"] == 0


def test_the_listen_stream_brings_changes_also_after_a_restart_of_minio(lab, minio):
    own = lab.minio()
    followed = Followed(lab, "minio", own, minio)
    followed.until_live()
    with own.stopped():
        until(lambda: not followed.status()["feed_live"], "the stream's end to be noticed")
    followed.site.wait()
    followed.until_live()
    assert_followed_without_scans(followed)


def test_a_stream_that_falls_silent_is_replaced_and_its_gap_mended(lab, minio):
    proxy = lab.proxy(minio)
    proxy.inject(faults.reply(200, b" ", {"Content-Length": 1000}), where=is_listening)
    followed = Followed(lab, "minio", minio, minio, proxy, timeout=5)
    followed.until_copied("unheard", followed.source.put("unheard", 10))
    followed.until_live()
    assert len(proxy.requests(where=is_listening)) > 1


def test_the_stream_is_read_in_any_pieces_and_an_endless_line_ends_it(lab, minio):
    proxy, lines = lab.proxy(minio), queue.Queue()
    lab.at_end(lines.put, None)
    proxy.inject(lambda exchange: exchange.send(b"HTTP/1.1 200 OK\r\n\r\n ", pinging(lines)),
                 where=is_listening)
    followed = Followed(lab, "minio", minio, minio, proxy)
    followed.until_live()
    content = followed.bucket.put("in here/a+b", 10)
    event = followed.event("KEY").replace("in+here/KEY", "in here/a+b").encode()
    lines.put([b'{"Records":null}\n\nnonsense\n ', event[:30], event[30:], b"\r\n"])
    followed.until_copied("a+b", content)
    assert followed.status()["feed_events"] == {"taken": 1, "ignored": 0, "malformed": 1}
    lines.put([b"x" * (MIB + 1)])
    until(lambda: len(proxy.requests(where=is_listening)) > 1, "a new connection")


def test_a_server_without_the_stream_is_named_and_scanned(lab, garage, minio):
    followed = Followed(lab, "minio", garage, minio)
    until(lambda: "no listen stream" in followed.status()["feed_reason"], "the reason")
    assert not followed.status()["feed_live"]
    content = followed.source.put("key", 10)
    followed.site.wait()
    assert followed.replica.get("key") == content


def test_a_slow_look_holds_up_no_other_key(lab, minio):
    proxy = lab.proxy(minio)
    followed = Followed(lab, "minio", minio, minio, proxy)
    followed.until_live()
    stalled = proxy.inject(faults.stalled_reply, "get head", key="in here/slow")
    followed.source.put("slow", "first")
    until(lambda: stalled.hits and stalled.hits[0].status, "the look to stall")
    followed.source.put("slow", "second")
    followed.until_copied("quick", followed.source.put("quick", 10))
    assert proxy.requests("get head", key="in here/slow") == stalled.hits
    proxy.release()
    followed.until_copied("slow", b"second")


def test_minio_posts_its_changes(lab, minio):
    own = lab.minio()
    followed = Followed(lab, "webhook", own, minio)
    assert "no event has come" in followed.status()["feed_reason"]
    with own.stopped():
        own.environment.update(
            MINIO_NOTIFY_WEBHOOK_ENABLE_spate="on",
            MINIO_NOTIFY_WEBHOOK_ENDPOINT_spate=f"http://127.0.0.1:{followed.port}/feeds/from",
            MINIO_NOTIFY_WEBHOOK_AUTH_TOKEN_spate=followed.token)
    # MinIO serves requests while it is still loading its webhook and its buckets' rules. A rule
    # that is set meanwhile can cease to work, so it is started once more with the rule in place.
    until(lambda: followed.bucket.announce_to("webhook"), "the rule to be taken")
    with own.stopped():
        pass
    until(lambda: followed.source.put("first", 10) and followed.status()["feed_live"],
          "the first event")
    followed.site.wait()
    followed.until_live()
    assert_followed_without_scans(followed)
    assert followed.site.status()["http"]["unauthorized"] == 0


@pytest.mark.parametrize("cuts_power", [False, pytest.param(True, marks=pytest.mark.root)])
def test_what_was_answered_survives_a_crash(lab, minio, cuts_power):
    proxy, disk = lab.proxy(minio), lab.ext4("disk") if cuts_power else None
    followed = Followed(lab, "webhook", minio, minio, proxy, home=disk and disk.path / "home")
    followed.make_live()
    followed.site.spate("task", "pause", "t")
    content = followed.source.put("key", 10)
    assert followed.post(followed.event("key")) == 200
    if cuts_power:
        disk.cut_power(followed.site)
    else:
        followed.site.kill()

    # So only the catalog can know of the key.
    proxy.inject(faults.stall, "list", times=None,
                 where=lambda request: request.query.get("max-keys") not in ("0", "1"))
    followed.site.start()
    followed.site.spate("stat", "from", "key")
    followed.site.spate("task", "resume", "t")
    followed.until_copied("key", content)
    proxy.heal()


def test_an_event_is_put_off_until_its_key_can_be_looked_at(lab, minio):
    proxy = lab.proxy(minio)
    followed = Followed(lab, "webhook", minio, minio, proxy)
    followed.make_live()
    content = followed.source.put("key", 10)
    proxy.inject(faults.error(400, "InvalidRequest"), "get head", times=None, key="in here/key")
    assert followed.post(followed.event("key")) == 503
    assert followed.site.status()["http"]["put_off"] == 1
    proxy.heal()
    assert followed.post(followed.event("key")) == 200
    followed.until_copied("key", content)

    stalled = proxy.inject(faults.stall, "get head", key="in here/other")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(followed.post, followed.event("other"))
        until(lambda: stalled.hits, "the look to stall")
        followed.site.spate("store", "set", "from", "--scan", "2d")
        assert answer.result() == 503
    proxy.heal()


def test_doubled_late_foreign_and_malformed_events_do_no_harm(lab, minio):
    followed = Followed(lab, "webhook", minio, minio)
    followed.make_live()
    content = followed.source.put("a key+", 10)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(followed.post, [followed.event("a key+", "a key+")] * 8)) == {200}
    followed.until_copied("a key+", content)

    for harmless in (followed.event("a key+", name="ObjectRemoved:Delete"),
                     followed.event("../outside"),
                     followed.event("outside", bucket=followed.bucket),
                     followed.event("a key+", bucket=followed.replica),
                     followed.event(".spate/identity"),
                     '{"Service": "Amazon S3", "Event": "s3:TestEvent"}',
                     '{"Records": [7]}'):
        assert followed.post(harmless) == 200
    for malformed in ("", "{", "[]", b"\xff"):
        assert followed.post(malformed) == 400
    with contextlib.suppress(ConnectionError):
        assert followed.post(" " * 257 * KIB) == 413
    assert followed.status()["feed_events"] == {"taken": 19, "ignored": 4, "malformed": 5}
    assert "events: taken 19, ignored 4, malformed 5" in followed.site.spate("status").stdout
    followed.site.wait()
    assert followed.replica.keys() == ["a key+"]
    assert followed.site.target("t", "to")["done_keys"] == 1


def test_a_webhook_needs_its_token(lab, minio):
    followed = Followed(lab, "webhook", minio, minio)
    site, token, event = followed.site, followed.token, followed.event("key")
    assert followed.ask("POST", "/feeds/from", event) == 401
    for path, given in (("/feeds/from", ""), ("/feeds/from", token[:-1]),
                        ("/feeds/from", token + "0"), ("/feeds/from", "x" + token[1:]),
                        ("/feeds/to", token), ("/feeds/none", token)):
        assert followed.ask("POST", path, event, Authorization=f"Bearer {given}") == 401
    assert site.status()["http"]["unauthorized"] == 7
    assert followed.status()["feed_events"]["taken"] == 0
    assert followed.ask("HEAD", "/feeds/from", Authorization=token) == 200
    assert not followed.status()["feed_live"]
    assert (followed.ask("GET", "/healthz"), followed.ask("GET", "/")) == (200, 404)

    site.restart()
    site.until_store("from", "ready")
    assert followed.ask("POST", "/feeds/from", event, Authorization=token) == 200
    rotated = site.spate("store", "token", "from", "--rotate").stdout.strip()
    assert followed.post(event) == 401
    assert followed.ask("POST", "/feeds/from", event, Authorization=rotated) == 200

    shown = site.log() + "".join(site.spate("--json", *command).stdout for command in (
        ["status"], ["store", "list"], ["store", "set", "from", "--scan", "1h"]))
    assert token not in shown and rotated not in shown
    assert (site.home / "config.json").stat().st_mode & 0o077 == 0

    site.options = []
    site.restart()
    site.until_store("from", "ready")
    assert "--http" in followed.status()["feed_reason"]


def test_an_http_address_that_cannot_be_used_is_named(lab):
    port = lab.port()
    with socket.create_server(("127.0.0.1", port)):
        for address, code, words in (("127.0.0.1", 2, "HOST:PORT"),
                                     (f"127.0.0.1:{port}", 1, "another --http")):
            site = lab.site("berlin", start=False, options=["--http", address])
            assert_one_line(Command(site.command_line()).finish(code), words)
