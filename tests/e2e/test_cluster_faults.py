"""Members and NATS servers die, stall and come back, while objects are overwritten and deleted."""

import base64
import contextlib
import itertools
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

from support.buckets import assert_same
from support.cluster import Cluster
from support.nats import Nats
from support.system import KIB, repeating, until

OBJECTS = 160
LEDGER = "KV_SPATE_berlin_LEASES"
QUEUE = "SPATE_berlin_RANGES"
# History lasts until a test lifts this.
SLOW = ("--limit", "200kbit")


class Copy:
    """A task of a cluster, and what is asked about it."""

    def __init__(self, cluster, *options):
        self.cluster = cluster
        self.source, self.replica = cluster.bucket(), cluster.bucket()
        self.keys = [f"{number % 8}/object-{number:03}" for number in range(OBJECTS)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda key: self.source.put(key, 16 * KIB), self.keys))
        cluster.copy(self.source, self.replica, options=["--deletes", *options],
                     source_options=["--feed", "minio"])

    @contextlib.contextmanager
    def changing(self):
        """Deletes are few enough to pass the guard against mass deletes."""
        doomed = self.keys[::16]
        versions = itertools.count()

        def change():
            if (version := next(versions)) % 4:
                self.source.put(random.choice(self.keys), f"version {version}")
            else:
                self.source.delete(random.choice(doomed))

        with repeating(change, pause=0.1):
            yield

    def finish(self):
        member = self.cluster.running()[0]
        self.cluster.until_taken(member, "task", "set", "dr", "--no-limit")
        member.wait()
        assert_same(self.source, self.replica, ignore=["tags"])
        assert self.replica.kept_aside() == []


def entry_of(member):
    """What it says of itself."""
    return next(entry for entry in member.status()["members"]
                if entry["name"].endswith(f":{member.port}"))


def ranges_of(member):
    return entry_of(member)["ranges"].get("source", 0)


def until_all_hold(*members):
    until(lambda: all(map(ranges_of, members)), "each member to hold a range")


def until_state(state, *members):
    until(lambda: all(entry_of(member)["state"] == state for member in members),
          f"the members to be {state}")


def until_dropped(member, gone):
    until(lambda: not any(entry["name"].endswith(f":{gone.port}")
                          for entry in member.status()["members"]), "a member to be dropped")


def map_key(nats):
    def subjects():
        # NATS crashes if it is asked for those of a stream that is still being made.
        if not nats.api(f"STREAM.INFO.{LEDGER}").get("state", {}).get("last_seq"):
            return None
        info = nats.api(f"STREAM.INFO.{LEDGER}", {"subjects_filter": "$KV.*.ranges.*"})
        return info.get("state", {}).get("subjects")

    (subject,) = until(subjects, "a map")
    return subject


def stored_map(nats):
    reply = nats.api(f"STREAM.MSG.GET.{LEDGER}", {"last_by_subj": map_key(nats)})
    return base64.b64decode(reply["message"].get("data", ""))


def tenures(nats):
    """Each range's first key, `since` and holder."""
    data = iter(stored_map(nats))

    def number():
        value = 0
        for shift, byte in zip(itertools.count(0, 7), data):
            value |= (byte & 0x7f) << shift
            if byte < 0x80:
                return value

    count = [number() for _ in range(5)][-1]
    return [(bytes(iter(data.__next__, 0)), *[number() for _ in range(7)][2:4])
            for _ in range(count)]


def until_holds_all(member, nats):
    until(lambda: ranges_of(member) == len(tenures(nats)), "the ranges to move on")


def test_members_and_servers_fail_in_mid_task(lab, minio):
    """One test, since three servers take long to elect their first leader."""
    nats = Nats(lab, 3)
    cluster = Cluster(lab, nats, minio, lease=3)
    first, second, third = cluster.grow(3)
    copy = Copy(cluster, *SLOW)
    until_all_hold(first, second, third)
    with copy.changing():
        nats.leader(LEDGER).kill()
        first.kill()
        with second.frozen():
            until_dropped(third, first)
            until_dropped(third, second)
            until_holds_all(third, nats)
            # At that limit each hand-over from here on would take seconds.
            cluster.until_taken(third, "task", "set", "dr", "--no-limit")
        until(lambda: "this member pauses" in second.log(), "the thawed member to stop")
        first.start()
        until_state("working", first, second, third)
    copy.finish()


def test_a_share_in_sync_outlasts_an_outage_and_a_restart_of_all(cluster):
    # Long enough that no member loses its ranges for being slow to start.
    cluster.lease = 120
    first = cluster.add()
    copy = Copy(cluster)
    first.wait()
    second = cluster.add()
    until_all_hold(first, second)
    second.wait()
    before = tenures(cluster.nats)

    with cluster.nats.stopped():
        first.stop()
        second.kill()
    first.start()
    second.start()
    until_all_hold(first, second)
    assert tenures(cluster.nats) == before

    # With that lease, only a hand-over lets this end in time.
    second.stop()
    copy.source.delete(copy.keys[-1])
    copy.finish()


def test_nats_loses_the_jobs_and_then_all_its_data(cluster):
    cluster.lease = 2
    first = cluster.add()
    copy = Copy(cluster, *SLOW)
    with copy.changing():
        until_all_hold(first)
        second = cluster.add()
        cluster.nats.api(f"STREAM.DELETE.{QUEUE}")
        first.kill()
        until_holds_all(second, cluster.nats)
        latest = max(since for _, since, _ in tenures(cluster.nats))

        with cluster.nats.stopped():
            until_state("paused", second)
            assert "NATS" in entry_of(second)["reason"]
            shutil.rmtree(cluster.nats.nodes[0].folder / "jetstream")
        until(lambda: all(holder for _, _, holder in tenures(cluster.nats)), "a new claim")
        assert all(since > latest for _, since, _ in tenures(cluster.nats))
    copy.finish()


def test_a_range_whose_job_never_comes_is_taken_all_the_same(cluster):
    # Only after a lease would the queue be mended.
    cluster.lease = 600
    member = cluster.add()
    until(lambda: cluster.nats.api(f"CONSUMER.DELETE.{QUEUE}.members").get("success"), "the queue")
    member.spate("store", "add", "source", *cluster.bucket().arguments())
    until_all_hold(member)


def test_a_member_that_cannot_reach_the_target_hands_its_ranges_on(cluster):
    cluster.lease = 2
    first = cluster.add()
    source, replica = cluster.bucket(), cluster.bucket()
    source.put("key", "content")
    first.spate("store", "add", "source", *source.arguments())
    until_all_hold(first)
    second = cluster.add()
    with second.credentials.open("a") as file:
        file.write(second.credentials.read_text().replace("[", "[only-here-"))
    options = replica.arguments()
    options[options.index("--profile") + 1] = "only-here-" + cluster.minio.name
    second.spate("store", "add", "r0", *options, "--accept", cluster.name)
    second.spate("task", "add", "dr", "source", "r0")
    until(lambda: replica.get("key"), "the other member to copy it")
    assert ranges_of(first) == 0


def test_a_map_from_a_newer_version_is_left_alone(cluster):
    member = cluster.add()
    member.spate("store", "add", "source", *cluster.bucket().arguments())
    until_all_hold(member)
    with member.stopped():
        cluster.nats.publish(map_key(cluster.nats), b"\x7fnewer")
    until(lambda: "upgrade this member" in (entry_of(member)["reason"] or ""), "the reason")
    assert ranges_of(member) == 0
    assert stored_map(cluster.nats) == b"\x7fnewer"


def test_of_two_daemons_with_one_home_only_one_works(cluster):
    first = cluster.add()
    # The first waits as long as this for a twin that is silent.
    cluster.lease = 600
    twin = cluster.add(start=False)
    with first.stopped():
        shutil.copytree(first.home, twin.home)
    until_state("working", first)
    # Otherwise the twin would notice, and not start.
    with first.frozen():
        twin.start()
        until(lambda: "is at work" in twin.log(), "the twin to take the seat")
        # Otherwise it would hear the first within a second, give the seat back and exit.
        twin.halt()
    until(lambda: "a home of its own" in (entry_of(first)["reason"] or ""), "the first to pause")
    twin.kill()
