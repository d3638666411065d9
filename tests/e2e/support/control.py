"""The control socket and the form of errors."""

import contextlib
import json
import os
import socket

from support.system import DEADLINE


def assert_one_line(result, *words):
    """The program said nothing but one line on standard error, with all the words in it."""
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1 and result.stderr.endswith("\n"), result.stderr
    for word in words:
        assert str(word) in result.stderr


def request(method, **parameters):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    return json.dumps(message).encode() + b"\n"


@contextlib.contextmanager
def connect(site):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(DEADLINE)
        # The home's path may be too long for a socket's address.
        home = os.open(site.home, os.O_PATH)
        try:
            connection.connect(f"/proc/self/fd/{home}/control.sock")
        finally:
            os.close(home)
        yield connection


def exchange(site, text):
    """Sends the bytes on a new connection, and returns every answer."""
    with connect(site) as connection, connection.makefile("rb") as answers:
        connection.sendall(text)
        connection.shutdown(socket.SHUT_WR)
        return [json.loads(line) for line in answers]


def ask(site, method):
    """The whole answer, which may be an error."""
    with connect(site) as connection, connection.makefile("rb") as answers:
        connection.sendall(request(method))
        return json.loads(answers.readline())


def call(site, method):
    answer = ask(site, method)
    assert "result" in answer, answer
    return answer["result"]
