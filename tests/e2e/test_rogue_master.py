"""An accepted peer that sends what no Spate would."""

import pytest

from support import trees
from support.site import BUILD, Command
from support.system import MIB

ROGUE = BUILD / "tests" / "tools" / "rogue_master_main"


@pytest.fixture
def misbehave(pair):
    """Stops the sender, and lets the rogue speak under its key."""
    pair.add_replica()
    pair.sender.stop()

    def run(misdeed, *keys):
        return Command([ROGUE, pair.sender.home, pair.sender.address(), pair.receiver.key(),
                        pair.receiver.address(), pair.replica_name, misdeed,
                        *keys]).finish().stdout.splitlines()

    return run


def written(lab, pair):
    """All that lies in the replica, or beside it, but for the sites' own files."""
    return sorted(str(path.relative_to(lab.path)) for path in lab.path.rglob("*")
                  if path.is_file() and not path.is_relative_to(pair.replica / ".spate")
                  and not path.relative_to(lab.path).parts[0].startswith("site-"))


def test_keys_that_leave_the_root_are_refused_and_counted(lab, pair, misbehave):
    outside = lab.directory("outside")
    (pair.replica / "door").symlink_to(outside)
    (pair.replica / "back").symlink_to("..")
    own_files = sorted((pair.replica / ".spate").rglob("*"))
    hostile = ["../escaped", "a/../../escaped", "..", f"{outside}/escaped", "/escaped", "./a",
               "a//b", "a/", "", ".spate/planted", ".spate", "door/escaped", "door/a/escaped",
               "back/escaped"]

    answers = dict(line.split()[:2] for line in misbehave("keys", *hostile, "fine"))

    assert answers == {**{str(n + 1): "failed" for n in range(len(hostile))},
                       str(len(hostile) + 1): "taken"}
    assert written(lab, pair) == ["replica/fine"]
    assert sorted((pair.replica / ".spate").rglob("*")) == own_files
    assert pair.replica_status()["refused"]["key"] == len(hostile)


@pytest.mark.parametrize("misdeed", ["damage", "truncate", "overrun", "corrupt", "bomb",
                                     "packed-damage"])
def test_a_bad_message_lands_nothing_and_is_counted(lab, pair, misbehave, misdeed):
    (answer,) = misbehave(misdeed, "file")

    assert ("larger than it said" if misdeed == "bomb" else "malformed") in answer
    assert written(lab, pair) == []
    assert pair.replica_status()["refused"]["message"] == 1
    pair.until_no_litter()


@pytest.mark.parametrize("misdeed", ["patch-past-base", "patch-past-end", "patch-cut"])
def test_a_malformed_patch_leaves_its_base_alone(pair, misbehave, misdeed):
    trees.write(pair.replica / "file", 3 * MIB)
    base = (pair.replica / "file").read_bytes()

    asked, answer = misbehave(misdeed, "file")

    assert asked == f"base {len(base)}" and "malformed" in answer
    assert (pair.replica / "file").read_bytes() == base
    assert pair.replica_status()["refused"]["message"] == 1
    pair.until_no_litter()


def test_a_patch_where_there_is_no_base_is_refused(lab, pair, misbehave):
    asked, answer = misbehave("patch", "file")

    assert asked == "base 0" and "malformed" in answer
    assert written(lab, pair) == []


@pytest.mark.parametrize("purpose", ["cascade", "verify"])
def test_an_invitation_is_refused_on_a_stream_of_another_purpose(pair, misbehave, purpose):
    (answer,) = misbehave(f"invite-{purpose}", "unused")

    assert "malformed" in answer
    assert pair.replica_status()["refused"]["message"] == 1
