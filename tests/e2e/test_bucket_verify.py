"""`verify`, `conflicts`, `promote`, `demote`, `stat` and `store reset`, on buckets."""

import hashlib
import json
import os

from support import buckets, faults, trees
from support.control import assert_one_line
from support.site import link
from support.system import KIB, MIB, until
from test_bucket_trees import add_replica, add_store, assert_verifies, chain, metadata
from test_verify import flip, found


def result_of(site, *arguments, code=0):
    return json.loads(site.spate("--json", *arguments, code=code).stdout)


def findings(site, *options, code=1):
    return found(result_of(site, "verify", "t1", *options, code=code))


def kinds(entries):
    return {key: kind for key, (kind, _) in entries.items()}


def rewrite(bucket, key, content=None, **changes):
    """All else stays as it was, Spate's imprint included."""
    bucket.put(key, bucket.get(key) if content is None else content,
               ContentType=bucket.head(key)["ContentType"],
               Metadata={**metadata(bucket, key), **changes})


def test_damage_to_a_bucket_at_another_site_is_found_and_repaired(lab, site, minio):
    source, replica, tokyo = minio.bucket(lab), minio.bucket(lab, "copy"), lab.site("tokyo")
    for key in ("same", "gone", "small", "longer", "headers", "metadata", "tags"):
        source.put(key, 100)
    source.put("type", 100, ContentType="text/plain")
    source.put("large", 200 * KIB)
    source.put("folder/")
    link(site, tokyo)
    add_store(site, "s0", source)
    add_replica(tokyo, "s1", replica, sender=site)
    site.spate("task", "add", "t1", "s0", "tokyo:s1")
    site.wait("t1")
    assert_verifies(site, "t1")

    displaced = [os.urandom(size) for size in (100, 101, 200 * KIB)]
    for key, content in zip(("small", "longer", "large"), displaced):
        rewrite(replica, key, content)
    replica.delete("gone")
    replica.put("headers", source.get("headers"), CacheControl="no-cache")
    replica.put("type", source.get("type"), ContentType="text/html")
    rewrite(replica, "metadata", colour="red")
    replica.set_tags("tags", {"a": "b"})
    extra = replica.put("odd name/extra", 10)
    damage = {"gone": ("missing", None), "longer": ("different", "size"),
              "small": ("different", "content"), "large": ("different", "content"),
              "type": ("different", "headers"),
              **{key: ("different", key) for key in ("headers", "metadata", "tags")}}
    assert findings(site) == {**damage, "odd name/extra": ("extra", None)}

    assert kinds(findings(site, "--repair", "--extras", code=0)) == \
        {**dict.fromkeys(damage, "repaired"), "odd name/extra": "moved"}
    buckets.assert_same(source, replica)
    assert replica.kept_aside() == sorted([*displaced, extra])

    kept = {entry["key"]: entry for entry in result_of(tokyo, "conflicts", "s1")["conflicts"]}
    assert kept.keys() == {"small", "longer", "large", "odd name/extra"}
    entry = kept["odd name/extra"]
    assert entry["path"] == f"{replica.location}/{entry['kept_as']}"
    assert replica.get(entry["kept_as"]) == extra
    cleared = tokyo.spate("conflicts", "s1", "--clear")
    assert f"{replica.location}/.spate/conflicts" in cleared.stdout
    assert tokyo.store("s1")["conflicts"] == 0 and len(replica.kept_aside()) == 4


def test_vendors_and_etags_make_no_difference(lab, site, minio, seaweed, garage, tmp_path):
    source, tree = minio.bucket(lab), lab.directory("tree")
    replicas = {"weed": seaweed.bucket(lab), "garage": garage.bucket(lab), "tree": tree}
    contents = {"page.html": source.put("page.html", "<html></html>", tags={"a": "b"}),
                "folder/empty": source.put("folder/empty", ContentType="text/plain"),
                "parts": source.put_parts("parts", [100 * KIB])}
    add_store(site, "s0", source)
    for name, place in replicas.items():
        add_replica(site, name, place)
    site.spate("task", "add", "t1", "s0", *replicas)
    site.wait("t1")
    replicas["garage"].put("parts", contents["parts"])
    assert replicas["garage"].etag("parts") != source.etag("parts")

    assert findings(site, "--report", tmp_path / "report", code=0) == {}

    rows = map(json.loads, (tmp_path / "report").read_text().splitlines())
    assert sorted((row["target"], row["key"], row["sha256"], row["state"]) for row in rows) == \
        sorted((name, key, hashlib.sha256(content).hexdigest(), "equal")
               for name in replicas for key, content in contents.items())


def test_odd_keys_are_verified_as_they_are_at_one_read_each(lab, site, garage):
    source, replica = garage.bucket(lab, "odd"), garage.bucket(lab, "odd")
    proxy = lab.proxy(garage)
    keys = ["a//b", "/a", "..", "a/", "a", "a.rclonelink", *map(str, range(40))]
    for key in keys:
        source.put(key, 10)
    add_store(site, "s0", source)
    site.spate("store", "add", "s1", *replica.arguments(proxy), "--accept", site.name)
    until(lambda: site.store("s1")["last_scan"], "the replica's first scan")
    site.spate("task", "add", "t1", "s0", "s1")
    site.wait("t1")

    before = len(proxy.requests("get"))
    assert_verifies(site, "t1")
    assert len(keys) <= len(proxy.requests("get")) - before < 2 * len(keys)

    rewrite(replica, "a//b", 10)
    replica.put("../extra//", 10)
    assert kinds(findings(site, "--repair", "--extras", code=0)) == \
        {"a//b": "repaired", "../extra//": "moved"}
    assert replica.keys() == source.keys() and len(replica.kept_aside()) == 2


def test_a_bucket_is_held_against_the_tree_that_fills_it(lab, site, minio):
    source, bucket = lab.directory("source"), minio.bucket(lab)
    for key in ("same", "mode", "stripped", "xattr", "folder/gone", "left-out/file"):
        trees.write(source / key, 100)
    trees.write(source / "large", MIB)
    (source / "link").symlink_to("same")
    os.mkfifo(source / "fifo")
    chain(site, source, bucket, options=["--exclude", "left-out/"])
    site.wait("t1")

    for key in ("folder/", "folder/gone"):
        bucket.delete(key)
    rewrite(bucket, "large", MIB)
    rewrite(bucket, "link.rclonelink", "elsewhere")
    rewrite(bucket, "mode", mode="100600")
    rewrite(bucket, "fifo", mode="100644")
    rewrite(bucket, "xattr", colour="red")
    rewrite(bucket, ".spate/root", mtime="1")
    bucket.put("stripped", bucket.get("stripped"), ContentType="binary/octet-stream")
    extras = ["extra", "extra-folder/", "same.rclonelink", "link"]
    for key in (*extras, "left-out/", "left-out/theirs"):
        bucket.put(key)
    damage = {"folder": None, "folder/gone": None, "large": "content", "link": "link target",
              "mode": "mode", "fifo": "type", "xattr": "xattrs", ".": "mtime",
              "stripped": "owner, mtime"}

    def listed(*options, code):
        outcome = result_of(site, "verify", "t1", *options, code=code)
        return {(entry["key"], entry["kind"], entry["detail"]) for entry in outcome["findings"]}

    assert listed(code=1) == {(key, "extra", None) for key in extras} | \
        {(key, "different" if detail else "missing", detail) for key, detail in damage.items()}
    assert listed("--repair", "--extras", code=0) == {(key, "moved", None) for key in extras} | \
        {(key, "repaired", detail or "missing") for key, detail in damage.items()}
    assert bucket.get("link.rclonelink") == b"same" and bucket.get("left-out/theirs") == b""
    assert_verifies(site, "t1")


def test_a_tree_is_held_against_the_bucket_that_fills_it(lab, site, minio):
    bucket, replica = minio.bucket(lab), lab.directory("replica")
    for key in ("bare/parent/same", "bare/gone", "emptied/deleted", "content", "mode", "type"):
        bucket.put(key, 100)
    bucket.put("xattr", 100, Metadata={"colour": "red"})
    bucket.put("dated", 100, Metadata={"mtime": "1000"})
    bucket.put("link.rclonelink", "content")
    chain(site, bucket, replica)
    site.wait("t1")
    bucket.delete("emptied/deleted")
    site.wait("t1")
    assert_verifies(site, "t1")

    flip(replica / "content")
    (replica / "mode").chmod(0o600)
    os.utime(replica / "dated", (0, 0))
    os.removexattr(replica / "xattr", "user.colour")
    for key in ("bare/gone", "type", "link"):
        (replica / key).unlink()
    (replica / "type").symlink_to("mode")
    (replica / "link").symlink_to("mode")
    extras = ["bare/extra", "own/extra", "link.rclonelink"]
    for key in extras:
        trees.write(replica / key, 10)
    damage = {"bare/gone": None, "dated": "mtime", "xattr": "xattrs",
              "link.rclonelink": "link target", **{key: key for key in ("content", "mode", "type")}}

    outcome = result_of(site, "verify", "t1", code=1)
    assert {(entry["key"], entry["kind"], entry["detail"]) for entry in outcome["findings"]} == \
        {(key, "extra", None) for key in [*extras, "own"]} | \
        {(key, "different" if detail else "missing", detail) for key, detail in damage.items()}

    site.spate("verify", "t1", "--repair", "--extras")
    assert trees.files(replica) == {key.removesuffix(".rclonelink") for key in bucket.keys()}
    assert (replica / "content").read_bytes() == bucket.get("content")
    assert_verifies(site, "t1")


def test_what_cannot_be_read_or_listed_is_an_error_and_nothing_moves(lab, site, minio):
    source, replica, proxy = minio.bucket(lab), minio.bucket(lab), lab.proxy(minio)
    for key in ("open", "closed"):
        source.put(key, 100)
    site.spate("store", "add", "s0", *source.arguments(proxy))
    add_replica(site, "s1", replica)
    site.spate("task", "add", "t1", "s0", "s1")
    site.wait("t1")

    proxy.inject(faults.error(403, "AccessDenied"), "get head", key="closed", times=None)
    assert findings(site, "--repair", "--extras") == \
        {"closed": ("error", "cannot be read at the source: permission denied")}

    proxy.heal()
    proxy.inject(faults.error(403, "AccessDenied"), "list", times=None)
    outcome = result_of(site, "verify", "t1", "--repair", "--extras", code=1)
    assert "may not list" in outcome["failure"]
    assert replica.keys() == ["closed", "open"]


def test_a_bucket_fails_over_and_back(lab, site, minio):
    first, second = minio.bucket(lab), minio.bucket(lab)
    first.put("a/", Metadata={"colour": "red"})
    first.put("edited", "before")
    chain(site, first, second)
    site.wait("t1")
    assert result_of(site, "stat", "s0", "a/")["targets"][0]["state"] == "in-sync"
    assert_one_line(site.spate("restore", "s1", "--at", "now", "--to", lab.path / "past", code=1),
                    "bucket")

    site.spate("task", "pause", "t1")
    site.spate("promote", "s1")
    second.put("edited", "after")
    first.put("unsent", "given up")
    assert result_of(site, "demote", "s0", "--accept", site.name, "--discard")["kept_aside"] == 1
    site.spate("task", "add", "back", "s1", "s0")
    site.wait("back")

    buckets.assert_same(first, second)
    assert first.get("edited") == b"after" and first.kept_aside() == [b"given up"]
    site.spate("demote", "s1")
    assert site.store("s1")["role"] == "replica"


def test_a_server_without_conditional_writes_is_not_promoted(lab, site, minio, garage):
    source, replica = minio.bucket(lab), garage.bucket(lab)
    source.put("key", 100)
    chain(site, source, replica)
    site.wait("t1")

    assert_one_line(site.spate("promote", "s1", "--force", code=1), "cannot promote", "If-Match")

    assert site.store("s1")["role"] == "replica"
    source.put("later", 100)
    site.wait("t1")
    assert replica.keys() == ["key", "later"]


def test_a_bucket_that_is_reset_keeps_what_it_holds(lab, site, minio):
    source, bucket, proxy = lab.directory("source"), minio.bucket(lab), lab.proxy(minio)
    trees.write(source / "folder" / "file", 100 * KIB)
    add_store(site, "s0", source)
    site.spate("store", "add", "s1", *bucket.arguments(proxy), "--accept", site.name)
    site.spate("task", "add", "t1", "s0", "s1")
    site.wait("t1")

    site.spate("store", "reset", "s1")
    site.wait("t1")

    assert site.store("s1")["keys"] >= 2 and bucket.kept_aside() == []
    assert len(proxy.requests("put", key="folder/file")) == 1
    assert_verifies(site, "t1")
