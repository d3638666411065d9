"""`spate export` and `spate apply`: the file, the diff, and what is refused."""

import json
import os
import re

import pytest

from support import trees, volumes
from support.control import assert_one_line
from support.runbooks import DOCS, type_line
from support.site import spate
from support.system import MIB, until
from support.volumes import Volume

CLEAN = """\
site: berlin
key: {key}
peers:
  tokyo:
    key: {tokyo}
    limit: 200Mbit
stores:
  'no':
    location: {lab}/source
    scan: 1h30m
  '007':
    location: {lab}/new/replica
    accept:
    - berlin
    keep: 3d
tasks:
  '1e3':
    source: 'no'
    targets:
    - '007'
    - tokyo:media
    exclude:
    - '*.tmp'
    - My Café/
    deletes: true
    workers: 4
"""


class Desk:
    """A site, and a file to apply there."""

    def __init__(self, lab, site):
        self.lab = lab
        self.site = site
        self.path = lab.path / "site.yaml"

    def apply(self, text, *options, code=0):
        self.path.write_bytes(text.encode() if isinstance(text, str) else text)
        return self.site.spate("apply", self.path, *options, code=code)

    def export(self):
        return self.site.spate("export").stdout

    def stored(self):
        return (self.site.home / "config.json").read_bytes()

    def assert_refused(self, text, line, *words):
        before = self.stored(), set(self.lab.path.iterdir()) | {self.path}
        for options in ([], ["--dry-run"]):
            assert_one_line(self.apply(text, *options, code=1),
                            f"{self.path}:{line}: " if line else f"{self.path}: ", *words)
        assert (self.stored(), set(self.lab.path.iterdir())) == before


@pytest.fixture
def desk(lab, site):
    desk = Desk(lab, site)
    tokyo = lab.site("tokyo")
    desk.clean = CLEAN.format(key=site.key(), tokyo=tokyo.key(), lab=lab.path)
    tokyo.stop()
    trees.write(lab.directory("source") / "file", 100)
    return desk


def edited(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


def test_a_file_is_applied_exported_and_applied_again(lab, desk):
    empty = desk.stored()
    rehearsed = desk.apply(desk.clean, "--dry-run").stdout
    assert rehearsed.endswith("Would make 4 changes.\n")
    assert desk.stored() == empty and not (lab.path / "new").exists()

    assert desk.apply(desk.clean).stdout == rehearsed.replace("Would make", "Made")
    assert [line[2:] for line in rehearsed.splitlines()[:-1]] == desk.clean.splitlines()[2:]
    until((lab.path / "new/replica/file").exists, "the task to run")
    applied = desk.stored()
    desk.site.restart()
    assert desk.export() == desk.clean
    assert type_line(desk.site, lab.directory("work"), "spate export | spate apply -",
                     {}) == "Nothing to change.\n"
    assert desk.stored() == applied


def test_the_diff_has_only_what_changes_and_progress_is_kept(desk):
    desk.apply(desk.clean)
    tokyo = desk.clean[desk.clean.index("peers:"):desk.clean.index("stores:")]
    text = desk.clean
    for old, new in [(tokyo, "peers: {}\n"), ("    - tokyo:media\n", ""), (" 3d", " 36h"),
                     ("    workers: 4\n", "    paused: true\n"), ("My Café/", "cache/")]:
        text = edited(text, old, new)
    ids = re.findall(rb'"id": "\w+"', desk.stored())

    assert desk.apply(text).stdout.splitlines() == [
        "  peers:", *(f"- {line}" for line in tokyo.splitlines()[1:]),
        "  stores:",
        "    '007':",
        "-     keep: 3d",
        "+     keep: 1d12h",
        "  tasks:",
        "    '1e3':",
        "      targets:",
        "-     - tokyo:media",
        "      exclude:",
        "-     - My Café/",
        "+     - cache/",
        "-     workers: 4",
        "+     paused: true",
        "Made 3 changes."]
    assert re.findall(rb'"id": "\w+"', desk.stored()) == ids and len(ids) == 3
    until(lambda: desk.site.target("1e3", "007")["state"] == "paused", "the task to pause")


def test_stores_are_renamed_in_one_step_and_removed_without_their_files(lab, desk):
    text = edited(desk.clean, "    - tokyo:media\n", "")
    desk.apply(text)
    desk.site.wait()
    desk.apply(text.replace("'007'", "copy"))
    trees.write(lab.path / "source/later", 100)
    desk.site.wait()
    desk.apply("site: berlin\npeers: {}\nstores: {}\ntasks: []\n")
    assert desk.site.status()["stores"] == []
    trees.assert_same(lab.path / "source", lab.path / "new/replica")


def test_volumes_are_renamed_in_one_step(lab, site):
    desk, primary = Desk(lab, site), Volume(site, name="one").add_primary()
    task = volumes.replicate(primary, Volume(site, name="two"))
    content = primary.write(0, MIB)
    text = re.sub(r"(?<= )(one|two)\b", r"new-\1", desk.export())
    text = edited(text, f"tasks:\n  {task.name}:", "tasks:\n  dr:")
    as_replica = edited(text, "  new-one:\n", "  new-one:\n    accept: [berlin]\n")
    assert_one_line(desk.apply(as_replica, code=1), "volume one by a new name")

    desk.apply(text)

    primary.name = "new-one"
    task = volumes.Task(primary, Volume(site, task.replica.path, "new-two"), "dr")
    task.until(state="in-sync", repaired_bytes=0)
    assert primary.read(0, MIB) == content
    primary.write(0, MIB)
    task.sync()


def test_files_as_people_save_them(desk):
    clean = desk.clean
    desk.apply(clean)
    for text in [
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.replace("\n", "\r"),
        clean.replace("\n", " \t\n\t\n\n"),
        clean.rstrip(),
        clean.encode("utf-16"),
        "---\n" + clean.replace("\n", "  # why\n") + "---\n",
        clean.replace("  ", "    ").replace("  - ", "      - "),
        re.sub(r"'(\w+)'", r"\1", clean),
        edited(clean, "200Mbit", "200mbit"),
        edited(clean, "200Mbit", "200 Mbit"),
        edited(clean, "200Mbit", ">\n      25MB/s"),
        edited(clean, "1h30m", "90M").replace("true", "Yes"),
        edited(clean, "accept:\n    - berlin", "accept: berlin"),
        edited(clean, "targets:\n    - '007'\n    - tokyo:media", "targets: [007, tokyo:media]"),
        edited(clean, "/source", "/source/"),
    ]:
        assert desk.apply(text).stdout == "Nothing to change.\n", text


def test_every_option_and_any_bytes_survive_an_export(lab, desk, minio):
    site = desk.site
    with site.stopped():
        site.options += ["--http", f"127.0.0.1:{lab.port()}"]
    odd = os.fsencode(lab.path) + b"/caf\xe9 \x1b[31m"
    os.mkdir(odd)
    desk.apply(desk.clean)
    site.spate("peer", "set", "tokyo", "--address", f"[::1]:{lab.port()}",
               "--limit", "Mon-Fri 08:00-18:00=1Gbit", "--limit", "5MB/s")
    site.spate("store", "add", "null", odd, "--accept", "on", "--writable", "--privileged",
               "--keep", "2d", "--keep-every", "10m", "--feed", "none")
    site.spate("store", "add", "bucket", *minio.bucket(lab).arguments(), "--feed", "webhook")
    token = site.spate("store", "token", "bucket").stdout.strip()
    site.spate("task", "add", "2027-01-02", "null", "tokyo:1", "--prefix", "null", "--only", "live",
               "--compress", "off", "--limit", "1Gbit", "--include=? a: #b", "--include", "“a”",
               "--exclude", "a\\*b\\ ", "--exclude", b"\xff*", "--exclude", "line\nbreak")
    site.spate("task", "pause", "2027-01-02")
    for name in ("disk", "disk2"):
        Volume(site, name=name).add_primary(3 * MIB)
    site.spate("task", "add", "sync", "disk", "tokyo:disk", "--min-copies", "1")
    site.spate("task", "add", "async", "disk2", "tokyo:disk2", "--async")

    text, facts = desk.export(), site.spate("--json", "export").stdout
    assert token not in text + facts and "\x1b" not in text
    assert desk.apply(text).stdout == "Nothing to change.\n"
    assert token.encode() in desk.stored()

    site.stop()
    desk.site = lab.site("berlin", options=site.options)
    assert "This site's key is not the one in the file" in desk.apply(text).stdout
    assert json.loads(desk.site.spate("--json", "export").stdout) == {
        **json.loads(facts), "key": desk.site.key()}


@pytest.mark.once
def test_the_file_has_a_key_for_every_field_and_the_page_names_it(desk):
    desk.apply(desk.clean)
    exported = json.loads(desk.site.spate("--json", "export").stdout)
    page = (DOCS / "configuration.md").read_text()
    for section in ("peers", "stores", "tasks"):
        refusal = desk.apply(f"site: berlin\n{section}: {{a: {{unheard-of: 1}}}}", code=1).stderr
        keys = refusal.split("one of ")[1].strip().split(", ")
        fields = {re.sub("_seconds|_file", "", name) for name in exported[section][0]}
        assert {key.replace("-", "_") for key in keys} == fields - {"name"}
        assert [key for key in keys if f"`{key}`" not in page] == []


def test_a_fault_in_the_text_is_named_with_its_line(lab):
    """No daemon is needed for that."""
    path = lab.path / "site.yaml"
    clean = CLEAN.format(key="k", tokyo="t", lab="")
    for old, new, line, words in [
        ("deletes", "delets", 25, "did you mean deletes?"),
        ("stores", "Store", 7, "did you mean stores?"),
        ("    workers", "workers", 26, "check its indentation"),
        ("    keep", "\tkeep", 15, "spaces, not tabs"),
        ("    keep", "   keep", 15, "indent the line"),
        ("'*.tmp'", "*.tmp", 23, "in 'quotes'"),
        ("'*.tmp'", "“*.tmp”", 23, "curly quotes"),
        ("site: ", "site:\u00a0", 1, "no-break space"),
        ("site: ", "```yaml\nsite: ", 1, "Markdown"),
        ("'*.tmp'", "!keep", 23, "in 'quotes'"),
        ("'*.tmp'", "&first a", 23, "anchors"),
        ("'*.tmp'", "[ab]", 23, "nested more than 4"),
        ("'*.tmp'", "#a", 23, "value is missing"),
        ("'*.tmp'", "'*.tmp", 23, "close the quote"),
        ("'*.tmp'", '"a\\0"', 23, "NUL"),
        ("'*.tmp'", "!!binary a.b", 23, "Base64"),
        ("'*.tmp'", "a\x01", 23, "control characters"),
        ("'*.tmp'", f"'@{path}'", 23, "@FILE is for the command line"),
        ("'*.tmp'\n", "a\n  ", 23, "several lines"),
        (":\n    - '*.tmp'\n    - My Café/", ": a, b", 22, "write a list as [a, b]"),
        ("200Mbit", "200M", 6, "limit: "),
        ("200Mbit", "null", 6, "leave the line out"),
        ("true", "maybe", 25, "true or false"),
        ("workers: 4", "workers: 0", 26, "from 1 to 256"),
        (" 3d", " 3 moons", 15, "keep: "),
        ("'007':", "no:", 11, "on line 8 already"),
        ("    source: 'no'\n", "", 17, "has no source"),
        ("  tokyo:\n", "  - name: tokyo\n", 3, "with no dash"),
        ("site: berlin\n", "", 1, "add `site: NAME`"),
        ("stores", "---\nstores", 8, "second document"),
        (clean, "# nothing\n", 1, "empty"),
        (clean, "[" * (4 * MIB), 1, "nested more than 4"),
    ]:
        path.write_text(edited(clean, old, new))
        assert_one_line(spate("--home", lab.path, "apply", path, code=1), f"{path}:{line}: ", words)

    for content, words in [(b"#" * (8 * MIB + 1), "larger than 8 MiB"),
                           (clean.encode("cp1252"), "line 24 "),
                           (b"- a\n" * 1000000, "at most 1000000 keys and values")]:
        path.write_bytes(content)
        assert_one_line(spate("--home", lab.path, "apply", path, code=1), path, words)


def test_what_the_daemon_refuses_is_named_with_its_line_and_changes_nothing(desk):
    for old, new, line, words in [
        ("site: berlin", "site: paris", 1, "--site paris"),
        ("    key: ", "    key: x", 5, "cannot use that key"),
        ("tokyo:media", "tokio:media", 21, "did you mean tokyo?"),
        ("source: 'no'", "source: nop", 18, "did you mean no?"),
        ("/source", "/missing", 9, "/missing"),
        ("/new/replica", "/source/inner", 9, "overlaps"),
        (f"{desk.lab.path}/new/replica", "replica", 12, "absolute"),
        ("scan: 1h30m", "keep: 1h", 10, "is a source"),
        ("My Café/", "'[a'", 24, "pattern"),
        ("'1e3'", "a b", 17, "cannot name a task"),
    ]:
        desk.assert_refused(edited(desk.clean, old, new), line, words)

    desk.apply(desk.clean)
    for old, new, line, words in [
        ("/new/replica", "/elsewhere", 12, "location cannot change"),
        ("    keep: 3d", "    writable: yes", 11, "`spate promote 007`"),
        (desk.clean.split("tasks:")[1], "\n", None, "cut short"),
    ]:
        desk.assert_refused(edited(desk.clean, old, new), line, words)


def test_another_way_to_a_bucket_is_tried_first(lab, site, minio):
    desk = Desk(lab, site)
    site.spate("store", "add", "copy", *minio.bucket(lab).arguments(), "--accept", "tokyo")
    text = desk.export()
    proxied = edited(text, f":{minio.port}", f":{lab.proxy(minio).port}")
    before = desk.stored()
    assert_one_line(desk.apply(edited(text, "profile: ", "profile: x"), code=1), "store copy")
    assert desk.stored() == before
    assert desk.apply(proxied).stdout.endswith("Made 1 change.\n")
    assert desk.export() == proxied


@pytest.mark.once
def test_the_example_on_the_page(lab, desk):
    (example,) = re.findall(r"```yaml\n(.*?)```", (DOCS / "configuration.md").read_text(), re.S)
    for written, real in [("TOKYO_KEY", re.findall(r"key: (\w+)", desk.clean)[1]),
                          ("/data/media", lab.path / "source"), ("/srv/archive", lab.path / "a")]:
        example = edited(example, written, str(real))
    assert desk.apply(example, "--dry-run").stdout.endswith("Would make 4 changes.\n")


@pytest.mark.root
def test_what_was_made_is_removed_again_if_the_change_cannot_be_saved(lab):
    desk = Desk(lab, lab.site("berlin", home=lab.tmpfs("small", "128m").path / "home"))
    trees.fill_up(desk.site.home.parent / "filler")
    result = desk.apply(f"""
        site: berlin
        stores:
          copy: {{location: {lab.path}/new/copy, accept: tokyo}}
          disk: {{location: 'volume:{lab.path}/disk.raw', size: 1M}}
        """, code=1)
    (desk.site.home.parent / "filler").unlink()
    assert_one_line(result, "No space", "nothing was changed")
    assert desk.site.status()["stores"] == []
    assert [*lab.path.glob("new"), *lab.path.glob("disk*")] == []


@pytest.mark.once
def test_a_cluster_takes_a_file_as_one_change(lab, cluster):
    first, second = cluster.grow(2)
    source, replica = cluster.bucket(), cluster.bucket()
    content = source.put("key", 100)
    cluster.copy(source, replica, options=["--exclude", "key"])
    desk = Desk(lab, first)
    text = edited(desk.export(), "    exclude:\n    - key\n", "").replace("r0", "copy")

    desk.assert_refused(edited(text, "stores:\n", f"stores:\n  tree:\n    location: {lab.path}\n"),
                        5, "a cluster has only buckets")
    assert desk.apply(text).stdout.endswith("Made 3 changes.\n")
    until(lambda: Desk(lab, second).export() == text, "the other member to follow")
    second.wait()
    assert replica.get("key") == content
    assert Desk(lab, second).apply(text).stdout == "Nothing to change.\n"
