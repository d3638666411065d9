"""Starting and stopping spated, its home, and its control socket."""

import contextlib
import json
import os
import signal
import socket
import stat

import pytest

from support.control import assert_one_line, connect, exchange, request
from support.site import BUILD, Command
from support.system import DEADLINE, MIB, until


def assert_cannot_start(site, *words):
    assert_one_line(Command(site.command_line()).finish(1), *words)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_help_and_version():
    shown = Command([BUILD / "spated", "--help"]).finish().stdout
    assert all(f"--{name} " in shown for name in ("home", "site", "listen", "nic", "memory"))
    assert Command([BUILD / "spated", "--version"]).finish().stdout == "spated 0.1.0\n"


@pytest.mark.parametrize("options, words", [
    ("--turbo 1", "unknown option --turbo"),
    ("status", "unexpected argument"),
    ("--site a:b", "cannot name a site"),
    ("--listen 127.0.0.1:0", "from 1 to 65535"),
    ("--listen 7440", "not an address"),
    ("--memory lots", "not a size"),
    ("--memory 256", "from 32M"),
])
def test_wrong_usage_makes_no_home(lab, options, words):
    site = lab.site("berlin", start=False, options=options.split())
    assert_one_line(Command(site.command_line()).finish(2), words)
    assert not site.home.exists()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(site, signal_number):
    with connect(site):
        site.process.send_signal(signal_number)
        assert site.process.wait(DEADLINE) == 0
    assert not (site.home / "control.sock").exists()


def test_it_starts_again_after_a_kill(site):
    key = site.key()
    site.kill()
    assert (site.home / "control.sock").exists()
    assert_one_line(site.spate("id", code=3), "no daemon")
    site.start()
    assert site.key() == key


def test_the_home_is_private(lab):
    site = lab.site("berlin", home=lab.directory("made before"))
    assert mode_of(site.home) == 0o700
    assert {path.name: mode_of(path) for path in site.home.iterdir()} == {
        "site.key": 0o600, "config.json": 0o600, "control.sock": 0o600, "nbd.sock": 0o660,
        "catalog": 0o700}


def test_a_shared_directory_is_not_taken_as_a_home(lab):
    assert_cannot_start(lab.site("berlin", home=lab.path, start=False), "must be private")
    assert mode_of(lab.path) == 0o755


def test_a_home_with_a_long_path(lab):
    site = lab.site("berlin", home=lab.path / ("long" * 50) / ("path" * 50))
    assert (site.home / "control.sock").is_socket()
    assert site.status()["site"] == "berlin"


def test_a_second_daemon_on_a_home(lab, site):
    (lab.path / "alias").symlink_to(site.home)
    assert_cannot_start(lab.site("berlin", home=lab.path / "alias", start=False), "already running")
    assert site.status()["site"] == "berlin"


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_port_in_use_and_a_failed_start_remembers_no_name(lab, kind):
    site = lab.site("typo", start=False)
    with socket.socket(socket.AF_INET, kind) as taken:
        taken.bind((site.host, site.port))
        assert_cannot_start(site, site.port, "in use")
    site.name = "berlin"
    site.start()


def test_an_unknown_nic(lab):
    assert_cannot_start(lab.site("berlin", start=False, options=["--nic", "tin-can"]), "tin-can")


def test_the_name_is_remembered(site):
    site.stop()
    site.name = "tokyo"
    assert_cannot_start(site, "belongs to site berlin")

    words = site.command_line()
    site.command_line = lambda: [word for word in words if word not in ("--site", "tokyo")]
    site.start()
    assert site.status()["site"] == "berlin"


def test_a_home_that_was_moved_into_a_store(lab, site):
    site.spate("store", "add", "src", lab.directory("src"))
    site.stop()
    site.home = site.home.rename(lab.path / "src" / "home")
    assert_cannot_start(site, "inside store src")


@pytest.mark.parametrize("damage, words", [
    (lambda text: json.dumps({**json.loads(text), "version": 3}), "newer spated"),
    (lambda text: text[:-9], "damaged"),
    (lambda text: text.replace("berlin", "b e"), "damaged"),
])
def test_a_configuration_that_cannot_be_read_is_left_alone(site, damage, words):
    site.stop()
    file = site.home / "config.json"
    text = damage(file.read_text())
    file.write_text(text)
    assert_cannot_start(site, file, words)
    assert file.read_text() == text


def test_each_malformed_request_gets_one_error(site):
    cases = [
        (b"\xff\x00 nonsense\n", -32700),
        (b"[" * 100000 + b"\n", -32700),
        (b"x" * 9 * MIB + b"\n", -32600),
        (request("task.rename"), -32601),
        (request("task.pause"), -32602),
        (request("task.resume", name="a", confirm_deletes="yes"), -32602),
        (request("events", store="a"), -32602),
        (request("stat", store="a"), -32602),
        (request("restore", store="a", at="yesterday", to="/a"), -32602),
        (request("store.add", name="a", location="/a", feed="poll"), -32602),
        (request("task.add", name="a", source="b", targets=["c"], only=1), -32602),
        (request("id", rotate="yes"), -32602),
        (request("status", task=7), -32602),
        (request("peer.remove"), -32602),
        (request("peer.set", key="k"), -32602),
        (request("store.add", name="a"), -32602),
        (request("store.add", name="a", location="/a\\x00b"), -32602),
        (request("store.add", name="a", location="/a", identity="forged"), -32602),
        (request("store.add", name="a", location="relative"), -32000),
        (request("task.add", name="a", source="b", targets="c"), -32602),
        (request("task.add", name="a", source="b", targets=["c"], workers=-1), -32602),
    ]
    *answers, last = exchange(site, b"".join(text for text, _ in cases) + request("store.list"))
    assert [answer["error"]["code"] for answer in answers] == [code for _, code in cases]
    assert last == {"jsonrpc": "2.0", "id": 1, "result": []}


def test_a_replica_cannot_be_made_a_source_or_be_moved(lab, site):
    site.spate("store", "add", "a", lab.path / "a", "--accept", "tokyo")
    emptied, moved = exchange(site, request("store.set", name="a", accept=[])
                              + request("store.set", name="a", location=str(lab.path / "b")))
    assert "must accept some site" in emptied["error"]["message"]
    assert moved["error"]["code"] == -32602


def test_a_client_that_does_not_read_is_held_back(site):
    with connect(site) as connection:
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):
            connection.sendall(request("status") * 100000)
        assert site.status()["site"] == "berlin"


def test_clients_that_go_away_leave_nothing_open(lab, site):
    def descriptors():
        return len(os.listdir(f"/proc/{site.process.pid}/fd"))

    site.spate("peer", "add", "tokyo", lab.site("tokyo").key())
    site.spate("store", "add", "src", lab.directory("src"))
    (lab.path / "src" / "file").touch()
    site.spate("task", "add", "dr", "src", "tokyo:copy")
    before = descriptors()
    with contextlib.ExitStack() as clients:
        for _ in range(100):
            clients.enter_context(connect(site)).sendall(request("wait"))
        until(lambda: descriptors() > before + 80, "the clients to be taken")
    until(lambda: descriptors() < before + 20, "the clients to be dropped")
