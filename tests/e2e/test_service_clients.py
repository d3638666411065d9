"""Clients and readers of the log that are slow or dead, and the form of the log."""

import contextlib
import fcntl
import os
import re
import select
import signal
import socket
import struct

import pytest

from support import control, trees
from support.control import connect, request
from support.site import launch
from support.system import DEADLINE, KIB, MIB, until

CONNECTIONS_MAX = 256
STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ "


def answers(site):
    with contextlib.suppress(ConnectionError, FileNotFoundError):
        return "result" in control.ask(site, "status")


def is_closed(connection):
    poll = select.poll()
    poll.register(connection, select.POLLHUP)
    return bool(poll.poll(0))


def test_idle_clients_that_hold_every_connection_make_way(site):
    with contextlib.ExitStack() as stack:
        follower, *idle = [stack.enter_context(connect(site)) for _ in range(CONNECTIONS_MAX)]
        follower.sendall(request("events"))
        assert b"subscribed" in follower.recv(KIB)
        for connection in idle[::2]:
            connection.sendall(b'{"jsonrpc": "2.0", "met')
        until(lambda: answers(site), "a place to be made")
        assert any(map(is_closed, idle)) and not is_closed(follower)


def test_huge_halves_of_lines_hold_bounded_memory(site):
    with contextlib.ExitStack() as stack:
        halves = [stack.enter_context(connect(site)) for _ in range(8)]
        for connection in halves:
            connection.sendall(b" " * 7 * MIB)
        until(lambda: list(map(is_closed, halves)) == [True] * 4 + [False] * 4, "the oldest to go")
        halves[-1].sendall(request("id"))
        assert b"berlin" in halves[-1].recv(KIB)


def test_stopped_commands_hold_up_neither_replication_nor_the_stop(pair):
    pair.copy()
    pair.pause()
    # Long names, so that few events fill a socket.
    trees.write_many(pair.source.joinpath(*["x" * 250] * 12), 150, 10)
    follower = pair.sender.spate_in_background("events").process
    until(lambda: holds_socket(follower.pid), "the command to connect")
    follower.send_signal(signal.SIGSTOP)
    with connect(pair.sender) as deaf, connect(pair.sender) as waiting:
        deaf.sendall(request("events"))
        pair.resume()
        waiting.sendall(request("wait"))
        pair.sync()
        pair.sender.stop()
    follower.kill()


def holds_socket(pid):
    with contextlib.suppress(FileNotFoundError):
        return any(os.readlink(entry).startswith("socket:")
                   for entry in os.scandir(f"/proc/{pid}/fd"))


def provoke_warning(site, name):
    """Asks for a volume that there is not."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(DEADLINE)
        client.connect(str(site.home / "nbd.sock"))
        client.sendall(struct.pack(">I8sII", 3, b"IHAVEOPT", 1, len(name)) + name)
        while client.recv(KIB):
            pass


@contextlib.contextmanager
def logging_to_pipe(lab, is_journal):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4 * KIB)
    status = os.fstat(writing)
    site = lab.site("berlin", start=False)
    stream = f"{status.st_dev}:{status.st_ino + (not is_journal)}"
    # libmongoc warns if another program has left shared memory under this process's number.
    environment = {"JOURNAL_STREAM": stream, "MONGOC_DISABLE_SHM": 1}
    site.process = launch(site.command_line(), environment, stderr=writing)
    os.close(writing)
    with open(reading) as log:
        until(lambda: answers(site), "the daemon to answer")
        yield site, log


@pytest.mark.parametrize("is_journal, info, warning", [
    (True, "<6>", "<4>"), (False, STAMP, STAMP + "warning: ")])
def test_the_journal_gets_priorities_and_others_the_time(lab, is_journal, info, warning):
    with logging_to_pipe(lab, is_journal) as (site, log):
        provoke_warning(site, b"a\n<0>b")
        site.stop()
        assert re.fullmatch(rf"{info}site berlin is ready.*\n{warning}an NBD .*a\\n<0>b.*\n"
                            rf"{info}stopping\n", log.read())


def test_a_flood_of_one_warning_is_counted(site):
    for number in range(250):
        provoke_warning(site, b"disk-%d" % number)
    site.stop()
    *first, summary = [line for line in site.log().splitlines() if "NBD" in line]
    assert len(first) == 100
    assert "left out 150 more like this one" in summary and "disk-249" in summary


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_log_that_nobody_reads_holds_up_nothing(lab, comes_back):
    with logging_to_pipe(lab, is_journal=True) as (site, log):
        site.spate("store", "add", "copy", lab.path / "copy", "--accept", "tokyo")
        # Each failure is logged with its path.
        refused = request("restore", store="copy", at=0, to="/" + "x" * 4000)
        for _ in range(40):
            assert len(control.exchange(site, refused * 10)) == 10
        if comes_back:
            assert any(re.match(r"<4>lost \d+ lines", line) for line in log)
        site.stop()
