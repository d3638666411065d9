"""Adding, listing and changing stores that are buckets."""

import json

from support import faults
from support.control import assert_one_line
from support.site import named
from support.system import until

SECRET = "hunter2"


def listed(site, name):
    return named(json.loads(site.spate("--json", "store", "list").stdout), name)


def refuse(site, arguments, *words):
    """Returns the error."""
    before = (site.home / "config.json").read_text()
    result = site.spate(*arguments, code=1)
    assert_one_line(result, *words)
    assert (site.home / "config.json").read_text() == before
    return result.stderr


def test_a_bucket_is_shown_and_remembered(lab, site, minio):
    bucket = minio.bucket(lab, "some folder")
    bucket.put("a", "content")
    site.spate("store", "add", "s", bucket.location + "/", *minio.options())
    site.restart()
    assert listed(site, "s").items() >= {
        "location": bucket.location, "endpoint": minio.endpoint, "region": minio.region,
        "profile": "minio", "ca_file": None}.items()
    shown = site.spate("store", "list").stdout
    assert f"endpoint: {minio.endpoint}" in shown and "profile: minio" in shown

    site.until_store("s", "ready")
    assert site.store("s").items() >= {"keys": 1, "feed": "scan", "feed_live": False,
                                       "endpoint": minio.endpoint}.items()
    assert f"at {minio.endpoint}" in site.spate("status").stdout
    facts = json.loads(site.spate("--json", "stat", "s", f"{bucket.location}/a").stdout)
    assert facts["key"] == "a"

    site.spate("store", "reset", "s")
    until(lambda: site.store("s")["keys"] == 1, "the bucket to be scanned anew")
    assert listed(site, "s")["endpoint"] == minio.endpoint


def test_options_of_the_other_kind_of_store_are_refused_by_name(lab, site, minio):
    bucket = ["store", "add", "s", "s3://bucket", *minio.options()]
    refuse(site, [*bucket, "--accept", "a", "--keep", "1d"], "--keep is for directories")
    refuse(site, [*bucket, "--feed", "fanotify"], "--feed fanotify is for directories")
    refuse(site, [*bucket, "--feed", "webhook"], "--http")
    refuse(site, ["store", "add", "s", lab.path / "d", "--ca", "ca.pem"], "--ca is for buckets")

    site.spate("store", "add", "d", lab.directory("d"))
    refuse(site, ["store", "set", "d", "--endpoint", minio.endpoint], "--endpoint is for buckets")
    refuse(site, ["store", "set", "d", "--feed", "webhook"], "--feed webhook is for buckets")
    refuse(site, ["store", "token", "d"], "has no webhook")


def test_a_secret_in_a_url_is_not_repeated(site, minio):
    with_password = minio.endpoint.replace("//", f"//me:{SECRET}@")
    for location, endpoint in ((f"s3://me:{SECRET}@bucket", minio.endpoint),
                               (f"{with_password}/bucket", minio.endpoint),
                               ("s3://bucket", with_password)):
        assert SECRET not in refuse(site, ["store", "add", "s", location, "--endpoint", endpoint])
    assert SECRET not in site.log()


def test_folders_of_one_bucket_do_not_overlap(lab, minio):
    site = lab.site("berlin", environment={"AWS_ENDPOINT_URL": minio.endpoint})
    bucket = minio.bucket(lab)
    site.spate("store", "add", "a", *bucket.folder("a").arguments())
    for other in (bucket, bucket.folder("a/b")):
        refuse(site, ["store", "add", "b", *other.arguments(), "--accept", "x"], "overlaps store a")
    refuse(site, ["store", "add", "b", bucket.location, "--profile", "minio"], "overlaps store a")
    assert bucket.all_keys() == []
    site.spate("store", "add", "b", *bucket.folder("ab").arguments(), "--accept", "x")
    refuse(site, ["restore", "b", "--at", "now", "--to", lab.path / "past"], "its own versioning")


def test_one_name_at_two_servers_is_two_stores(lab, site, minio, garage):
    source = minio.bucket(lab)
    garage.client.create_bucket(Bucket=source.name)
    lab.at_end(garage.remove_bucket, source.name)
    source.put("key", "content")
    site.spate("store", "add", "from", *source.arguments())
    site.spate("store", "add", "to", source.location, *garage.options(), "--accept", site.name)
    site.spate("task", "add", "t", "from", "to")
    site.wait()
    assert garage.client.get_object(**source.at("key"))["Body"].read() == b"content"


def test_a_new_way_to_a_bucket_is_tried_and_then_used(lab, site, minio):
    bucket, old, new = minio.bucket(lab), lab.proxy(minio), lab.proxy(minio)
    site.spate("store", "add", "s", *bucket.arguments(old), "--scan", "1s")
    refuse(site, ["store", "set", "s", "--profile", "garage"])
    refuse(site, ["store", "set", "s", "--profile", "nobody"], "nobody")

    site.spate("store", "set", "s", "--endpoint", new.endpoint)
    assert listed(site, "s")["endpoint"] == new.endpoint
    with old.away():
        bucket.put("later")
        until(lambda: site.store("s")["keys"] == 1, "a scan through the new endpoint")


def test_a_replica_is_not_moved_to_another_server_by_a_change_of_endpoint(lab, site, minio, garage):
    bucket = minio.bucket(lab)
    garage.client.create_bucket(Bucket=bucket.name)
    lab.at_end(garage.remove_bucket, bucket.name)
    site.spate("store", "add", "s", *bucket.arguments(), "--accept", "x")
    refuse(site, ["store", "set", "s", *garage.options()])
    refuse(site, ["store", "set", "s", "--writable"], "spate promote")
    assert garage.client.list_objects_v2(Bucket=bucket.name)["KeyCount"] == 0


def test_a_source_is_not_moved_to_another_bucket_of_its_name(lab, site, minio, garage):
    bucket, proxy = minio.bucket(lab), lab.proxy(minio)
    garage.client.create_bucket(Bucket=bucket.name)
    lab.at_end(garage.remove_bucket, bucket.name)
    for key in ("gone", "kept"):
        bucket.put(key, "content")
    site.spate("store", "add", "s", *bucket.arguments(proxy))
    until(lambda: site.store("s")["keys"] == 2, "the first scan")
    refuse(site, ["store", "set", "s", *garage.options()], "another bucket")
    garage.client.put_object(**bucket.at("kept"), Body=b"another")
    refuse(site, ["store", "set", "s", *garage.options()], "another bucket")

    with proxy.away():
        minio.client.delete_object(**bucket.at("gone"))
        site.spate("store", "set", "s", "--endpoint", minio.endpoint)
        until(lambda: site.store("s")["keys"] == 1, "a scan through the new endpoint")


def test_a_change_made_while_an_endpoint_is_tried_is_not_lost(lab, site, minio):
    proxy = lab.proxy(minio)
    site.spate("store", "add", "s", *minio.bucket(lab).arguments())
    stalled = proxy.inject(faults.stall, own=True)
    slow = site.spate_in_background("store", "set", "s", "--endpoint", proxy.endpoint)
    until(lambda: stalled.hits, "the endpoint to be tried")
    site.spate("store", "set", "s", "--scan", "1h")
    proxy.heal()
    assert_one_line(slow.finish(1), "changed by another command")
    assert listed(site, "s").items() >= {"endpoint": minio.endpoint, "scan_seconds": 3600}.items()


def test_a_silent_server_holds_up_neither_commands_nor_the_stop(lab, minio):
    site = lab.site("berlin", environment={"SPATE_S3_TIMEOUT": 600})
    bucket, proxy = minio.bucket(lab), lab.proxy(minio)
    site.spate("store", "add", "s", *bucket.folder("a").arguments(proxy))
    site.until_store("s", "ready")
    stalled = proxy.inject(faults.stall, times=None, own=True)
    for command in (["add", "t", *bucket.folder("b").arguments(proxy)],
                    ["set", "s", "--region", "elsewhere"], ["rescan", "s"]):
        before = len(stalled.hits)
        site.spate_in_background("store", *command)
        until(lambda: len(stalled.hits) > before, "a request to stall")
    assert [store["name"] for store in site.status()["stores"]] == ["s"]
    site.stop()


def test_filters_take_the_slashes_in_names_for_folders(lab, site, minio):
    source, replica = minio.bucket(lab), minio.bucket(lab)
    passing = ["a/b/c.jpg", "a/d.jpg"]
    for key in [*passing, "a/e.txt", "a/tmp/f.jpg", "ab/g.jpg", "h.jpg"]:
        source.put(key)
    site.spate("store", "add", "from", *source.arguments())
    site.spate("store", "add", "to", *replica.arguments(), "--accept", site.name)
    task = ["task", "add", "t", "from", "to"]
    refuse(site, [*task, "--prefix", f"{source.location}/a"], 'write "/a"')
    refuse(site, [*task, "--prefix", "a//b"], "empty part")
    site.spate(*task, "--prefix", "a", "--include", "*.jpg", "--exclude", "tmp/")
    site.wait()
    assert replica.keys() == passing
