"""`spate task add --dry-run`."""

import contextlib
import json
import os
import socket
import stat

import pytest

from support import control, faults, trees, volumes
from support.control import assert_one_line
from support.replication import Replication
from support.system import MIB, acting_as, unprivileged_uid, until

DRY_RUN = ("task", "add", "dr", "data", "data-copy", "--dry-run")
RUNS_MAX = 16


def local_copy(lab, site):
    """Both stores, and no task."""
    copy = Replication(site, site, lab.directory("source", site.uid),
                       lab.directory("replica", site.uid))
    copy.add_source()
    copy.add_replica()
    return copy


@pytest.fixture
def copy(lab, site):
    return local_copy(lab, site)


def preview(site, *options, code=0):
    return json.loads(site.spate("--json", *DRY_RUN, *options, code=code).stdout)


def sizes(result):
    return sorted((entry["key"], entry["size"]) for entry in result["found"])


@pytest.mark.parametrize("options", [
    "", "--prefix d1/e2", "--exclude e1 --exclude f1*", "--include f2? --include /sizes/1"])
def test_it_names_just_what_the_task_then_sends(copy, options):
    trees.write_mixed(copy.source)
    for number in range(600):
        (copy.source / "d1" / "e2" / f"g{number}").touch()
    result = preview(copy.sender, *options.split())

    copy.add_task(*options.split())
    copy.wait()
    arrived = sorted((key, status.st_size if stat.S_ISREG(status.st_mode) else 0)
                     for key, _, status in trees.walk(copy.replica) if key)
    assert sizes(result) == arrived
    assert (result["keys"], result["bytes"]) == (len(arrived), sum(size for _, size in arrived))


def test_it_prints_names_as_text_and_changes_nothing(copy):
    site = copy.sender
    trees.write(copy.source / "a" / "two\nlines\x1b[2J", 2048)
    (copy.source / "link").symlink_to("a")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(copy.source / "socket"))

    def state():
        return ((site.home / "config.json").read_bytes(), site.spate("task", "list").stdout,
                trees.fingerprints(copy.source), trees.files(copy.replica))

    before = state()
    assert site.spate(*DRY_RUN).stdout.splitlines() == [
        " directory  a",
        "   symlink  link",
        r"   2.0 KiB  a/two\nlines\x1b[2J",
        "Task dr would send 3 keys, 2.0 KiB to data-copy, less what is there already. "
        "Nothing was changed.",
        "Devices and sockets are not copied: 1."]
    assert state() == before

    live = preview(site, "--only", "live")
    assert (live["found"], live["keys"]) == ([], 0) and "later changes" in live["notice"]


def test_it_refuses_what_the_real_command_refuses(copy):
    copy.add_task()
    for words in ("data data data-copy", "dr none data-copy", "dr data paris:copy",
                  "dr data data", "dr data data-copy --exclude !a", "dr data data-copy --async"):
        dry = copy.sender.spate("task", "add", *words.split(), "--dry-run", code=1)
        assert_one_line(dry, copy.sender.spate("task", "add", *words.split(), code=1).stderr)


def test_what_cannot_be_read_is_named_and_fails_it(lab):
    site = lab.site("berlin", uid=unprivileged_uid())
    copy = local_copy(lab, site)
    with acting_as(site.uid):
        trees.write(copy.source / "open", 1)
        (copy.source / "closed").mkdir(mode=0)

    result = site.spate(*DRY_RUN, code=1)
    assert "unreadable  closed  (permission denied)" in result.stdout
    assert "not complete: 1 key" in result.stderr
    assert sizes(preview(site, "--exclude", "closed")) == [("open", 1)]

    os.rename(copy.source, lab.path / "elsewhere")
    assert_one_line(site.spate(*DRY_RUN, code=1), "store data", "root is missing")


def test_a_volume_has_its_size(lab, site):
    image = volumes.make_image(lab.path / "disk.raw", 8 * MIB)
    primary = volumes.Volume(site, image, "data").add_primary()
    volumes.Volume(site, name="data-copy").add_replica(primary)
    totals, notice = site.spate(*DRY_RUN).stdout.splitlines()
    assert "would send 8.0 MiB to data-copy" in totals
    assert notice.startswith("If it is added: Writes to volume data wait")
    assert site.status()["tasks"] == []


def add_buckets(site, source, replica, via=None):
    """A feed that connects late or anew would cause listings of its own."""
    site.spate("store", "add", "data", *source.arguments(via), "--feed", "none")
    site.spate("store", "add", "data-copy", *replica.arguments(), "--accept", site.name)


def test_any_member_of_a_cluster_lists_the_whole_bucket(cluster):
    first, second = cluster.grow(2)
    source, replica = cluster.bucket(), cluster.bucket()
    for key, size in {"a/1": 10, "a/2.tmp": 20, "a/b/3": 30, "ab": 40}.items():
        source.put(key, size)
    add_buckets(first, source, replica)

    for member in (first, second):
        result = preview(member, "--prefix", "a", "--exclude", "*.tmp")
        assert sizes(result) == [("a/1", 10), ("a/b/3", 30)] and result["bytes"] == 40
        assert member.status()["tasks"] == []


def test_runs_that_hang_are_limited_and_end_with_their_clients_or_the_daemon(lab, site, minio):
    proxy = lab.proxy(minio)
    add_buckets(site, minio.bucket(lab), minio.bucket(lab), proxy)
    call = control.request("task.add", name="dr", source="data", targets=["data-copy"],
                           dry_run=True)

    def hang(clients, count):
        before = len(proxy.requests("list"))
        for _ in range(count):
            clients.enter_context(control.connect(site)).sendall(call)
        until(lambda: len(proxy.requests("list")) >= before + count, "the listings")

    until(lambda: site.store("data")["scans"] > 0, "the first scan")
    proxy.inject(faults.stall, "list", times=RUNS_MAX)
    with contextlib.ExitStack() as clients:
        hang(clients, RUNS_MAX)
        assert_one_line(site.spate(*DRY_RUN, code=1), f"{RUNS_MAX} dry runs")
    until(lambda: site.spate(*DRY_RUN, code=None).returncode == 0, "the runs to end")

    proxy.inject(faults.stall, "list", times=None)
    with contextlib.ExitStack() as clients:
        hang(clients, 1)
        site.stop()
