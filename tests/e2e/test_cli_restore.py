"""`restore`, as a person uses it."""

import json
import os
import re
import time

import pytest

from support import trees
from support.control import assert_one_line
from support.site import BUILD, Command
from support.system import until


@pytest.fixture
def kept(pair):
    """A replica that has history, and has held folder/file and other for a whole period."""
    (pair.source / "folder").mkdir()
    trees.write(pair.source / "folder" / "file", 2048)
    trees.write(pair.source / "other", 10)
    pair.copy(replica_options=["--keep", "1h", "--keep-every", "1s"])
    landed = time.time()
    until(lambda: time.time() > landed + 2, "a period to pass")
    return pair


def test_the_moment_that_is_printed_comes_back(lab, kept):
    content = (kept.source / "other").read_bytes()
    shown = Command(["env", "-C", lab.path, "TZ=JST-9", BUILD / "spate",
                     "--home", kept.receiver.home, "restore", kept.replica_name,
                     "--at", "now", "--to", b"./new\xff/"]).finish().stdout
    moment = re.fullmatch(
        rf"Restored data-copy as of (.* \+0900) to {lab.path}/new\\xff: \d keys, 2\.0 KiB\n",
        shown)[1]
    assert (lab.path / os.fsdecode(b"new\xff") / "other").read_bytes() == content

    trees.write(kept.source / "other", 20)
    kept.sync()
    kept.receiver.spate("restore", kept.replica_name, "--at", moment, "--to", lab.path / "again")
    assert (lab.path / "again" / "other").read_bytes() == content


def test_a_prefix_may_be_an_absolute_path(lab, kept):
    result = json.loads(kept.receiver.spate("restore", kept.replica_name, kept.replica / "folder",
                                            "--at", "now", "--to", lab.path / "new",
                                            "--json").stdout)
    assert (result["prefix"], result["bytes"]) == ("folder", 2048)
    assert [path.name for path in (lab.path / "new").rglob("*") if path.is_file()] == ["file"]


@pytest.mark.parametrize("arguments, words", [
    ("src --to {lab}/new", "is a source"),
    ("one ../x --to {lab}/new", "has .."),
    ("one .spate --to {lab}/new", "not a key"),
    ("one --to {lab}/one/new", "overlaps store one"),
    ("one --to {lab}/src/not/yet", "overlaps store src"),
    ("one --to {lab}/link/new", "overlaps store src"),
    ("one --to {lab}/broken", "No such file"),
    ("one --to {home}/new", "overlaps the home"),
    ("one --to=", "absolute"),
])
def test_a_refused_restore_leaves_nothing(lab, site, arguments, words):
    site.spate("store", "add", "src", lab.directory("src"))
    site.spate("store", "add", "one", lab.path / "one", "--accept", "tokyo", "--keep", "1d")
    (lab.path / "link").symlink_to("src")
    (lab.path / "broken").symlink_to("src/not-yet")
    watched = [lab.path, lab.path / "src", lab.path / "one", site.home]
    before = [sorted(os.listdir(path)) for path in watched]
    arguments = arguments.format(lab=lab.path, home=site.home).split()
    assert_one_line(site.spate("restore", "--at", "now", *arguments, code=1), words)
    assert [sorted(os.listdir(path)) for path in watched] == before
