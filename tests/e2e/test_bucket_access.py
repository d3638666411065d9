"""Reaching a bucket: credentials, TLS, what `store add` names, the probe and the identity."""

import json

import pytest

from support import buckets, faults
from support.system import until

MARK = ".spate/identity"


def refusal(site, *arguments):
    (line,) = site.spate("store", "add", "refused", *arguments, code=1).stderr.splitlines()
    return line


def with_option(arguments, name, value):
    return [value if before == name else word for before, word in zip(["", *arguments], arguments)]


def write_profile(site, name, key, secret, more=""):
    fresh = site.credentials.with_name("fresh")
    fresh.write_text(f"[{name}]\naws_access_key_id={key}\naws_secret_access_key={secret}\n{more}")
    fresh.rename(site.credentials)


def replicate(site, source, replica):
    """Each is the arguments of a store."""
    site.spate("store", "add", "source", *source)
    site.spate("store", "add", "replica", *replica, "--accept", site.name)
    site.spate("task", "add", "copy", "source", "replica")


def test_wrong_keys_and_a_missing_bucket_are_named(lab, site, server):
    arguments = server.bucket(lab).arguments()
    assert "the bucket nonesuch does not exist" in refusal(site, "s3://nonesuch", *arguments[1:])

    write_profile(site, server.name, "GK" + "0" * 24, server.secret)
    unknown = refusal(site, *arguments)
    assert f"does not know the access key ID from profile '{server.name}'" in unknown

    write_profile(site, server.name, server.key, "not-the-secret")
    wrong = refusal(site, *arguments)
    assert "rejects the secret access key" in wrong
    for secret in (server.secret, "not-the-secret"):
        assert secret not in unknown + wrong + site.log()


def test_bad_settings_are_named(lab, site, minio):
    location, *options = minio.bucket(lab).arguments()
    assert "has no credentials" in refusal(site, location, "--endpoint", minio.endpoint)
    assert "no profile 'other'" in refusal(site, location,
                                           *with_option(options, "--profile", "other"))
    for name in ("s3://a", "s3://two words"):
        assert "names no bucket" in refusal(site, name, *options)
    for prefix in ("a/../b", "a//b", "a/.spate"):
        assert "the prefix of" in refusal(site, f"{location}/{prefix}", *options)


def test_a_wrong_region_is_named_with_the_right_one(lab, site, garage):
    arguments = with_option(garage.bucket(lab).arguments(), "--region", "eu-west-1")
    assert "give --region garage" in refusal(site, *arguments)


def test_a_wrong_clock_is_named(lab, minio):
    site = lab.site("berlin", clock="+2h")
    assert "clock is 120 minutes ahead of" in refusal(site, *minio.bucket(lab).arguments())


def test_a_certificate_is_checked(lab, site):
    server = lab.minio(tls=True)
    source, replica = server.bucket(lab), server.bucket(lab)
    without_ca = source.arguments()[:-2]
    assert "is not trusted" in refusal(site, *without_ca)
    assert "cannot read certificates" in refusal(site, *without_ca, "--ca", site.credentials)
    source.put("small", "text")
    source.put("large", 3 << 20)
    replicate(site, source.arguments(), replica.arguments())
    site.wait()
    buckets.assert_same(source, replica)


def test_an_endpoint_that_is_not_there_or_not_s3_is_named(lab, site, minio):
    proxy, elsewhere = lab.proxy(minio), lab.proxy(minio)
    arguments = minio.bucket(lab).arguments(via=proxy)
    proxy.inject(faults.reply(200, b"<html>Welcome</html>"))
    assert "does not answer as an S3 server does" in refusal(site, *arguments)
    proxy.inject(faults.reply(307, headers={"Location": elsewhere.endpoint + "/moved"}))
    assert "redirects" in refusal(site, *arguments)
    assert not elsewhere.connections
    with proxy.away():
        assert f"cannot reach {proxy.endpoint} (Connection refused)" in refusal(site, *arguments)


@pytest.mark.parametrize("kind, permission", [("list", "s3:ListBucket"), ("put", "s3:PutObject"),
                                              ("get", "s3:GetObject")])
def test_a_missing_permission_is_named(lab, site, minio, kind, permission):
    proxy, bucket = lab.proxy(minio), minio.bucket(lab)
    proxy.inject(faults.error(403, "AccessDenied"), kind, times=None, own=True)
    assert permission in refusal(site, *bucket.arguments(via=proxy), "--accept", "berlin")
    assert (bucket.all_keys(), bucket.uploads()) == ([], [])


def test_the_daemon_stops_while_a_silent_server_is_being_added(lab, minio):
    site = lab.site("berlin", environment={"SPATE_S3_TIMEOUT": 3600})
    proxy = lab.proxy(minio)
    rule = proxy.inject(faults.stall, times=None)
    site.spate_in_background("store", "add", "s", *minio.bucket(lab).arguments(via=proxy))
    until(lambda: rule.hits, "the first request")
    site.stop()


def test_a_replica_is_made_and_holds_only_its_mark(lab, site, server):
    bucket = server.bucket(lab, "some/folder")
    server.client.delete_bucket(Bucket=bucket.name)
    site.spate("store", "add", "replica", bucket.location + "/", *server.options(),
               "--accept", "berlin")
    site.until_store("replica", "ready")
    assert site.store("replica")["location"] == bucket.location
    assert (bucket.all_keys(), bucket.uploads()) == ([MARK], [])


def test_the_probe_leaves_no_versions_and_sweeps_up_after_an_old_one(lab, site, minio):
    bucket = minio.bucket(lab)
    bucket.put(".spate/probe/1000-00000000/plain", "litter")
    site.spate("store", "add", "first", *bucket.arguments(), "--accept", "berlin")
    site.until_store("first", "ready")
    assert bucket.all_keys() == [MARK]

    bucket = minio.bucket(lab)
    minio.client.put_bucket_versioning(Bucket=bucket.name,
                                       VersioningConfiguration={"Status": "Enabled"})
    site.spate("store", "add", "second", *bucket.arguments(), "--accept", "berlin")
    site.until_store("second", "ready")
    listed = minio.client.list_object_versions(Bucket=bucket.name)
    assert [entry["Key"] for entry in listed["Versions"]] == [MARK]
    assert "DeleteMarkers" not in listed


def test_a_proxy_that_spoils_odd_names_does_not_spoil_the_probe(lab, site, minio):
    proxy = lab.proxy(minio)
    rule = proxy.inject(faults.error(403, "SignatureDoesNotMatch"), own=True, times=None,
                        where=lambda request: "//" in request.key)
    site.spate("store", "add", "r", *minio.bucket(lab).arguments(via=proxy), "--accept", "berlin")
    site.until_store("r", "ready")
    assert rule.hits


@pytest.mark.once
@pytest.mark.parametrize("name, method, status", [("child", "PUT", 403), ("tagged", "GET", 404)])
def test_a_gateways_refusal_tells_the_probe_nothing(lab, site, minio, name, method, status):
    proxy, bucket = lab.proxy(minio), minio.bucket(lab)
    proxy.inject(faults.reply(status), own=True, times=None, method=method,
                 where=lambda request: request.key.endswith(name))
    assert f"answers {status}" in refusal(site, *bucket.arguments(via=proxy), "--accept", "berlin")


@pytest.mark.parametrize("kind", ["list", "get"])
def test_an_odd_answer_does_not_replace_the_mark(lab, site, garage, kind):
    """No condition guards it on this server."""
    proxy, bucket = lab.proxy(garage), garage.bucket(lab)
    site.spate("store", "add", "first", *bucket.arguments(), "--accept", "berlin")
    site.spate("store", "remove", "first")
    mark = bucket.get(MARK)
    if kind == "list":
        rule = proxy.inject(faults.short_pages(bucket), "list", times=None,
                            where=lambda request: request.query.get("prefix") == MARK)
    else:
        rule = proxy.inject(faults.bare_404, "get", own=True, key=MARK)
    site.spate("store", "add", "second", *bucket.arguments(via=proxy), "--accept", "berlin")
    assert rule.hits and bucket.get(MARK) == mark


def test_a_store_is_probed_once_for_each_opening(lab, site, minio):
    proxy = lab.proxy(minio)
    site.spate("store", "add", "r", *minio.bucket(lab).arguments(via=proxy), "--accept", "berlin")
    site.until_store("r", "ready")
    site.restart()
    site.until_store("r", "ready")
    puts = proxy.requests("put", own=True, where=lambda request: "/probe/" in request.key)
    assert len({request.key.split("/")[2] for request in puts}) == 2


def test_a_source_is_only_read(lab, site, minio):
    proxy = lab.proxy(minio)
    site.spate("store", "add", "source", *minio.bucket(lab).arguments(via=proxy))
    site.until_store("source", "ready")
    assert {request.kind for request in proxy.log} == {"list"}


def test_writable_needs_conditional_writes(lab, site, minio, garage):
    options = ["--accept", "berlin", "--writable"]
    bucket = garage.bucket(lab)
    assert "does not honour If-Match" in refusal(site, *bucket.arguments(), *options)
    assert bucket.all_keys() == []
    site.spate("store", "add", "both", *minio.bucket(lab).arguments(), *options)


def test_a_replica_without_its_mark_stops(lab, site, minio):
    bucket = minio.bucket(lab)
    site.spate("store", "add", "replica", *bucket.arguments(), "--accept", "berlin")
    site.until_store("replica", "ready")
    mark = bucket.get(MARK)
    for content, words in [(None, "is not the bucket that was added"),
                           (mark.replace(b" 1 ", b" 2 "), "newer version"), (b"?", "is damaged")]:
        with site.stopped():
            bucket.delete(MARK) if content is None else bucket.put(MARK, content)
        until(lambda: words in (site.store("replica")["reason"] or ""), words)
    with site.stopped():
        bucket.put(MARK, mark)
    site.until_store("replica", "ready")


def test_a_name_that_the_server_would_fold_is_never_written(lab, site, garage, seaweed):
    source, whole = garage.bucket(lab, "from"), seaweed.bucket(lab)
    odd = ["../outside", "\\..\\outside", "a//b", "back\\slash"]
    for key in [*odd, "plain"]:
        source.put(key, key)
    replicate(site, source.arguments(), whole.folder("to").arguments())
    site.wait(code=1)
    assert whole.all_keys() == ["to/" + MARK, "to/plain"]
    assert site.target("copy", "replica")["parked"] == len(odd)


def test_odd_names_and_blanks_in_headers_reach_a_server_that_holds_them(lab, site, minio, garage):
    source, replica = garage.bucket(lab, "from"), garage.bucket(lab, "to")
    for key in ["../outside", "\\..\\outside", "a//b", "/first", "./dot", "last/"]:
        source.put(key, ContentType="text/plain")
    replicate(site, source.arguments(), replica.arguments())
    spaced = minio.bucket(lab)
    metadata = {"a": "two  spaces", "a-b": "begins as the other does"}
    spaced.put("spaced", Metadata=metadata)
    site.spate("store", "add", "spaced", *spaced.arguments())
    copy = garage.bucket(lab)
    site.spate("store", "add", "copy", *copy.arguments(), "--accept", "berlin")
    site.spate("task", "add", "spaces", "spaced", "copy")
    site.wait()
    buckets.assert_same(source, replica)
    assert metadata.items() <= copy.head("spaced")["Metadata"].items()


def test_rejected_credentials_stop_the_store_until_they_are_renewed(lab, site, minio):
    source, replica = lab.directory("source"), minio.bucket(lab)
    (source / "changed").write_text("old")
    replicate(site, [source], replica.arguments())
    site.wait()

    write_profile(site, "minio", minio.key, "withdrawn")

    def is_stopped():
        (source / "changed").write_text("new")
        return site.store("replica")["state"] == "missing"

    until(is_stopped, "the replica to stop")
    assert "rejects the secret access key" in site.store("replica")["reason"]
    write_profile(site, "minio", minio.key, minio.secret)
    site.until_store("replica", "ready")
    site.wait()
    assert replica.get("changed") == b"new"


def test_an_expired_token_is_read_again_at_once(lab, site, minio):
    proxy = lab.proxy(minio)
    write_profile(site, "minio", minio.key, minio.secret, "aws_session_token = old-token\n")

    def expire(exchange):
        write_profile(site, "minio", minio.key, minio.secret)
        faults.error(400, "ExpiredToken")(exchange)

    proxy.inject(expire)
    site.spate("store", "add", "source", *minio.bucket(lab).arguments(via=proxy))
    tokens = [request.headers.get("x-amz-security-token") for request in proxy.log[:2]]
    assert tokens == ["old-token", None]


def test_variables_give_keys_and_endpoint_and_no_proxy_serves_loopback(lab, minio):
    bystander = lab.proxy(minio)
    site = lab.site("berlin", environment={
        "AWS_ACCESS_KEY_ID": minio.key, "AWS_SECRET_ACCESS_KEY": minio.secret,
        "AWS_ENDPOINT_URL": minio.endpoint, "http_proxy": bystander.endpoint})
    site.spate("store", "add", "source", minio.bucket(lab).location)
    site.until_store("source", "ready")
    assert not bystander.connections
    assert minio.secret not in json.dumps(site.status()) + site.log()
