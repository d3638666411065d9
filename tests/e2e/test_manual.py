"""Types docs/getting-started.md and docs/operations.md, and follows every link in the manual."""

import os
import re
import shutil

import pytest

from support import trees
from support.runbooks import DOCS, read_runbooks, type_line
from support.site import BUILD, launch, link
from support.system import until

pytestmark = pytest.mark.once

PAGES = [DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links_in(page):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


def anchors_in(page):
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)}


def is_sound(page, target):
    name, _, anchor = target.partition("#")
    file = page.parent / name if name else page
    return file.exists() and (not anchor or anchor in anchors_in(file))


def test_every_link_leads_somewhere():
    assert [(page.name, target) for page in PAGES for target in links_in(page)
            if not is_sound(page, target)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in DOCS.glob("*.md")} - set(links_in(PAGES[0])) == set()


class Reader:
    """Types a page's sections, each once and in order."""

    def __init__(self, page, sites, folder, replacements):
        self.unread = [(heading, sum(steps, []))
                       for heading, steps in read_runbooks(page).items() if steps]
        self.sites = {site.name: site for site in sites}
        self.folder = folder
        self.replacements = replacements

    def take(self, expected_heading):
        heading, lines = self.unread.pop(0)
        assert heading == expected_heading
        return [(self.sites[name], line) for name, line in lines]

    def type(self, lines):
        return "".join(type_line(site, self.folder, line, self.replacements)
                       for site, line in lines)

    def follow(self, heading):
        return self.type(self.take(heading))


def start_as_shown(site, folder, export, command):
    command = re.sub(r"127\.0\.0\.1:\d+", site.address(), command).removesuffix("&")
    site.process = launch(["env", "-C", folder, "sh", "-c", f"{export}; exec {command}"],
                          {"PATH": f"{BUILD}:{os.environ['PATH']}"})
    until(lambda: site.spate("id", code=None).returncode == 0, f"{site.name} to answer")


def test_getting_started(lab):
    folder = lab.directory("work")
    papers, copy = folder / "papers", folder / "copy"
    berlin, tokyo = (lab.site(name, start=False, home=folder / name)
                     for name in ("berlin", "tokyo"))
    reader = Reader("getting-started.md", [berlin, tokyo], folder, {
        "127.0.0.1:7441": berlin.address(), "127.0.0.1:7442": tokyo.address(),
        "/usr/share/common-licenses": shutil.copytree("/usr/share/common-licenses",
                                                      lab.path / "licences", symlinks=True)})
    starting = reader.take("Start two sites")
    for site in berlin, tokyo:
        start_as_shown(site, folder, *(line for where, line in starting if where is site))

    reader.follow("Introduce them")
    assert "tokyo:papers" in reader.follow("Copy a directory")
    assert (copy / "licences/BSD").exists()
    trees.assert_same(papers, copy)

    assert reader.follow("Change something") == "first draft\n"
    trees.assert_same(papers, copy)

    assert reader.follow("Undo a delete") == "first draft\n"
    assert not (copy / "draft.txt").exists()

    assert "legal/BSD\n  kept as" in reader.follow("Check the copy")
    trees.assert_same(papers, copy)
    assert trees.kept_aside(copy) == [b"damage\n"]
    assert reader.unread == []


def test_operations(lab):
    folder, data, copy = map(lab.directory, ("work", "data", "copy"))
    berlin, tokyo = lab.site("berlin"), lab.site("tokyo")
    reader = Reader("operations.md", [berlin, tokyo], folder,
                    {"/var/lib/spate": berlin.home, "/mnt/safe": folder})
    link(berlin, tokyo)
    trees.write(data / "reports/today.txt", 1000)
    tokyo.spate("store", "add", "media", copy, "--accept", "berlin")
    berlin.spate("store", "add", "media", data)
    berlin.spate("task", "add", "dr", "media", "tokyo:media")
    berlin.wait()

    reader.follow("Checking a site")
    assert "in-sync" in reader.follow("When a target is not in sync")
    reader.follow("Sparing the link")
    assert "08:00-18:00" in berlin.spate("task", "list").stdout

    copy.rename(lab.path / "broken")
    copy.mkdir()
    reader.follow("Replacing a disk")
    trees.assert_same(data, copy)

    reader.follow("Backing up a site")
    assert "tokyo:media" in (folder / "berlin.yaml").read_text()
    assert (folder / "berlin.key").stat().st_mode & 0o077 == 0

    berlin.stop()
    (berlin.home / "catalog/CURRENT").write_text("")
    (data / "reports/today.txt").rename(data / "reports/yesterday.txt")
    move_away, *catch_up = reader.take("A damaged home")
    reader.type([move_away])
    berlin.start()
    reader.type(catch_up)
    trees.assert_same(data, copy)

    trees.write(data / "last", 1000)
    reader.follow("Retiring a copy")
    trees.assert_same(data, copy)
    assert berlin.status()["peers"] == tokyo.status()["peers"] == []
    assert reader.unread == []
