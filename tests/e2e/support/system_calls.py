"""Fails or holds a daemon's system calls on files, which seccomp hands to a thread of the test.

strace counts calls for each thread, so it cannot fail just one; and it would stop LeakSanitizer.
"""

import contextlib
import errno
import fcntl
import itertools
import os
import select
import socket
import struct
import sys
import threading
from pathlib import Path

from support import hand_over_calls
from support.system import DEADLINE, until

# The arguments that name files: a descriptor and a path from it, of which either may be None.
OPERANDS = {
    **dict.fromkeys(["statx", "newfstatat", "openat", "openat2", "mkdirat", "unlinkat",
                     "readlinkat", "utimensat", "fchownat"], [(0, 1)]),
    **dict.fromkeys(["linkat", "renameat", "renameat2"], [(0, 1), (2, 3)]),
    **dict.fromkeys(["getdents64", "pread64", "pwrite64", "pwritev", "copy_file_range", "ftruncate",
                     "fsync", "fdatasync", "syncfs", "fchmod", "flistxattr", "fgetxattr",
                     "fsetxattr"], [(0, None)]),
    **dict.fromkeys(["mkdir", "chmod", "listxattr", "getxattr", "setxattr"], [(None, 0)]),
    "symlinkat": [(1, 2)],
}
NAMES = {hand_over_calls.number_of(name): name for name in OPERANDS}
LOOKS = {"statx", "newfstatat"}
OPENS = {"openat", "openat2"}
SYNCS = {"fsync", "fdatasync", "syncfs"}

# From linux/seccomp.h.
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
NOTICE = struct.Struct("QIIiIQ6Q")
ANSWER = struct.Struct("QqiI")


def read_path(thread, address):
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), 4096, address).partition(b"\0")[0])


def path_of(thread, arguments, descriptor, path):
    path = read_path(thread, arguments[path]) if path is not None and arguments[path] else ""
    if path.startswith("/proc/self/fd/"):
        return Path(os.readlink(path.replace("self", str(thread))))
    if descriptor is None or path.startswith("/"):
        return Path(path)
    return Path(os.readlink(f"/proc/{thread}/fd/{arguments[descriptor] & 0xFFFFFFFF}"), path)


class Rule:
    """`where` is a path, or a test of one. `hits` has the name and path of each call it took."""

    def __init__(self, names, where, error, nth):
        self.names = names
        self.error = error
        self.hits = []
        self.held = []
        self._covers = where if callable(where) else where.__eq__
        self._nth = nth
        self._numbers = itertools.count()

    def takes(self, name, paths):
        path = next(filter(self._covers, paths), None)
        if path is None or self._nth not in (None, next(self._numbers)):
            return False
        self.hits.append((name, path))
        return True


class SystemCalls:
    """Those of `site`, from its next start on."""

    def __init__(self, lab, site):
        self._rules = []
        self._lock = threading.Lock()
        self._listeners = []
        self._door = socket.socket(socket.AF_UNIX)
        self._door.bind("")
        self._door.listen()
        command_line = site.command_line
        site.command_line = lambda: [sys.executable, "-IS", hand_over_calls.__file__,
                                     self._door.getsockname().hex(), " ".join(OPERANDS),
                                     *command_line()]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        lab.at_end(self._close)

    @contextlib.contextmanager
    def failing(self, names, where, error=errno.EIO, nth=None):
        """Fails all such calls, or only the `nth` from 0. Gives the hits."""
        with self._applying(Rule(names, where, error, nth)) as rule:
            yield rule.hits

    @contextlib.contextmanager
    def holding(self, names, where):
        """Such calls wait until the end. Gives a function that returns once one does."""
        with self._applying(Rule(names, where, None, None)) as rule:
            yield lambda: until(lambda: rule.hits, "a call to hold")

    @contextlib.contextmanager
    def _applying(self, rule):
        with self._lock:
            self._rules.append(rule)
        try:
            yield rule
        finally:
            with self._lock:
                self._rules.remove(rule)
            for listener, call in rule.held:
                self._answer(listener, call)

    def _serve(self):
        while True:
            try:
                visitor, _ = self._door.accept()
            except OSError:
                return
            with visitor:
                _, (listener,), _, _ = socket.recv_fds(visitor, 1, 1)
            self._listeners.append(listener)
            poll = select.poll()
            poll.register(listener, select.POLLIN)
            while not poll.poll()[0][1] & select.POLLHUP:
                try:
                    notice = fcntl.ioctl(listener, RECEIVE, bytes(NOTICE.size))
                except FileNotFoundError:  # a signal has withdrawn the call
                    continue
                self._judge(listener, notice)

    def _judge(self, listener, notice):
        call, thread, _, number, _, _, *arguments = NOTICE.unpack(notice)
        name = NAMES[number]
        with self._lock:
            rules = [rule for rule in self._rules if name in rule.names]
            try:
                paths = rules and [path_of(thread, arguments, *each) for each in OPERANDS[name]]
            except OSError:
                paths = []
            rule = next((rule for rule in rules if rule.takes(name, paths)), None)
            if rule and not rule.error:
                rule.held.append((listener, call))
            else:
                self._answer(listener, call, rule.error if rule else 0)

    @staticmethod
    def _answer(listener, call, error=0):
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(listener, SEND, ANSWER.pack(call, 0, -error, 0 if error else CONTINUE))

    def _close(self):
        with self._door:
            self._door.shutdown(socket.SHUT_RDWR)
            self._thread.join(DEADLINE)
        for listener in self._listeners:
            os.close(listener)


def intercepted(lab, name, *, start=True, **options):
    """A site whose `calls` are its SystemCalls. Takes the options of Site."""
    site = lab.site(name, start=False, **options)
    site.calls = SystemCalls(lab, site)
    if start:
        site.start()
    return site
