"""`spate top` in a tmux server of its own."""

import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from support.site import BUILD, SANITIZER_REPORT, launch
from support.system import run, until

SETTINGS = "set -g status off\nset -g default-terminal tmux-256color\n"
# The shell outlives a Ctrl-C, and the pane outlives the shell's work.
SCRIPT = """trap : INT; echo before top; stty -g > modes-before
sh -c 'echo $$ > pid; exec "$@" 2> errors' sh {command}
code=$?; stty -g > modes-after; echo "ended with $code"; exec cat"""


class Top:
    """`environment` is a list of NAME=VALUE. By default the locale is UTF-8."""

    def __init__(self, lab, site, *arguments, size=(80, 24), environment=()):
        self.folder = Path(tempfile.mkdtemp(dir=lab.path))
        self._socket = self.folder / "tmux"
        (self.folder / "settings").write_text(SETTINGS)
        self._server = launch(["tmux", "-u", "-S", self._socket, "-f", self.folder / "settings",
                               "-D"], {"LC_ALL": "C.UTF-8", "NO_COLOR": None, "SHELL": "/bin/sh"},
                              stdout=subprocess.DEVNULL)
        lab.at_end(self.close)
        until(self._listens, "tmux to start")
        command = shlex.join(map(str, ["env", *environment, BUILD / "spate", "--home", site.home,
                                       "top", *arguments]))
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "-c", self.folder,
                  SCRIPT.format(command=command))

    def _listens(self):
        return subprocess.run(["tmux", "-N", "-S", self._socket, "list-sessions"],
                              capture_output=True).returncode == 0

    def tmux(self, *arguments):
        return run("tmux", "-u", "-N", "-S", self._socket, *arguments)

    def screen(self, *, styled=False):
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if styled else []))

    def until(self, *patterns):
        """Returns the first screen on which every pattern matches."""
        def matching():
            screen = self.screen()
            return all(re.search(each, screen, re.MULTILINE) for each in patterns) and screen

        try:
            return until(matching, f"top to show {patterns}", longest_pause=0.1)
        except AssertionError as failure:
            raise AssertionError(f"{failure}:\n{self.screen()}{self.errors()}") from None

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def pid(self):
        return int((self.folder / "pid").read_text())

    def errors(self):
        return (self.folder / "errors").read_text(errors="replace")

    def until_ended(self, code=0):
        """And the terminal is as it was."""
        screen = self.until("^ended with")
        assert screen.split() == f"before top ended with {code}".split(), self.errors()
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}"
                         ).split() == ["0", "1", "0"]
        assert (self.folder / "modes-after").read_text() \
            == (self.folder / "modes-before").read_text()

    def quit(self):
        self.press("q")
        self.until_ended()

    def close(self):
        with self._server:
            self._server.terminate()
        assert not SANITIZER_REPORT.search(self.errors()), self.errors()
