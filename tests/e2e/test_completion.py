"""Real presses of Tab in bash and zsh, and the `spate complete` behind them."""

import contextlib
import json
import os
import pty
import shutil
import socket
import threading
from pathlib import Path

import pytest

from support.site import BUILD, ENVIRONMENT, spate
from support.system import until
from support.terminal import read_until

COMPLETION = Path(__file__).parents[2] / "deploy" / "completion"
# Ctrl-T prints the line as it stands, and empties it.
START_UP = {
    "bash": f"""source {COMPLETION}/spate.bash
        bind -x '"\\C-t": printf "<<%s>>\\n" "$READLINE_LINE"; READLINE_LINE='""",
    "zsh": f"""fpath=({COMPLETION} $fpath); autoload -U compinit; compinit -u -D; bindkey -e
        show() {{ print -r -- "<<$BUFFER>>"; BUFFER= }}; zle -N show; bindkey '^T' show""",
}
LEFT = "\x02"


@contextlib.contextmanager
def shell(name, folder, **variables):
    """Gives a function that presses keys, and returns the line that they made and the screen."""
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    (folder / f".{name}rc").write_text(f"{START_UP[name]}\nPS1='ready> '\n")
    environment = {**ENVIRONMENT, **variables, "HOME": str(folder), "ZDOTDIR": str(folder),
                   "TERM": "vt100", "INPUTRC": os.devnull, "PATH": f"{BUILD}:{os.environ['PATH']}",
                   "skip_global_compinit": "1"}
    pid, screen = pty.fork()
    if pid == 0:
        os.execvpe("env", ["env", "-C", folder, name, "-i"], environment)

    def press(keys):
        os.write(screen, keys.encode() + b"\x14")
        shown = read_until(screen, rb"<<.*>>").decode()
        return shown.split("<<")[1].split(">>")[0], shown

    try:
        read_until(screen, b"ready> ")
        yield press
    finally:
        os.kill(pid, 9)
        os.waitpid(pid, 0)
        os.close(screen)


def offered(*line):
    return [row.split("\t")[0] for row in spate("complete", *line).stdout.splitlines()[3:]]


@pytest.fixture
def set_up(lab):
    site = lab.site("berlin", home=lab.path / "its home")
    site.spate("peer", "add", "tokyo", lab.site("tokyo").key())
    site.spate("store", "add", "media", lab.directory("pictures"))
    site.spate("store", "add", "spare", lab.path / "spare", "--accept", "berlin")
    site.spate("task", "add", "nightly", "media", "tokyo:archive")
    (lab.path / "pat terns").touch()
    return site


@pytest.mark.once
@pytest.mark.parametrize("name", START_UP)
def test_tab(lab, set_up, name):
    with shell(name, lab.path, SPATE_HOME=str(set_up.home), LAB=str(lab.path)) as press:
        for typed, added in [
                ("ver", "ify "), ("task pa", "use "), ("help store res", ""), ("help ev", "ents "),
                ("--json status --max", "-lag "), ("task set nightly --only h", "istory "),
                ("task set nightly --compress=of", "f "), ("wait ", "nightly "),
                ("wait --timeout 5s n", "ightly "), ("peer remove ", "tokyo "),
                ("top n", "ightly "), ("bench t", "okyo "), ("apply pat", "\\ terns "),
                ("store set m", "edia "), ("store add m", ""), ("conflicts s", "pare "),
                ("store set spare --accept b", "erlin "), ("task add new m", "edia "),
                ("task add new media t", "okyo:"), ("task add new media tokyo:", "archive "),
                ("task add new media spare tokyo:ar", "chive "), ("task add new media s", "pare "),
                ("task set nightly --target=tokyo:a", "rchive "), ("store add new pic", "tures/"),
                ("store add new vol", "ume:"), ("store add new volume:pat", "\\ terns "),
                ("task set nightly --exclude @pat", "\\ terns "), ("--home=pic", "tures/"),
                ("verify nightly --report pat", "\\ terns "), ("--home nowhere wait n", ""),
                ("--home nowhere --home ~/its\\ home wait n", "ightly "),
                ("--home nowhere --home=\"$LAB/its home\" wait n", "ightly "),
                ("--home $(touch ran) wait `touch ran` n", "")]:
            line = f"spate {typed}"
            # A loaded machine may run out of the patience that completion has.
            until(lambda: press(f"{line}\t")[0] == line + added, f"{line!r} to get {added!r}", 20)
        assert not (lab.path / "ran").exists()

        later = " --home 'its home'"
        until(lambda: "nightly" in press(
            f"spate --home nowhere wait n{later}{LEFT * len(later)}\t")[0], "a later --home")
        with set_up.frozen():
            line, shown = press("spate wait n\t")
        assert line == "spate wait n" and "spate:" not in shown and "larm" not in shown


@pytest.mark.once
def test_every_command_and_option_of_the_help_is_offered():
    def terms(*command, start):
        rows = spate(*command, "--help").stdout.split(start)[1].split("\n\n")[0].splitlines()
        return [row[2:25].split("  ")[0] for row in rows if row[2:3].strip()]

    commands = terms(start="Commands:")
    assert set(offered("spate ")) == {"help", *(command.split()[0] for command in commands)}
    assert offered("spate store ") == [each[6:] for each in commands if each.startswith("store ")]
    for command in commands:
        assert offered(f"spate {command} -") == \
            [term.split()[0] for term in terms(*command.split(), start="Options:")]
    assert offered("spate store add a b --feed ") == \
        ["auto", "fanotify", "inotify", "minio", "webhook", "none"]
    assert "complete" not in commands


@pytest.mark.parametrize("line", [
    "", "spate", "spate 'wait", "spate wait \\", "spate ${", "spate $", "spate nonsense ",
    "spate --=", "spate id -- ", "spate wait 'a\nb", "spate --home", "spate id a b c d e --home= "])
def test_an_unfinished_line_gets_no_complaint(lab, line):
    assert spate("complete", line, f" --home {lab.path}").stderr == ""


def test_a_name_that_would_need_quotes_is_not_offered(lab):
    names = ["plain", "$(reboot)", "a b", "a\nb", "`id`", "*"]
    answer = {"jsonrpc": "2.0", "id": 1, "result": [{"name": name} for name in names]}

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client, contextlib.suppress(ConnectionError):
                    client.recv(4096)
                    client.sendall(json.dumps(answer).encode() + b"\n")

    with socket.create_server(str(lab.path / "control.sock"), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        assert until(lambda: offered(f"spate --home {lab.path} wait "), "names") == ["plain"]
        listener.shutdown(socket.SHUT_RDWR)
