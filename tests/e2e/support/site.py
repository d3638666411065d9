"""One real daemon, driven through the real command line."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import control
from support.credentials import is_inherited, write_credentials
from support.system import DEADLINE, KIB, MIB, run, until

BUILD = Path(os.environ.get("SPATE_BUILD", Path(__file__).parents[3] / "build")).resolve()
# A sanitized `spate` takes 14 ms to start and end, and most tests need some twenty to set up.
ROUTINE_BUILD = Path(os.environ.get("SPATE_ROUTINE_BUILD", BUILD)).resolve()
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if is_inherited(name)},
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_CONFIG_FILE": os.devnull,
    "ASAN_OPTIONS": "exitcode=99:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
    "G_SLICE": "always-malloc",
    "G_DEBUG": "fatal-criticals",
}


def is_sanitized():
    return b"__asan_init" in (BUILD / "spated").read_bytes()


def memory_allowance():
    """What a daemon may hold beyond --memory: code, stacks and the allocator's slack."""
    return (256 if is_sanitized() else 64) * MIB


def with_wrong_clock(offset):
    libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    if not libraries:
        pytest.skip("needs libfaketime")
    setting = ([f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_CACHE_DURATION=1"]
               if isinstance(offset, Path) else [f"FAKETIME={offset}"])
    return ["env", f"LD_PRELOAD={libraries[0]}", *setting, "NO_FAKE_STAT=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1", "FAKETIME_FORCE_MONOTONIC_FIX=0",
            f"ASAN_OPTIONS={ENVIRONMENT['ASAN_OPTIONS']}:verify_asan_link_order=0"]


def launch(command, environment=(), **redirections):
    """Starts a program that cannot outlive the tests. A variable that is None is left out."""
    variables = {name: str(value) for name, value in {**ENVIRONMENT, **dict(environment)}.items()
                 if value is not None}
    words = ["setpriv", "--pdeathsig=KILL", *command]
    return subprocess.Popen([os.fsencode(word) if isinstance(word, (bytes, Path)) else str(word)
                             for word in words],
                            env=variables, stdin=subprocess.DEVNULL, **redirections)


class Command:
    """A program under way, whose output is kept."""

    def __init__(self, command, environment=()):
        self._shown = ascii(" ".join(map(str, command)))
        self.process = launch(command, environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def is_running(self):
        return self.process.poll() is None

    def finish(self, code=0):
        """Waits for the exit `code`, or with None for any of Spate's. Output must be UTF-8."""
        try:
            stdout, stderr = (text.decode() for text in self.process.communicate(None, DEADLINE))
        finally:
            self.abandon()
        result = subprocess.CompletedProcess(self.process.args, self.process.returncode,
                                             stdout, stderr)
        assert not SANITIZER_REPORT.search(stderr), stderr
        assert result.returncode in (range(4) if code is None else [code]), \
            f"{self._shown} ended with {result.returncode}: {stderr}{stdout}"
        return result

    def abandon(self):
        with self.process:
            self.process.kill()


def spate(*arguments, code=0):
    return Command([BUILD / "spate", *arguments]).finish(code)


def named(entries, name, field="name"):
    (entry,) = (entry for entry in entries if entry[field] == name)
    return entry


class Site:
    """A daemon with a home of its own. `folder` holds its log, and by default its home.

    A `clock` such as "-1h" is how wrong its time of day is. Files still get the kernel's times.
    It may be the Path of a file with such a text, which is read again every second or two.
    The file `credentials` has a profile for each S3 server. `environment` is read at each start.
    """

    def __init__(self, name, folder, port, *, host="127.0.0.1", home=None, uid=None,
                 namespace=None, options=(), clock=None, environment=()):
        self.name = name
        self.host = host
        self.port = port
        self.home = home or folder / "home"
        self.uid = uid
        self.namespace = namespace
        self.options = list(options)
        self.clock = clock
        self.credentials = folder / "credentials"
        self.environment = {**write_credentials(self.credentials), **dict(environment)}
        self.process = None
        self._commands = []
        self._log = folder / "log"
        self._log.touch()
        self._program = BUILD / "spated"
        if uid is not None:
            os.chown(folder, uid, uid)
            # The build may lie in a folder that is closed to that user.
            self._program = Path(shutil.copy(self._program, folder))
            self._program.chmod(0o755)

    def address(self, host=None):
        host = host or self.host
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def command_line(self):
        words = [self._program, "--home", self.home, "--site", self.name,
                 "--listen", self.address(), *self.options]
        if self.clock:
            words = [*with_wrong_clock(self.clock), *words]
        if self.uid is not None:
            words = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups",
                     "--pdeathsig=KILL", *words]
        return self.namespace.command(*words) if self.namespace else words

    def start(self):
        assert self.process is None
        with self._log.open("ab") as log:
            self.process = launch(self.command_line(), self.environment, stdout=log, stderr=log)
        until(self._answers, f"{self.name} to answer")

    def _answers(self):
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            self._assert_alive()
            return control.ask(self, "id")

    def stop(self):
        self._end(signal.SIGTERM, 0)

    def kill(self):
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def halt(self):
        """Freezes it, and returns when every thread has stopped."""
        self.freeze()
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    @contextlib.contextmanager
    def frozen(self):
        self.halt()
        yield
        self.thaw()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        yield
        self.start()

    def back_up_home(self):
        """Returns a function that rolls the stopped site's home back to this moment."""
        backup = self.home.with_name("backup")
        with self.stopped():
            run("cp", "-a", self.home, backup)

        def roll_back():
            shutil.rmtree(self.home)
            backup.rename(self.home)

        return roll_back

    def _end(self, signal_number, expected_code):
        process, self.process = self.process, None
        try:
            # Not afterwards: it would undo the stop that LeakSanitizer waits for at the exit.
            if signal_number != signal.SIGKILL:
                process.send_signal(signal.SIGCONT)
            process.send_signal(signal_number)
            code = process.wait(DEADLINE)
        finally:
            process.kill()
            process.wait()
        assert code == expected_code, f"{self.name} ended with {code}"

    def close(self):
        """Fails the test unless the daemon stops cleanly and no sanitizer ever spoke."""
        for command in self._commands:
            command.abandon()
        if self.process:
            self.stop()
        assert not SANITIZER_REPORT.search(self.log()), f"a sanitizer report from {self.name}"

    def log(self, errors="backslashreplace"):
        return self._log.read_bytes().decode(errors=errors)

    def _assert_alive(self):
        assert not self.process or self.process.poll() is None, \
            f"{self.name} died with {self.process.returncode}"

    def _call(self, method):
        """For what is asked again and again."""
        self._assert_alive()
        return control.call(self, method)

    def spate(self, *arguments, code=0):
        self._assert_alive()
        return spate("--home", self.home, *arguments, code=code)

    def routine(self, *arguments):
        """For a step that sets a test up, and is not its subject."""
        self._assert_alive()
        return Command([ROUTINE_BUILD / "spate", "--home", self.home, *arguments]).finish()

    def spate_in_background(self, *arguments):
        self._commands.append(Command([BUILD / "spate", "--home", self.home, *arguments]))
        return self._commands[-1]

    @contextlib.contextmanager
    def events(self):
        """Runs `spate events`. Gives a function: those so far that have the given fields."""
        path = self._log.with_name("events")

        def matching(**fields):
            whole_lines = path.read_bytes().split(b"\n")[:-1]
            return [event for event in map(json.loads, whole_lines)
                    if fields.items() <= event.items()]

        command = [BUILD / "spate", "--home", self.home, "--json", "events"]
        with path.open("wb") as output, launch(command, stdout=output) as process:
            try:
                yield matching
            finally:
                process.kill()

    def wait(self, *task, code=0):
        """Runs `spate wait`. Running out of time never counts as the failure that was expected."""
        timeout = DEADLINE - 10
        began = time.monotonic()
        words = ["wait", *task, "--timeout", f"{timeout}s"]
        result = self.routine(*words) if code == 0 else self.spate(*words, code=code)
        assert result.returncode == 0 or time.monotonic() - began < timeout, result.stderr
        return result

    def key(self):
        return self._call("id")["key"]

    def trust(self, other, *address):
        self.routine("peer", "add", other.name, other.key(), *address)

    def status(self):
        return self._call("status")

    def peer(self, name):
        return named(self.status()["peers"], name)

    def store(self, name):
        return named(self.status()["stores"], name)

    def target(self, task, target):
        return named(named(self.status()["tasks"], task)["targets"], target, "target")

    def refused(self, kind):
        return self.status()["refused"][kind]

    def until_peer(self, name, state):
        until(lambda: self.peer(name)["state"] == state, f"{self.name} to see {name} {state}")

    def until_store(self, name, state):
        until(lambda: self.store(name)["state"] == state, f"{self.name}:{name} to be {state}")

    def process_figure(self, file, field):
        """A number from /proc/PID/status or /proc/PID/io."""
        text = Path(f"/proc/{self.process.pid}/{file}").read_text()
        return int(re.search(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[1])

    def peak_memory(self):
        return self.process_figure("status", "VmHWM") * KIB

    def cpu_seconds(self):
        process_clock = ~self.process.pid << 3 | 2  # as clock_getcpuclockid() makes it
        return time.clock_gettime(process_clock)


def link(one, other, one_host=None, other_host=None):
    """Makes two sites trust each other, and returns when both see the link up."""
    other.trust(one, one.address(one_host))
    one.trust(other, other.address(other_host))
    one.until_peer(other.name, "up")
    other.until_peer(one.name, "up")
