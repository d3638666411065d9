"""`spate top` in tmux, on real daemons; and the fields of `status` that it draws on."""

import os
import re
import signal

import pytest

from support import control, trees
from support.control import assert_one_line
from support.system import KIB, MIB, repeating, until
from support.tmux import Top
from support.volumes import mirrored

COLOUR = re.compile(r"\x1b\[(?:\d+;)*[34][0-8][;m]")
HOSTILE = "東京e\u0301\x1b[2J\u202e%n"


def add_tasks(site, lab, count):
    """From one source to a peer that never answers. One connection is quicker than the CLI."""
    site.trust(lab.site("tokyo"))
    site.spate("store", "add", "data", lab.directory("source"))
    requests = (control.request("task.add", name=f"task{number:03}", source="data",
                                targets=[f"tokyo:copy{number}"]) for number in range(count))
    assert all("result" in answer for answer in control.exchange(site, b"".join(requests)))


def test_a_target_at_work_and_then_in_trouble(lab, pair):
    trees.write(pair.source / "large", 40 * MIB)
    pair.start("--limit", "256KiB/s")
    top = Top(lab, pair.sender)

    top.until(
        r"^▶data +tokyo:data-copy +[▁-█]*[▂-█] +\d+ KiB/s +\d\d MiB .*\ds +\dm \d+s +--limit$",
        r"^ tokyo +up +[\d.]+ ms +[\d.]+% +[▁-█]+ +\d+ KiB/s", r"^ 0 +[▁-█]+ +\d+%$",
        r"1 syncing +\d+ KiB/s, \d\d MiB to go", r"^ data +source +ready +1 +40 MiB")
    assert COLOUR.search(top.screen(styled=True))

    pair.receiver.stop()
    top.until(r"^▶data .* \d\d MiB .* - +unreachable$", "^ tokyo +down")
    pair.pause()
    fresh = Top(lab, pair.sender, pair.name)
    fresh.until(r"^▶data .* paused$", r"^ \d\d:\d\d:\d\d +peer tokyo is down: ")
    fresh.quit()
    top.quit()


def test_a_hundred_tasks_scroll_on_a_screen_of_any_size(lab, site):
    add_tasks(site, lab, 100)
    top = Top(lab, site, environment=["COLUMNS=80", "LINES=24"])
    screen = top.until("^▶task000", "target 1 of 100")
    assert "task099" not in screen
    assert all(heading in screen for heading in ("LINK", "STORE", "CORE", "RECENT ERROR"))

    top.press("End", "Up")
    top.until("^▶task098", "^ task099", "target 99 of 100", "task098: data to tokyo:copy98; .")
    top.press("Home", "Enter")
    assert "STORE" not in top.until("^▶task000", "^ task015", "all lists")
    top.press("NPage")
    top.until("^▶task016")
    top.press("Enter", "Tab")
    top.until("^▶tokyo +down", "link 1 of 1")
    top.press("BTab")

    for width, height in (1, 1), (2, 40), (200, 1), (3, 3), (9, 5), (17, 16):
        top.resize(width, height)
        top.press("Down", "Up", "Tab", "Enter", "Enter", "BTab")
    top.resize(40, 8)
    top.until(r"^▶task016 +tokyo:\S+ .*unreachable")
    top.resize(132, 130)
    top.until("^ task000 ", "^ task099 ", r"^ {100}.*target 17 of 100|zoom {60,}target 17 of 100")
    top.resize(80, 24)
    top.press("q")
    top.until("^ended with 0")


@pytest.mark.parametrize("locale, shown", [
    ("C.UTF-8", "東京e\u0301\\x1b[2J\\xe2\\x80\\xae%n"),
    ("C", "\\xe6\\x9d\\xb1\\xe4\\xba\\xace\\xcc\\x81\\x1b[2J\\xe2\\x80\\xae%n")],
    ids=["utf-8", "ascii"])
def test_names_stay_text_and_no_color_is_honoured(lab, site, locale, shown):
    site.spate("store", "add", "odd", lab.directory(HOSTILE))
    site.spate("store", "add", "wide", lab.directory("東" * 80))
    top = Top(lab, site, size=(141, 24), environment=[f"LC_ALL={locale}", "NO_COLOR=1"])
    screen = top.until(re.escape(shown) + "$", r"^ wide .*[…~]$", "^ CORE", "No tasks",
                       "None since the daemon started")
    assert screen.isascii() == (locale == "C")
    assert not COLOUR.search(top.screen(styled=True))
    top.quit()


def test_the_terminal_is_given_back(lab, site):
    interrupted, terminated = Top(lab, site), Top(lab, site)
    interrupted.until("No tasks")
    interrupted.press("C-c")
    interrupted.until_ended()
    terminated.until("No tasks")
    os.kill(terminated.pid(), signal.SIGTERM)
    terminated.until_ended()


@pytest.mark.once
def test_it_outlasts_a_daemon_that_freezes_and_restarts(lab, site):
    add_tasks(site, lab, 2)
    top, leaving = Top(lab, site), Top(lab, site)
    top.until("target 1 of 2")
    leaving.until("target 1 of 2")
    site.halt()
    top.until("s old: the daemon does not answer")
    top.press("Down")
    top.until("^▶task001")
    leaving.quit()

    site.kill()
    top.until("s old: (no daemon is running|the daemon stopped)")
    site.start()
    assert "old:" not in top.until("2 unreachable", "^▶task001")
    top.quit()


@pytest.mark.once  # ncurses leaks when it does not know the terminal
def test_it_says_one_thing_when_it_cannot_run(lab, site):
    assert_one_line(site.spate("top", code=2), "terminal", "spate status")
    assert_one_line(site.spate("top", "--json", code=2), "status --json")
    for top, word, code in ((Top(lab, site, "absent"), "absent", 1),
                            (Top(lab, site, environment=["TERM=dumb"]), "TERM", 1),
                            (Top(lab, site, environment=["TERM=unheard-of"]), "TERM", 1),
                            (Top(lab, lab.site("idle", start=False)), "no daemon", 3)):
        top.until_ended(code)
        assert word in top.errors() and top.errors().count("\n") == 1


def test_a_volume_has_a_rate_while_it_is_written(lab):
    task = mirrored(lab)
    top = Top(lab, task.site)
    top.until(r"^▶tokyo +tokyo:disk .* in-sync$", r"^ disk +primary +ready +- +8\.0 MiB",
              "sync replica, consistent")
    before = task.status()["done_bytes"]
    task.primary.write(0, MIB)
    assert MIB <= task.status()["done_bytes"] - before < MIB + 64 * KIB
    with task.primary.client() as client, repeating(lambda: client.write(0, 64 * KIB), pause=0.1):
        top.until(r"^▶tokyo .*█.* \d.* [KM]iB/s ")
    top.quit()


def test_a_cluster_shows_every_member(lab, cluster):
    first = cluster.add()
    second = cluster.add()
    source = cluster.bucket()
    source.put("object", 100)
    cluster.copy(source, cluster.bucket())
    first.wait()
    top = Top(lab, first, size=(100, 30))
    top.until(r"^▶dr +r0 .* in-sync$", r"^ source +source +ready +1 +100 B +- +s3://",
              *(rf"^ \S+:{member.port} +working " for member in (first, second)),
              *(rf"^ \S+:{member.port} 0 .*%$" for member in (first, second)))
    top.quit()


def test_the_daemon_keeps_its_last_errors_short_and_counts_repeats(lab, pair):
    def messages():
        return [error["message"] for error in pair.receiver.status()["recent_errors"]]

    assert messages() == []
    folder = "/".join(["é" * 100] * 5)
    for root in pair.source, pair.replica:
        for number in range(12):
            trees.write(root / folder / f"clash{number}", 100)
    pair.start()
    pair.wait()
    assert len(set(messages())) == 10
    for message in messages():
        assert re.fullmatch(r"store data-copy: kept aside .*é \.\.\. é.*/clash\d+: .+", message)
        assert len(message.encode()) <= 600

    for count in 1, 2:
        with pair.sender.stopped():
            until(lambda: any(error["count"] >= count
                              and "berlin is down: connection refused" in error["message"]
                              for error in pair.receiver.status()["recent_errors"]), "the error")
        pair.receiver.until_peer("berlin", "up")


def test_a_core_is_busy_only_while_it_has_packets(pair):
    trees.write(pair.source / "large", 32 * MIB)
    before = pair.sender.status()
    pair.copy()
    after = pair.sender.status()
    (core,) = after["cores"]
    assert before["cores"][0]["busy_seconds"] < core["busy_seconds"] < after["uptime_seconds"]
    assert before["cpu_seconds"] < after["cpu_seconds"] <= pair.sender.cpu_seconds()
    until(lambda: not pair.sender.status()["cores"][0]["saturated"], "the core to be idle")
