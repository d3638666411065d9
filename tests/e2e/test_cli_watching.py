"""`status` and `wait`, as a person sees them."""

import json
import os
import pty
import re
import select

import pytest

from support import trees
from support.control import assert_one_line
from support.replication import Replication
from support.site import BUILD, launch
from support.system import DEADLINE, NOBODY, until


@pytest.fixture
def stranded(pair):
    """A task with one file pending, whose target has stopped."""
    pair.add_replica()
    pair.receiver.stop()
    trees.write(pair.source / "file", 2048)
    pair.add_source()
    pair.add_task()
    until(lambda: pair.status()["pending_bytes"] == 2048, "the key to be pending")
    pair.until_state("unreachable")
    return pair


def test_a_new_site(site):
    status = site.status()
    assert (status["site"], status["version"], status["nic"]) == ("berlin", "0.1.0", "udp")
    assert "No tasks." in site.spate("status").stdout
    assert json.loads(site.spate("wait", "--json").stdout) == {"done": True}


def test_status_of_one_task(pair):
    pair.copy()
    pair.sender.spate("task", "add", "other", pair.name, "tokyo:nothing")
    shown = pair.sender.spate("status", pair.name).stdout
    assert re.search(r"^tokyo +up ", shown, re.MULTILINE)
    assert re.search(r"^data +data +tokyo:data-copy +in-sync +0 keys", shown, re.MULTILINE)
    assert "other" not in shown


def test_status_names_a_conflict(pair):
    trees.write(pair.source / "both\x1b", 10)
    trees.write(pair.replica / "both\x1b", 20)
    pair.copy(conflicts=1)
    assert re.search(r"1 conflict kept aside.*\n +both\\x1b: .*kept as \.spate/conflicts/",
                     pair.receiver.spate("status").stdout)


@pytest.mark.root
def test_status_names_a_parked_key_and_its_cause(lab):
    site = lab.site("berlin", uid=NOBODY)
    local = Replication(site, site, lab.directory("source", NOBODY), lab.directory("copy", NOBODY))
    for name, mode in (("closed", 0o600), ("open", 0o644)):
        trees.write(local.source / name, 10)
        (local.source / name).chmod(mode)
    local.start()
    assert_one_line(local.wait(code=1), "closed")
    shown = site.spate("status").stdout
    assert f"closed: {local.parked()['closed']}" in shown
    assert re.search(r"dropped.*owner 1", shown)


def test_a_timeout_says_what_is_outstanding(stranded):
    result = stranded.sender.spate("wait", "--timeout", "200MS", code=1)
    assert_one_line(result, "timed out after 0.2s", "tokyo:data-copy is unreachable (",
                    "2.0 KiB pending")


def test_a_timeout_holds_though_the_daemon_hangs(site):
    site.freeze()
    assert_one_line(site.spate("wait", "--timeout", "0.1", code=1), "timed out", "does not answer")


@pytest.fixture
def watched(stranded):
    """A `wait` on a terminal, once it has drawn its bar."""
    screen, terminal = pty.openpty()
    with launch(["env", "TERM=xterm", BUILD / "spate", "--home", stranded.sender.home, "wait"],
                stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            read_until(screen, rb"unreachable +\[\.+\] +0% +0 B / 2\.0 KiB +0 B/s")
            yield process, screen
        finally:
            process.kill()
            os.close(screen)


def read_until(screen, pattern):
    shown = b""
    while not re.search(pattern, shown):
        assert select.select([screen], [], [], DEADLINE)[0] and len(shown) < 30000, shown
        try:
            shown += os.read(screen, 4096)
        except OSError:
            pytest.fail(f"the command ended, having shown {shown[-300:]}")


def test_the_bar_goes_when_the_wait_is_done(stranded, watched):
    process, screen = watched
    stranded.receiver.start()
    read_until(screen, rb"\r\x1b\[K$")
    assert process.wait(DEADLINE) == 0
    stranded.check()


def test_a_wait_ends_when_the_daemon_stops(stranded, watched):
    process, screen = watched
    stranded.sender.stop()
    read_until(screen, rb"\r\x1b\[Kspate: the daemon stopped")
    assert process.wait(DEADLINE) == 3


def test_a_wait_fails_when_its_task_is_removed(stranded, watched):
    process, _ = watched
    stranded.sender.spate("task", "remove", stranded.name)
    assert process.wait(DEADLINE) == 1


def test_an_abandoned_wait_does_no_harm(stranded, watched):
    process, _ = watched
    process.kill()
    stranded.receiver.start()
    stranded.sync()
