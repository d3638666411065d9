"""`--limit`, and what `status` says holds a target back. Precision is tested in tests/sim/."""

import json
import time

import pytest

from support import trees
from support.control import assert_one_line, exchange, request
from support.replication import Replication
from support.system import KIB, MIB, until

MEGABIT = 125_000


def limit_in_force(site, kind):
    (entry,) = site.status()[kind]
    return entry["limit_bits_per_second"]


def until_limited_by(pair, cause):
    until(lambda: pair.status()["limited_by"] == cause, f"status to blame the {cause}")


def assert_no_faster(count, megabits, amount, allowance):
    """Waits until `count()` has risen by `amount`. A slow machine only makes that take longer."""
    began = time.monotonic()
    before = count()
    risen = until(lambda: (more := count() - before) >= amount and more, "some progress")
    assert risen <= (time.monotonic() - began) * megabits * MEGABIT * 1.03 + allowance


@pytest.mark.parametrize("kind, name", [("peer", "tokyo"), ("task", "data")])
def test_a_limit_holds_and_changes_within_one_transfer(pair, kind, name):
    trees.write(pair.source / "large", 24 * MIB)
    if kind == "peer":
        pair.sender.spate("peer", "set", name, "--limit", "2Mbit")
        pair.receiver.restart()
    pair.start(*(["--limit", "2Mbit"] if kind == "task" else []))
    assert_no_faster(pair.sent_bytes, 2, 200 * KIB, 64 * KIB)
    until_limited_by(pair, "limit")
    shown = pair.sender.spate("status").stdout
    assert "limit now: 2 Mbit/s" in shown and "LIMITED BY" in shown

    trees.write(pair.source / "live", 100)
    pair.until_arrived("live")
    assert not (pair.replica / "large").exists()

    pair.sender.spate(kind, "set", name, "--limit", "1MB/s")
    assert limit_in_force(pair.sender, f"{kind}s") == 8_000_000
    assert_no_faster(pair.sent_bytes, 8, MIB, 128 * KIB)
    pair.sender.spate(kind, "set", name, "--limit", "100kbit")
    pair.sender.spate(kind, "set", name, "--no-limit")
    pair.sync()
    assert pair.source_status()["read_bytes"] < 24 * MIB + KIB
    assert pair.until_state("in-sync")["limited_by"] is None


def test_a_limited_task_does_not_hold_up_another(lab, pair):
    other = Replication(pair.sender, pair.receiver, lab.directory("a"), lab.directory("b"), "other")
    for each in pair, other:
        trees.write(each.source / "large", 16 * MIB)
    pair.start("--limit", "100kbit")
    until_limited_by(pair, "limit")
    other.copy()
    assert pair.source_status()["read_bytes"] < 4 * MIB


def test_a_limit_holds_within_one_site(lab, site):
    local = Replication(site, site, lab.directory("source"), lab.directory("replica"))
    trees.write(local.source / "large", 16 * MIB)
    began = time.monotonic()
    local.start("--limit", "8Mbit")
    until_limited_by(local, "limit")
    site.spate("task", "set", "data", "--limit", "100Mbit")
    local.wait()
    assert time.monotonic() - began > 15 * MIB / (100 * MEGABIT)
    local.check()


def test_a_schedule_follows_the_daemons_clock(lab):
    """The daemon starts five seconds before a new minute, and could not finish in the old one."""
    change = (int(time.time()) // 60 + 2) * 60
    sender = lab.site("berlin", clock=f"+{change - 5 - int(time.time())}")
    span = "-".join(time.strftime("%H:%M", time.localtime(change + delay)) for delay in (0, 7500))
    pair = lab.pair(sender)
    trees.write(pair.source / "large", 8 * MIB)
    pair.start("--limit", "100kbit", "--limit", f"{span}=1Gbit")
    pair.sync()
    assert limit_in_force(sender, "tasks") == 1_000_000_000


def test_limits_are_listed_kept_and_checked(lab, site):
    rules = "Mon-Fri 08:00-18:00=200Mbit, 1Gbit"
    site.spate("peer", "add", "tokyo", lab.site("tokyo").key(),
               "--limit", "Mon-Fri 08:00-18:00=200Mbit", "--limit", "1Gbit")
    site.spate("store", "add", "src", lab.directory("src"))
    site.spate("task", "add", "dr", "src", "tokyo:copy", "--limit", rules)
    site.restart()
    for kind, name in ("peer", "tokyo"), ("task", "dr"):
        assert f"limit: {rules}" in site.spate(kind, "list").stdout
        assert limit_in_force(site, f"{kind}s") in (200_000_000, 1_000_000_000)
        for options, cause in [(["--limit", "200M"], "is not a rate"),
                               (["--limit", "1Mbit", "--limit", "2Mbit"], "only one rate"),
                               (["--limit", "1Mbit", "--no-limit"], "contradict")]:
            assert_one_line(site.spate(kind, "set", name, *options, code=2), cause)
        (answer,) = exchange(site, request(f"{kind}.set", name=name, limit="Mo=1Mbit"))
        assert "is not a day" in answer["error"]["message"]
        changed = site.spate("--json", kind, "set", name, "--no-limit")
        assert json.loads(changed.stdout)["limit"] is None
        assert limit_in_force(site, f"{kind}s") is None


@pytest.mark.root
def test_status_blames_a_slow_link(lab):
    pair = lab.cabled_pair()
    trees.write(pair.source / "large", 32 * MIB)
    with pair.near.throttled("2mbit"):
        pair.start()
        until_limited_by(pair, "link")


@pytest.mark.root
@pytest.mark.parametrize("side", ["source", "target"])
def test_status_blames_a_disk_that_hangs(lab, side):
    view = lab.fuse("view", lab.directory("backing"))
    pair = lab.pair(**{"source" if side == "source" else "replica": view.path})
    trees.write(pair.source / "large", 32 * MIB)
    pair.start("--limit", "2Mbit")
    until_limited_by(pair, "limit")
    with view.hanging():
        pair.sender.spate("task", "set", "data", "--no-limit")
        until_limited_by(pair, side)
    pair.sync(ignore=["mtime"])
