"""`status`, `wait`, `stat` and `events`, as a person sees them."""

import json
import os
import re
import select

import pytest

from support import trees
from support.control import assert_one_line, connect, request
from support.replication import Replication
from support.system import DEADLINE, MIB, NOBODY, until
from support.terminal import on_a_terminal, read_until
from support.topology import Topology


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


def test_check_names_what_is_amiss(stranded):
    stranded.sender.until_peer("tokyo", "down")
    checked = stranded.sender.spate("status", "--check", "--json", code=1)
    assert json.loads(checked.stdout)["site"] == "berlin"
    assert "data to tokyo:data-copy is unreachable" in checked.stderr
    assert "peer tokyo is down" in checked.stderr
    assert "peer" not in stranded.sender.spate("status", "data", "--check", code=1).stderr


def test_check_bears_a_lag_up_to_a_limit(lab, pair):
    pair.copy("--limit", "1Mbit")
    trees.write(lab.path / "slow", 8 * MIB)
    (lab.path / "slow").rename(pair.source / "slow")
    until(lambda: pair.status()["lag_seconds"] > 1, "a lag")
    pair.sender.spate("status", "--check")
    pair.sender.spate("status", "--max-lag", "1h")
    assert "lags by" in pair.sender.spate("status", "--max-lag", "1s", code=1).stderr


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


def test_status_shows_the_feed_and_a_pause(pair):
    pair.copy()
    pair.sender.spate("store", "set", pair.name, "--feed", "none")
    pair.sender.spate("task", "pause", pair.name)
    pair.until_state("paused")
    reason = until(lambda: pair.source_status()["feed_reason"], "the feed to be closed")
    shown = pair.sender.spate("status").stdout
    assert re.search(rf"^data +source +\w+ +scan .*\n +feed: {re.escape(reason)}$", shown, re.M)
    assert re.search(r" paused .*\n.*`spate task resume data`", shown)
    assert_one_line(pair.wait(code=1), "paused")


def test_status_says_how_to_confirm_held_deletes(pair):
    for number in range(1100):
        (pair.source / str(number)).touch()
    pair.copy("--deletes")
    pair.sender.stop()
    for path in list(pair.source.iterdir()):
        path.unlink()
    pair.sender.start()
    until(lambda: pair.status()["held_deletes"] == 1100, "the deletes to be held")
    command = re.search(r"1,100 deletes held.*`spate (.*)`", pair.sender.spate("status").stdout)[1]
    pair.sender.spate(*command.split())
    pair.sync()


def test_a_rescan_finds_what_no_feed_reports(pair):
    pair.copy()
    pair.sender.spate("store", "set", pair.name, "--feed", "none", "--scan", "1d")
    pair.sync()
    trees.write(pair.source / "file", 10)
    assert pair.sender.spate("store", "rescan", pair.name).stdout == ""
    pair.until_arrived("file")


def test_stat(pair):
    key = os.fsdecode(b"folder/\xff\x1b\\")
    (pair.source / "folder").mkdir()
    trees.write(pair.source / key, 2048)
    pair.copy()

    def facts(path):
        return json.loads(pair.sender.spate("stat", pair.name, path, "--json").stdout)

    assert (facts(key)["key"], facts(key)["size"]) == (r"folder/\xff\x1b\\", 2048)
    assert facts(f".//{key}/") == facts(pair.source / key) == facts(key)
    assert facts(".")["type"] == "directory"
    shown = pair.sender.spate("stat", pair.name, key).stdout
    assert "2.0 KiB" in shown and facts(key)["version"] in shown and "\x1b" not in shown
    assert re.search(r"^data +tokyo:data-copy +in-sync$", shown, re.MULTILINE)
    for path, words in [("unknown", "unknown"), ("../x", "has .."), (pair.replica, "not inside")]:
        assert_one_line(pair.sender.spate("stat", pair.name, path, code=1), words)


def test_a_subscription_on_the_socket(pair):
    with connect(pair.sender) as connection, connection.makefile("rb") as lines:
        connection.sendall(request("events"))
        assert json.loads(next(lines))["result"] == {"subscribed": True}
        pair.receiver.stop()
        down = json.loads(next(lines))
        assert (down["method"], "id" in down) == ("event", False)
        assert (down["params"]["event"], down["params"]["peer"]) == ("link", "tokyo")
        assert down["params"]["reason"]
        pair.receiver.start()
        assert any(json.loads(line)["params"]["reason"] is None for line in lines)


@pytest.mark.parametrize("options, pattern", [
    ([], rb"Z sent +data odd\\x1b to tokyo:data-copy by task data\n"),
    (["--json"], rb'(?m)^{(?=.*"event":"sent").*"key":"odd\\\\x1b".*}\n'),
], ids=["for people", "json"])
def test_events_come_at_once_until_the_daemon_stops(pair, options, pattern):
    pair.copy()
    command = pair.sender.spate_in_background("events", *options)
    output = command.process.stdout.fileno()
    until(lambda: (pair.source / "probe").touch() or select.select([output], [], [], 0)[0],
          "the subscription to begin")
    trees.write(pair.source / "odd\x1b", 10)
    read_until(output, pattern)
    pair.sender.stop()
    assert "the daemon stopped" in command.finish(3).stderr


def test_a_timeout_says_what_is_outstanding(stranded):
    result = stranded.sender.spate("wait", "--timeout", "200MS", code=1)
    assert_one_line(result, "timed out after 0.2s", "tokyo:data-copy is unreachable (",
                    "2.0 KiB pending")


def test_a_cascading_wait_names_the_site_that_lags(lab):
    berlin, _, lima = chain = Topology(lab, "berlin tokyo lima")
    chain.copy()
    lima.site.stop()
    berlin.write("file", 10)
    berlin.site.wait()
    with on_a_terminal(berlin.site, "wait", "--cascade") as (_, screen):
        read_until(screen, rb"lagging: at tokyo, task lima to lima:data")
        result = berlin.site.spate("wait", "--cascade", "--timeout", "200ms", code=1)
        assert_one_line(result, "timed out", "beyond tokyo:data", "to lima:data")


def test_a_timeout_holds_though_the_daemon_hangs(site):
    site.freeze()
    assert_one_line(site.spate("wait", "--timeout", "0.1", code=1), "timed out", "does not answer")


@pytest.fixture
def watched(stranded):
    """A `wait` on a terminal, once it has drawn its bar."""
    with on_a_terminal(stranded.sender, "wait") as (process, screen):
        read_until(screen, rb"unreachable +\[\.+\] +0% +0 B / 2\.0 KiB +0 B/s")
        yield process, screen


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
