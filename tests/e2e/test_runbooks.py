"""Runs the commands of docs/runbooks.md for directories, with users at work between the steps."""

import json
import shutil

import pytest

from support import trees
from support.runbooks import read_runbooks, type_line
from support.site import link
from support.system import MIB, until

RUNBOOKS = read_runbooks("runbooks.md", under="Directories and buckets")


class Operator:
    """Types what the page says, with the page's paths moved into the lab."""

    def __init__(self, lab):
        self.folder = lab.directory("work")
        self.berlin, self.tokyo = lab.site("berlin"), lab.site("tokyo")
        self.data, self.copy, self.disk = map(lab.directory, ("data", "copy", "disk"))
        link(self.berlin, self.tokyo)

    def type(self, site, line):
        return type_line(getattr(self, site), self.folder, line, {
            "/data/media": self.data, "/srv/media": self.copy, "/mnt/disk": self.disk})

    def follow(self, heading, *, steps=1):
        """Each next() runs one step, and gives what it printed."""
        runbook = RUNBOOKS[heading]
        assert len(runbook) == steps
        return ("".join(self.type(*command) for command in step) for step in runbook)

    def assert_same(self):
        trees.assert_same(self.data, self.copy)

    def kept_aside(self):
        return sorted(trees.kept_aside(self.data) + trees.kept_aside(self.copy))


@pytest.fixture
def operator(lab):
    operator = Operator(lab)
    trees.write_mixed(operator.data)
    return operator


@pytest.fixture
def replicated(operator):
    next(operator.follow("Setting up a replica"))
    operator.assert_same()
    return operator


def test_every_runbook_is_tested():
    assert list(RUNBOOKS) == ["Setting up a replica", "Drill", "Failover", "Failback",
                              "Failback to a new disk", "Seeding from shipped disks",
                              "Two-way sites"]


def test_a_drill(replicated):
    data, copy = replicated.data, replicated.copy
    for _ in range(2):
        drill = replicated.follow("Drill", steps=3)
        assert "connected" in next(drill)
        written = [trees.write(copy / key, 100) for key in ("sizes/1", "new/a/file", "hard-link")]
        shutil.rmtree(copy / "d0")
        (copy / "d1").chmod(0o700)
        trees.write(data / "meanwhile", 100)
        untouched = trees.fingerprints(data)

        next(drill)
        replicated.assert_same()
        assert trees.fingerprints(data) == untouched
        assert set(replicated.kept_aside()) == set(written)
        until(lambda: replicated.tokyo.store("media")["foreign"] == 0, "nothing left to mend")

        assert "new/a/file" in next(drill)
        assert replicated.tokyo.store("media")["conflicts"] == 0
        shutil.rmtree(copy / ".spate/conflicts")


def test_a_failover_and_a_failback_lose_no_write(replicated):
    data, copy = replicated.data, replicated.copy
    losers = []
    for turn in range(2):
        def write(root, key):
            return trees.write(root / f"{key}-{turn}", 1000)

        for key in ("won-by-tokyo", "won-by-berlin", "deleted-at-tokyo", "deleted-at-berlin"):
            write(data, key)
        replicated.berlin.wait()
        with replicated.tokyo.stopped():
            live = {"unsent": write(data, "unsent")}
            losers.append(write(data, "won-by-tokyo"))
            (data / f"deleted-at-berlin-{turn}").unlink()
            replicated.berlin.kill()

        assert "last heard" in next(replicated.follow("Failover"))
        live |= {key: write(copy, key) for key in ("new/at-tokyo", "won-by-tokyo")}
        losers.append(write(copy, "won-by-berlin"))
        (copy / f"deleted-at-tokyo-{turn}").unlink()
        replicated.tokyo.restart()
        live |= {key: write(data, key) for key in ("never-seen", "won-by-berlin")}

        replicated.berlin.start()
        failback = replicated.follow("Failback", steps=3)
        next(failback)
        listed = next(failback)
        assert f"won-by-tokyo-{turn}" in listed and f"won-by-berlin-{turn}" in listed
        live["last-at-tokyo"] = write(copy, "last-at-tokyo")
        next(failback)
        live["back-at-berlin"] = write(data, "back-at-berlin")
        replicated.berlin.wait()

        replicated.assert_same()
        assert {key: (data / f"{key}-{turn}").read_bytes() for key in live} == live
        assert not list(data.glob("deleted-*"))
        assert replicated.kept_aside() == sorted(losers)
        assert [site.store("media")["role"] for site in (replicated.berlin, replicated.tokyo)] == [
            "writable", "replica"]


def test_a_drill_after_a_failback_undoes_only_the_drill(replicated):
    next(replicated.follow("Failover"))
    trees.write(replicated.copy / "while failed over", 100)
    list(replicated.follow("Failback", steps=3))
    drill = replicated.follow("Drill", steps=3)
    next(drill)
    written = trees.write(replicated.copy / "drill", 100)
    next(drill)
    replicated.assert_same()
    assert replicated.kept_aside() == [written]


@pytest.mark.parametrize("backup", [{}, {"edited": b"stale", "deleted": b"gone"}],
                         ids=["empty", "from-a-backup"])
def test_a_failback_to_a_new_disk_changes_nothing_at_the_live_site(lab, replicated, backup):
    replicated.berlin.stop()
    replicated.data.rename(lab.path / "dead disk")
    next(replicated.follow("Failover"))
    trees.write(replicated.copy / "edited", 100)
    live = trees.fingerprints(replicated.copy)
    replicated.data.mkdir(0o700)
    for key, content in backup.items():
        (replicated.data / key).write_bytes(content)
    replicated.berlin.start()

    next(replicated.follow("Failback to a new disk"))
    for step in RUNBOOKS["Failback"][1:]:
        for command in step:
            replicated.type(*command)
    replicated.assert_same()
    assert trees.fingerprints(replicated.copy) == live
    assert replicated.kept_aside() == sorted(backup.values())


def test_seeding(operator):
    trees.write(operator.data / "large", 32 * MIB)
    stale = [trees.write(operator.data / key, 100) for key in ("changed", "deleted")]
    seeding = operator.follow("Seeding from shipped disks", steps=3)
    next(seeding)
    trees.write(operator.data / "changed", 100)
    trees.write(operator.data / "new", 100)
    (operator.data / "deleted").unlink()

    next(seeding)
    next(seeding)
    operator.assert_same()
    assert operator.kept_aside() == sorted(stale)
    assert operator.berlin.peer("tokyo")["sent_bytes"] < MIB
    report = map(json.loads, (operator.folder / "seeded.jsonl").read_text().splitlines())
    assert {row["key"] for row in report} >= {"large", "changed", "new"}


def test_two_way_sites(operator):
    roots = operator.data, operator.copy
    rivals = [trees.write(root / "both", 100) for root in roots]
    only = trees.write(operator.copy / "only-at-tokyo", 100)
    two_way = operator.follow("Two-way sites", steps=2)
    next(two_way)
    assert next(two_way).count("kept as") == 1
    assert sorted([(operator.data / "both").read_bytes(), *operator.kept_aside()]) == sorted(rivals)
    assert (operator.data / "only-at-tokyo").read_bytes() == only

    for site, root in zip((operator.berlin, operator.tokyo), roots):
        latest = trees.write(root / "in-turn", 100)
        site.wait()
    assert (operator.data / "in-turn").read_bytes() == latest
    assert len(operator.kept_aside()) == 1
    trees.assert_same(*roots, ignore=["directory mtime"])
