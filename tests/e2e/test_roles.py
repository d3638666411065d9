"""Writable stores, `promote` and `demote`. test_runbooks.py has whole failovers."""

import contextlib
import json
import os
import shutil
import signal

import pytest

from support import trees
from support.control import assert_one_line
from support.replication import Replication
from support.system import NOBODY, acting_as, run, until


def result_of(site, *arguments):
    return json.loads(site.spate("--json", *arguments).stdout)


def assert_refused(site, line, *words):
    before = (site.home / "config.json").read_bytes()
    assert_one_line(site.spate(*line.split(), code=1), *words)
    assert (site.home / "config.json").read_bytes() == before


def is_discarding(site):
    stores = json.loads((site.home / "config.json").read_text())["stores"]
    return any(store["discarding"] for store in stores)


@contextlib.contextmanager
def unwritable_configuration(site):
    """A directory stands where the next configuration is drafted."""
    draft = site.home / "config.json.new"
    draft.mkdir()
    yield
    draft.rmdir()


@pytest.fixture
def copied(pair):
    trees.write_mixed(pair.source)
    pair.copy("--deletes")
    return pair


@pytest.fixture
def promoted(copied):
    copied.receiver.spate("promote", copied.replica_name)
    return copied


def test_a_writable_store(lab, site):
    assert_refused(site, f"store add a {lab.path}/a --writable", "needs --accept")
    site.spate("store", "add", "a", lab.path / "a", "--accept", "tokyo", "--writable",
               "--feed", "inotify", "--scan", "1h", "--keep", "1d")
    site.restart()
    assert site.spate("store", "list").stdout.splitlines()[1].split()[:2] == ["a", "writable"]
    assert site.store("a")["role"] == "writable"
    until(lambda: site.store("a")["feed"] == "inotify", "the feed")


def test_set_points_to_the_commands_that_change_a_role(lab, site):
    site.spate("store", "add", "source", lab.directory("source"))
    site.spate("store", "add", "replica", lab.path / "replica", "--accept", "a")
    site.spate("store", "add", "both", lab.path / "both", "--accept", "a", "--writable")
    assert_refused(site, "store set source --accept a", "`spate demote source --accept a`")
    assert_refused(site, "store set replica --writable", "`spate promote replica`")
    assert_refused(site, "store set both --no-writable", "`spate demote both`")

    assert_refused(site, "promote source", "is a source")
    assert_refused(site, "promote both", "writable already")
    assert_refused(site, "demote replica", "a replica already")
    assert_refused(site, "demote source", "--accept")
    assert_refused(site, "demote source --accept a,b", "cannot name a site")
    assert os.listdir(lab.path / "source") == []


def test_a_promoted_replica_sends_its_changes_and_still_accepts(lab, copied):
    tokyo = copied.receiver
    assert "berlin is connected" in tokyo.spate("promote", copied.replica_name).stdout
    assert copied.replica_status()["role"] == "writable"
    tokyo.kill()
    tokyo.start()
    tokyo.spate("store", "add", "third", lab.path / "third", "--accept", "tokyo")
    tokyo.spate("task", "add", "on", copied.replica_name, "third")
    written = [trees.write(copied.replica / "here", 10), trees.write(copied.source / "there", 10)]
    copied.wait()
    tokyo.wait()
    assert [(lab.path / "third" / key).read_bytes() for key in ("here", "there")] == written


def test_promote_says_when_it_last_heard(copied):
    copied.sender.stop()
    copied.receiver.restart()
    result = result_of(copied.receiver, "promote", copied.replica_name)
    assert result["connected"] == [] and result["whole"]
    assert result["last_heard"] >= result["last_received"] > "2000"


def test_only_force_promotes_an_unfinished_copy(pair):
    pair.add_replica()
    assert_refused(pair.receiver, f"promote {pair.replica_name}", "never finished", "--force")
    shown = pair.receiver.spate("promote", pair.replica_name, "--force").stdout
    assert "never heard" in shown and "never finished" in shown
    assert pair.replica_status()["role"] == "writable"


def test_a_missing_root_changes_no_role(lab, copied):
    copied.replica.rename(lab.path / "replica away")
    copied.source.rename(lab.path / "source away")
    assert_refused(copied.receiver, f"promote {copied.replica_name} --force", "is missing")
    for option in ("", "--force", "--discard"):
        assert_refused(copied.sender, f"demote {copied.name} --accept tokyo {option}", "is missing")
    assert not copied.source.exists()


def test_an_untouched_store_is_demoted_with_nothing_unsent(promoted):
    trees.write(promoted.source / "d0" / "landed since", 10)
    promoted.sync()
    assert result_of(promoted.receiver, "demote", promoted.replica_name)["unsent"] == 0
    assert promoted.replica_status()["role"] == "replica"
    promoted.sync()


def test_a_demoted_source_keeps_its_progress_and_sends_what_it_had_not_seen(pair):
    pair.feed = "none"
    trees.write_mixed(pair.source)
    pair.copy("--deletes")
    with pair.paused():
        trees.write(pair.source / "unseen", 10)
        (pair.source / "symlink").unlink()
        assert result_of(pair.sender, "demote", pair.name, "--accept", "tokyo")["unsent"] == 2
        pair.sender.kill()
        pair.sender.start()
        assert pair.source_status()["role"] == "replica"
    pair.sync()
    assert pair.status()["done_keys"] == 2


def test_changes_that_no_task_would_send_need_a_decision(promoted):
    tokyo, store = promoted.receiver, promoted.replica_name
    for key in ("a.tmp", "b.tmp", "c"):
        trees.write(promoted.replica / key, 10)
    assert_refused(tokyo, f"demote {store}", "no task would send 3 changes", "add a task",
                   "--discard")
    tokyo.spate("task", "add", "back", store, "berlin:nothing", "--exclude", "*.tmp")
    assert_refused(tokyo, f"demote {store}", "no task would send 2 changes", ".tmp")
    result = result_of(tokyo, "demote", store, "--force")
    assert (result["unsent"], result["stranded"]) == (3, 2)
    assert (promoted.replica / "a.tmp").exists()


def test_deletes_that_were_never_to_travel_do_not_hold_up_a_demotion(pair):
    trees.write(pair.source / "file", 10)
    pair.copy()
    (pair.source / "file").unlink()
    assert result_of(pair.sender, "demote", pair.name, "--accept", "tokyo")["unsent"] == 0


@pytest.mark.root
def test_parked_keys_are_unsent_and_a_failed_scan_is_refused(lab):
    site = lab.site("berlin", uid=NOBODY)
    local = Replication(site, site, lab.directory("source", NOBODY), lab.directory("copy", NOBODY))
    with acting_as(NOBODY):
        for key in ("sent", "parked"):
            trees.write(local.source / key, 10)
        (local.source / "parked").chmod(0)
    (local.source / "closed").mkdir(0o700)
    local.start()
    local.wait(code=1)
    assert_refused(site, "demote data --accept tokyo", "/closed cannot be scanned")
    (local.source / "closed").rmdir()
    local.wait(code=1)
    assert result_of(site, "demote", "data", "--accept", "tokyo")["unsent"] == 1


def test_a_discard_undoes_every_kind_of_change(promoted):
    copy = promoted.replica
    written = [trees.write(copy / key, 10) for key in ("a/b/c/d/new", "sizes/65536")]
    os.link(copy / "sizes" / "65536", copy / "another name")
    shutil.rmtree(copy / "d0")
    written.append(trees.write(copy / "d0", 10))
    (copy / "sizes" / "0").unlink()
    written.append(trees.write(copy / "sizes" / "0" / "in a directory now", 10))
    (copy / "d1").rename(copy / "renamed")
    renamed = trees.contents(copy / "renamed")
    (copy / "empty").rmdir()
    (copy / "d2").chmod(0o700)
    copy.chmod(0o750)

    result = result_of(promoted.receiver, "demote", promoted.replica_name, "--discard")
    assert result["kept_aside"] == len(written) + len(renamed) + 1
    assert not is_discarding(promoted.receiver)
    promoted.sync(conflicts=result["kept_aside"])
    assert set(trees.kept_aside(copy)) == {*written, *renamed}
    assert promoted.status()["superseded"] == 0


def test_a_source_discards_only_what_it_had_not_sent(pair):
    pair.feed = "none"
    trees.write_mixed(pair.source)
    pair.copy("--deletes")
    before = trees.snapshot(pair.replica)
    unsent = [trees.write(pair.source / key, 10) for key in ("new/file", "sizes/1")]
    pair.sender.spate("demote", pair.name, "--accept", "tokyo", "--discard")
    pair.receiver.spate("task", "add", "back", pair.replica_name, f"berlin:{pair.name}")
    pair.receiver.wait()
    pair.sync()
    assert trees.snapshot(pair.replica) == before
    assert trees.kept_aside(pair.source) == sorted(unsent)


def test_a_discard_that_a_crash_cut_short_goes_on_by_itself(promoted):
    tokyo = promoted.receiver
    trees.write_many(promoted.replica / "drill", 2500, 8)
    written = trees.contents(promoted.replica / "drill")
    command = tokyo.spate_in_background("demote", promoted.replica_name, "--discard")
    until(lambda: any((promoted.replica / ".spate" / "conflicts").glob("*/drill"))
          or not command.is_running(), "the first file to be moved", longest_pause=0.01)
    tokyo.kill()
    tokyo.start()
    until(lambda: not is_discarding(tokyo), "the discard to finish")
    promoted.sync(conflicts=2500)
    assert trees.kept_aside(promoted.replica) == written


def test_a_discard_waits_for_a_missing_root_and_holds_the_tasks(lab, promoted):
    tokyo, store = promoted.receiver, promoted.replica_name
    tokyo.spate("task", "add", "on", store, "berlin:third")
    written = trees.write(promoted.replica / "drill", 10)
    until(lambda: tokyo.spate("stat", store, "drill", code=None).returncode == 0, "its version")
    promoted.replica.rename(lab.path / "away")
    assert_refused(tokyo, f"demote {store}", "is missing")
    assert_one_line(tokyo.spate("demote", store, "--discard", code=1), "a replica now", "missing")

    tokyo.restart()
    promoted.sender.spate("store", "add", "third", lab.path / "third", "--accept", "tokyo")
    assert tokyo.target("on", "berlin:third")["state"] == "paused"
    assert "discarding" in tokyo.spate("store", "list").stdout
    for line in (f"promote {store}", "task remove on", "task set on --prefix x"):
        assert_refused(tokyo, line, "discarding")

    (lab.path / "away").rename(promoted.replica)
    tokyo.spate("demote", store, "--discard")
    promoted.sync(conflicts=1)
    tokyo.wait()
    trees.assert_same(promoted.source, lab.path / "third")
    assert trees.kept_aside(promoted.replica) == [written]


@pytest.mark.root
def test_a_file_that_cannot_be_moved_aside_stays_unsent(lab):
    promoted = lab.pair(replica=lab.ext4("disk").path / "replica")
    promoted.copy()
    tokyo, store = promoted.receiver, promoted.replica_name
    tokyo.spate("promote", store)
    written = trees.write(promoted.replica / "fixed", 10)
    run("chattr", "+i", promoted.replica / "fixed")
    assert_one_line(tokyo.spate("demote", store, "--discard", code=1), "1 file", "fixed")
    assert is_discarding(tokyo)
    run("chattr", "-i", promoted.replica / "fixed")
    until(lambda: not is_discarding(tokyo), "another try")
    promoted.sync(conflicts=1)
    assert trees.kept_aside(promoted.replica) == [written]


@pytest.mark.parametrize("options", [[], ["--discard"]], ids=["sending", "discarding"])
def test_a_configuration_that_cannot_be_written_changes_nothing(copied, options):
    with unwritable_configuration(copied.receiver):
        assert_refused(copied.receiver, f"promote {copied.replica_name}", "cannot promote")
    command = ["demote", copied.name, "--accept", "tokyo", *options]
    with unwritable_configuration(copied.sender):
        assert_refused(copied.sender, " ".join(command), "cannot demote")
    trees.write(copied.source / "later", 10)
    copied.sync()
    assert copied.source_status()["role"] == "source"
    assert copied.replica_status()["role"] == "replica"
    copied.sender.spate(*command)
    copied.sync()


@pytest.fixture
def stuck(lab, site):
    """A `demote --discard` that waits for a store which does not answer."""
    view = lab.fuse("view", lab.directory("backing"))
    local = Replication(site, site, view.path, lab.directory("copy"))
    local.copy()
    local.thaw = lambda: view._server.send_signal(signal.SIGCONT)
    view._server.send_signal(signal.SIGSTOP)
    try:
        local.command = site.spate_in_background("demote", "data", "--accept", "a", "--discard")
        local.until_state("paused")
        yield local
    finally:
        local.thaw()


@pytest.mark.root
def test_a_client_that_goes_before_the_switch_changes_nothing(stuck):
    assert_refused(stuck.sender, "demote data --accept a", "being promoted or demoted already")
    stuck.command.abandon()
    until(lambda: stuck.status()["state"] != "paused", "the task to go on")
    assert stuck.source_status()["role"] == "source"


@pytest.mark.root
def test_a_task_that_changes_before_the_switch_stops_it(stuck):
    stuck.sender.spate("task", "remove", "data")
    stuck.thaw()
    assert_one_line(stuck.command.finish(1), "tasks were changed meanwhile")
    assert stuck.source_status()["role"] == "source"


@pytest.mark.parametrize("writers", ["berlin", "berlin tokyo"])
def test_a_copy_of_a_store_that_is_yet_to_be_filled_has_not_finished(lab, writers):
    chain = lab.topology("berlin tokyo lima", writers=writers)
    berlin, tokyo, lima = chain
    trees.write(berlin / "file", 100)
    for node in chain:
        node.add_store()
    tokyo.add_tasks("--only", "history")
    tokyo.site.wait()
    assert_refused(lima.site, "promote data", "never finished")

    berlin.add_tasks()
    chain.sync()
    lima.site.spate("promote", "data")


def test_what_a_replica_had_lost_is_no_delete_after_its_promotion(lab):
    two_way = lab.topology("berlin tokyo berlin")
    berlin, tokyo = two_way
    content = trees.write(berlin / "directory/file", 100)
    two_way.copy("--deletes")
    with berlin.site.stopped():
        shutil.rmtree(tokyo / "directory")
        tokyo.site.spate("promote", "data")
        tokyo.write("new", 100)
    tokyo.site.wait()
    berlin.site.wait()
    assert [(node / "directory/file").read_bytes() for node in two_way] == [content] * 2
