"""How objects are written: layouts, checksums, conditions, resuming and memory."""

import os
import re
import uuid

import pytest

from support import buckets, faults, trees
from support.replication import Replication
from support.site import memory_allowance
from support.system import KIB, MIB, until

PART = 8 * MIB
CHECKPOINT_PARTS = 4
RESUMED_SIZE = 5 * PART
LEAST_MEMORY = ["--memory", "32M"]
WRITES = "put copy create part complete"


class Flow(Replication):
    """At one site, into a bucket behind `proxy`. The source is a directory, or a bucket."""

    def __init__(self, lab, server, source, *site_options):
        self.site = lab.site("berlin", options=site_options)
        self.proxy = lab.proxy(server)
        super().__init__(self.site, self.site, source, server.bucket(lab))

    def add_source(self, *options):
        is_bucket = isinstance(self.source, buckets.Bucket)
        where = self.source.arguments() if is_bucket else [self.source, "--feed", "none"]
        self.site.spate("store", "add", self.name, *where, *options)

    def add_replica(self, *options):
        self.site.spate("store", "add", self.replica_name, *self.replica.arguments(via=self.proxy),
                        "--accept", "berlin", *options)

    def run(self, *task_options, **options):
        self.start(*task_options, **options)
        self.wait()

    def done(self, kind=WRITES):
        """A request may also have met a connection that the server had closed."""
        return self.proxy.requests(kind, status=200)

    def parts_sent(self):
        return sorted(int(request.query["partNumber"]) for request in self.done("part"))

    def records(self):
        return self.replica.folder(".spate/partials").all_keys()

    def until_no_litter(self):
        until(lambda: not self.replica.uploads() and not self.records(), "the uploads to go")

    def until_holds(self, key, content):
        """A wait has what is parked tried again at once."""
        until(lambda: self.site.spate("wait", self.name, code=None).returncode == 0, "the task")
        assert self.replica.get(key) == content

    def until_parked(self, key):
        return until(lambda: self.parked().get(key), f"{key} to be parked")


def from_bucket(lab, source_server, server, *site_options):
    return Flow(lab, server, source_server.bucket(lab), *site_options)


def from_tree(lab, server, *site_options):
    return Flow(lab, server, lab.directory("source"), *site_options)


def is_checked(request):
    return bool({"content-md5", "x-amz-checksum-crc32c", "x-amz-trailer"} & set(request.headers))


def test_layouts_are_kept_and_every_upload_is_checked(lab, minio, server):
    flow = from_bucket(lab, minio, server)
    flow.source.put("empty")
    flow.source.put("small", 100)
    flow.source.put("streamed", PART + 1)
    flow.source.put_parts("one-part", [100])
    flow.source.put_parts("odd-parts", [5 * MIB + 1, 5 * MIB + 1, 7])
    flow.run()
    buckets.assert_same(flow.source, flow.replica, ignore=["tags", "ContentType"])
    uploads = flow.done("put part")
    assert len(uploads) == 7 and all(map(is_checked, uploads))
    flow.until_no_litter()


def test_parts_too_large_for_memory_stream_or_give_way(lab, minio, server):
    flow = from_bucket(lab, minio, server, *LEAST_MEMORY)
    content = flow.source.put_parts("object", [17 * MIB, MIB + 1])
    flow.run()
    assert flow.replica.get("object") == content
    parts = flow.done("part")
    if server.name == "minio" or "x-amz-trailer" in parts[0].headers:
        assert flow.replica.etag("object") == flow.source.etag("object")
    else:
        assert flow.parts_sent() == [1, 2, 3]


def test_uneven_parts_are_copied_once_and_redressed_on_the_server(lab, minio):
    flow = from_bucket(lab, minio, minio)
    content = flow.source.put_parts("object", [5 * MIB, 12 * MIB, 1], Metadata={"colour": "red"})
    flow.run()
    etag = flow.replica.etag("object")
    assert etag != flow.source.etag("object")
    writes = len(flow.done())
    flow.site.spate("task", "set", flow.name, "--deletes")
    flow.wait()
    assert len(flow.done()) == writes

    flow.source.client.copy_object(**flow.source.at("object"), CopySource=flow.source.at("object"),
                                   MetadataDirective="REPLACE", Metadata={"colour": "blue"})
    flow.wait()
    assert flow.replica.head("object")["Metadata"]["colour"] == "blue"
    assert (flow.replica.get("object"), flow.replica.etag("object")) == (content, etag)
    assert all("x-amz-copy-source" in request.headers
               for request in flow.done()[writes:] if request.method == "PUT")
    flow.until_no_litter()


def test_tags_alone_change_in_place(lab, minio):
    flow = from_bucket(lab, minio, minio)
    for key in "retagged", "untagged":
        flow.source.put(key, 100, tags={"old": "1"})
    flow.run()
    flow.source.set_tags("retagged", {"a b": "c=d+e", "empty": ""})
    flow.source.client.delete_object_tagging(**flow.source.at("untagged"))
    flow.wait()
    buckets.assert_same(flow.source, flow.replica)
    assert len(flow.done()) == 2


def test_holes_become_zeros_and_renames_move_nothing(lab, server):
    flow = from_tree(lab, server)
    small = trees.write(flow.source / "old/small", 100 * KIB)
    with (flow.source / "old/sparse").open("wb") as file:
        file.seek(PART - 100)
        file.write(os.urandom(300 * KIB))
        file.truncate(2 * PART + 5)
    log = trees.write(flow.source / "log", 100 * KIB)
    flow.run()
    writes = len(flow.done())
    with flow.site.frozen():
        (flow.source / "old").rename(flow.source / "new +%é")
        (flow.source / "log").rename(flow.source / "log.1")
        next_log = trees.write(flow.source / "log", 10)
    flow.wait()
    assert (flow.replica.get("log.1"), flow.replica.get("log")) == (log, next_log)
    assert flow.replica.head("old/small") is None and flow.replica.head("old/sparse") is None
    assert flow.replica.get("new +%é/small") == small
    assert flow.replica.get("new +%é/sparse") == (flow.source / "new +%é/sparse").read_bytes()
    assert not [request for request in flow.done()[writes:] if request.sent > KIB]


@pytest.mark.parametrize("fault", [faults.bare_404, faults.error_inside_200, faults.web_page],
                         ids=["404", "200", "page"])
def test_an_odd_answer_is_no_delete(lab, minio, fault):
    flow = from_tree(lab, minio)
    trees.write(flow.source / "gone", 100)
    flow.run("--deletes")
    rule = flow.proxy.inject(fault, "delete")
    (flow.source / "gone").unlink()
    until(lambda: flow.site.wait(code=None).returncode == 0, "the delete to land")
    assert rule.hits and flow.replica.head("gone") is None


def test_a_corrupted_body_is_refused_and_sent_again(lab, server):
    flow = from_tree(lab, server)
    contents = {key: trees.write(flow.source / key, size)
                for key, size in (("small", 100), ("large", 2 * PART + 1000))}
    rules = [flow.proxy.inject(faults.corrupt_request, kind) for kind in ("put", "part")]
    flow.run()
    assert [rule.hits[0].status for rule in rules] == [400, 400]
    assert {key: flow.replica.get(key) for key in contents} == contents


def test_an_etag_that_contradicts_the_md5_is_an_error(lab, minio):
    flow = from_bucket(lab, minio, minio)
    flow.source.put("object", 100)
    flow.proxy.inject(faults.reply(200, headers={"ETag": f'"{"0" * 31}1"'}), "put", times=None)
    flow.start()
    assert "ETag is not the MD5" in flow.until_parked("object")


def test_a_reply_that_is_lost_or_fails_inside_makes_no_conflict(lab, minio):
    flow = from_tree(lab, minio)
    trees.write(flow.source / "small", 100)
    large = trees.write(flow.source / "large", 2 * PART + 1)
    flow.proxy.inject(faults.lost_reply, "put")
    flow.proxy.inject(faults.error_inside_200, "complete")
    flow.proxy.inject(faults.lost_reply, "complete")
    flow.run()
    assert flow.replica.get("large") == large and flow.replica.kept_aside() == []
    assert flow.parts_sent() == [1, 2, 3]
    flow.until_no_litter()


def test_foreign_objects_are_kept_aside(lab, server):
    flow = from_tree(lab, server)
    long_key = "/".join(["d" * 199] * (2 if server.name == "garage" else 5))
    sizes = {"small": 100, "large": 2 * PART + 1, long_key: 100}
    ours = {key: trees.write(flow.source / key, size) for key, size in sizes.items()}
    theirs = [flow.replica.put(key, 50) for key in sizes]
    flow.run()
    assert {key: flow.replica.get(key) for key in sizes} == ours
    assert flow.replica.kept_aside() == sorted(theirs)


@pytest.mark.parametrize("kind, size", [("put", 100), ("complete", 2 * PART + 1)])
def test_a_write_at_the_last_moment_is_kept_aside(lab, minio, kind, size):
    flow = from_tree(lab, minio)
    ours = trees.write(flow.source / "file", size)
    flow.proxy.inject(faults.before(lambda: flow.replica.put("file", "first")), kind)
    flow.proxy.inject(faults.before(lambda: flow.replica.put("file", "second")), kind)
    flow.start()
    flow.until_holds("file", ours)
    assert flow.replica.kept_aside() == [b"first", b"second"]


def test_a_users_tags_just_after_a_put_do_not_pass_for_spates(lab, minio):
    flow = from_tree(lab, minio)
    first = trees.write(flow.source / "file", 100)
    flow.proxy.inject(faults.after(lambda: flow.replica.set_tags("file", {"by": "user"})),
                      "put", key="file")
    flow.run(replica_options=["--writable"])
    trees.write(flow.source / "file", 200)
    flow.site.spate("wait", flow.name, code=None)
    assert flow.replica.tags("file") == {"by": "user"} or flow.replica.kept_aside() == [first]


def test_a_stream_shows_nothing_until_it_is_whole(lab, minio):
    flow = from_bucket(lab, minio, minio)
    content = flow.source.put("object", PART + 1)
    flow.proxy.inject(faults.stall, "head", key="object", times=None,
                      where=lambda _: bool(flow.proxy.requests("put")))
    flow.start()
    until(lambda: [request.sent for request in flow.proxy.requests("put")] == [PART], "the stream")
    assert flow.replica.head("object") is None
    flow.replica.put("object", "theirs")
    flow.proxy.heal()
    flow.until_holds("object", content)
    assert flow.replica.kept_aside() == [b"theirs"]


def test_a_stream_that_is_sent_again_spares_a_write_in_between(lab, minio):
    flow = from_bucket(lab, minio, minio)
    content = flow.source.put("object", PART + 1)
    flow.proxy.inject(faults.lost_reply, "put", key="object")
    flow.proxy.inject(faults.before(lambda: flow.replica.put("object", "theirs")), "put",
                      key="object")
    flow.start()
    flow.until_holds("object", content)
    assert flow.replica.kept_aside() == [b"theirs"]


def test_an_upload_that_met_a_conflict_is_begun_anew(lab, minio):
    """AWS never completes it."""
    flow = from_tree(lab, minio)
    content = trees.write(flow.source / "file", 2 * PART + 1)
    flow.proxy.inject(
        faults.error(409, "ConditionalRequestConflict"), "complete", times=None,
        where=lambda request:
            request.query["uploadId"] == flow.proxy.requests("part")[0].query["uploadId"])
    flow.start()
    flow.until_holds("file", content)
    flow.until_no_litter()


def test_a_write_during_a_move_in_parts_is_kept_aside(lab, server):
    flow = from_tree(lab, server)
    content = trees.write(flow.source / "old", 2 * PART + 1)
    flow.run()
    flow.proxy.inject(faults.before(lambda: flow.replica.put("new", "theirs")), "create", key="new")
    (flow.source / "old").rename(flow.source / "new")
    flow.until_holds("new", content)
    assert flow.replica.kept_aside() == [b"theirs"]


@pytest.mark.parametrize("vendor", ["minio", "seaweed"])
def test_a_move_spares_a_users_write_at_the_last_moment(lab, vendor, request):
    server = request.getfixturevalue(vendor)
    flow = from_tree(lab, server)
    sizes = {"empty": 0, "quiet": 100, "raced": 100}
    contents = {key: trees.write(flow.source / "old" / key, size) for key, size in sizes.items()}
    flow.run(replica_options=["--writable"])
    flow.proxy.inject(faults.before(lambda: flow.replica.put("new/raced", "theirs")),
                      "copy complete", key="new/raced")
    (flow.source / "old").rename(flow.source / "new")
    flow.site.spate("wait", flow.name, code=None)
    until(lambda: all(flow.proxy.requests("complete", key=f"new/{key}", status=status)
                      for key, status in (("empty", 200), ("quiet", 200), ("raced", 412))),
          "the moves")
    assert b"theirs" in [flow.replica.get("new/raced"), *flow.replica.kept_aside()]
    assert all(flow.replica.get(f"new/{key}") == contents[key] for key in ("empty", "quiet"))


def test_no_object_is_lost_to_a_key_beneath_it(lab, garage, seaweed):
    """SeaweedFS would turn the object into a folder."""
    flow = from_bucket(lab, garage, seaweed)
    flow.replica.put("theirs", "theirs")
    flow.replica.put("folder/theirs", "theirs")
    for key in "theirs/ours", "folder", "a", "a/b", "fine/key":
        flow.source.put(key, key)
    flow.start()
    flow.wait(code=1)
    assert all("cannot hold that name" in reason for reason in flow.parked().values())
    assert {"theirs/ours", "folder"} < set(flow.parked())
    assert all(flow.replica.get(key) == key.encode()
               for key in flow.source.keys() if key not in flow.parked())
    assert flow.replica.get("theirs") == flow.replica.get("folder/theirs") == b"theirs"
    assert flow.replica.get("fine/key") == b"fine/key"


def test_a_marker_comes_and_goes_above_other_keys(lab, minio, server):
    flow = from_bucket(lab, minio, server)
    flow.replica.put("folder/theirs", "theirs")
    flow.source.put("folder/")
    flow.run("--deletes")
    assert flow.replica.keys() == ["folder/", "folder/theirs"]
    flow.source.delete("folder/")
    flow.source.put("other")
    flow.wait()
    assert flow.replica.keys() == ["folder/theirs", "other"]


def interrupt_after_checkpoint(flow):
    """Returns when a checkpoint is recorded, while later parts are held up."""
    held = flow.proxy.inject(
        faults.stall, "part", times=None,
        where=lambda request: int(request.query["partNumber"]) > CHECKPOINT_PARTS)
    flow.start()
    saved = {"own": True, "status": 200, "where": lambda request: "/partials/" in request.key}
    until(lambda: held.hits and len(flow.proxy.requests("put", **saved)) >= 2, "a checkpoint")
    return held


def test_an_upload_resumes_after_a_crash(lab, server):
    flow = from_tree(lab, server)
    content = trees.write(flow.source / "file", RESUMED_SIZE)
    held = interrupt_after_checkpoint(flow)
    flow.site.kill()
    held.end()
    flow.site.start()
    flow.wait()
    assert flow.replica.get("file") == content
    assert all(flow.parts_sent().count(part) == 1 for part in range(1, CHECKPOINT_PARTS + 1))
    flow.until_no_litter()


@pytest.mark.parametrize("odd_answer", [faults.bare_404, faults.reply(200, b"<Nonsense/>")],
                         ids=["404", "nonsense"])
def test_an_upload_resumes_after_the_server_has_failed(lab, minio, odd_answer):
    flow = from_tree(lab, minio)
    content = trees.write(flow.source / "file", 2 * PART + 1)
    outage = flow.proxy.inject(faults.reply(200, b"<Nonsense/>"), "complete", times=None)
    rule = flow.proxy.inject(odd_answer, "parts")
    flow.start()
    flow.until_parked("file")
    outage.end()
    flow.until_holds("file", content)
    assert rule.hits and flow.parts_sent().count(1) == 1


def test_a_404_from_a_gateway_leaves_no_upload_open(lab, minio):
    flow = from_tree(lab, minio)
    content = trees.write(flow.source / "file", 2 * PART + 1)
    flow.proxy.inject(faults.error(400, "InvalidPart"), "complete")
    rule = flow.proxy.inject(faults.bare_404, "abort")
    flow.start()
    flow.until_holds("file", content)
    flow.until_no_litter()
    assert rule.hits


def test_records_of_uploads_are_found_on_any_page(lab, minio):
    flow = from_tree(lab, minio)
    for _ in range(2):
        flow.replica.put(f".spate/partials/{uuid.uuid4()}", "damaged")
    flow.proxy.inject(faults.short_pages(flow.replica), "list", times=None)
    flow.run()
    flow.until_no_litter()


@pytest.mark.parametrize("fate", ["superseded", "aborted"])
def test_a_partial_that_is_of_no_use_is_dropped(lab, minio, fate):
    flow = from_tree(lab, minio)
    content = trees.write(flow.source / "file", RESUMED_SIZE)
    held = interrupt_after_checkpoint(flow)
    flow.site.kill()
    held.end()
    if fate == "superseded":
        content = trees.write(flow.source / "file", 100)
    else:
        minio.client.abort_multipart_upload(**flow.replica.at("file"),
                                            UploadId=held.hits[0].query["uploadId"])
    flow.site.start()
    flow.wait()
    assert flow.replica.get("file") == content
    flow.until_no_litter()


def test_abandoned_uploads_are_aborted_and_a_strangers_is_not(lab, minio):
    flow = from_tree(lab, minio)
    for key in "crashed", "refused":
        trees.write(flow.source / key, 2 * PART + 1)
    strangers = sorted((key, flow.replica.begin_upload(key)) for key in ("crashed", "refused"))
    held = flow.proxy.inject(faults.stall, "part", key="crashed", times=None)
    flow.proxy.inject(faults.error(403, "AccessDenied"), "part", key="refused", times=None)
    flow.proxy.inject(faults.error(403, "AccessDenied"), "create", key="refused", skip=1,
                      times=None)
    flow.start()
    until(lambda: held.hits and flow.proxy.requests("abort", key="refused"), "both to begin")
    flow.site.spate("task", "pause", flow.name)
    flow.site.kill()
    flow.site.start()
    until(lambda: not flow.records() and flow.replica.uploads() == strangers, "the aborts")


def test_a_crash_just_after_a_put_is_recovered(lab, minio):
    flow = from_tree(lab, minio)
    content = trees.write(flow.source / "file", 100)
    theirs = flow.replica.put("file", 50)
    held = flow.proxy.inject(faults.stalled_reply, "put",
                             where=lambda request: "if-match" in request.headers)
    flow.start()
    until(lambda: held.hits and held.hits[0].status == 200, "the put")
    flow.site.kill()
    flow.site.start()
    flow.wait()
    assert (flow.replica.get("file"), flow.replica.kept_aside()) == (content, [theirs])
    assert flow.replica_status()["conflicts"] == 1
    assert flow.proxy.requests("put")[-1] is held.hits[0]


@pytest.mark.parametrize("layout", ["own", "whole"])
def test_memory_stays_bounded(lab, minio, layout):
    block = os.urandom(MIB)
    if layout == "own":
        flow = from_tree(lab, minio, *LEAST_MEMORY)
        trees.write(flow.source / "large", block * 128)
    else:
        flow = from_bucket(lab, minio, minio, *LEAST_MEMORY)
        flow.source.put("large", block * 128)
    before = flow.site.peak_memory()
    flow.run()
    assert flow.replica.head("large")["ContentLength"] == 128 * MIB
    assert flow.site.peak_memory() - before < memory_allowance()


def test_what_is_too_large_is_refused_by_name(lab, minio):
    flow = from_tree(lab, minio)
    flow.proxy.inject(faults.error(501, "NotImplemented"), own=True, times=None,
                      where=lambda request: "x-amz-trailer" in request.headers)
    for key, size in ("too-large", (5 << 40) + 1), ("needs-memory", 5 << 40):
        with (flow.source / key).open("wb") as file:
            file.truncate(size)
    flow.start()
    assert "too large" in flow.until_parked("too-large")
    assert "--memory" in flow.until_parked("needs-memory")
    assert re.search("needs-memory .* --memory 2100M", flow.site.log())
    assert not flow.done()


@pytest.mark.parametrize("request_id", ["x-amz-request-id", "x-guploader-uploadid"])
def test_a_404_with_a_request_id_is_the_servers_own(lab, minio, request_id):
    """A proxy may replace the body of an error. The second header is Google's."""
    flow = from_tree(lab, minio)
    trees.write(flow.source / "gone", 100)
    flow.run("--deletes")
    rule = flow.proxy.inject(faults.reply(404, b"", {request_id: "1"}), "delete", times=None)
    (flow.source / "gone").unlink()
    flow.site.wait()
    assert len(rule.hits) == 1
