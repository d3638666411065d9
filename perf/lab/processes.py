"""Running programs, and giving up on them."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn

Command = Sequence[str | Path]


class LabError(Exception):
    """A measurement could not be taken, or must not be believed."""


def _failure(command: Command, code: int, output: str) -> LabError:
    line = shlex.join(map(str, command))
    tail = "\n".join(output.splitlines()[-20:])
    return LabError(f"`{line[:300]}` ended with status {code}:\n{tail}")


def run(*command: str | Path) -> str:
    """Returns what the command printed."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise _failure(command, done.returncode, done.stdout + done.stderr)
    return done.stdout


class Background:
    """A running program. Leaving its `with` block stops it, and its children."""

    def __init__(self, command: Command, directory: Path | None = None,
                 descriptors: Sequence[int] = ()) -> None:
        self._command = command
        self._log = tempfile.NamedTemporaryFile("a")
        self._process = subprocess.Popen(
            command, cwd=directory, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log,
            pass_fds=descriptors, start_new_session=True)
        self.pid = self._process.pid

    def __enter__(self) -> "Background":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.poll() is None:
            os.killpg(self.pid, signal.SIGTERM)
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
        self._log.close()

    def freeze(self) -> None:
        os.killpg(self.pid, signal.SIGSTOP)

    def kill(self) -> None:
        os.killpg(self.pid, signal.SIGKILL)

    def output(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def require_running(self) -> None:
        if (code := self._process.poll()) is not None:
            raise _failure(self._command, code, self.output())

    def finish(self) -> str:
        """Waits for it to succeed, and returns what it printed."""
        if code := self._process.wait():
            raise _failure(self._command, code, self.output())
        return self.output()

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        limit = time.monotonic() + 20
        while not condition():
            self.require_running()
            if time.monotonic() > limit:
                raise LabError(f"gave up waiting for {what}:\n{self.output()[-2000:]}")
            time.sleep(0.02)


def run_together(commands: Sequence[Command], directory: Path | None = None) -> list[str]:
    with ExitStack() as stack:
        started = [stack.enter_context(Background(command, directory)) for command in commands]
        outputs = [program.finish() for program in started]
    return outputs


@contextmanager
def deadline(seconds: int) -> Iterator[None]:
    """An alarm, because waiting with a timeout polls, which would blur the times."""
    def expire(*_: object) -> NoReturn:
        raise LabError(f"a run took more than {seconds} s; raise --timeout if that is expected")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
