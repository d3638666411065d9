"""Live changes of a bucket from the change stream of a real MongoDB."""

import contextlib
import itertools
import shutil

import pymongo
import pytest

from support.buckets import assert_same
from support.mongodb import PASSWORD, Node, ReplicaSet
from support.shared_servers import scratch, scratch_folder
from support.system import claim_port, repeating, run, until

FOLDER = "in here/"
FIELDS = {"key": "value.name", "bucket": "bucket"}
# With this, `wait` soon stops hoping for a server that is away.
IMPATIENT = {"serverSelectionTimeoutMS": 300}


@pytest.fixture(scope="module")
def mongodb():
    with contextlib.ExitStack() as cleanup:
        folder = scratch_folder()
        cleanup.callback(shutil.rmtree, folder)
        yield ReplicaSet(folder, claim_port(cleanup), cleanup.callback,
                         options=["--oplogSize", "1", "--syncdelay", "1"])


def own_set(lab, **options):
    return ReplicaSet(scratch(lab), lab.port(), lab.at_end, **options)


class Followed:
    """A site that copies a folder of a bucket, whose objects have documents, to another bucket."""

    def __init__(self, lab, minio, collection, url, live=True):
        self.collection = collection
        self.site = lab.site("berlin")
        self.source, self.replica = minio.bucket(lab).folder(FOLDER), minio.bucket(lab)
        # No scan comes to the feed's aid.
        self.site.spate("store", "add", "from", *self.source.arguments(), "--feed", url,
                        "--scan", "1d")
        self.site.spate("store", "add", "to", *self.replica.arguments(), "--accept", "berlin")
        self.site.spate("task", "add", "t", "from", "to", "--deletes")
        if live:
            self.until_live()
        self.site.wait()

    def status(self):
        return self.site.store("from")

    def until_live(self):
        until(lambda: self.status()["feed_live"], "the feed to be live")

    def until_reason(self, words):
        until(lambda: words in (self.status()["feed_reason"] or ""), f"the reason '{words}'")

    def until_copied(self, key, content):
        until(lambda: self.replica.get(key) == content, f"{key} to be copied")

    def document(self, key):
        return {"bucket": self.source.name, "value": {"name": FOLDER + key}}

    def put(self, key):
        content = self.source.put(key, 10)
        self.collection.insert_one(self.document(key))
        return content

    def assert_same_after_wait(self):
        self.site.wait()
        assert_same(self.source, self.replica)

    @contextlib.contextmanager
    def without_scans(self):
        """A scan would find the object that has no document."""
        self.source.put("untold")
        yield
        self.site.wait()
        assert self.replica.get("untold") is None
        self.source.delete("untold")
        assert_same(self.source, self.replica)


def follow(lab, minio, mongodb, pre_images=False, **options):
    collection = mongodb.collection(pre_images)
    return Followed(lab, minio, collection, mongodb.url(collection, **{**FIELDS, **options}))


def roll_oplog(mongodb):
    oplog = mongodb.client.local["oplog.rs"]
    now = oplog.find_one(sort=[("$natural", -1)])["ts"]

    def has_rolled():
        mongodb.client.other.junk.insert_one({"junk": bytes(500_000)})
        mongodb.client.admin.command("fsync")
        with contextlib.suppress(pymongo.errors.OperationFailure):
            return oplog.find_one()["ts"] > now

    until(has_rolled, "the oplog to roll")


def test_with_pre_images_every_kind_of_change_names_its_keys(lab, minio, mongodb):
    followed = follow(lab, minio, mongodb, pre_images=True)
    source, collection, document = followed.source, followed.collection, followed.document
    with followed.without_scans():
        for key in ["updated", "replaced", "renamed", "deleted", "left", "brief", "a+b %2B ✓"]:
            followed.put(key)
        followed.site.wait()
        for key in ["updated", "replaced by", "renamed to", "came", "one", "two"]:
            source.put(key, 20)
        for key in ["replaced", "renamed", "deleted", "left", "brief"]:
            source.delete(key)
        collection.update_one(document("updated"), {"$set": {"value.size": 20}})
        collection.replace_one(document("replaced"), document("replaced by"))
        collection.update_one(document("renamed"), {"$set": {"value.name": FOLDER + "renamed to"}})
        collection.delete_one(document("deleted"))
        collection.update_one(document("left"), {"$set": {"bucket": "another"}})
        came = collection.insert_one({**document("came"), "bucket": "another"}).inserted_id
        collection.update_one({"_id": came}, {"$set": {"bucket": source.name}})
        with mongodb.client.start_session() as session, session.start_transaction():
            collection.insert_many([document("one"), document("two")], session=session)
            collection.update_one(document("brief"), {"$set": {"size": 1}}, session=session)
            collection.delete_one(document("brief"), session=session)
    status = followed.status()
    assert (status["feed"], status["feed_reason"]) == ("mongodb", None)
    assert status["feed_events"] == {"taken": 17, "ignored": 0, "malformed": 0}


@pytest.mark.parametrize("fields", [{"key": "_id"}, {"key": "_id.k", "bucket": "_id.b"}])
def test_a_key_within_the_id_needs_no_pre_images(lab, minio, mongodb, fields):
    collection = mongodb.collection()
    followed = Followed(lab, minio, collection, mongodb.url(collection, **fields))

    def named(name, bucket=followed.source.name):
        return {"_id": {"b": bucket, "k": name} if "bucket" in fields else name}

    with followed.without_scans():
        for key in "abc":
            followed.source.put(key, 10)
            collection.insert_one(named(FOLDER + key))
        followed.site.wait()
        followed.source.put("a", 20)
        followed.source.put("b", 20)
        followed.source.delete("c")
        collection.update_one(named(FOLDER + "a"), {"$set": {"size": 20}})
        collection.replace_one(named(FOLDER + "b"), {"size": 20})
        collection.delete_one(named(FOLDER + "c"))
        foreign = named(FOLDER + "a", "another") if "bucket" in fields else named("outside")
        collection.insert_one(foreign)
        collection.delete_one(foreign)
    assert followed.status()["feed_events"] == {"taken": 6, "ignored": 0, "malformed": 0}


def test_without_pre_images_a_key_that_is_not_told_costs_a_scan(lab, minio, mongodb):
    followed = follow(lab, minio, mongodb)
    source, collection, document = followed.source, followed.collection, followed.document
    with followed.without_scans():
        for key in "abcdef":
            followed.put(key)
        followed.site.wait()
        source.put("a", 20)
        collection.update_one(document("a"), {"$set": {"value.names": 1, "buckets": 2}})

    source.delete("b")
    collection.delete_one(document("b"))
    followed.until_copied("b", None)
    followed.until_reason("changeStreamPreAndPostImages")

    # From now on the scans are put off, but not beyond a `wait`.
    for key, change in [("c", {"$set": {"value": {"name": FOLDER + "z"}}}),
                        ("d", {"$unset": {"bucket": 1}})]:
        source.delete(key)
        collection.update_one(document(key), change)
        followed.assert_same_after_wait()

    source.delete("e")
    collection.replace_one(document("e"), document("y"))
    followed.until_copied("x", followed.put("x"))
    assert followed.replica.get("e")
    followed.site.kill()
    followed.site.start()
    followed.until_copied("e", None)


def test_doubled_late_malformed_and_foreign_events_are_harmless_and_counted(lab, minio, mongodb):
    followed = follow(lab, minio, mongodb)
    document = followed.document
    with followed.without_scans():
        followed.put("twice")
        followed.source.put("no bucket")
        followed.collection.insert_many([
            document("twice"), document("long gone"),
            {**document("untold"), "bucket": "another"},  # the server drops these three
            {**document(""), "value": {"name": "in here0"}},
            {**document(""), "value": {"name": "in here"}},
            document(""), document(".spate/own"),
            document("x" * 2000), document("untold\0"), {**document("no bucket"), "bucket": 7}])
    assert followed.status()["feed_events"] == {"taken": 3, "ignored": 2, "malformed": 3}

    followed.source.put("nameless")
    followed.collection.insert_many([{**document(""), "value": odd}
                                     for odd in [None, {"name": 7}, [{"name": FOLDER + "a"}]]])
    followed.assert_same_after_wait()
    assert followed.status()["feed_events"]["malformed"] == 6
    followed.until_reason("no string in the field value.name")


def test_a_restart_goes_on_from_the_position_without_a_scan(lab, minio, mongodb):
    followed = follow(lab, minio, mongodb)
    numbers = itertools.count()
    with followed.without_scans():
        with followed.site.stopped():
            followed.put("while stopped")
        with repeating(lambda: followed.put(f"key {next(numbers)}")):
            for _ in range(3):
                until(lambda: followed.status()["feed_events"]["taken"] > 5, "events")
                followed.site.kill()
                followed.site.start()


def test_a_backlog_of_many_batches_comes_whole(lab, minio):
    mongodb = own_set(lab)
    followed = follow(lab, minio, mongodb)
    with followed.without_scans(), followed.site.stopped():
        followed.collection.insert_many(followed.document("same") for _ in range(40_000))
        followed.put("last")
    assert followed.status()["feed_events"]["taken"] == 40_001


def test_the_position_passes_foreign_events_and_an_oplog_that_passes_it_costs_a_scan(
        lab, minio, mongodb):
    followed = follow(lab, minio, mongodb)
    with followed.without_scans():
        followed.put("before")
        event = mongodb.client.local["oplog.rs"].find_one(sort=[("$natural", -1)])["ts"]
        while mongodb.client.local["oplog.rs"].find_one()["ts"] <= event:
            followed.collection.insert_one({"bucket": "another", "junk": bytes(100_000)})
            mongodb.client.admin.command("fsync")
            followed.site.wait()
        followed.site.restart()

    with followed.site.stopped():
        content = followed.put("rolled away")
        roll_oplog(mongodb)
    followed.until_copied("rolled away", content)
    followed.until_reason("oplog has rolled past")
    assert "oplog has rolled past" in followed.site.log()
    followed.site.wait()
    with followed.without_scans():
        followed.put("after")


def test_a_collection_that_is_dropped_renamed_or_made_anew_costs_a_scan(lab, minio, mongodb):
    followed = follow(lab, minio, mongodb)
    collection = followed.collection
    followed.until_copied("dropped", followed.put("dropped"))
    followed.source.delete("dropped")
    collection.drop()
    followed.until_copied("dropped", None)
    followed.until_reason(f"no collection {collection.full_name}")
    followed.until_copied("first", followed.put("first"))

    content = followed.source.put("swapped in", 10)
    mongodb.collection().rename(collection.name, dropTarget=True)
    followed.until_copied("swapped in", content)
    followed.site.wait()

    with followed.site.stopped():
        collection.drop()
        content = followed.source.put("anew", 10)
        collection.database.create_collection(collection.name)
    followed.until_copied("anew", content)
    followed.until_reason("made anew")


def test_the_primary_dies_in_mid_task(lab, minio):
    mongodb = own_set(lab, nodes=3)
    followed = follow(lab, minio, mongodb, serverSelectionTimeoutMS=600_000)
    numbers = itertools.count()
    with followed.without_scans():
        with repeating(lambda: followed.put(f"key {next(numbers) % 20}")):
            until(lambda: followed.status()["feed_events"]["taken"] > 10, "events")
            mongodb.primary().kill()
            followed.until_reason("cannot follow MongoDB")
            waiting = followed.site.spate_in_background("wait")
            mongodb.elect()
            waiting.finish()
        # A change stream shows this write only when the other node has it too.
        secondary = next(node for node in mongodb.running() if node is not mongodb.primary())
        secondary.client.admin.command("fsync", lock=True)
        followed.collection = followed.collection.with_options(
            write_concern=pymongo.WriteConcern(w=1))
        followed.put("only on the primary")
        waiting = followed.site.spate_in_background("wait")
        until(lambda: mongodb.primary().client.admin.command(
            "currentOp", **{"command.readConcern.level": "linearizable"})["inprog"], "the fence")
        assert waiting.is_running()
        secondary.client.admin.command("fsyncUnlock")
        waiting.finish()
        assert followed.replica.get("only on the primary")


def test_a_sharded_collection_is_followed_and_its_shard_key_names_what_was_deleted(lab, minio):
    def role(name, option):
        return ReplicaSet(scratch(lab), lab.port(), lab.at_end, name=name, options=[
            option, "--setParameter", "periodicNoopIntervalSecs=1"])

    config = role("config", "--configsvr")
    shards = [role(name, "--shardsvr") for name in ("a", "b")]
    router = Node(lab.path / "router", lab.port(), ["--configdb", f"config/{config.hosts}"],
                  "mongos")
    lab.at_end(router.close)
    router.start()
    command, collection = router.client.admin.command, router.client.meta.objects
    for shard in shards:
        command("addShard", f"{shard.name}/{shard.hosts}", name=shard.name)
    command("shardCollection", "meta.objects", key={"key": "hashed"})
    followed = Followed(lab, minio, collection, f"mongodb://{router.address}/meta.objects")
    with followed.without_scans():
        for key in "abcdefgh":
            followed.source.put(key, 10)
            collection.insert_one({"key": FOLDER + key})
        followed.until_copied("a", followed.source.get("a"))
        followed.source.delete("a")
        collection.delete_one({"key": FOLDER + "a"})
    assert all(shard.client.meta.objects.find_one() for shard in shards)


def test_a_cluster_follows_it_and_any_member_waits_for_it(cluster, mongodb):
    cluster.grow(2)
    source, replica, collection = cluster.bucket(), cluster.bucket(), mongodb.collection()
    cluster.copy(source, replica, source_options=["--feed", mongodb.url(collection, key="_id")])
    for number in range(4):
        content = source.put(f"key {number}", 10)
        collection.insert_one({"_id": f"key {number}"})
        cluster[number % 2].wait()
        assert replica.get(f"key {number}") == content
    until(lambda: cluster[0].store("source")["feed_live"], "the feed to be live")
    content = source.put("live", 10)
    collection.insert_one({"_id": "live"})
    until(lambda: replica.get("live") == content, "an event to be relayed")


def test_wait_scans_while_the_server_is_frozen_and_the_daemon_stops_all_the_same(
        lab, minio, mongodb):
    followed = follow(lab, minio, mongodb, socketTimeoutMS=600_000, connectTimeoutMS=600_000,
                      **IMPATIENT)
    with mongodb.frozen():
        followed.until_reason("waiting for MongoDB")
        followed.source.put("unheard")
        followed.assert_same_after_wait()
        followed.site.restart()
        assert not followed.status()["feed_live"]
    followed.until_copied("heard", followed.put("heard"))


def test_a_server_is_verified_and_a_password_comes_from_a_file_and_is_never_shown(lab, minio):
    file, pem = lab.path / "password", lab.path / "server.pem"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem)
    mongodb = own_set(lab, auth=True, options=[
        "--tlsMode", "allowTLS", "--tlsCertificateKeyFile", pem, "--tlsCAFile", pem,
        "--tlsAllowConnectionsWithoutCertificates"])
    collection = mongodb.collection()
    followed = Followed(lab, minio, collection, mongodb.url(collection, **FIELDS), live=False)
    followed.until_reason("does not let the feed read")

    followed.site.spate("store", "set", "from", "--feed", mongodb.url(collection, tls="true"))
    followed.until_reason("TLS handshake failed")

    url = mongodb.url(collection, "reader", password_file=file, tls="true", tlsCAFile=pem, **FIELDS)
    followed.site.spate("store", "set", "from", "--feed", url)
    followed.until_reason(str(file))
    file.write_text("s3cr3t but wrong")
    followed.until_reason("cannot log in")
    shown = str(followed.site.status())
    file.write_bytes(f"\ufeff{PASSWORD}\r\n\r\n".encode())
    followed.until_live()
    followed.site.wait()
    with followed.without_scans():
        followed.put("key")
    listed = followed.site.spate("store", "list").stdout
    assert f"feed: {url}" in listed
    assert "s3cr" not in shown + listed + followed.site.log()


def test_a_server_that_is_away_or_standalone_is_named_and_the_bucket_is_scanned(lab, minio):
    node = Node(scratch(lab) / "mongodb", lab.port(), [])
    lab.at_end(node.close)
    url = f"mongodb://{node.address}/meta.objects?serverSelectionTimeoutMS=300"
    followed = Followed(lab, minio, None, url, live=False)
    followed.until_reason("cannot follow MongoDB")
    node.start()
    followed.until_reason("standalone")
    followed.source.put("key")
    followed.assert_same_after_wait()
    assert len([line for line in followed.site.log().splitlines() if "MongoDB" in line]) == 2


def test_a_url_that_is_unfit_is_refused_without_being_repeated(lab, site, minio):
    bucket = minio.bucket(lab).arguments()
    for store, url, words in [
            (bucket, "mongodb://me:s3cret@127.0.0.1:1/a.b", "no password"),
            (bucket, "mongo://me:s3cret@127.0.0.1:1/a.b", "mongodb:// or nats:// URL"),
            (bucket, "nats://me:s3cret@127.0.0.1:1/events", "password"),
            ([*bucket, "--accept", "berlin"], "mongodb://127.0.0.1:1/a.b", "is a replica"),
            ([lab.directory("tree")], "mongodb://127.0.0.1:1/a.b", "is for buckets")]:
        result = site.spate("store", "add", "from", *store, "--feed", url, code=None)
        assert result.returncode != 0 and words in result.stderr
        assert "s3cret" not in result.stderr + site.log()
