"""Commands, deadlines, threads, users and ports."""

import contextlib
import os
import socket
import subprocess
import threading
import time

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
NOBODY = 65534

# Only a failing test ever waits this long.
DEADLINE = int(os.environ.get("SPATE_TEST_DEADLINE", 90))

# Below the kernel's range for outgoing connections. A site uses one port for each core.
PORT_BLOCKS = range(20000, 32000, 8)


def run(*command, stdin=None):
    """Runs a system tool that must succeed, and returns its output."""
    result = subprocess.run([str(word) for word in command], input=stdin, capture_output=True,
                            text=True, timeout=DEADLINE)
    assert result.returncode == 0, f"{result.args} failed: {result.stderr}"
    return result.stdout


def until(condition, what, deadline=DEADLINE, longest_pause=0.25):
    """Polls until `condition()` is true, and returns its value."""
    end = time.monotonic() + deadline
    pause = 0.01
    while not (value := condition()):
        assert time.monotonic() < end, f"waited {deadline} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.3, longest_pause)
    return value


@contextlib.contextmanager
def repeating(*actions, pause=0.002):
    """Runs each action again and again on a thread of its own. Their failures are the test's."""
    done = threading.Event()
    failures = []

    def repeat(action):
        try:
            while not done.wait(pause):
                action()
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]


def unprivileged_uid():
    """For a Site. None where the tests have no root themselves."""
    return NOBODY if os.geteuid() == 0 else None


@contextlib.contextmanager
def acting_as(uid, gid=None):
    """What is made meanwhile belongs to that user. None changes nothing."""
    if uid is None:
        yield
        return
    os.setegid(uid if gid is None else gid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def is_free(port):
    try:
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(socket.AF_INET, kind) as probe:
                probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def claim_port(cleanup):
    """Returns the first of a block of ports that no other test gets until `cleanup` has run.

    The claim is an abstract socket's name, which the kernel frees however the process ends.
    """
    start = os.getpid() * 37 % len(PORT_BLOCKS)
    for first in [*PORT_BLOCKS[start:], *PORT_BLOCKS[:start]]:
        with contextlib.ExitStack() as attempt:
            claim = attempt.enter_context(socket.socket(socket.AF_UNIX))
            try:
                claim.bind(f"\0spate-test-port-{first}")
            except OSError:
                continue
            # Only now: a probe holds the port for a moment, and its owner may be just starting.
            if all(map(is_free, range(first, first + PORT_BLOCKS.step))):
                cleanup.push(attempt.pop_all())
                return first
    raise AssertionError("no free port")
