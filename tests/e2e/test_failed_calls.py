"""A system call that fails is taken neither for absence nor for success."""

import errno
import itertools
import os
import shutil
import stat
import time

import pytest

from support import trees
from support.control import assert_one_line
from support.site import Command
from support.system import NOBODY, until
from support.system_calls import LOOKS, OPENS, SYNCS, SystemCalls, intercepted

KEEP = ["--keep", "1h", "--keep-every", "1s"]


@pytest.fixture
def pair(lab):
    return lab.pair(intercepted(lab, "berlin"), intercepted(lab, "tokyo"))


def two_way(lab, **sites):
    """berlin's calls can be failed."""
    topology = lab.topology("berlin tokyo berlin", writers="berlin tokyo", sites=sites)
    berlin = topology.nodes["berlin"].site
    berlin.calls = SystemCalls(lab, berlin)
    berlin.restart()
    return topology


def each_in_turn(attempt):
    """Calls `attempt(nth)`, which returns its hits, until there is no nth call to fail."""
    assert next(nth for nth in itertools.count() if not attempt(nth)) > 0


def wait_truthfully(pair):
    if pair.wait(code=None).returncode == 0:
        pair.check()


def crash_amid_landing(pair):
    """Kills the receiver when a file is in place and not yet synced. Returns that file."""
    pair.feed = "none"
    pair.copy()
    landed = pair.replica / "file"
    trees.write(pair.source / "file", 100)
    with pair.receiver.calls.holding(SYNCS, lambda path: landed.exists()) as until_held:
        pair.sender.routine("store", "rescan", pair.name)
        until_held()
        pair.receiver.kill()
    return landed


def let_a_moment_pass():
    moment = int(time.time()) + 1
    until(lambda: time.time() > moment + 0.02, "the next second", longest_pause=0.02)
    return f"@{moment}"


def test_a_failed_look_at_the_root_hides_no_change_of_it(pair):
    pair.feed = "none"
    pair.copy()

    def attempt(nth):
        os.utime(pair.source, (nth, nth))
        with pair.sender.calls.failing(LOOKS, pair.source, errno.ENOMEM, nth) as hits:
            wait_truthfully(pair)
        pair.sync()
        return hits

    each_in_turn(attempt)


def test_a_failed_look_in_a_sweep_hides_no_delete(pair):
    pair.feed = "none"
    trees.write(pair.source / "gone", 100)
    pair.copy("--deletes")
    with pair.sender.calls.failing(LOOKS, pair.source / "gone"):
        (pair.source / "gone").unlink()
        assert "gone" in pair.wait(code=1).stderr
    pair.sync()


def test_a_failed_look_at_a_files_other_name_leaves_no_old_content_there(pair):
    trees.write(pair.source / "written", 100)
    os.link(pair.source / "written", pair.source / "other")
    pair.copy()
    with pair.sender.calls.failing(LOOKS, pair.source / "other"):
        trees.write(pair.source / "written", 200)
        assert "other" in pair.wait(code=1).stderr
    pair.sync()


@pytest.mark.parametrize("end, damage",
                         [("source", "missing"), ("source", "extra"), ("replica", "extra")])
def test_a_failed_look_hides_nothing_from_verify(pair, end, damage):
    trees.write(pair.source / "folder" / "missing", 100)
    pair.copy()
    folder = pair.replica / "folder"
    if damage == "missing":
        (folder / damage).unlink()
    else:
        (folder / damage).touch()
    shutil.copystat(pair.source / "folder", folder)
    calls = (pair.sender if end == "source" else pair.receiver).calls

    def attempt(nth):
        with calls.failing(LOOKS, getattr(pair, end) / "folder", nth=nth) as hits:
            found = pair.sender.spate("verify", pair.name, code=1).stdout
        assert f"folder/{damage}" in found or "I/O error" in found
        return hits

    each_in_turn(attempt)


def test_a_tree_that_is_displaced_after_a_failed_look_can_be_restored(lab, pair):
    pair.feed = "none"
    spare_trees = 32
    for number in range(spare_trees):
        trees.write(pair.source / str(number) / "file", 100)
    pair.copy(replica_options=KEEP)
    before = trees.snapshot(pair.replica)
    moment = let_a_moment_pass()

    def attempt(nth):
        shutil.rmtree(pair.source / str(nth))
        trees.write(pair.source / str(nth), 100)
        with pair.receiver.calls.failing(LOOKS, pair.replica / str(nth), nth=nth) as hits:
            pair.wait(code=None)
        pair.wait()
        return hits and nth + 1 < spare_trees

    each_in_turn(attempt)
    pair.receiver.spate("restore", pair.replica_name, "--at", moment, "--to", lab.path / "restored")
    assert trees.snapshot(lab.path / "restored") == before


@pytest.mark.parametrize("error", [errno.ENOMEM, errno.EIO])
def test_a_failed_look_in_recovery_makes_no_conflict_of_what_had_landed(pair, error):
    calls, landed = pair.receiver.calls, crash_amid_landing(pair)
    with pair.paused():
        trees.write(pair.source / "file", 200)
        pair.rescan()
        with calls.failing(LOOKS, landed, error, nth=0) as hits:
            pair.receiver.start()
            until(lambda: hits, "recovery")
    pair.until_wait_succeeds("the replica to recover")
    pair.check()


def test_a_shortage_hides_no_chmod_of_a_file_whose_new_name_is_landing(lab):
    """The landing moves its ctime too, so only its mode tells."""
    berlin, tokyo = sites = two_way(lab)
    trees.write(tokyo / "one", 100)
    sites.copy(feed="none")
    calls, unreadable = berlin.site.calls, set()
    with calls.failing(OPENS, unreadable.__contains__, errno.EMFILE):
        with calls.holding(SYNCS, lambda path: (berlin / "two").exists()) as until_held:
            os.link(tokyo / "one", tokyo / "two")
            waiting = tokyo.site.spate_in_background("wait")
            until_held()
            (berlin / "one").chmod(0o600)
            unreadable |= {berlin / "one", berlin / "two"}
        waiting.finish(code=None)
        berlin.site.wait(code=1)
    sites.sync()
    assert stat.S_IMODE((tokyo / "one").stat().st_mode) == 0o600


@pytest.mark.root
def test_a_shortage_costs_no_owner_that_the_other_site_had_to_drop(lab):
    berlin, tokyo = sites = two_way(lab, tokyo={"uid": NOBODY})
    trees.write(berlin / "file", 100)
    os.chown(berlin / "file", 1234, 1234)
    sites.start()
    sites.wait()

    def attempt(nth):
        with berlin.site.calls.failing(OPENS, berlin / "file", errno.EMFILE, nth) as hits:
            content = trees.write(tokyo / "file", 200 + nth)
            tokyo.wait(code=None)
        sites.wait()
        assert ((berlin / "file").read_bytes(), (berlin / "file").stat().st_uid) == (content, 1234)
        return hits

    each_in_turn(attempt)


def test_a_restore_follows_a_log_that_is_cut_after_its_sync_failed(lab, pair):
    pair.feed = "none"
    calls, journal = pair.receiver.calls, pair.replica / ".spate" / "journal"
    first, second, restored = pair.source / ("long" * 50), pair.source / "b", lab.path / "restored"
    trees.write(first, 100)
    trees.write(second, 100)
    pair.copy(replica_options=KEEP)
    before = trees.snapshot(pair.replica)
    moment = let_a_moment_pass()

    with calls.holding({"mkdir", "mkdirat"}, restored) as until_held:
        with calls.failing(SYNCS, lambda path: path.parent == journal) as hits:
            trees.write(first, 200)
            pair.wait(code=1)
            pair.pause()
            restoring = pair.receiver.spate_in_background("restore", pair.replica_name,
                                                          "--at", moment, "--to", restored)
            until_held()
            # What the restore has read never reached the disk.
            _, log = hits[-1]
            with log.open("r+b") as lost:
                lost.write(bytes(log.stat().st_size))
        first.unlink()
        trees.write(second, 200)
        pair.rescan()
        pair.resume()
        pair.wait()
    restoring.finish()
    assert trees.snapshot(restored) == before


def test_a_directory_that_cannot_be_read_does_not_pass_for_changed(lab):
    def scan(node):
        scans = node.status()["scans"]
        node.rescan()
        until(lambda: node.status()["scans"] > scans, "the scan")

    berlin, tokyo = sites = two_way(lab)
    (tokyo / "folder").mkdir()
    sites.copy(feed="none")
    with sites.apart():
        (tokyo / "folder").chmod(0o700)
        scan(tokyo)
        trees.write(berlin / "folder" / "file", 100)
        with berlin.site.calls.failing(OPENS, berlin / "folder", errno.EMFILE):
            scan(berlin)
    sites.sync()
    assert stat.S_IMODE((tokyo / "folder").stat().st_mode) == 0o700


@pytest.mark.parametrize("give_name", [os.link, os.rename])
def test_a_failed_look_at_a_files_first_name_makes_no_copy_of_it(pair, give_name):
    pair.feed = "none"
    pair.copy()

    def attempt(nth):
        trees.write(pair.source / f"first{nth}", 100)
        pair.wait()
        give_name(pair.source / f"first{nth}", pair.source / f"second{nth}")
        with pair.receiver.calls.failing(LOOKS, pair.replica / f"first{nth}", nth=nth) as hits:
            wait_truthfully(pair)
        pair.sync()
        return hits

    each_in_turn(attempt)


@pytest.mark.parametrize("change", ["write", "delete", "rename"])
def test_a_landing_that_fails_halfway_does_not_pass_for_a_users_change(lab, change):
    """It moves the old file's ctime, and a version made of that would be the later one."""
    berlin, tokyo = sites = two_way(lab)
    trees.write(tokyo / "file", 100)
    trees.write(tokyo / "other", 100)
    sites.copy("--deletes", feed="none")
    {"write": lambda: trees.write(tokyo / "file", 200),
     "delete": (tokyo / "file").unlink,
     "rename": lambda: (tokyo / "other").rename(tokyo / "file")}[change]()
    expected = trees.snapshot(tokyo.root, keep=bool)
    with berlin.site.calls.failing({"mkdirat", "unlinkat"}, lambda path: ".spate" in path.parts,
                                   errno.ENOSPC) as hits:
        tokyo.site.wait(code=None)
    assert hits
    sites.sync()
    assert trees.snapshot(tokyo.root, keep=bool) == expected


def test_a_directory_whose_time_could_not_be_put_back_gets_it_later(pair):
    pair.feed = "none"
    trees.write(pair.source / "folder" / "file", 100)
    pair.copy()
    trees.write(pair.source / "folder" / "file", 200)
    with pair.receiver.calls.failing({"utimensat"}, pair.replica / "folder", nth=0) as hits:
        wait_truthfully(pair)
    assert hits
    pair.sync()


def test_a_restore_does_not_call_content_removed_that_it_could_not_look_for(lab, pair):
    trees.write(pair.source / "file", 100)
    pair.copy("--deletes", replica_options=KEEP)
    moment = let_a_moment_pass()
    (pair.source / "file").unlink()
    pair.sync()
    with pair.receiver.calls.failing(LOOKS, lambda path: path.match(".spate/history/*/file")):
        assert "I/O error" in pair.receiver.spate("restore", pair.replica_name, "--at", moment,
                                                  "--to", lab.path / "restored", code=1).stderr


def test_a_lost_file_that_cannot_be_looked_at_is_no_delete_after_a_promotion(lab):
    tokyo, berlin = sites = lab.topology("tokyo berlin tokyo")
    berlin.site.calls = SystemCalls(lab, berlin.site)
    berlin.site.restart()
    content = trees.write(tokyo / "file", 100)
    sites.copy("--deletes")
    with tokyo.site.stopped():
        with berlin.site.calls.failing(LOOKS, berlin / "file"):
            (berlin / "file").unlink()
            assert_one_line(berlin.site.spate("promote", "data", code=1), "I/O error")
        berlin.site.spate("promote", "data")
    berlin.site.wait()
    tokyo.site.wait()
    assert [(node / "file").read_bytes() for node in sites] == [content] * 2


@pytest.mark.once
def test_a_key_that_can_never_be_looked_at_holds_up_recovery_only_for_a_while(pair):
    calls, landed = pair.receiver.calls, crash_amid_landing(pair)
    with calls.failing(LOOKS, landed):
        pair.receiver.start()
        trees.write(pair.source / "other", 100)
        pair.rescan()
        pair.until_arrived("other")
    pair.sync()


@pytest.mark.parametrize("kind", ["file", "directory"])
def test_attributes_that_are_half_set_do_not_pass_for_a_users(lab, kind):
    berlin, tokyo = sites = two_way(lab)
    (tokyo / kind).mkdir(0o755) if kind == "directory" else trees.write(tokyo / kind, 100)
    sites.copy(feed="none")

    def attempt(nth):
        mode = 0o770 if nth % 2 == 0 else 0o705
        os.utime(tokyo / kind, (nth, nth))
        (tokyo / kind).chmod(mode)
        with berlin.site.calls.failing({"listxattr"}, berlin / kind, nth=nth) as hits:
            tokyo.site.wait(code=None)
        sites.sync()
        assert stat.S_IMODE((tokyo / kind).stat().st_mode) == mode
        return hits

    each_in_turn(attempt)


def test_a_failed_look_at_what_has_landed_makes_no_conflict_of_it(pair):
    pair.feed = "none"
    pair.copy()

    def is_unnamed(path):
        return path.parent.name == "staging"

    def attempt(nth):
        trees.write(pair.source / str(nth), 100)
        with pair.receiver.calls.failing(LOOKS, is_unnamed, nth=nth) as hits:
            wait_truthfully(pair)
        trees.write(pair.source / str(nth), 200)
        pair.sync()
        return hits

    each_in_turn(attempt)


def test_a_landing_that_fails_hides_no_later_edit_by_hand(pair):
    pair.feed = "none"
    trees.write(pair.source / "file", 100)
    pair.copy()
    trees.write(pair.source / "file", 200)
    with pair.receiver.calls.failing({"unlinkat"}, lambda path: ".spate" in path.parts) as hits:
        pair.wait(code=1)
        pair.pause()
        pair.receiver.restart()
    before = (pair.replica / "file").stat()
    edit = trees.write(pair.replica / "file", 100)
    os.utime(pair.replica / "file", ns=(before.st_atime_ns, before.st_mtime_ns))
    pair.resume()
    pair.sync(conflicts=1)
    assert hits and trees.kept_aside(pair.replica) == [edit]


@pytest.mark.parametrize("size", [100, 100_000])
def test_a_shortage_makes_no_conflict_of_a_seed(pair, size):
    trees.write(pair.source / "file", size)
    shutil.copy(pair.source / "file", pair.replica)
    with pair.receiver.calls.failing(OPENS, pair.replica / "file", errno.EMFILE, nth=0) as hits:
        pair.start()
        until(lambda: hits, "the comparison")
    pair.until_wait_succeeds("the next try")
    pair.check()


def test_a_shortage_lets_no_file_be_replaced_under_its_writer(lab):
    berlin, tokyo = sites = two_way(lab)
    trees.write(tokyo / "file", 100)
    sites.copy(feed="none")
    with open(berlin / "file", "ab") as held:
        with berlin.site.calls.failing(OPENS, berlin / "file", errno.EMFILE) as hits:
            trees.write(tokyo / "file", 200)
            tokyo.site.wait(code=1)
        assert hits and os.fstat(held.fileno()).st_nlink == 1
    sites.sync()


def test_a_discard_that_failed_once_leaves_no_directory_behind(pair):
    pair.copy("--deletes")
    pair.receiver.spate("promote", pair.replica_name)
    trees.write(pair.replica / "new" / "file", 100)
    with pair.receiver.calls.failing({"renameat", "renameat2"}, pair.replica / "new" / "file"):
        pair.receiver.spate("demote", pair.replica_name, "--discard", code=1)
    pair.receiver.spate("demote", pair.replica_name, "--discard")
    pair.sync(conflicts=1)


@pytest.mark.root
@pytest.mark.once
def test_a_directory_at_a_server_is_synced_though_an_open_fails(lab):
    """This one ignores new times, which must not pass for a write when the key comes again."""
    view = lab.fuse("view", lab.directory("backing"))
    pair = lab.pair(lab.site("berlin"), intercepted(lab, "tokyo"), replica=view.path)
    pair.feed = "none"
    (pair.source / "folder").mkdir()
    pair.copy(ignore=["mtime"])
    calls, folder = pair.receiver.calls, pair.replica / "folder"

    def attempt(nth):
        synced = []
        trees.write(pair.source / "folder" / "file", 100 + nth)
        with (calls.failing(SYNCS, synced.append),
              calls.failing(OPENS, folder, errno.EMFILE, nth) as hits):
            pair.until_wait_succeeds("the landing")
        assert folder in synced
        return hits

    each_in_turn(attempt)


def test_a_new_home_that_cannot_be_synced_is_not_used(lab):
    site = intercepted(lab, "berlin", start=False)
    with site.calls.failing(SYNCS, site.home.parent):
        assert_one_line(Command(site.command_line()).finish(1), "Input/output error")
    assert not site.home.exists()
    site.start()
