"""Adding, listing, changing and removing peers, stores and tasks."""

import json
import os

import pytest

from support.control import assert_one_line
from support.site import BUILD, Command
from support.system import until


def result_of(site, *arguments):
    return json.loads(site.spate(*arguments, "--json").stdout)


def assert_refused(site, arguments, *words):
    before = (site.home / "config.json").read_bytes()
    assert_one_line(site.spate(*arguments, code=1), *words)
    assert (site.home / "config.json").read_bytes() == before


@pytest.fixture
def stocked(lab, site):
    """A site with the source `src` and the replicas `one` and `two`."""
    site.spate("store", "add", "src", lab.directory("src"))
    for name in ("one", "two"):
        site.spate("store", "add", name, lab.path / name, "--accept", site.name)
    return site


def test_id(site):
    assert result_of(site, "id") == {"site": "berlin", "key": site.key()}
    assert len(site.key().split()) == 1


def test_peers(lab, site):
    tokyo, lima = lab.site("tokyo"), lab.site("lima")
    assert site.spate("peer", "add", "tokyo", f" {tokyo.key()}\r\n").stdout == ""
    assert result_of(site, "peer", "list") == [
        {"name": "tokyo", "key": tokyo.key(), "address": None, "limit": None}]

    site.spate("peer", "set", "tokyo", "--address", tokyo.address())
    assert site.spate("peer", "list").stdout.splitlines()[1].split() == [
        "tokyo", tokyo.address(), tokyo.key()]
    assert result_of(site, "peer", "set", "tokyo", "--key", lima.key(), "--no-address") == {
        "name": "tokyo", "key": lima.key(), "address": None, "limit": None}

    assert_refused(site, ["peer", "add", "lima", lima.key()], "same key")
    assert_refused(site, ["peer", "add", "x", site.key()], "own key")
    assert_refused(site, ["peer", "add", "x", tokyo.key()[:-1]], "cannot use that key")
    assert_refused(site, ["peer", "add", "berlin", tokyo.key()], "own name")
    assert_refused(site, ["peer", "add", "x", tokyo.key(), "127.0.0.1:70000"], "port")

    site.spate("store", "add", "src", lab.directory("src"))
    site.spate("task", "add", "dr", "src", "tokyo:copy")
    assert_refused(site, ["peer", "remove", "tokyo"], "used by task dr")
    site.spate("task", "remove", "dr")
    assert result_of(site, "peer", "remove", "tokyo") == {"removed": "tokyo"}
    assert site.status()["peers"] == []


@pytest.mark.parametrize("line", [
    "peer remove x", "peer set x --no-address", "store remove x", "store set x --privileged",
    "task remove x", "task set x --no-prefix", "status x", "wait x", "task pause x",
    "task resume x --confirm-deletes", "store rescan x", "store reset x", "stat x key",
    "restore x --at now --to there", "wait x --cascade", "conflicts x", "verify x", "promote x",
    "demote x",
])
def test_an_unknown_name(site, line):
    assert_refused(site, line.split(), "there is no", '"x"')


def test_stores(lab, stocked):
    assert result_of(stocked, "store", "set", "one", "--accept", "a", "--accept=b",
                     "--privileged") == {
        "name": "one", "location": str(lab.path / "one"), "accept": ["a", "b"], "privileged": True,
        "writable": False, "feed": "auto", "scan_seconds": 0, "keep_seconds": 0,
        "keep_every_seconds": 0, "size": 0, "discarding": False, "endpoint": None, "region": None,
        "profile": None, "ca_file": None}
    assert "a, b" in stocked.spate("store", "list").stdout
    assert not result_of(stocked, "store", "set", "one", "--no-privileged")["privileged"]
    assert_refused(stocked, ["store", "set", "src", "--accept", "a"], "is a source")

    (lab.path / "one" / "file").write_text("stays")
    stocked.spate("store", "remove", "one")
    assert [store["name"] for store in result_of(stocked, "store", "list")] == ["src", "two"]
    assert (lab.path / "one" / "file").read_text() == "stays"
    assert os.listdir(lab.path / "src") == []


def test_scans_and_history(lab, stocked):
    stocked.spate("store", "set", "src", "--feed", "Inotify", "--scan", "90")
    stocked.spate("store", "set", "one", "--keep", "2w", "--keep-every", "30m")
    stocked.restart()
    shown = stocked.spate("store", "list").stdout
    assert all(words in shown
               for words in ("feed: inotify", "scan: 1m30s", "keep: 14d", "keep every: 30m"))

    assert_refused(stocked, ["store", "set", "src", "--keep", "1d"], "is a source")
    assert_refused(stocked, ["store", "set", "one", "--feed", "none"], "is a replica")
    assert_refused(stocked, ["store", "set", "one", "--keep", "10m"], "shorter --keep-every")
    assert_refused(stocked, ["store", "add", "new", lab.path / "new", "--accept", "a",
                             "--keep-every", "1h"], "needs --keep")
    assert not (lab.path / "new").exists()

    source = result_of(stocked, "store", "set", "src", "--scan", "auto")
    assert (source["feed"], source["scan_seconds"]) == ("inotify", 0)
    replica = result_of(stocked, "store", "set", "one", "--no-keep")
    assert (replica["keep_seconds"], replica["keep_every_seconds"]) == (0, 0)


@pytest.mark.parametrize("name", ["src", "one"])
def test_a_reset_takes_a_replaced_disk(lab, stocked, name):
    stocked.spate("store", "set", "one", "--keep", "1d")
    stocked.spate("task", "add", "dr", "src", "one", "--deletes")
    (lab.path / "src" / "old").write_text("old")
    stocked.wait()
    before = [result_of(stocked, kind, "list") for kind in ("store", "task")]

    (lab.path / name).rename(lab.path / "old disk")
    lab.directory(name)
    (lab.path / "src" / "new").write_text("new")
    stocked.until_store(name, "missing")
    assert stocked.spate("store", "reset", name).stdout == ""
    stocked.until_store(name, "ready")
    until(lambda: (lab.path / "one" / "new").exists() and (lab.path / "one" / "old").exists(),
          "the copy to go on")
    stocked.restart()
    stocked.wait()
    assert [result_of(stocked, kind, "list") for kind in ("store", "task")] == before
    for key in ("one/old", "old disk/old", "one/new"):
        assert (lab.path / key).read_text() == key[-3:]


def test_a_reset_has_the_checks_of_an_addition(lab, stocked):
    (lab.path / "one").rename(lab.path / "old disk")
    (lab.path / "one").symlink_to("src")
    assert_refused(stocked, ["store", "reset", "one"], "overlaps store src")
    assert os.listdir(lab.path / "src") == []
    (lab.path / "src").rmdir()
    assert_refused(stocked, ["store", "reset", "src"], "is missing")


def test_a_location_may_be_relative_and_any_bytes(lab, site):
    name = b"caf\xe9 \\\n"
    os.mkdir(bytes(lab.path) + b"/" + name)
    Command(["env", "-C", lab.path, BUILD / "spate", "--home", site.home,
             "store", "add", "odd", b"./" + name + b"/"]).finish()
    site.restart()
    site.until_store("odd", "ready")
    assert result_of(site, "store", "list")[0]["location"] == f"{lab.path}/caf\\xe9 \\\\\\n"


@pytest.mark.parametrize("name, location, words", [
    ("new", "{lab}/src", "overlaps store src"),
    ("new", "{lab}/src/not/yet", "overlaps store src"),
    ("new", "{lab}/link/beneath", "overlaps store src"),
    ("new", "{lab}/one/../src/beneath", "overlaps store src"),
    ("new", "{lab}/missing/../src/beneath", "No such file"),
    ("new", "{lab}/broken", "No such file"),
    ("new", "{home}/beneath", "inside the home"),
    ("new", "{home}/..", "secret key"),
    ("new", "gs://bucket/prefix", "--endpoint"),
    ("new", "volume:{lab}/image", "--size"),
    ("new", "", "absolute"),
    ("one", "{lab}/fresh", "already a store"),
    ("a b", "{lab}/fresh", "cannot name a store"),
])
def test_a_refused_store_leaves_nothing(lab, stocked, name, location, words):
    (lab.path / "link").symlink_to("src")
    (lab.path / "broken").symlink_to("src/not-yet")
    watched = [lab.path, lab.path / "src", stocked.home, stocked.home.parent]
    before = [sorted(os.listdir(path)) for path in watched]
    location = location.format(lab=lab.path, home=stocked.home)
    assert_refused(stocked, ["store", "add", name, location, "--accept", "tokyo"], words)
    assert [sorted(os.listdir(path)) for path in watched] == before


def test_a_source_must_be_a_directory(lab, site):
    (lab.path / "file").touch()
    for name in ("missing", "file"):
        assert_refused(site, ["store", "add", "new", lab.path / name], lab.path / name)
    assert not (lab.path / "missing").exists()


@pytest.mark.root
def test_stores_do_not_overlap_through_a_bind_mount(lab, stocked):
    mount = lab.memory_mount("other name", "--bind", lab.directory("src/part"))
    try:
        assert_refused(stocked, ["store", "add", "new", mount.path / "x", "--accept", "tokyo"],
                       "overlaps store src")
    finally:
        mount.unmount()


@pytest.mark.parametrize("names, locations", [("aaaaaaaa", "abcdefgh"),
                                              ("abcdefgh", ["a/" * n for n in range(1, 9)])])
def test_of_clashing_stores_added_at_once_one_wins(lab, site, names, locations):
    root = lab.directory("root")
    commands = [site.spate_in_background("store", "add", name, root / location, "--accept", "x")
                for name, location in zip(names, locations)]
    assert sorted(command.finish(None).returncode for command in commands) == [0] + [1] * 7
    assert len(list(root.rglob(".spate"))) == 1


def test_tasks(stocked):
    task = {"name": "dr", "source": "src", "targets": ["one", "two"], "prefix": "a/b",
            "include": ["*.c", "\\\\*\\xff"], "exclude": ["-old/"], "workers": 3,
            "limit": None, "only": "all", "compress": "auto", "deletes": False,
            "async": False, "min_copies": 0,
            "paused": False}
    assert result_of(stocked, "task", "add", "dr", "src", "one", "--prefix", "./a//b/", "two",
                     "--include", "*.c", "--include", b"\\*\xff", "--exclude", "-old/",
                     "--workers", "3") == task
    shown = stocked.spate("task", "list").stdout
    assert all(words in shown for words in ("one, two", "prefix: a/b", "*.c", "workers: 3"))

    task.update(targets=["two"], include=["*.h"])
    assert result_of(stocked, "task", "set", "dr", "--target", "two", "--include", "*.h") == task
    task.update(prefix="", include=[], exclude=[], workers=0)
    stocked.spate("task", "set", "dr", "--no-prefix", "--no-include", "--no-exclude",
                  "--workers", "auto")
    stocked.kill()
    stocked.start()
    assert result_of(stocked, "task", "list") == [task]

    assert_refused(stocked, ["store", "remove", "two"], "used by task dr")
    assert_refused(stocked, ["store", "set", "two", "--accept", "x"], "--accept berlin")
    stocked.spate("task", "remove", "dr")
    assert stocked.status()["tasks"] == []


def test_a_pause_and_the_options_of_deletes_are_durable(stocked):
    stocked.spate("task", "add", "dr", "src", "one", "--deletes", "--only", "live")
    for _ in range(2):
        assert result_of(stocked, "task", "pause", "dr")["paused"]
    stocked.kill()
    stocked.start()
    assert stocked.spate("task", "list").stdout.split()[-4:] == [
        "only:", "live", "deletes", "paused"]

    task = result_of(stocked, "task", "set", "dr", "--no-deletes", "--only", "all")
    assert (task["deletes"], task["only"], task["paused"]) == (False, "all", True)
    for options in ([], ["--confirm-deletes"]):
        assert not result_of(stocked, "task", "resume", "dr", *options)["paused"]


@pytest.mark.parametrize("line, words", [
    ("one src", "is a source"),
    ("src nobody:one", "no peer"),
    ("src one --exclude a[", "not closed"),
    ("src one --exclude {lab}/src/secret", 'write "/secret"'),
    ("src one --prefix {lab}/src/docs", 'write "/docs"'),
])
def test_a_refused_task(lab, stocked, line, words):
    assert_refused(stocked, ["task", "add", "dr", *line.format(lab=lab.path).split()], words)


def test_a_pattern_file_as_people_save_it(lab, stocked):
    (lab.path / "list").write_bytes(
        "\ufeff*.tmp\r\n\r\n# why\r\n  My Café/ \t\r\n\\#kept\rblank\\ \nlast".encode())
    task = result_of(stocked, "task", "add", "dr", "src", "one", "--exclude", "first",
                     "--exclude", f"@{lab.path}/list")
    assert task["exclude"] == ["first", "*.tmp", "My Café/", "\\\\#kept", "blank\\\\ ", "last"]


@pytest.mark.root
def test_a_change_that_cannot_be_saved_is_not_made(lab):
    site = lab.site("berlin", home=lab.tmpfs("small", "128m").path / "home")
    source = lab.directory("src")
    filler = site.home.parent / "filler"
    with filler.open("wb", buffering=0) as file, pytest.raises(OSError):
        while True:
            file.write(bytes(1 << 20))
    assert_refused(site, ["store", "add", "src", source], "No space", "nothing was changed")
    assert site.status()["stores"] == []
    filler.unlink()
    site.spate("store", "add", "src", source)
