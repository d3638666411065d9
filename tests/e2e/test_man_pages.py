"""The pages that `make man` builds from docs/man/ and from what the programs print for --help."""

import re
import shutil

import pytest

from support.runbooks import DOCS
from support.site import BUILD, Command, spate
from support.system import run

pytestmark = pytest.mark.once


def read_page(lab, name, width=80):
    if not shutil.which("man"):
        pytest.skip("needs man-db")
    page = lab.path / name
    if not page.exists():
        run(DOCS.parent / "deploy" / "man-page", DOCS / "man" / f"{name}.md", BUILD, page)
    shown = Command(["man", "--warnings=w", "-E", "UTF-8", "-l", page],
                    {"MANWIDTH": width, "LC_ALL": "C.UTF-8"}).finish()
    assert shown.stderr == ""
    return shown.stdout


def words_of(text):
    return re.findall(r"[\w-]+", text)


@pytest.mark.parametrize("name", sorted(path.stem for path in (DOCS / "man").glob("*.md")))
def test_a_page_has_no_warning_and_no_markup_left(lab, name):
    shown = read_page(lab, name)
    assert not re.search(r"`|\]\(|^ *@(usage|about|options|commands|page)|\|---", shown, re.M)
    assert f'"{name[:-2]} - ' in run("lexgrog", lab.path / name)


def test_spate_has_all_that_each_command_says_of_itself(lab):
    page = read_page(lab, "spate.1", width=1000)
    sections = dict(re.findall(r"^   (spate .*)\n((?:(?: {7}.*)?\n)*)", page, re.MULTILINE))
    listed = spate("--help").stdout.split("Commands:\n")[1].split("\n\n")[0].splitlines()
    assert len(sections) == len(listed)
    for row in listed:
        usage, text = spate(*row[:25].split(), "--help").stdout.split("\n", 1)
        own = text.split("\n  --home DIR")[0].replace("Options:", "")
        assert words_of(sections[usage.removeprefix("Usage: ")]) == words_of(own)


def test_spated_has_every_option(lab):
    options = run(BUILD / "spated", "--help").split("Options:")[1].split("\n\n")[0]
    assert " ".join(words_of(options)) in " ".join(words_of(read_page(lab, "spated.8", width=1000)))
