"""What `spate` does by itself, with no daemon."""

import json

import pytest

from support.control import assert_one_line
from support.site import BUILD, Command, spate

COMMANDS = {
    "id": "", "status": "", "wait": "",
    "peer add": "a key", "peer list": "", "peer set": "a --key key", "peer remove": "a",
    "store add": "a /a", "store list": "", "store set": "a --privileged", "store remove": "a",
    "task add": "a b c", "task list": "", "task set": "a --no-prefix", "task remove": "a",
    "store rescan": "a", "store reset": "a", "task pause": "a", "task resume": "a",
    "stat": "a b", "events": "", "restore": "a --at 1d --to b", "conflicts": "a",
    "verify": "a", "promote": "a", "demote": "a",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_needs_a_daemon(lab, command):
    assert f"  {command} " in spate("--help").stdout
    shown = spate(*command.split(), "--help").stdout
    assert shown.startswith(f"Usage: spate {command}")
    assert spate("help", *command.split()).stdout == shown

    result = spate(*command.split(), *COMMANDS[command].split(), "--home", lab.path, code=3)
    assert_one_line(result, "no daemon", lab.path)


def test_a_group_has_help():
    shown = spate("store", "--help").stdout
    assert "store add" in shown and "task add" not in shown


def test_version():
    assert spate("--version").stdout == "spate 0.1.0\n"
    assert json.loads(spate("--version", "--json").stdout) == {"version": "0.1.0"}


@pytest.mark.parametrize("line, words", [
    ("", "give a command"),
    ("peer", "add, list, set, remove"),
    ("statsu", "did you mean `spate status`"),
    ("Peers list", "did you mean `spate peer`"),
    ("task ad a b c", "did you mean `spate task add`"),
    ("task suspend a", "use one of add, list"),
    ("\x1b[2J\udcff", "\\x1b[2J\\xff"),
    ("id extra", "unexpected argument"),
    ("id --renew", "unknown option --renew"),
    ("peer add a", "KEY is missing"),
    ("task add a b", "TARGET is missing"),
    ("task add a b c --no-deletes", "unknown option --no-deletes"),
    ("task add a b c --only new", "--only: \"new\" is not one of history, live, all"),
    ("task set a --deletes --no-deletes", "contradict"),
    ("store add a b --feed poll", "not one of auto, fanotify"),
    ("store add a b --scan 500ms", "--scan: give whole seconds, and at least 1s"),
    ("store add a b --keep 0", "at least 1s"),
    ("store add a b --keep-every auto", "not a time"),
    ("store add a b --keep 1d --keep 2d", "twice"),
    ("store set a --no-keep --keep-every 1s", "contradict"),
    ("store set a --keep-every 1s --no-keep", "contradict"),
    ("stat a", "KEY is missing"),
    ("restore a --to b",
     "--at is missing; usage: spate restore STORE [PREFIX] --at TIME --to PATH"),
    ("restore a --at 1d", "--to is missing"),
    ("restore a --at 01/02/2027 --to b", "not a moment"),
    ("restore a --at 20270102 --to b", "several moments"),
    ("task add a b c --workers 0", "from 1 to 256"),
    ("task add a b c --workers many", "from 1 to 256"),
    ("task add a b c --prefix x --prefix y", "twice"),
    ("store add a volume:b --size big", "--size: \"big\" is not a size"),
    ("store set a --size 0", "more than 0"),
    ("task add a b c --min-copies 0", "from 1 up"),
    ("task set a --sync --async", "contradict"),
    ("task set a", "what to change"),
    ("task set a --include x --no-include", "contradict"),
    ("verify", "TASK is missing"),
    ("verify a --extras", "needs --repair"),
    ("verify a --report=", "--report is empty"),
    ("conflicts", "STORE is missing"),
    ("promote a --discard", "unknown option --discard"),
    ("demote a --accept", "missing argument"),
    ("wait --timeout", "missing argument"),
    ("wait --timeout soon", "not a time"),
    ("wait --timeout 0", "more than 0"),
])
def test_wrong_usage(lab, line, words):
    assert_one_line(spate("--home", lab.path, *line.split(), code=2), words)


@pytest.mark.parametrize("content, words", [
    (None, "No such file"),
    (b"", "has no patterns"),
    (b"\xef\xbb\xbf# nothing yet\r\n \r\n", "has no patterns"),
    ("*.c\n".encode("utf-16-be"), "UTF-16"),
    ("*.c\ncafé\n".encode("cp1252"), "line 2"),
    (b"a\n" * (5 << 20), "larger than 8 MiB"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_an_unfit_pattern_file(lab, content, words):
    if content is not None:
        (lab.path / "list").write_bytes(content)
    result = spate("--home", lab.path, "task", "add", "a", "b", "c",
                   "--include", f"@{lab.path}/list", code=1)
    assert_one_line(result, lab.path / "list", words)


def test_the_home_comes_from_the_environment(lab):
    result = Command(["env", f"SPATE_HOME={lab.path}/there", BUILD / "spate", "id"]).finish(3)
    assert_one_line(result, lab.path / "there")


def test_output_that_cannot_be_written_is_a_failure():
    result = Command(["sh", "-c", '"$0" --version >/dev/full', BUILD / "spate"]).finish(1)
    assert_one_line(result, "cannot write")
