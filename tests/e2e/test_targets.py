"""Many targets, targets on the same site, and many tasks."""

import pytest

from support import trees
from support.replication import Replication
from support.site import link, memory_allowance
from support.system import MIB, until

TARGETS = ["tokyo", "lima", "oslo"]


def fan_out(lab, sender, receivers, feed=None):
    """Starts one task on an empty source, and returns a view of it for each receiver."""
    source = lab.directory("source")
    ways = [Replication(sender, receiver, source, lab.directory(f"replica-{receiver.name}"))
            for receiver in receivers]
    ways[0].feed = feed
    ways[0].add_source()
    for way in ways:
        way.add_replica()
    sender.spate("task", "add", "data", "data", *(way.target for way in ways))
    sender.wait()
    return ways


def test_three_targets_cost_about_one_read(lab, site):
    receivers = [lab.site(name) for name in TARGETS]
    for receiver in receivers:
        link(site, receiver)
    ways = fan_out(lab, site, receivers, feed="none")
    size = 32 * MIB

    def reads():
        return [ways[0].source_status()["read_bytes"], site.process_figure("io", "rchar")]

    def reads_for_each_byte():
        for number in range(4):
            trees.write(ways[0].source / f"file{number}", size // 4)
        before = reads()
        site.wait()
        counted, by_the_kernel = (end - start for start, end in zip(before, reads()))
        for way in ways:
            way.check()
        assert counted >= size
        return max(counted, by_the_kernel) / size

    # A target that a busy machine holds back rightly reads for itself, so any round will do.
    assert any(reads_for_each_byte() < 1.5 for _ in range(5))


@pytest.mark.root
def test_a_dead_and_a_slow_target_leave_the_third_alone(lab):
    hub = lab.namespace()
    sender = lab.site("berlin", namespace=hub, host="0.0.0.0", options=["--memory", "64M"])
    cables = [lab.cable(hub) for _ in TARGETS]
    receivers = [lab.site_at(name, far) for name, (_, far) in zip(TARGETS, cables)]
    for receiver, (near, _) in zip(receivers, cables):
        link(sender, receiver, one_host=near.host)
    dead, slow, healthy = fan_out(lab, sender, receivers, feed="none")

    # More than the sender's memory, and a quarter of an hour's worth for the slow one.
    for number in range(4):
        trees.write(healthy.source / f"large{number}", 28 * MIB)
    trees.write_many(healthy.source, 500, 1000)
    at_rest = sender.peak_memory()
    dead.receiver.freeze()
    with cables[1][0].throttled("1mbit"):
        waiting = sender.spate_in_background("wait")
        until(lambda: healthy.status()["done_keys"] > 500, "the healthy target to get on")
        healthy.until_state("in-sync")
        healthy.check()
        assert waiting.is_running()
        for behind in (dead, slow):
            assert behind.status()["state"] != "in-sync"
            assert behind.status()["pending_bytes"] > 56 * MIB
        assert sender.peak_memory() - at_rest < 64 * MIB + memory_allowance()
    dead.receiver.thaw()
    waiting.finish()
    dead.check()
    slow.check()


def test_a_target_on_the_same_site(lab, site):
    local = Replication(site, site, lab.directory("source"), lab.directory("replica"))
    trees.write_mixed(local.source)
    local.copy()

    site.restart()
    foreign = trees.write(local.replica / "sizes" / "1", b"foreign")
    trees.write(local.source / "sizes" / "1", MIB)
    local.sync(conflicts=1)
    assert trees.kept_aside(local.replica) == [foreign]


def test_a_local_and_a_remote_target_in_one_task(lab, site):
    remote = lab.site("tokyo")
    link(site, remote)
    ways = fan_out(lab, site, [site, remote])
    trees.write_mixed(ways[0].source)
    site.wait()
    for way in ways:
        way.check()


def test_two_tasks_from_one_source_go_apart(lab, pair):
    second = Replication(pair.sender, pair.receiver, pair.source, lab.directory("second"), "second")
    trees.write_mixed(pair.source)
    pair.copy()
    second.add_replica()
    pair.sender.spate("task", "add", second.name, pair.name, second.target)
    second.sync()

    pair.sender.spate("task", "remove", pair.name)
    landed = trees.fingerprints(pair.replica)
    trees.write(pair.source / "later", 100)
    second.sync()
    assert trees.fingerprints(pair.replica) == landed


def test_wait_without_a_name_covers_every_task(lab, pair):
    second = Replication(pair.sender, pair.receiver, lab.directory("second"),
                         lab.directory("second-copy"), "second")
    pair.copy()
    second.copy("--workers", "1")
    trees.write_mixed(pair.source, seed=1)
    trees.write_mixed(second.source, seed=2)
    pair.sender.wait()
    pair.check()
    second.check()


def test_workers_change_while_a_task_runs(pair):
    trees.write_many(pair.source, 3000, 1000)
    pair.start("--workers", "16")
    for workers in (1, 8, 2):
        pair.sender.spate("task", "set", pair.name, "--workers", workers)
        trees.write_many(pair.source / f"with{workers}", 100, 1000)
    pair.sync()
