"""Directories in buckets, and buckets in directories."""

import json
import os
import random
import socket
import stat
import time

import pytest

from support import buckets, servers, trees
from support.changes import SEEDS, Changes, exchange
from support.site import Command, link
from support.system import KIB, MIB, run, until

# A bucket has neither holes nor hard links.
LAYOUT = ("runs", "names")


def add_store(site, name, place, *options):
    where = place.arguments() if isinstance(place, buckets.Bucket) else [place]
    site.spate("store", "add", name, *where, *options)


def add_replica(site, name, place, *options, sender=None):
    """A replica looks at its keys when it opens, and would have a test's damage mended."""
    add_store(site, name, place, "--accept", (sender or site).name, *options)
    until(lambda: site.store(name)["last_scan"], "the replica's first scan")


def chain(site, *places, options=("--deletes",)):
    """Stores s0, s1 and so on, and a task from each to the next: t1 fills s1."""
    add_store(site, "s0", places[0])
    for number, place in enumerate(places[1:], 1):
        add_replica(site, f"s{number}", place)
        site.spate("task", "add", f"t{number}", f"s{number - 1}", f"s{number}", *options)


def settle(site, hops):
    for number in range(1, hops + 1):
        site.wait(f"t{number}")


def assert_verifies(site, *tasks):
    for task in tasks:
        outcome = json.loads(site.spate("--json", "verify", task, code=None).stdout)
        assert outcome["findings"] == [] and outcome["equal"], (task, outcome)


def metadata(bucket, key):
    return {name.lower(): value for name, value in bucket.head(key)["Metadata"].items()}


def parked(site, task, target):
    return {entry["key"]: entry["reason"] for entry in site.target(task, target)["parked_keys"]}


def contents(root):
    return {key: (root / key).read_bytes()
            for key, _, status in trees.walk(root) if stat.S_ISREG(status.st_mode)}


def write_varied(root):
    for size in (0, 1, 64 * KIB + 1):
        trees.write(root / "sizes" / str(size), size)
    trees.write(root / "a b+c%41" / "é&<ü>?.html", b"<html></html>")
    (root / "empty" / "within").mkdir(parents=True)
    (root / "link").symlink_to("sizes/1")
    (root / "dangling.rclonelink").symlink_to(os.fsdecode(b"/nowhere/\xff"))
    os.mkfifo(root / "fifo")
    with (root / "sparse").open("wb") as file:
        file.truncate(3 * MIB)
        os.pwrite(file.fileno(), b"data", MIB)
    for name, value in {"user.plain": b"text", "user.Upper": b"\0\xff", "user.empty": b"",
                        "user.mode": b"644", "user.uid": b"someone"}.items():
        os.setxattr(root / "sizes" / "1", name, value)
    os.setxattr(root, "user.root", b"yes")
    run("setfacl", "-m", "u:1234:rw", root / "sparse")
    run("setfacl", "-d", "-m", "g:4321:rx", root / "empty")
    if os.geteuid() == 0:
        os.chown(root / "sizes" / "0", 1234, 4321)
        os.lchown(root / "link", 1, 2)
    (root / "sizes" / "0").chmod(0o400)
    (root / "empty" / "within").chmod(0o1750)
    root.chmod(0o751)
    os.utime(root / "sizes" / "1", ns=(0, -1_250_000_001))
    os.utime(root / "link", ns=(0, 1_000_000_007), follow_symlinks=False)


def test_a_tree_comes_back_from_a_bucket_as_it_went(lab, site, server):
    source, cascaded, restored = map(lab.directory, ("source", "cascaded", "restored"))
    bucket = server.bucket(lab, "backup")
    write_varied(source)
    chain(site, source, bucket, cascaded)
    settle(site, 2)
    folders = [key for key, _, status in trees.walk(source) if key and stat.S_ISDIR(status.st_mode)]
    # SeaweedFS keeps no metadata on a marker.
    undressed = folders if server.name == "seaweed" else []
    assert site.store("s1")["dropped"].get("mode", 0) == len(undressed)

    def assert_whole(copy):
        trees.assert_same(source, copy, ignore=(*LAYOUT, "content"), skip=undressed)
        assert all((copy / key).is_dir() for key in folders)
        assert contents(copy) == contents(source)

    assert_whole(cascaded)
    assert_verifies(site, "t1", "t2")

    site.stop()
    stranger = lab.site("tokyo")
    chain(stranger, bucket, restored)
    settle(stranger, 1)
    assert_whole(restored)
    assert trees.kept_aside(cascaded) == trees.kept_aside(restored) == bucket.kept_aside() == []


def test_changes_pass_through_a_bucket_at_another_site(lab, site, minio):
    source, copy, bucket = lab.directory("source"), lab.directory("copy"), minio.bucket(lab)
    for name in ("chmod", "renamed", "gone", "to-link", "to-directory", "folder/a", "doomed/a"):
        trees.write(source / name, 100)
    (source / "link-to-file").symlink_to("chmod")
    (source / "directory-to-file").mkdir()
    tokyo = lab.site("tokyo")
    link(site, tokyo)
    add_store(site, "s0", source)
    add_replica(tokyo, "s1", bucket, sender=site)
    add_replica(site, "s2", copy, sender=tokyo)
    site.spate("task", "add", "t1", "s0", "tokyo:s1", "--deletes")
    tokyo.spate("task", "add", "t2", "s1", "berlin:s2", "--deletes")
    site.wait("t1")
    tokyo.wait("t2")

    (source / "chmod").chmod(0o600)
    (source / "renamed").rename(source / "new-name")
    (source / "folder").rename(source / "new-folder")
    for name in ("gone", "to-link", "to-directory", "link-to-file", "doomed/a"):
        (source / name).unlink()
    for name in ("doomed", "directory-to-file"):
        (source / name).rmdir()
    (source / "to-link").symlink_to("chmod")
    for name in ("to-directory/a", "link-to-file", "directory-to-file"):
        trees.write(source / name, 100)
    site.wait("t1")
    tokyo.wait("t2")

    assert bucket.keys() == ["chmod", "directory-to-file", "link-to-file", "new-folder/",
                             "new-folder/a", "new-name", "to-directory/", "to-directory/a",
                             "to-link.rclonelink"]
    assert metadata(bucket, "chmod")["mode"] == "100600"
    trees.assert_same(source, copy, ignore=LAYOUT)
    assert trees.kept_aside(copy) == bucket.kept_aside() == []
    assert_verifies(site, "t1")
    assert_verifies(tokyo, "t2")


def test_objects_come_back_from_a_tree_with_all_that_they_had(lab, site, minio):
    source, copy, middle = minio.bucket(lab), minio.bucket(lab), lab.directory("middle")
    source.put("bare/parents/plain", 100)
    source.put("large", MIB)
    source.put("dressed", 100, tags={"b c": "d/e", "a": ""}, ContentType="text/plain",
               CacheControl="no-cache", ContentLanguage="de", ContentDisposition="inline",
               Metadata={"colour": "red", "uid": "0f3a-77", "content-type": "mine"})
    chain(site, source, middle, copy)
    settle(site, 2)

    assert os.getxattr(middle / "dressed", "user.colour") == b"red"
    assert os.getxattr(middle / "dressed", "user.x-amz-tagging") == b"a=&b%20c=d%2Fe"
    assert stat.filemode((middle / "bare").stat().st_mode) == "drwxr-xr-x"
    assert stat.filemode((middle / "large").stat().st_mode) == "-rw-r--r--"
    buckets.assert_same(source, copy, ignore=["metadata"])
    assert metadata(source, "dressed").items() < metadata(copy, "dressed").items()
    assert_verifies(site, "t1", "t2")


def rclone(server, *arguments):
    settings = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": server.endpoint,
                "ACCESS_KEY_ID": server.key, "SECRET_ACCESS_KEY": server.secret}
    environment = {f"RCLONE_CONFIG_S3_{name}": value for name, value in settings.items()}
    Command([servers.program("rclone"), "--config", os.devnull, "copy", "--metadata", "--links",
             "--s3-directory-markers", "--create-empty-src-dirs", *arguments], environment).finish()


def test_rclone_and_spate_read_what_the_other_wrote(lab, site, minio):
    source, by_rclone, by_spate = map(lab.directory, ("source", "by-rclone", "by-spate"))
    ours, theirs = minio.bucket(lab, "tree"), minio.bucket(lab, "tree")
    trees.write(source / "folder" / "file", 100)
    (source / "empty").mkdir()
    (source / "link").symlink_to("folder/file")
    (source / "folder" / "file").chmod(0o751)
    os.setxattr(source / "folder" / "file", "user.colour", b"red")
    os.utime(source / "folder" / "file", ns=(0, -1_250_000_001))
    if os.geteuid() == 0:
        os.chown(source / "folder" / "file", 1234, 4321)
    rclone(minio, source, f"s3:{theirs.name}/tree")
    chain(site, source, ours)
    add_store(site, "theirs", theirs)
    add_replica(site, "by-spate", by_spate)
    site.spate("task", "add", "back", "theirs", "by-spate")
    site.wait()
    rclone(minio, "--exclude", "/.spate/**", f"s3:{ours.name}/tree", by_rclone)

    for copy in (by_rclone, by_spate):
        trees.assert_same(source, copy, ignore=("xattrs", "directory mtime"))
        assert os.getxattr(copy / "folder" / "file", "user.colour") == b"red"
    assert_verifies(site, "back")


def test_what_a_bucket_cannot_hold_of_a_tree_is_parked_or_counted(lab, site, minio):
    source, bucket = lab.directory("source"), minio.bucket(lab)
    (source / "a").symlink_to("target")
    trees.write(source / "a.rclonelink", b"a file")
    trees.write(source / os.fsdecode(b"\xff"), 1)
    content = trees.write(source / "one", 10)
    os.link(source / "one", source / "two")
    trees.write(source / "heavy", 1)
    os.setxattr(source / "heavy", "user.large", 3000 * b"x")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(source / "socket"))
    chain(site, source, bucket)
    site.wait("t1", code=1)

    assert parked(site, "t1", "s1").keys() == {"a.rclonelink", "\\xff"}
    assert bucket.keys() == ["a.rclonelink", "heavy", "one", "two"]
    assert bucket.get("one") == bucket.get("two") == content
    dropped = site.store("s1")["dropped"]
    assert {kind for kind in dropped if dropped[kind]} == {"xattr", "hard_link", "socket"}

    (source / "a.rclonelink").unlink()
    (source / os.fsdecode(b"\xff")).unlink()
    settle(site, 1)
    assert bucket.get("a.rclonelink") == b"target"
    assert_verifies(site, "t1")


def test_keys_that_a_directory_cannot_hold_are_parked_by_name(lab, site, garage):
    bucket, outer = garage.bucket(lab, "odd"), lab.directory("outer")
    odd = {"a//b", "../out", "a/../../out", "/lead", "/", "full/", "n" * 256}
    contents = {key: bucket.put(key, 10) for key in [*odd, "x", "x/y", "good", "escape/out"]}
    bucket.put("escape.rclonelink", "..")
    assert len(bucket.keys()) == len(contents) + 1
    chain(site, bucket, outer / "replica")
    site.wait("t1", code=1)

    stuck = parked(site, "t1", "s1").keys()
    assert odd < stuck
    assert len(stuck & {"x", "x/y"}) == len(stuck & {"escape.rclonelink", "escape/out"}) == 1
    assert os.listdir(outer) == ["replica"]
    for key in contents.keys() - stuck:
        assert (outer / "replica" / key).read_bytes() == contents[key]
    outcome = json.loads(site.spate("--json", "verify", "t1", "--repair", code=1).stdout)
    assert {finding["key"] for finding in outcome["findings"]} == stuck

    for key in contents.keys() & {*odd, "x", "escape/out"}:
        bucket.delete(key)
    settle(site, 1)
    assert trees.files(outer / "replica") == {"good", "x/y", "escape"}
    assert (outer / "replica" / "x" / "y").read_bytes() == contents["x/y"]
    assert trees.kept_aside(outer / "replica") == []


def test_objects_take_the_names_of_folders_and_folders_those_of_objects(lab, site, garage):
    bucket, replica = garage.bucket(lab), lab.directory("replica")
    chain(site, bucket, replica)

    def hold_only(*keys):
        for key in set(bucket.keys()) - set(keys):
            bucket.delete(key)
        for key in set(keys) - set(bucket.keys()):
            bucket.put(key, "" if key.endswith("/") else key)
        site.wait("t1")
        assert trees.files(replica) == {key.removesuffix(".rclonelink") for key in keys
                                        if not key.endswith("/")}
        assert_verifies(site, "t1")

    hold_only("a/b/c/d", "b", "marked/", "marked/file")
    hold_only("a", "b/c", "marked/file")
    assert site.store("s1")["foreign"] == 0
    hold_only("a.rclonelink", "b")
    until(lambda: not (replica / "marked").exists(), "the emptied directory to go")
    assert trees.kept_aside(replica) == []


def test_a_change_arrives_in_the_second_in_which_the_name_changed_its_form(lab, site, garage):
    bucket, replica = garage.bucket(lab), lab.directory("replica")
    chain(site, bucket, replica)
    for name in "abc":
        bucket.put(f"{name}.rclonelink", "target")
        site.wait("t1")
        bucket.delete(f"{name}.rclonelink")
        for _ in range(2):
            content = bucket.put(name, 10)
            site.wait("t1")
            assert (replica / name).read_bytes() == content


def test_without_deletes_an_object_that_has_gone_is_in_the_way_until_it_is_moved(lab, site, minio):
    bucket, replica = minio.bucket(lab), lab.directory("replica")
    old = bucket.put("a", 10)
    chain(site, bucket, replica, options=())
    site.wait("t1")
    bucket.delete("a")
    bucket.put("a.rclonelink", "target")
    site.wait("t1", code=1)
    assert (replica / "a").read_bytes() == old

    site.spate("verify", "t1", "--repair", "--extras", code=None)
    site.wait("t1")
    assert os.readlink(replica / "a") == "target" and trees.kept_aside(replica) == [old]


def test_replicas_of_the_other_kind_have_what_they_lose_sent_again(lab, site, minio):
    source, copy, bucket = lab.directory("source"), lab.directory("copy"), minio.bucket(lab)
    (source / "empty").mkdir()
    (source / "link").symlink_to("empty")
    chain(site, source, bucket, copy)
    settle(site, 2)

    for key in ("empty/", "link.rclonelink", ".spate/root"):
        bucket.delete(key)
    site.spate("store", "rescan", "s1")
    until(lambda: len(bucket.keys()) == 2 and bucket.head(".spate/root"), "the bucket to be mended")
    settle(site, 2)

    (copy / "empty").rmdir()
    (copy / "link").unlink()
    site.spate("store", "rescan", "s2")
    until(lambda: not trees.differences(source, copy), "the tree to be mended")
    until(lambda: site.store("s1")["foreign"] == site.store("s2")["foreign"] == 0, "the mending")


def test_the_delete_of_an_old_form_does_not_come_back_for_the_new_one(lab, site, minio):
    near, far, bucket = lab.directory("near"), lab.directory("far"), minio.bucket(lab)
    (near / "name").symlink_to("target")
    for name, place in (("near", near), ("bucket", bucket), ("far", far)):
        add_store(site, name, place, "--accept", site.name, "--writable")
    site.spate("task", "add", "up", "near", "bucket", "--deletes")
    site.spate("task", "add", "back", "far", "bucket", "--deletes")
    # Only the link's tombstone gets as far as this.
    site.spate("task", "add", "on", "bucket", "far", "--deletes", "--include", "*.rclonelink")

    def exchange():
        for task in ("up", "on", "back"):
            site.wait(task)

    exchange()
    assert (far / "name").is_symlink()
    content = trees.write(lab.path / "new", 10)
    (lab.path / "new").rename(near / "name")
    exchange()

    assert trees.files(far) == set()
    assert bucket.keys() == ["name"] and bucket.get("name") == content


def test_two_way_between_a_tree_and_a_bucket_falls_silent(lab, site, minio):
    tree, bucket, proxy = lab.directory("tree"), minio.bucket(lab), lab.proxy(minio)
    from_tree = trees.write(tree / "folder" / "from-tree", 100)
    (tree / "link").symlink_to("folder")
    from_bucket = bucket.put("bare/from-bucket", 100, Metadata={"colour": "red"})
    add_store(site, "tree", tree, "--accept", site.name, "--writable")
    site.spate("store", "add", "bucket", *bucket.arguments(proxy), "--accept", site.name,
               "--writable")
    site.spate("task", "add", "up", "tree", "bucket", "--deletes")
    site.spate("task", "add", "down", "bucket", "tree", "--deletes")

    def exchange():
        for task in ("up", "down", "up", "down"):
            site.wait(task)

    exchange()
    assert bucket.get("folder/from-tree") == from_tree
    assert (tree / "bare" / "from-bucket").read_bytes() == from_bucket

    edited_in_tree = trees.write(tree / "bare" / "from-bucket", 50)
    edited_in_bucket = bucket.put("folder/from-tree", 50)
    bucket.delete("link.rclonelink")
    exchange()
    assert bucket.get("bare/from-bucket") == edited_in_tree
    assert metadata(bucket, "bare/from-bucket")["colour"] == "red"
    assert (tree / "folder" / "from-tree").read_bytes() == edited_in_bucket
    assert trees.files(tree) == {"bare/from-bucket", "folder/from-tree"}

    def activity():
        return trees.fingerprints(tree), [len(proxy.requests(kind)) for kind in ("put", "copy")]

    before = activity()
    exchange()
    assert activity() == before
    assert trees.kept_aside(tree) == bucket.kept_aside() == []
    assert_verifies(site, "up", "down")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_changes_and_kills_leave_a_tree_whole_beyond_a_bucket(lab, site, minio, seed):
    source, bucket, copy = lab.directory("source"), minio.bucket(lab), lab.directory("copy")
    generator = random.Random(seed)
    changes = Changes(source, lab.directory("outside"), generator, may_trade=seed % 2 == 0)
    chain(site, source, bucket, copy)
    for _ in range(8):
        for _ in range(generator.randrange(1, 10)):
            changes.make_one()
        if generator.random() < 0.25:
            site.kill()
            site.start()
        settle(site, 2)
        trees.assert_same(source, copy, ignore=(*LAYOUT, "content"))
        assert contents(copy) == contents(source)


def test_a_link_that_replaces_a_file_and_moves_on_leaves_nothing_beyond_a_bucket(lab, site, minio):
    """The pauses vary which of its offers overtake each other."""
    source, bucket, copy = lab.directory("source"), minio.bucket(lab), lab.directory("copy")
    generator = random.Random(1)
    places = [source / str(number) for number in range(60)]
    for place in places:
        trees.write(place / "a" / "name", b"file")
        (place / "b").mkdir()
    chain(site, source, bucket, copy)
    settle(site, 2)
    for place in places:
        (place / "a" / "name").unlink()
        time.sleep(generator.choice([0, 0.001, 0.003, 0.01]))
        (place / "a" / "name").symlink_to("elsewhere")
        time.sleep(generator.choice([0, 0.003, 0.01, 0.03]))
        exchange(place / "a", place / "b")
    settle(site, 2)
    trees.assert_same(source, copy, ignore=(*LAYOUT, "content"))
