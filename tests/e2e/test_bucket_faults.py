"""Servers that fail, throttle, stall and go away, and daemons that are killed meanwhile."""

import contextlib
import random
import threading
import time

import pytest

from support import buckets, faults
from support.system import KIB, MIB, until

PATIENT = {"SPATE_S3_TIMEOUT": 3600}
WRITES = "put create part complete copy delete tags"
MISHAPS = {name: getattr(faults, name) for name in (
    "internal_error", "slow_down", "reset", "lost_reply", "cut_reply", "cut_request")}


class Crossing:
    """berlin sends a bucket to tokyo's. Each reaches its server through a proxy."""

    def __init__(self, lab, source_server, target_server=None, environment=()):
        target_server = target_server or source_server
        self.pair = lab.pair(lab.site("berlin", environment=environment),
                             lab.site("tokyo", environment=environment))
        self.source, self.target = source_server.bucket(lab), target_server.bucket(lab)
        self.near, self.far = lab.proxy(source_server), lab.proxy(target_server)
        self.pair.source, self.pair.replica = self.source.location, self.target.location
        self.pair.add_source(*source_server.options(self.near))
        self.pair.add_replica(*target_server.options(self.far))
        self.pair.receiver.until_store(self.pair.replica_name, "ready")
        self._ignored = ["tags"] if target_server.name == "garage" else []

    def end(self, name):
        """The site and the proxy of "source" or "target"."""
        return (self.pair.sender, self.near) if name == "source" else (self.pair.receiver, self.far)

    def fill(self):
        """An object for each way of sending one."""
        self.source.put("empty")
        self.source.put("small", 100, tags={"colour": "red"})
        self.source.put("renamed", 200 * KIB, ContentType="text/plain")
        self.source.put("streamed", 2 * MIB, Metadata={"kind": "old"})
        self.source.put_parts("parts", [5 * MIB, 100])
        self.source.put("doomed", 10)

    def change(self):
        """A change for each way of landing one."""
        self.source.put("empty", 100)
        self.source.set_tags("small", {"colour": "blue"})
        self.source.put("streamed", self.source.get("streamed"), Metadata={"kind": "new"})
        self.source.put("new name", self.source.get("renamed"), ContentType="text/plain")
        self.source.delete("renamed")
        self.source.put_parts("parts", [5 * MIB, 200])
        self.source.delete("doomed")

    def start(self):
        self.pair.add_task("--deletes")

    @contextlib.contextmanager
    def killed(self, end):
        site, proxy = self.end(end)
        site.kill()
        proxy.heal()
        proxy.until_drained()
        yield
        site.start()

    def check(self):
        buckets.assert_same(self.source, self.target, self._ignored)
        assert self.pair.parked() == {}
        assert (self.pair.replica_status()["conflicts"], self.target.kept_aside()) == (0, [])
        until(self._has_no_litter, "every upload to be completed or aborted")

    def _has_no_litter(self):
        """An upload whose id never reached Spate stays, without content."""
        used = {request.query.get("uploadId") for request in self.far.log}
        return not any(upload in used for _, upload in self.target.uploads())

    def sync(self):
        self.pair.wait()
        self.check()

    def sync_in_the_end(self):
        """A `wait` may give up on a key whose every attempt was unlucky."""
        until(lambda: self.pair.wait(code=None).returncode == 0, "a wait to succeed")
        self.check()


def first_attempts():
    """Picks each request, but not its repetition."""
    failed = set()

    def is_first(request):
        which = request.kind, request.method, request.words[1], request.headers.get("range")
        failed.symmetric_difference_update([which])
        return which in failed

    return is_first


def kinds_hit(rule):
    return {request.kind for request in rule.hits if not request.is_spates_own}


def corrupt_content(exchange):
    """Not a completion: it has no checksum, so the server refuses it and the key is parked."""
    if exchange.request.kind == "complete":
        exchange.forward()
    else:
        faults.corrupt_request(exchange)


@pytest.mark.parametrize("fault", [*MISHAPS.values(), corrupt_content], ids=[*MISHAPS, "corrupt"])
def test_every_request_fails_at_first(lab, minio, fault):
    crossing = Crossing(lab, minio)
    near, far = (proxy.inject(fault, times=None, own=True, where=first_attempts())
                 for proxy in (crossing.near, crossing.far))
    crossing.fill()
    crossing.start()
    crossing.sync()
    crossing.change()
    crossing.sync()
    assert kinds_hit(near) >= {"list", "head", "get", "tags"}
    assert kinds_hit(far) >= {"head", *WRITES.split()}


def test_an_error_inside_a_200_is_no_success(lab, minio):
    crossing = Crossing(lab, minio)
    rule = crossing.far.inject(faults.error_inside_200, "complete copy", times=None,
                               where=first_attempts())
    crossing.fill()
    crossing.start()
    crossing.sync()
    crossing.change()
    crossing.sync()
    assert kinds_hit(rule) == {"complete", "copy"}


def test_a_request_that_stalls_is_made_again(lab, minio):
    crossing = Crossing(lab, minio)
    for site in lab.sites:
        site.environment["SPATE_S3_TIMEOUT"] = 0.5
        site.restart()
    rules = [crossing.near.inject(faults.stall, "list"),
             crossing.near.inject(faults.stall_amid_reply, "get", key="streamed"),
             crossing.far.inject(faults.stall, "put", key="small"),
             crossing.far.inject(faults.stalled_reply, "put", key="renamed"),
             crossing.far.inject(faults.stall, "part"),
             crossing.far.inject(faults.stalled_reply, "complete")]
    crossing.fill()
    crossing.start()
    crossing.sync_in_the_end()
    assert all(rule.hits for rule in rules)


def test_a_seeded_mix_of_faults(lab, minio, server):
    crossing = Crossing(lab, minio, server)
    generator = random.Random(server.name)
    mix = [*MISHAPS.values(), faults.corrupt_request]
    rules = [proxy.inject(lambda exchange: generator.choice(mix)(exchange), times=None, own=True,
                          where=lambda _: generator.random() < 0.25)
             for proxy in (crossing.near, crossing.far)]
    crossing.fill()
    for number in range(30):
        crossing.source.put(f"more/{number}", number * KIB)
    crossing.start()
    crossing.sync_in_the_end()
    crossing.change()
    crossing.sync_in_the_end()
    assert all(len(rule.hits) > 3 for rule in rules)


class Crowd:
    """A fault that only delays, and notes how many requests were under way as each came."""

    def __init__(self):
        self.sizes = []
        self._present = set()

    def __call__(self, exchange):
        self._present.add(exchange)
        self.sizes.append(len(self._present))
        reply, blocks = exchange.ask_server()
        time.sleep(0.02)
        self._present.remove(exchange)
        exchange.send(reply.head, blocks)


def test_throttling_slows_spate_down_and_loses_nothing(lab, minio):
    crossing = Crossing(lab, minio)
    for number in range(64):
        crossing.source.put(f"{number}", 100)
    crowd = Crowd()
    throttled = crossing.far.inject(faults.slow_down, "put", times=200)
    crossing.far.inject(crowd, "put", times=16)
    crossing.start()
    crossing.sync()
    assert len(throttled.hits) == 200
    assert max(crowd.sizes) <= 8


@pytest.mark.parametrize("end", ["source", "target"])
def test_a_server_that_goes_away_is_named_and_work_resumes(lab, minio, end):
    crossing = Crossing(lab, minio)
    site, proxy = crossing.end(end)
    crossing.fill()
    held = proxy.inject(faults.stall, "get part", key="parts", times=None)
    crossing.start()
    until(lambda: held.hits, "the transfer to begin")
    with proxy.away():
        proxy.heal()
        until(lambda: f"127.0.0.1:{proxy.port}" in (site.status()["stores"][0].get("reason") or ""),
              "status to name the server")
        until(lambda: crossing.pair.status()["state"] != "in-sync", "the target not to be in sync")
    until(lambda: crossing.target.keys() == crossing.source.keys(), "work to resume by itself")
    crossing.sync()


@pytest.mark.parametrize("end, kind", [("source", "list"), ("source", "get"),
                                       ("target", "put part"), ("target", "complete")])
def test_a_stalled_server_does_not_hold_up_a_stop(lab, minio, end, kind):
    crossing = Crossing(lab, minio, environment=PATIENT)
    site, proxy = crossing.end(end)
    crossing.fill()
    held = proxy.inject(faults.stalled_reply, kind, times=None)
    crossing.start()
    crossing.pair.sender.spate("store", "rescan", crossing.pair.name)
    until(lambda: held.hits, "a request to stall")
    proxy.inject(faults.stalled_reply, times=None, own=True)
    with site.stopped():
        proxy.heal()
    crossing.sync()


@pytest.mark.parametrize("kind", ["put", "create", "part", "complete", "copy", "delete", "tags"])
def test_a_target_is_killed_before_it_hears_that_a_write_is_done(lab, minio, kind):
    crossing = Crossing(lab, minio)
    crossing.fill()
    crossing.start()
    crossing.sync()
    crossing.change()
    held = crossing.far.inject(faults.stalled_reply, kind,
                               where=lambda request: request.method != "GET")
    crossing.pair.rescan()
    until(lambda: held.hits and held.hits[0].status, f"the server to answer a {kind}")
    with crossing.killed("target"):
        # Else a write that was forgotten would be adopted, and never seem a stranger's.
        for key in [*crossing.source.keys(), "doomed"]:
            crossing.source.put(key, 7)
        crossing.pair.rescan()
    crossing.sync()


def test_a_write_that_outlives_its_daemon_makes_no_conflict(lab, minio):
    crossing = Crossing(lab, minio)
    receiver = crossing.pair.receiver
    crossing.source.put("late", 100)
    has_body = threading.Event()

    def deliver_late(exchange):
        body = list(exchange.body())
        has_body.set()
        exchange.hold()
        exchange.forward(body)

    crossing.far.inject(deliver_late, "put")
    crossing.start()
    until(has_body.is_set, "the write to be on its way")
    receiver.kill()
    with crossing.pair.paused():
        receiver.start()
        receiver.until_store(crossing.pair.replica_name, "ready")
        crossing.far.release()
        until(lambda: crossing.target.head("late"), "the write to arrive")
    crossing.sync()


def test_kills_at_random_moments_make_no_conflict(lab, server):
    crossing = Crossing(lab, server)
    generator = random.Random(server.name)
    keys = [f"key {number}" for number in range(12)]
    crossing.start()
    for _ in range(5):
        end = generator.choice(["source", "target", "target"])
        moment = crossing.end(end)[1].inject(faults.stalled_reply, "get put",
                                             skip=generator.randrange(len(keys)))
        for key in keys:
            crossing.source.put(key, generator.choice([10, 100 * KIB, MIB]), ContentType="a/b")
        crossing.pair.sender.spate("store", "rescan", crossing.pair.name)
        until(lambda: moment.hits, "the moment")
        with crossing.killed(end):
            pass
    crossing.sync()
