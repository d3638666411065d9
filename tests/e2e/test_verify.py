"""What `verify` finds, and what it must not take for damage."""

import hashlib
import json
import mmap
import os
import shutil
import socket

import pytest

from support import trees
from support.site import link
from support.system import KIB, MIB, NOBODY, repeating, until

TERABYTE = 1 << 40


def until_patrolled(site, store):
    """A replica looks at its keys when it opens, and would have a test's damage mended."""
    until(lambda: site.store(store)["last_scan"], "the replica's first scan")


def copy(pair, *task_options):
    pair.add_source()
    pair.add_replica()
    until_patrolled(pair.receiver, pair.replica_name)
    pair.add_task(*task_options)
    pair.wait()


def verify(pair, *options, code):
    return json.loads(pair.sender.spate("--json", "verify", pair.name, *options, code=code).stdout)


def found(outcome):
    """Each key's kind and detail."""
    entries = {entry["key"]: (entry["kind"], entry["detail"]) for entry in outcome["findings"]}
    assert len(entries) == len(outcome["findings"])
    return entries


def findings(pair, *options, code=1):
    """Without the times of directories, which follow whatever is done in them."""
    return {key: finding for key, finding in found(verify(pair, *options, code=code)).items()
            if finding[1] != "mtime" or not (pair.source / key).is_dir()}


def assert_equal(pair):
    outcome = verify(pair, code=0)
    assert outcome["equal"] and outcome["findings"] == []
    return outcome


def flip(path, offset=0):
    """Keeps the size and the mtime."""
    before = path.stat()
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rot(path, offset=0):
    """Keeps the ctime too: tmpfs does not notice a write to a page that is mapped already."""
    before = path.stat().st_ctime_ns
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
        pages[offset] ^= 1
    if path.stat().st_ctime_ns != before:
        pytest.skip("this kernel notices writes to mapped pages")


def in_memory(lab):
    return lab.pair(source=lab.tmpfs("source", 64 * MIB).path,
                    replica=lab.tmpfs("replica", 64 * MIB).path)


def write_sparse(path, size, *offsets):
    with path.open("wb") as file:
        file.truncate(size)
        for offset in offsets:
            os.pwrite(file.fileno(), b"data", offset)


def start_endless(pair, tmp_path):
    """A report on a terabyte of holes takes many minutes."""
    write_sparse(pair.source / "huge", TERABYTE, 0)
    copy(pair)
    before = pair.receiver.cpu_seconds()
    command = pair.sender.spate_in_background("verify", pair.name, "--report", tmp_path / "report")
    until(lambda: pair.receiver.cpu_seconds() > before + 0.3, "the target to hash")
    return command


def until_idle(site):
    readings = [-1.0]

    def has_rested():
        readings.append(site.cpu_seconds())
        return len(readings) > 8 and readings[-1] - readings[-3] < 0.02

    until(has_rested, f"{site.name} to stop hashing")


def test_a_copy_is_equal_and_only_hashes_cross_the_link(pair):
    trees.write_mixed(pair.source)
    trees.write(pair.source / "large", 16 * MIB)
    os.mkfifo(pair.source / "fifo")
    copy(pair)
    untouched = trees.fingerprints(pair.source), trees.fingerprints(pair.replica)

    def wire():
        peer = pair.sender.peer("tokyo")
        return peer["sent_bytes"] + peer["received_bytes"]

    before = wire()
    (target,) = assert_equal(pair)["targets"]

    assert wire() - before < 16 * MIB // 100
    assert (target["keys"], target["bytes"]) == tuple(pair.source_status()[field]
                                                      for field in ("keys", "bytes"))
    assert (trees.fingerprints(pair.source), trees.fingerprints(pair.replica)) == untouched


def damage_in_every_way(pair):
    """Copies, damages the replica, and returns what must be found."""
    for name in ("missing", "small", "longer", "mode", "mtime", "xattr", "type", "gone/child"):
        trees.write(pair.source / name, 100)
    trees.write(pair.source / "large", 3 * MIB + 1)
    (pair.source / "link").symlink_to("here")
    copy(pair)
    replica = pair.replica
    (replica / "missing").unlink()
    shutil.rmtree(replica / "gone")
    flip(replica / "small", 99)
    flip(replica / "large", 3 * MIB)
    trees.write(replica / "longer", 101)
    (replica / "mode").chmod(0o600)
    os.utime(replica / "mtime", (1, 1))
    os.setxattr(replica / "xattr", "user.added", b"1")
    (replica / "type").unlink()
    (replica / "type").mkdir()
    (replica / "link").unlink()
    (replica / "link").symlink_to("else")
    return {
        **dict.fromkeys(["missing", "gone", "gone/child"], ("missing", None)),
        **{key: ("different", detail) for key, detail in [
            ("small", "content"), ("large", "content"), ("longer", "size"), ("mode", "mode"),
            ("mtime", "mtime"), ("xattr", "xattrs"), ("type", "type"),
            ("link", "link target, mtime")]},
    }


@pytest.mark.parametrize("paused", [False, True])
def test_each_kind_of_damage_is_named(pair, paused):
    expected = damage_in_every_way(pair)
    trees.write(pair.replica / "more" / "deep" / "file", 1)
    if paused:
        pair.pause()

    assert findings(pair) == {
        **expected, **dict.fromkeys(["more", "more/deep", "more/deep/file"], ("extra", None))}


@pytest.mark.root
def test_another_owner_is_a_difference(pair):
    trees.write(pair.source / "file", 1)
    copy(pair)
    os.chown(pair.replica / "file", 1234, -1)
    assert findings(pair) == {"file": ("different", "owner")}


def test_many_keys_and_many_findings_pass_through_the_windows(pair):
    for number in range(9000):
        (pair.source / f"f{number}").touch()
        (pair.replica / f"e{number}").touch()
    trees.write(pair.replica / "d" / "inner", 1)
    copy(pair, "--only", "live")

    kinds = {key: kind for key, (kind, _) in findings(pair).items() if key != "."}

    assert kinds == {**{f"f{number}": "missing" for number in range(9000)},
                     **{f"e{number}": "extra" for number in range(9000)},
                     "d": "extra", "d/inner": "extra"}


def test_keys_outside_the_filter_are_neither_missing_nor_extra(pair):
    for key in ("in/file", "in/skip.tmp", "in/cache/file", "out/file"):
        trees.write(pair.source / key, 10)
    copy(pair, "--prefix", "in", "--exclude", "*.tmp", "--exclude", "cache")
    assert_equal(pair)

    for key in ("in/own.tmp", "in/cache/own", "elsewhere/own", "in/extra"):
        trees.write(pair.replica / key, 10)
    assert findings(pair) == {"in/extra": ("extra", None)}


def test_odd_names_come_out_as_text(pair):
    names = {b"line\nbreak": r"line\nbreak", b"\xff\x1b[2J": r"\xff\x1b[2J", b"back\\": "back\\\\",
             b"x" * 255: "x" * 255}
    for name in names:
        trees.write(pair.source / os.fsdecode(name), 10)
    copy(pair)
    for name in names:
        flip(pair.replica / os.fsdecode(name))
    assert findings(pair) == dict.fromkeys(names.values(), ("different", "content"))


def test_holes_cost_nothing_and_equal_stored_zeros(pair):
    write_sparse(pair.source / "huge", TERABYTE, 5, TERABYTE // 2)
    for size in (40 * KIB, 5 * MIB):
        write_sparse(pair.source / str(size), size, size // 2)
    copy(pair)
    for size in (40 * KIB, 5 * MIB):
        dense = pair.replica / str(size)
        dense.write_bytes(dense.read_bytes())
        shutil.copystat(pair.source / str(size), dense)
    assert_equal(pair)

    flip(pair.replica / "huge", TERABYTE - 1)
    assert findings(pair) == {"huge": ("different", "content")}


def test_the_report_has_each_files_plain_sha256(pair, tmp_path):
    trees.write_mixed(pair.source)
    for size in (40 * KIB, 5 * MIB):
        write_sparse(pair.source / f"sparse-{size}", size, size // 2)
    copy(pair)
    flip(pair.replica / "sizes" / str(MIB))
    (pair.replica / "sizes" / "1").unlink()
    trees.write(pair.replica / "sizes" / "extra", 1)

    verify(pair, "--report", tmp_path / "report", code=1)

    def row(key):
        path = pair.source / key
        content = path.read_bytes() if path.is_file() and not path.is_symlink() else None
        states = {f"sizes/{MIB}": "different", "sizes/1": "missing", "sizes": "different"}
        return {"target": pair.target, "key": key, "size": len(content or b""),
                "sha256": None if content is None else hashlib.sha256(content).hexdigest(),
                "state": states.get(key, "equal")}

    rows = map(json.loads, (tmp_path / "report").read_text().splitlines())
    assert sorted(rows, key=lambda entry: entry["key"]) == [
        row(key) for key in sorted(key for key, _, _ in trees.walk(pair.source) if key)]


def test_a_change_on_its_way_is_pending_and_damage_beside_it_is_not(pair):
    for name in ("changed", "damaged", "deleted"):
        trees.write(pair.source / name, 100)
    copy(pair, "--deletes")
    with pair.paused():
        flip(pair.source / "changed")
        trees.write(pair.source / "new", 1)
        (pair.source / "deleted").unlink()
        flip(pair.replica / "damaged")
        kinds = {key: (kind, detail.split(";")[0])
                 for key, (kind, detail) in findings(pair).items()}

    assert kinds == {".": ("pending", "mtime"), "changed": ("pending", "content"),
                     "new": ("pending", "missing"), "deleted": ("pending", "extra"),
                     "damaged": ("different", "content")}


def test_a_seed_can_be_checked_before_anything_is_sent(pair):
    trees.write_mixed(pair.source)
    pair.add_source()
    pair.add_task()
    pair.pause()
    shutil.copytree(pair.source, pair.replica, symlinks=True, dirs_exist_ok=True)
    pair.add_replica()
    shutil.copystat(pair.source, pair.replica)
    assert_equal(pair)

    flip(pair.replica / "sizes" / str(MIB))
    assert list(findings(pair)) == [f"sizes/{MIB}"]


def test_a_tree_in_use_shows_no_damage(pair):
    trees.write_many(pair.source, 400, 100)
    copy(pair, "--deletes")
    numbers = iter(range(10 ** 9))

    def churn():
        number = next(numbers)
        trees.write(pair.source / "d0" / f"f{number % 50}", number % 7 * 30 * KIB)
        trees.write(pair.source / "d1" / f"new{number}", 10)
        (pair.source / "d1" / f"new{number}").rename(pair.source / "d1" / f"renamed{number}")
        (pair.source / "d1" / f"renamed{number - 20}").unlink(missing_ok=True)

    with repeating(churn):
        for _ in range(4):
            outcome = verify(pair, code=None)
            assert [entry for entry in outcome["findings"] if entry["kind"] != "pending"] == []
    pair.wait()
    assert_equal(pair)


@pytest.mark.root
def test_what_the_target_had_to_drop_is_no_difference(lab):
    pair = lab.pair(receiver=lab.site("tokyo", uid=NOBODY))
    trees.write(pair.source / "setuid", 10)
    (pair.source / "setuid").chmod(0o4755)
    os.setxattr(pair.source / "setuid", "trusted.note", b"1")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(pair.source / "socket"))
    copy(pair)
    assert {"owner", "setid", "xattr", "socket"} <= pair.replica_status()["dropped"].keys()
    assert_equal(pair)

    flip(pair.replica / "setuid")
    assert findings(pair) == {"setuid": ("different", "content")}


@pytest.mark.root
@pytest.mark.parametrize("side", ["source", "target"])
def test_what_cannot_be_read_is_an_error(lab, side):
    pair = lab.pair(lab.site("berlin", uid=NOBODY), lab.site("tokyo", uid=NOBODY))
    trees.write(pair.source / "file", 10)
    trees.write(pair.source / "folder" / "child", 10)
    copy(pair)
    pair.pause()
    for key in ("file", "folder"):
        path = (pair.source if side == "source" else pair.replica) / key
        os.chown(path, 0, 0)
        path.chmod(0o700)

    entries = verify(pair, code=1)["findings"]

    errors = {(entry["key"], entry["detail"]) for entry in entries if entry["kind"] == "error"}
    assert {("file", f"cannot be read at the {side}: permission denied"),
            ("folder", f"cannot be listed at the {side}: permission denied")} <= errors
    assert not {"missing", "extra"} & {entry["kind"] for entry in entries}


def test_each_target_has_its_own_findings_and_failure(lab, pair):
    oslo = lab.site("oslo")
    link(pair.sender, oslo)
    oslo.spate("store", "add", "copy", lab.directory("oslo"), "--accept", "berlin")
    local = lab.directory("local")
    pair.sender.spate("store", "add", "local", local, "--accept", "berlin")
    trees.write_mixed(pair.source)
    pair.add_source()
    pair.add_replica()
    until_patrolled(pair.sender, "local")
    pair.add_task("oslo:copy", "local")
    pair.sync()
    assert len(assert_equal(pair)["targets"]) == 3

    flip(local / "sizes" / "1")
    oslo.stop()
    pair.sender.until_peer("oslo", "down")
    outcome = verify(pair, code=1)

    assert [(entry["target"], entry["key"]) for entry in outcome["findings"]] == [
        ("local", "sizes/1")]
    failures = {target["target"]: target["failure"] for target in outcome["targets"]}
    assert "cannot be reached" in failures.pop("oslo:copy")
    assert failures == {pair.target: None, "local": None}


def test_a_store_that_does_not_accept_the_site_tells_nothing(pair):
    trees.write(pair.replica / "secret", 1)
    pair.add_source()
    pair.receiver.spate("store", "add", pair.replica_name, pair.replica, "--accept", "tokyo")
    pair.add_task()

    result = pair.sender.spate("verify", pair.name, code=1)

    assert "--accept berlin" in result.stderr and "secret" not in result.stdout


@pytest.mark.parametrize("side", ["source", "replica"])
def test_a_missing_root_fails_and_lists_nothing(lab, pair, side):
    trees.write(pair.source / "file", 1)
    copy(pair)
    getattr(pair, side).rename(lab.path / "away")

    outcome = verify(pair, code=1)

    assert outcome["findings"] == [] and not outcome["equal"]
    assert str(getattr(pair, side)) in (outcome["failure"] or outcome["targets"][0]["failure"])


def test_giving_up_stops_the_work_at_both_ends(pair, tmp_path):
    start_endless(pair, tmp_path).abandon()

    until_idle(pair.sender)
    until_idle(pair.receiver)
    assert_equal(pair)


@pytest.mark.parametrize("event, reason", [
    (lambda pair: pair.receiver.stop(), "tokyo:data-copy"),
    (lambda pair: pair.sender.spate("peer", "set", "tokyo", "--key", pair.stranger.key()),
     "cannot be reached"),
    (lambda pair: pair.sender.spate("task", "remove", pair.name), "changed or removed"),
    (lambda pair: pair.receiver.spate("store", "set", pair.replica_name, "--accept", "tokyo"),
     "no longer accepts"),
], ids=["target stops", "link is lost", "task is removed", "site is dropped"])
def test_a_verify_that_is_cut_short_fails(lab, pair, tmp_path, event, reason):
    pair.stranger = lab.site("stranger")
    command = start_endless(pair, tmp_path)
    event(pair)

    assert reason in command.finish(code=1).stderr
    assert not (tmp_path / "report").exists()
    until_idle(pair.sender)
