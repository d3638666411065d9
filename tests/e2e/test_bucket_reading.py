"""A bucket as a source: listing it, looking at its objects and reading them."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import buckets, faults
from support.system import KIB, MIB, until


def add_source(site, bucket, via=None):
    site.spate("store", "add", "source", *bucket.arguments(via))


def copy_to_directory(site, source, folder, *options, via=None):
    add_source(site, source, via)
    site.spate("store", "add", "replica", folder, "--accept", site.name)
    site.spate("task", "add", "dr", "source", "replica", *options)


def copy_to_bucket(site, source, replica, via=None):
    add_source(site, source, via)
    site.spate("store", "add", "replica", *replica.arguments(), "--accept", site.name)
    site.spate("task", "add", "dr", "source", "replica")


def files(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".spate")


def parked(site):
    return {entry["key"]: entry["reason"] for entry in site.target("dr", "replica")["parked_keys"]}


def put_empty(bucket, keys):
    """boto3 would take several times as long as the server."""
    server = bucket.server
    signer = S3SigV4Auth(Credentials(server.key, server.secret), "s3",
                         server.client.meta.region_name)

    def put_each(share):
        with closing(HTTPConnection(urlsplit(server.endpoint).netloc)) as connection:
            for key in share:
                path = quote(f"/{bucket.name}/{bucket.prefix}{key}")
                request = AWSRequest("PUT", server.endpoint + path)
                signer.add_auth(request)
                connection.request("PUT", path, b"", dict(request.headers))
                reply = connection.getresponse()
                assert (reply.read(), reply.status) == (b"", 200)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put_each, [keys[first::4] for first in range(4)]))


def first_byte(request):
    return int(request.headers["range"].removeprefix("bytes=").split("-")[0])


def rewritten(change):
    """A fault that passes the reply's head and body through `change`."""
    def fault(exchange):
        reply, blocks = exchange.ask_server()
        head, body = change(reply.head, b"".join(blocks))
        exchange.send(head, [body])
    return fault


def with_header(line):
    return rewritten(lambda head, body: (head[:-2] + line + b"\r\n\r\n", body))


def without_headers(*names):
    return rewritten(lambda head, body: (b"".join(
        line for line in head.splitlines(keepends=True) if not line.lower().startswith(names)),
        body))


NO_KEYS = faults.page([], "<IsTruncated>false</IsTruncated></ListBucketResult>")
GOES_ON = ("<IsTruncated>true</IsTruncated><NextContinuationToken>on</NextContinuationToken>"
           "</ListBucketResult>")


def test_every_key_is_found_when_the_listing_splits(lab, site, server):
    source, proxy = server.bucket(lab, "in"), lab.proxy(server)
    joints = ["/", "-", " ", "+", "./"]
    keys = [f"0/{number:04}" for number in range(3010)]
    keys += [f"{number % 10}{joints[number // 10 % 5]}{number}" for number in range(250)]
    put_empty(source, keys)
    copy_to_directory(site, source, lab.directory("replica"), "--include", "none", via=proxy)
    until(lambda: site.store("source")["scans"], "the first scan")
    assert site.store("source")["keys"] == len(keys)
    assert proxy.requests("list", where=lambda request: "start-after" in request.query)


@pytest.mark.parametrize("later_page", [
    faults.stall,
    faults.error(403, "AccessDenied"),
    faults.error(404, "NoSuchKey"),
    faults.page([], "<IsTruncated>true</IsTruncated></ListBucketResult>"),
    faults.page([], "<IsTruncated>false</IsTruncated>"),
    faults.page([], GOES_ON),
], ids=["silent", "refused", "not found", "no token", "cut off", "same token"])
def test_a_listing_that_fails_on_a_later_page_deletes_nothing(lab, site, minio, later_page):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    for key in "abc":
        source.put(key, key)
    copy_to_directory(site, source, replica, "--deletes", via=proxy)
    site.wait()

    proxy.inject(later_page, "list", times=None,
                 where=lambda request: "continuation-token" in request.query)
    proxy.inject(faults.page([], GOES_ON), "list", times=None,
                 where=lambda request: request.query["max-keys"] == "1000")
    source.put("d", "d")
    site.environment["SPATE_S3_TIMEOUT"] = "0.2" if later_page is faults.stall else None
    site.restart()
    until(lambda: parked(site) or site.store("source")["state"] == "missing",
          "the failure to be shown")
    assert files(replica) == ["a", "b", "c"]

    proxy.heal()
    if site.environment.pop("SPATE_S3_TIMEOUT"):
        site.restart()
    site.wait()
    assert files(replica) == ["a", "b", "c", "d"]


def test_a_key_that_a_listing_lacks_is_gone_only_if_the_bucket_says_so(lab, site, minio):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    source.put("kept", "content")
    copy_to_directory(site, source, replica, "--deletes", via=proxy)
    site.wait()

    proxy.inject(NO_KEYS, "list", times=None,
                 where=lambda request: request.query["max-keys"] == "1000")
    site.wait()
    assert files(replica) == ["kept"]

    no_bucket = faults.error(404, "NoSuchBucket")
    looks = proxy.inject(faults.reply(404, headers={"x-amz-request-id": "1"}), "head", times=None)
    proxy.inject(no_bucket, "list", times=None, where=lambda request: looks.hits)
    site.spate("store", "rescan", "source")
    until(lambda: looks.hits and proxy.requests("list", status=404), "a look at the bucket")
    proxy.heal()
    site.wait()
    assert files(replica) == ["kept"] and len(proxy.requests("get")) == 1


@pytest.mark.parametrize("kind, fault", [
    ("minio", faults.bare_404), ("garage", faults.bare_404),
    ("garage", faults.error(404, "NotFound")), ("minio", faults.web_page),
], ids=["minio", "garage", "xml", "page"])
def test_an_answer_from_a_gateway_changes_nothing(request, lab, site, kind, fault):
    server = request.getfixturevalue(kind)
    source, proxy, replica = server.bucket(lab), lab.proxy(server), lab.directory("replica")
    source.put("kept", "content")
    copy_to_directory(site, source, replica, "--deletes", via=proxy)
    site.wait()
    version = json.loads(site.spate("--json", "stat", "source", "kept").stdout)["version"]

    looks = proxy.inject(fault, "head")
    site.spate("store", "rescan", "source")
    until(lambda: looks.hits, "a look at the key")
    until(lambda: site.store("source")["state"] == "ready", "the scan to end")
    proxy.heal()
    site.spate("store", "rescan", "source")
    site.wait()
    assert json.loads(site.spate("--json", "stat", "source", "kept").stdout)["version"] == version
    assert files(replica) == ["kept"]


def test_a_404_from_a_gateway_for_tags_loses_neither_them_nor_the_key(lab, site, minio):
    source, replica, proxy = minio.bucket(lab), minio.bucket(lab), lab.proxy(minio)
    source.put("tagged", 10, tags={"a": "b"})
    copy_to_bucket(site, source, replica, via=proxy)
    site.spate("task", "set", "dr", "--deletes")
    site.wait()
    rule = proxy.inject(faults.bare_404, "tags", times=2)
    site.wait()
    assert len(rule.hits) == 2 and replica.tags("tagged") == {"a": "b"}


def test_a_key_that_is_made_again_while_its_absence_is_confirmed(lab, site, garage):
    source, proxy, replica = garage.bucket(lab), lab.proxy(garage), lab.directory("replica")
    source.put("key", "first")
    copy_to_directory(site, source, replica, "--deletes", via=proxy)
    site.wait()

    def make_again(exchange):
        reply, _ = exchange.ask_server()
        source.put("key", "second")
        exchange.send(reply.head.replace(b"application/xml", b"text/plain"))

    proxy.inject(make_again, "head")
    source.delete("key")
    site.wait()
    assert (replica / "key").read_text() == "second"
    assert "cannot scan" not in site.log()


def test_keys_with_dots_go_when_their_bucket_is_emptied(lab, site, garage):
    source, replica, proxy = garage.bucket(lab, "in"), garage.bucket(lab), lab.proxy(garage)
    keys = ["../out", "a/../b", "a\\..\\b"]
    for key in keys:
        source.put(key, key)
    copy_to_bucket(site, source, replica, via=proxy)
    site.spate("task", "set", "dr", "--deletes")
    site.wait()
    with site.stopped():
        proxy.inject(NO_KEYS, "list", times=None)
    site.wait(code=None)
    assert replica.keys() == keys

    with site.stopped():
        proxy.heal()
        source.delete_many(keys)
    site.wait()
    assert replica.keys() == []


def test_a_look_that_fails_hides_neither_a_delete_nor_an_extra(lab, site, minio):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    source.put("gone", "content")
    copy_to_directory(site, source, replica, "--deletes", via=proxy)
    site.wait()
    proxy.inject(faults.reply(405), "head", times=None)
    (replica / "extra").touch()
    assert "extra" in site.spate("verify", "dr", code=1).stdout
    source.delete("gone")
    assert "gone" in site.wait(code=1).stderr
    proxy.heal()
    site.wait()
    assert files(replica) == ["extra"]


@pytest.mark.once
def test_a_mass_delete_is_held_though_looks_fail_while_it_is_counted(lab, site, minio):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    keys = [f"key{number}" for number in range(1001)]
    put_empty(source, keys)
    copy_to_directory(site, source, replica, "--deletes", via=proxy)
    site.wait()
    source.delete_many(keys)
    proxy.inject(faults.reply(405), "head", times=5)
    site.wait(code=1)
    assert "--confirm-deletes" in site.wait(code=1).stderr
    assert len(files(replica)) == len(keys)


def test_a_sweep_lists_and_looks_only_at_what_is_gone(lab, site, minio):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    for number in range(100):
        source.put(f"{number:03}", "content")
    copy_to_directory(site, source, replica, "--deletes", via=proxy)
    site.wait()
    source.delete("050")
    proxy.log.clear()
    site.wait()
    assert len(files(replica)) == 99
    assert len(proxy.requests("head")) < 110


def test_content_and_details_are_read_as_they_are(lab, site, server, minio):
    source, replica = server.bucket(lab), minio.bucket(lab)
    details = {"ContentType": "text/plain", "tags": {"b c": "d+e", "a": ""}}
    source.put("zipped", gzip.compress(bytes(MIB)), ContentEncoding="gzip", **details)
    source.put("large", gzip.compress(buckets.as_bytes(MIB)), ContentEncoding="gzip", **details)
    source.put("empty", **details)
    source.put_parts("parts", [6 * MIB, 6 * MIB, 1], **details)
    copy_to_bucket(site, source, replica)
    site.wait()
    buckets.assert_same(source, replica, ignore=["etag"])
    assert replica.etag("parts") == source.etag("parts")


@pytest.mark.parametrize("tells", [True, False])
def test_tags_are_asked_for_where_there_may_be_some(lab, site, minio, tells):
    source, replica, proxy = minio.bucket(lab), minio.bucket(lab), lab.proxy(minio)
    if not tells:
        proxy.inject(without_headers(b"server:", b"x-amz-tagging-count:"), "head", times=None)
    source.put("tagged", 100 * KIB, tags={"a": "b"})
    source.put("bare", 100 * KIB)
    copy_to_bucket(site, source, replica, via=proxy)
    site.wait()
    assert replica.tags("tagged") == {"a": "b"}
    assert bool(proxy.requests("tags", key="bare")) != tells


def test_a_large_object_takes_few_requests_and_each_is_pinned(lab, site, minio):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    content = source.put("large", 48 * MIB + 1)
    copy_to_directory(site, source, replica, via=proxy)
    site.wait()
    assert (replica / "large").read_bytes() == content
    assert len(proxy.requests("get")) <= 24
    assert {get.headers["if-match"] for get in proxy.requests("get")} \
        == {source.head("large")["ETag"]}


def test_a_body_that_is_cut_off_goes_on_where_it_stopped(lab, site, minio):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    content = source.put("medium", 200 * KIB + 2)
    proxy.inject(faults.cut_reply, "get")
    copy_to_directory(site, source, replica, via=proxy)
    site.wait()
    assert (replica / "medium").read_bytes() == content
    assert [first_byte(get) for get in proxy.requests("get")] == [0, 100 * KIB + 1]


@pytest.mark.parametrize("honours_if_match", [True, False])
def test_an_object_that_changes_during_a_read_is_never_mixed(lab, site, minio, honours_if_match):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    source.put("changing", 200 * KIB)
    second = buckets.as_bytes(200 * KIB)

    def change(exchange):
        source.put("changing", second)
        if honours_if_match:
            exchange.forward()
        else:
            reply = source.client.get_object(**source.at("changing"),
                                             Range=exchange.request.headers["range"])
            exchange.answer(206, reply["Body"].read(), {
                name: reply["ResponseMetadata"]["HTTPHeaders"][name]
                for name in ("etag", "last-modified", "content-range")})

    proxy.inject(faults.cut_reply, "get")
    changed = proxy.inject(change, "get")
    proxy.inject(faults.stall, "get", times=None)
    copy_to_directory(site, source, replica, via=proxy)
    until(lambda: changed.hits and changed.hits[0].status, "the object to change")
    site.spate("store", "rescan", "source")
    until(lambda: len(proxy.requests("get")) > 2 or files(replica), "the read to end")
    assert files(replica) == []
    proxy.heal()
    site.wait()
    assert (replica / "changing").read_bytes() == second


def test_archived_objects_are_parked_by_name_until_they_are_restored(lab, site, minio):
    source, proxy, replica = minio.bucket(lab), lab.proxy(minio), lab.directory("replica")
    for key, size in ("small", 10), ("large", MIB), ("restored", MIB), ("other", 10):
        source.put(key, size)
    archived = b"x-amz-storage-class: DEEP_ARCHIVE"
    proxy.inject(with_header(archived + b'\r\nx-amz-restore: ongoing-request="false"'), "head",
                 times=None, key="restored")
    for key in "small", "large":
        proxy.inject(with_header(archived), "head", times=None, key=key)
        proxy.inject(faults.error(403, "InvalidObjectState"), "get", times=None, key=key)
    copy_to_directory(site, source, replica, via=proxy)
    site.wait(code=None)
    assert files(replica) == ["other", "restored"]
    assert sorted(parked(site)) == ["large", "small"]
    assert all("archived" in error for error in parked(site).values())

    proxy.heal()
    site.wait()
    assert (replica / "large").read_bytes() == source.get("large")
    assert (replica / "small").read_bytes() == source.get("small")
