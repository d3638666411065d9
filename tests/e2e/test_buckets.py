"""Tasks between buckets: fan-out, cascades, both ways, and what they cost in requests."""

import random
import shutil

import pytest

from support import buckets, faults
from support.site import link
from support.system import KIB, MIB, until

ODD_KEYS = ["a b", "a+b", "100%", "%41", "a&b=c?d#e", "ünï/çode", "<x>'\"", "folder/", "tab\t"]
PATH_LIKE_KEYS = ["a//b", "/leading", "up/../down", "../out", "./here", "x", "x/y"]


def add_store(site, name, bucket, *options, via=None):
    site.spate("store", "add", name, *bucket.arguments(via), *options)


def copy_locally(site, source, *replicas, options=(), source_via=None, via=None):
    """The task `dr` goes from the store `source` to `r0`, `r1` and so on."""
    add_store(site, "source", source, via=source_via)
    names = [f"r{number}" for number in range(len(replicas))]
    for name, replica in zip(names, replicas):
        add_store(site, name, replica, "--accept", site.name, via=via)
    site.spate("task", "add", "dr", "source", *names, *options)


def fill(bucket):
    bucket.put("empty")
    bucket.put("page.html", "<p>", ContentType="text/html", CacheControl="max-age=60",
               Metadata={"author": "spate tests"})
    bucket.put("deep/er/medium", 300 * KIB)
    bucket.put_parts("parts", [5 * MIB, 1 * KIB])


def lose_catalog(site):
    with site.stopped():
        shutil.rmtree(site.home / "catalog")


def lists_a_page(request):
    return request.query.get("max-keys") == "1000"


def writes(proxy):
    return [request for request in proxy.log
            if request.method not in ("GET", "HEAD") and ".spate/" not in (request.key or "")]


def test_one_bucket_goes_to_every_vendor(lab, site, minio, seaweed, garage):
    source = minio.bucket(lab)
    replicas = [server.bucket(lab, "copy") for server in (minio, seaweed, garage)]
    fill(source)
    for key in ODD_KEYS:
        source.put(key, "" if key.endswith("/") else key)
    copy_locally(site, source, *replicas)
    site.wait(code=None)
    for number, replica in enumerate(replicas):
        parked = [entry["key"] for entry in site.target("dr", f"r{number}")["parked_keys"]]
        assert set(parked) <= {"folder/"}
        assert buckets.differences(source, replica) == [
            f"{key!r} is only in {source.location}" for key in parked]


def test_changes_pass_through_a_cascade_of_sites_and_vendors(lab, minio, seaweed, garage):
    sites = berlin, tokyo, lima = [lab.site(name) for name in ("berlin", "tokyo", "lima")]
    first, *others = [server.bucket(lab) for server in (seaweed, garage, minio)]
    link(berlin, tokyo)
    link(tokyo, lima)
    fill(first)
    add_store(berlin, "data", first)
    for master, slave, bucket in zip(sites, sites[1:], others):
        add_store(slave, "data", bucket, "--accept", master.name)
        master.spate("task", "add", "dr", "data", f"{slave.name}:data", "--deletes")
    berlin.wait("--cascade")
    buckets.assert_same(first, others[-1])

    first.put("page.html", "<q>")
    first.put("deep/er/medium", 300 * KIB)
    first.delete("parts")
    berlin.wait("--cascade")
    for bucket in others:
        buckets.assert_same(first, bucket)
        assert bucket.kept_aside() == []


def test_deletes_stay_by_default(lab, site, minio):
    source, replica = minio.bucket(lab), minio.bucket(lab)
    source.put("kept", "content")
    copy_locally(site, source, replica)
    site.wait()
    source.delete("kept")
    site.wait()
    assert replica.get("kept") == b"content"


def test_keys_like_paths_arrive_unchanged_or_are_parked_by_name(lab, site, garage, server):
    source, replica = garage.bucket(lab, "in"), server.bucket(lab, "in/side")
    for key in PATH_LIKE_KEYS:
        source.put(key, key)
    copy_locally(site, source, replica, options=["--deletes"])
    site.wait(code=None)
    parked = {entry["key"] for entry in site.target("dr", "r0")["parked_keys"]}
    assert not parked or server is not garage
    assert set(replica.keys()) == set(PATH_LIKE_KEYS) - parked
    for key in replica.keys():
        assert replica.get(key) == key.encode()
    everything = buckets.Bucket(server, replica.name).all_keys()
    assert all(name.startswith(replica.prefix) for name in everything)


def test_an_object_takes_nothing_from_those_beneath_its_name(lab, site, garage):
    source, replica = garage.bucket(lab), garage.bucket(lab)
    source.put("x/y", "beneath")
    copy_locally(site, source, replica, options=["--deletes"])
    for change in (lambda: source.put("x", "1"), lambda: source.delete("x"),
                   lambda: source.put("x", "2")):
        change()
        site.wait()
        buckets.assert_same(source, replica, ignore=["ContentType"])


def test_a_new_small_object_costs_one_get_and_a_put_for_each_target(lab, site, minio):
    source, replicas = minio.bucket(lab), [minio.bucket(lab) for _ in range(3)]
    reads, puts = lab.proxy(minio), lab.proxy(minio)
    copy_locally(site, source, *replicas, source_via=reads, via=puts)
    site.wait()
    keys = [f"key-{number}" for number in range(40)]
    for key in keys:
        source.put(key, 32 * KIB - 340, Metadata={"note": "that takes room beside the content"})
    site.wait()
    assert sorted((request.method, request.key) for request in reads.log + puts.log
                  if request.key in keys) == sorted(
        (method, key) for key in keys for method in ("GET", "PUT", "PUT", "PUT"))
    buckets.assert_same(source, replicas[2])


@pytest.mark.parametrize("vendor", ["minio", "seaweed"])
def test_a_change_of_tags_or_metadata_alone_arrives_without_the_content(lab, site, vendor, request):
    server = request.getfixturevalue(vendor)
    source, replica, proxy = server.bucket(lab), server.bucket(lab), lab.proxy(server)
    for key in ("tagged", "described"):
        source.put(key, MIB, tags={"state": "new"}, Metadata={"by": "one"})
    copy_locally(site, source, replica, via=proxy)
    site.wait()
    buckets.assert_same(source, replica)

    proxy.log.clear()
    source.set_tags("tagged", {"state": "old + used", "more": ""})
    source.client.copy_object(**source.at("described"), CopySource=source.at("described"),
                              MetadataDirective="REPLACE", Metadata={"by": "another"})
    site.wait()
    buckets.assert_same(source, replica)
    assert replica.tags("tagged")["state"] == "old + used"
    assert sum(request.received + request.sent for request in proxy.log) < MIB


def test_scans_find_a_change_of_tags_by_themselves(lab, site, minio):
    source, replica = minio.bucket(lab), minio.bucket(lab)
    source.put("key", "content")
    copy_locally(site, source, replica)
    site.spate("store", "set", "source", "--scan", "1s")
    site.wait()
    source.set_tags("key", {"late": "yes"})
    until(lambda: replica.tags("key") == {"late": "yes"}, "the tags")


def test_a_lost_catalog_moves_no_data(lab, site, minio, server):
    source, replica, proxy = minio.bucket(lab), server.bucket(lab), lab.proxy(server)
    fill(source)
    source.put_parts("uneven", [6 * MIB, 5 * MIB, 7])
    copy_locally(site, source, replica, via=proxy)
    site.wait()
    assert source.etag("uneven") != replica.etag("uneven")

    proxy.log.clear()
    lose_catalog(site)
    site.wait()
    assert writes(proxy) == []
    assert [request.key for request in proxy.requests("get") if ".spate/" not in request.key] == []
    buckets.assert_same(source, replica, ignore=["etag"])


def test_an_object_that_was_put_in_a_replica_by_hand_is_kept_aside(lab, site, minio, server):
    source, replica = minio.bucket(lab), server.bucket(lab)
    source.put("known", "first")
    copy_locally(site, source, replica)
    site.wait()
    for key in ("known", "unheard of"):
        replica.put(key, f"{key}, by hand")
        source.put(key, "second")
    site.wait()
    buckets.assert_same(source, replica)
    assert replica.kept_aside() == [b"known, by hand", b"unheard of, by hand"]
    assert site.store("r0")["conflicts"] == 2


def test_a_live_task_takes_an_object_from_the_second_in_which_it_began(lab, site, minio):
    source, replica, proxy = minio.bucket(lab), minio.bucket(lab), lab.proxy(minio)
    add_store(site, "r0", replica, "--accept", site.name)
    proxy.inject(faults.stall, "list", times=None, where=lists_a_page)
    add_store(site, "source", source, via=proxy)
    site.spate("task", "add", "dr", "source", "r0", "--only", "live")
    source.put("new", "content")
    proxy.heal()
    site.wait()
    assert replica.get("new") == b"content"


def test_a_rescan_mends_a_replica(lab, site, minio):
    source, replica = minio.bucket(lab), minio.bucket(lab)
    source.put("gone", "content")
    copy_locally(site, source, replica)
    site.wait()
    replica.delete("gone")
    site.spate("store", "rescan", "r0")
    site.wait()
    assert replica.get("gone") == b"content"


def test_wait_outlasts_a_server_that_is_away(lab, site, minio):
    source, replica = minio.bucket(lab), minio.bucket(lab)
    proxies = {"source": lab.proxy(minio), "r0": lab.proxy(minio)}
    copy_locally(site, source, replica, source_via=proxies["source"], via=proxies["r0"])
    site.wait()
    for store, proxy in proxies.items():
        source.put(store, "content")
        with proxy.away():
            waiting = site.spate_in_background("wait")
            site.until_store(store, "missing")
            assert waiting.is_running()
        waiting.finish()
        assert replica.get(store) == b"content"


class TwoWay:
    def __init__(self, lab, server):
        self.sites = [lab.site(name) for name in ("berlin", "tokyo")]
        self.buckets = [server.bucket(lab) for _ in self.sites]
        self.proxy = lab.proxy(server)
        link(*self.sites)
        for site, other, bucket in zip(self.sites, self.sites[::-1], self.buckets):
            add_store(site, "data", bucket, "--accept", other.name, "--writable", via=self.proxy)
        for site, other in zip(self.sites, self.sites[::-1]):
            site.spate("task", "add", "dr", "data", f"{other.name}:data", "--deletes")

    def sync(self):
        for site in self.sites + self.sites[:1]:
            site.wait()
        buckets.assert_same(*self.buckets)

    def kept_aside(self):
        return {content for bucket in self.buckets for content in bucket.kept_aside()}

    def assert_silent(self):
        self.proxy.log.clear()
        self.sync()
        assert writes(self.proxy) == []


def test_two_way_buckets_take_turns_without_conflict_and_fall_silent(lab, minio):
    both = TwoWay(lab, minio)
    one, other = both.buckets
    fill(one)
    both.sync()
    # An edit that keeps the size and the metadata, and so what Spate wrote there.
    other.put("page.html", "<q>", Metadata=other.head("page.html")["Metadata"])
    other.set_tags("parts", {"seen": "in tokyo"})
    other.delete("empty")
    both.sync()
    assert (one.get("page.html"), one.get("empty")) == (b"<q>", None)
    assert one.tags("parts") == {"seen": "in tokyo"}
    lose_catalog(both.sites[1])
    both.assert_silent()
    assert both.kept_aside() == set()


def test_a_write_that_slips_in_before_a_put_is_not_lost(lab, minio):
    both = TwoWay(lab, minio)
    one, other = both.buckets
    one.put("old", "base")
    both.sync()
    for key in ("old", "new"):
        both.proxy.inject(faults.before(lambda key=key: other.put(key, f"{key} in tokyo")), "put",
                          key=key, times=1)
        one.put(key, f"{key} in berlin")
    both.sync()
    assert {one.get("old"), one.get("new")} | both.kept_aside() == {
        f"{key} in {site}".encode() for key in ("old", "new") for site in ("berlin", "tokyo")}


def test_random_writes_at_two_sites_converge_and_none_vanishes(lab, minio):
    both = TwoWay(lab, minio)
    # Or the first scans could carry a write across, for the next at that site to replace.
    both.sync()
    chance = random.Random(6)
    for _ in range(4):
        last = {}
        for _ in range(12):
            bucket, key = chance.choice(both.buckets), chance.choice("abcde")
            if chance.random() < 0.2:
                bucket.delete(key)
                last.pop((bucket, key), None)
            else:
                last[bucket, key] = bucket.put(key, chance.randbytes(chance.choice([9, 70 * KIB])))
        both.sync()
        standing = set(map(both.buckets[0].get, both.buckets[0].keys()))
        assert set(last.values()) <= standing | both.kept_aside()
    both.assert_silent()


def test_two_appliances_that_copy_toward_each_other_end_their_loop(lab, minio):
    one, other, proxy = minio.bucket(lab), minio.bucket(lab), lab.proxy(minio)
    sites = [lab.site(name) for name in ("berlin", "tokyo")]
    fill(one)
    other.put("from the other", "content")
    copy_locally(sites[0], one, other, via=proxy)
    copy_locally(sites[1], other, one, via=proxy)
    for site in sites * 2:
        site.wait()
    proxy.log.clear()
    for site in sites:
        site.wait()
    assert writes(proxy) == []
    buckets.assert_same(one, other)
    assert one.kept_aside() == other.kept_aside() == []
