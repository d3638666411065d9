"""Holds docs/control-socket.md to the daemon: its methods, parameters, results and errors."""

import json
import re
import time

import pytest

from support import control, trees
from support.runbooks import DOCS
from support.system import until

pytestmark = pytest.mark.once

SOURCES = DOCS.parent / "controlplane"
PAGE = (DOCS / "control-socket.md").read_text()
SECTIONS = dict(re.findall(r"^### `(\S+)`\n(.*?)(?=^#|\Z)", PAGE, re.MULTILINE | re.DOTALL))
BAD_PARAMETERS = -32602
# A value of each type, and one that is not. The site has a peer, a store and a task called x.
VALUES = {"string": ("x", 1), "string or null": (None, 1), "integer": (1, "1"), "flag": (False, 1),
          "list": (["x"], "x"), "array": ([], "x"), "object": ({}, "x")}
CHOICES = {"feed": "auto", "only": "all", "compress": "auto"}
# Their handlers take any value at first, and judge it later.
JUDGED_LATER = {("demote", "accept"), ("apply", "peers"), ("apply", "stores"), ("apply", "tasks")}


def quoted(text):
    return set(re.findall(r"`([\w.]+)`", text))


def parameters_of(method):
    """Maps each to its type, and to whether it is required."""
    section = SECTIONS[method]
    found = {name: (kind, bool(required)) for name, kind, required
             in re.findall(r"^\| `(\w+)` \| ([a-z ]+?)(, required)? \|", section, re.MULTILINE)}
    if like := re.search(r"any other parameter of `(\S+)`([^.]*)\.", section):
        found = {name: (kind, False) for name, (kind, _) in parameters_of(like[1]).items()
                 if name not in quoted(like[2])}
    if "Takes `name`" in section:
        found["name"] = ("string", True)
    return found


def test_the_page_has_every_method_and_says_which_are_read_only():
    table = re.search(r"\} methods\[\] = \{(.*?)\n\};", (SOURCES / "api/methods.c").read_text(),
                      re.DOTALL)[1]
    in_code = {}
    for row in re.findall(r"\{(.*?)\}", table, re.DOTALL):
        texts = dict(re.findall(r'\.(\w+) = "(\S+)"', row))
        in_code[texts["name"]] = ("No" if ".is_read_only = true" not in row else
                                  f"Without `{texts['unless']}`" if "unless" in texts else "Yes")

    index = re.findall(r"^\| \[`(\S+)`\]\(#(\w+)\) \| (.+?) \|", PAGE, re.MULTILINE)
    assert {method: access for method, _, access in index} == in_code
    assert [(method, anchor) for method, anchor, _ in index] == [
        (method, method.replace(".", "")) for method in SECTIONS]


def test_the_page_has_every_error_code():
    assert set(re.findall(r"^\| (-\d+) \|", PAGE, re.MULTILINE)) == set(
        re.findall(r"= (-32\d+)", (SOURCES / "base/control.h").read_text()))


def possible_parameters():
    """Every word that a file which decodes parameters has as a string."""
    texts = (path.read_text() for path in SOURCES.rglob("*.c"))
    return {word for text in texts if re.search(r"request_decode|struct entry_field", text)
            for word in re.findall(r'"([a-z][a-z_0-9]*)"', text)}


def complaints(site, method, calls):
    """The message for each set of parameters, all of which must be turned away unrun."""
    answers = control.exchange(site, b"".join(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": call}).encode() + b"\n"
        for call in calls))
    assert [answer.get("error", {}).get("code") for answer in answers] == \
        [BAD_PARAMETERS] * len(calls), (method, answers)
    return [answer["error"]["message"] for answer in answers]


def is_unknown(name, message):
    return bool(re.search(rf'left unpacked: .*\b{name}\b|has no "{name}"', message))


def check_parameters(site, method, words):
    """The parameter `stop`, which no method has, ends each call once the others are decoded."""
    documented = parameters_of(method)
    least = {name: VALUES[kind][0] for name, (kind, required) in documented.items() if required}

    def complaint(**parameters):
        return complaints(site, method, [{**least, **parameters, "stop": 1}])[0]

    assert is_unknown("stop", complaint()), f"{method} needs more than {least}"
    others = sorted(words - documented.keys() - {"stop"})
    messages = complaints(site, method, [{**least, word: 1, "stop": 1} for word in others])
    missing = [word for word, text in zip(others, messages) if not is_unknown(word, text)]
    assert not missing, f"the page leaves parameters of {method} out"

    for name, (kind, required) in documented.items():
        right, wrong = VALUES[kind]
        message = complaint(**{name: CHOICES.get(name, right)})
        assert is_unknown("stop", message) and not is_unknown(name, message), (method, message)
        if (method, name) not in JUDGED_LATER:
            assert not is_unknown("stop", complaint(**{name: wrong})), (method, name)
        if required:
            rest = {other: value for other, value in least.items() if other != name}
            assert name in complaints(site, method, [rest])[0]


def test_each_method_takes_just_the_parameters_on_the_page(lab, pair):
    site = pair.sender
    site.spate("peer", "remove", "tokyo")
    site.spate("peer", "add", "x", pair.receiver.key())
    site.spate("store", "add", "x", pair.source)
    site.spate("task", "add", "x", "x", "x:x")
    words = possible_parameters()
    assert {"cascade", "keep_seconds"} < words
    for method in SECTIONS:
        check_parameters(site, method, words)


def fields_of(method):
    """All that its section quotes, or a section or a page that it says it returns."""
    section = SECTIONS[method]
    fields = quoted(section)
    for page, anchor in re.findall(r"Returns (?:the |an array of )?\[[^]`]+\]\(([\w.-]*)#?(.*?)\)",
                                   section):
        fields |= quoted((DOCS / page).read_text() if page
                         else SECTIONS[anchor.replace("add", ".add")])
    return fields


def test_each_result_has_only_fields_that_the_page_names(lab, site, minio):
    site.options += ["--http", f"127.0.0.1:{lab.port()}"]
    site.restart()
    other = lab.site("tokyo")
    other.trust(site, site.address())
    trees.write(lab.path / "source" / "file", 1)
    called = set()

    def call(method, **parameters):
        with control.connect(site) as connection, connection.makefile("rb") as lines:
            connection.sendall(control.request(method, **parameters))
            while "id" not in (message := json.loads(lines.readline())):
                assert {message["method"], *message["params"]} <= fields_of(method)
        assert "result" in message, message
        result = message["result"]
        for entry in result if isinstance(result, list) else [result]:
            assert entry.keys() - fields_of(method) == set(), method
        called.add(method)
        return result

    call("peer.add", name="tokyo", key=other.key())
    call("store.add", name="source", location=str(lab.path / "source"))
    call("store.add", name="copy", location=str(lab.path / "copy"), accept=["berlin"],
         keep_seconds=60, keep_every_seconds=1)
    site.spate("store", "add", "bucket", *minio.bucket(lab).arguments(), "--feed", "webhook")
    call("store.token", name="bucket")
    call("task.add", name="dr", source="source", targets=["copy"], dry_run=True)
    call("task.add", name="dr", source="source", targets=["copy"])
    call("wait")
    call("verify", task="dr")
    call("stat", store="source", key="file")
    site.until_peer("tokyo", "up")
    call("bench", peer="tokyo", seconds=1, direction="send")
    until(lambda: site.spate("restore", "copy", "--at", "now", "--to", lab.path / "first",
                             code=None).returncode == 0, "the history to begin")
    call("restore", store="copy", at=int(time.time()), to=str(lab.path / "restored"))
    call("conflicts", store="copy")
    call("conflicts", store="copy", clear=True)
    call("promote", store="copy")
    call("demote", store="copy", discard=True)
    for method in ("status", "events", "doctor", "peer.list", "store.list", "task.list"):
        call(method)
    call("apply", site=call("export")["site"], peers=[], stores=[], tasks=[], dry_run=True)
    call("id", rotate=True)
    for method in ("task.set", "task.pause", "task.resume", "task.remove"):
        call(method, name="dr")
    for method in ("store.set", "store.rescan", "store.reset", "store.remove"):
        call(method, name="source")
    for method in ("peer.set", "peer.remove"):
        call(method, name="tokyo")
    assert called == SECTIONS.keys()
