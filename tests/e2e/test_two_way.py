"""Writable stores: turns cause no conflict, and a true conflict loses nothing."""

import os
import shutil
import stat
import time

import pytest

from support import trees
from support.system import KIB, MIB, until

SIZES = [100, MIB]

CLOCK_TICK = 0.02


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_what_is_written_at_both_ends_is_merged(two_way):
    berlin, tokyo = two_way
    trees.write_mixed(berlin / "west", seed=1)
    trees.write_mixed(tokyo / "east", seed=2)
    for node in two_way:
        trees.write(node / "shared" / node.name, 100)
        trees.write(node / "shared/equal", b"the same at both ends" * 10000)
    expected = trees.files(berlin.root) | trees.files(tokyo.root)
    two_way.copy("--deletes")
    assert trees.files(berlin.root) == expected

    for node in two_way:
        trees.write_many(node / "shared" / f"live-{node.name}", 300, KIB)
    two_way.sync()
    assert len(trees.files(berlin.root)) == len(expected) + 600
    two_way.assert_silent()


@pytest.mark.parametrize("size", SIZES)
def test_writers_that_take_turns_cause_no_conflict(two_way, size):
    two_way.copy("--deletes")
    for turn, node in enumerate([*two_way] * 3):
        content = trees.write(node / "file", size)
        if turn == 2:
            node.site.restart()
        node.wait()
        two_way.check()
        assert (node / "file").read_bytes() == content

    berlin, tokyo = two_way
    for node, change in ((berlin, lambda: (berlin / "file").chmod(0o600)),
                         (tokyo, lambda: (tokyo / "file").rename(tokyo / "renamed")),
                         (berlin, lambda: (berlin / "renamed").unlink()),
                         (tokyo, lambda: trees.write(tokyo / "renamed", size))):
        change()
        expected = trees.snapshot(node.root, keep=bool)
        node.wait()
        two_way.check()
        assert trees.snapshot(node.root, keep=bool) == expected


@pytest.mark.parametrize("size", SIZES)
def test_a_site_that_missed_turns_asks_for_the_lineage_and_finds_no_conflict(lab, size):
    """What lima holds is neither the parent of what comes, nor of the same origin."""
    web = lab.topology("berlin tokyo berlin", "tokyo lima tokyo", writers="berlin tokyo lima")
    berlin, tokyo, lima = web
    trees.write(lima / "file", size)
    web.copy()
    with lima.site.stopped():
        for node in (berlin, tokyo, berlin):
            content = trees.write(node / "file", size)
            node.site.wait(node.slaves[0].name)
    web.sync()
    assert (lima / "file").read_bytes() == content


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("chain", ["berlin tokyo berlin", "berlin tokyo lima berlin"])
def test_a_true_conflict_has_one_winner_and_the_loser_is_kept(lab, chain, size):
    web = lab.topology(chain, writers=chain)
    berlin, tokyo, *_ = web
    trees.write(berlin / "edited", size)
    web.copy()
    with web.apart():
        losers = [berlin.write("edited", size + 1), tokyo.write("created", size + 1)]
        winners = [tokyo.write("edited", size + 2), berlin.write("created", size + 2)]
    web.sync(aside=losers)
    assert [(berlin / key).read_bytes() for key in ("edited", "created")] == winners
    for node, key, loser in zip((berlin, tokyo), ("edited", "created"), losers):
        (kept_as,) = (conflict["kept_as"] for conflict in node.status()["recent_conflicts"]
                      if conflict["key"] == key)
        assert (node / kept_as).read_bytes() == loser
    web.assert_silent(aside=losers)

    counts = [node.status()["conflicts"] for node in web]
    trees.write(berlin / "edited", size)
    web.sync(aside=losers)
    assert [node.status()["conflicts"] for node in web] == counts


@pytest.mark.parametrize("size", SIZES)
def test_a_change_that_nothing_has_noticed_yet_is_not_overwritten(two_way, size):
    berlin, tokyo = two_way
    trees.write(berlin / "file", size)
    two_way.copy(feed="none")
    versions = {trees.write(node / "file", size) for node in (tokyo, berlin)}
    two_way.sync(aside=None)
    assert len(two_way.kept_aside()) == 1
    assert {(berlin / "file").read_bytes(), *two_way.kept_aside()} == versions


@pytest.mark.parametrize("clock", ["-1h", "+1h"])
def test_a_wrong_clock_picks_the_winner_of_a_conflict_and_nothing_more(lab, clock):
    ring = lab.topology("berlin tokyo lima berlin", writers="berlin tokyo",
                        sites={"tokyo": {"clock": clock}})
    berlin, tokyo, _ = ring
    ring.copy("--deletes")
    for node in [berlin, tokyo] * 2:
        content = trees.write(node / "turns", 100)
        ring.sync()
        assert (node / "turns").read_bytes() == content

    with ring.apart():
        earlier, later = berlin.write("both", 100), tokyo.write("both", 200)
    winner, loser = (earlier, later) if clock == "-1h" else (later, earlier)
    ring.sync(aside=[loser])
    assert (berlin / "both").read_bytes() == winner
    ring.assert_silent(aside=[loser])


def delete(node, key):
    path = node / key
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    until(lambda: node.stat(key)["type"] == "deleted", f"a tombstone for {key}")


def test_deletes_reach_a_site_that_was_away_and_spare_what_was_edited_there(two_way):
    berlin, tokyo = two_way
    for key in ("untouched", "tree/untouched", "edited-before", "edited-after"):
        trees.write(berlin / key, 100)
    two_way.copy("--deletes")
    with tokyo.site.stopped():
        before = trees.write(tokyo / "edited-before", 200)
        for key in ("untouched", "tree", "edited-before", "edited-after"):
            delete(berlin, key)
        after = trees.write(tokyo / "edited-after", 200)
    two_way.sync(aside=None)
    assert set(os.listdir(berlin.root)) <= {".spate", "edited-before", "edited-after"}
    assert {*trees.contents(tokyo.root)} >= {before, after}
    assert (berlin / "edited-after").read_bytes() == after
    assert (berlin / "edited-before").exists() or two_way.kept_aside() == {before}
    two_way.assert_silent(aside=None)


def test_an_edit_that_loses_to_a_delete_is_a_conflict(two_way):
    berlin, tokyo = two_way
    trees.write(berlin / "file", 100)
    two_way.copy("--deletes")
    with two_way.apart():
        edit = tokyo.write("file", 200)
        delete(berlin, "file")
    two_way.sync(aside=[edit])
    assert not (tokyo / "file").exists()
    assert tokyo.status()["conflicts"] == 1


@pytest.mark.parametrize("key", ["made", "edited"])
@pytest.mark.parametrize("order", ["delete-first", "write-first"])
def test_a_directory_is_deleted_at_one_end_and_written_in_at_the_other(two_way, key, order):
    berlin, tokyo = two_way
    for name in ("edited", "untouched"):
        trees.write(berlin / "outer/inner" / name, 100)
    (berlin / "outer").chmod(0o750)
    (berlin / "outer/inner").chmod(0o710)
    two_way.copy("--deletes")
    with two_way.apart():
        if order == "delete-first":
            delete(berlin, "outer")
        content = tokyo.write(f"outer/inner/{key}", 200)
        if order == "write-first":
            delete(berlin, "outer")

    if (key, order) == ("edited", "write-first"):
        two_way.sync(aside=[content])
        assert trees.files(berlin.root) == set()
    else:
        two_way.sync()
        assert trees.files(berlin.root) == {f"outer/inner/{key}"}
        assert (berlin / "outer/inner" / key).read_bytes() == content
        assert [mode_of(berlin / name) for name in ("outer", "outer/inner")] == [0o750, 0o710]
    two_way.assert_silent(aside=None)


@pytest.mark.parametrize("options", [[], ["--deletes"]], ids=["keeping", "deleting"])
@pytest.mark.parametrize("keys", [("name", "name/child"), ("name/child", "name")],
                         ids=["directory-later", "file-later"])
def test_a_file_and_a_directory_of_one_name_both_survive(two_way, keys, options):
    two_way.copy(*options)
    with two_way.apart():
        contents = {node.write(key, 100) for node, key in zip(two_way, keys)}
    two_way.sync(aside=None)
    berlin, _ = two_way
    (live,) = trees.files(berlin.root)
    assert {(berlin / live).read_bytes(), *two_way.kept_aside()} == contents
    two_way.assert_silent(aside=None)


def test_a_rename_at_one_end_does_not_lose_an_edit_at_the_other(two_way):
    berlin, tokyo = two_way
    original = trees.write(berlin / "old", MIB)
    two_way.copy("--deletes")
    with two_way.apart():
        (berlin / "old").rename(berlin / "new")
        until(lambda: berlin.stat("new"), "the rename to be seen")
        edit = tokyo.write("old", 100)
    two_way.sync()
    assert [(berlin / key).read_bytes() for key in ("old", "new")] == [edit, original]


@pytest.mark.parametrize("filled", ["berlin", "tokyo"])
def test_a_new_empty_root_takes_the_mode_of_the_other(two_way, filled):
    full = two_way.nodes[filled]
    (empty,) = full.slaves
    trees.write(full / "file", 100)
    full.root.chmod(0o750)
    empty.root.chmod(0o777)
    two_way.copy("--deletes")
    assert mode_of(full.root) == 0o750

    empty.root.chmod(0o711)
    two_way.sync()
    assert mode_of(full.root) == 0o711


@pytest.mark.parametrize("mishap", ["older-home", "no-catalog"])
def test_a_writer_that_forgot_loses_no_write_of_either_end(two_way, mishap):
    berlin, tokyo = two_way
    for node in two_way:
        trees.write(node / f"first-{node.name}", MIB)
    two_way.copy("--deletes")
    roll_back = tokyo.site.back_up_home()
    for node in two_way:
        trees.write(node / f"first-{node.name}", MIB)
        trees.write(node / f"second-{node.name}", 100)
    two_way.sync()

    with tokyo.site.stopped():
        roll_back() if mishap == "older-home" else shutil.rmtree(tokyo.site.home / "catalog")
        expected = {key: (berlin / key).read_bytes() for key in trees.files(berlin.root)}
        replaced = [expected[f"second-{node.name}"] for node in two_way]
        for node in two_way:
            for key in (f"second-{node.name}", f"third-{node.name}"):
                expected[key] = trees.write(node / key, 200)
    two_way.sync(aside=None)
    assert {key: (berlin / key).read_bytes() for key in trees.files(berlin.root)} == expected
    assert two_way.kept_aside() <= set(replaced)
    assert tokyo.received_bytes() < MIB

    aside = two_way.kept_aside()
    for node in [*two_way] * 2:
        trees.write(node / "first-berlin", 100)
        two_way.sync(aside=aside)


def test_hard_links_stay_when_the_other_end_renames_a_directory(two_way):
    berlin, tokyo = two_way
    trees.write(berlin / "directory/name", MIB)
    os.link(berlin / "directory/name", berlin / "other-name")
    two_way.copy("--deletes")
    costs = two_way.cost_of_sync(lambda: (tokyo / "directory").rename(tokyo / "renamed"))
    assert max(costs) < MIB / 2


def test_a_link_that_came_and_went_unseen_causes_no_conflict_later(two_way):
    """All that is left of it is a new ctime on the file."""
    berlin, tokyo = two_way
    trees.write(berlin / "file", 100)
    two_way.copy("--deletes")
    with tokyo.site.frozen():
        os.link(tokyo / "file", tokyo / "fleeting")
        (tokyo / "fleeting").unlink()
    two_way.sync()
    trees.write(berlin / "file", 200)
    two_way.sync()


def test_an_offer_does_not_let_a_mass_delete_past_its_guard(two_way):
    berlin, tokyo = two_way
    for number in range(1100):
        trees.write(berlin / f"data/{number}", 16)
    two_way.copy("--deletes", feed="none")
    shutil.rmtree(berlin / "data")
    (tokyo / "data").chmod(0o750)
    tokyo.site.wait()
    assert "--confirm-deletes" in berlin.site.wait(code=1).stderr
    assert len(trees.files(tokyo.root)) == 1100

    berlin.site.spate("store", "reset", "data")
    two_way.sync()
    assert len(trees.files(berlin.root)) == 1100


@pytest.mark.parametrize("size", SIZES)
def test_a_file_that_a_program_has_open_is_not_replaced_under_it(two_way, size):
    berlin, tokyo = two_way
    first = trees.write(berlin / "log", size)
    two_way.copy()
    with open(tokyo / "log", "ab") as log:
        second = berlin.write("log", size + 1)
        assert "another program is using it" in berlin.site.wait(code=1).stderr
        log.write(b"late")
    two_way.sync(aside=[second])
    assert (berlin / "log").read_bytes() == first + b"late"


def test_a_new_link_holds_though_another_name_of_its_file_is_replaced(two_way):
    berlin, tokyo = two_way
    trees.write(tokyo / "kept", 100)
    os.link(tokyo / "kept", tokyo / "replaced")
    two_way.copy("--deletes", feed="none")
    # The unlink changes `kept` too. As the later change, that could rightly win and part the names.
    (berlin / "replaced").unlink()
    time.sleep(CLOCK_TICK)
    os.link(tokyo / "kept", tokyo / "unseen")
    time.sleep(CLOCK_TICK)
    trees.write(berlin / "replaced", 200)
    two_way.sync(aside=None)
    assert (berlin / "unseen").samefile(berlin / "kept")


def test_a_file_that_no_task_carries_does_not_bring_its_directory_back(two_way):
    berlin, tokyo = two_way
    trees.write(berlin / "directory/file", 100)
    two_way.copy("--deletes", "--exclude", "*.tmp")
    tokyo.write("directory/scratch.tmp", 100)
    two_way.wait()
    shutil.rmtree(berlin / "directory")
    two_way.wait()
    assert os.listdir(tokyo / "directory") == ["scratch.tmp"]
    assert not (berlin / "directory").exists()
