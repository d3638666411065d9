"""The keys that an outside oplog has named, while the bucket does not answer for them."""

from support import faults
from support.buckets import assert_same
from support.mongodb import ReplicaSet
from support.system import until


def test_a_key_that_cannot_be_looked_at_is_never_lost(lab, minio):
    mongodb = ReplicaSet(lab.directory("mongodb"), lab.port(), lab.at_end)
    collection, proxy, site = mongodb.collection(False), lab.proxy(minio), lab.site("berlin")
    source, replica = minio.bucket(lab), minio.bucket(lab)
    site.spate("store", "add", "from", *source.arguments(proxy), "--feed", mongodb.url(collection))
    site.spate("store", "add", "to", *replica.arguments(), "--accept", "berlin")
    site.spate("task", "add", "t", "from", "to")
    until(lambda: site.store("from")["feed_live"], "the feed to be live")
    site.wait()

    def put(key):
        source.put(key, 10)
        collection.insert_one({"key": key})

    # It stays through a crash, and is counted as lag meanwhile.
    proxy.inject(faults.stall, "get head", times=None, key="slow")
    put("slow")
    until(lambda: site.target("t", "to")["lag_seconds"] > 0, "lag")
    assert site.store("from")["feed_backlog"] == 1
    assert site.target("t", "to")["state"] != "in-sync"
    site.kill()
    proxy.heal()
    site.start()
    site.wait()
    assert_same(source, replica)
    assert site.store("from").items() >= {"feed_backlog": 0, "scans": 0}.items()

    # One that is forbidden is reported by a scan, of its neighbours alone.
    source.put("untold")
    proxy.inject(faults.error(403, "AccessDenied"), "get head", times=None, key="slow")
    put("slow")
    assert "slow" in site.wait(code=1).stderr
    proxy.heal()
    site.wait()
    assert replica.get("slow") == source.get("slow")
    assert replica.get("untold") is None
