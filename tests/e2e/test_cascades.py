"""Changes that pass through replicas: chains, diamonds, rings and meshes."""

import os
import shutil

import pytest

from support import trees
from support.system import KIB, MIB, until

FIVE = "berlin tokyo lima oslo quito"
LARGE = 4 * MIB
DIAMOND = ["berlin tokyo oslo", "berlin lima oslo"]
RING = ["berlin tokyo lima berlin"]
MESH = ["berlin tokyo lima oslo berlin lima berlin oslo tokyo oslo lima tokyo berlin"]


@pytest.mark.parametrize("options", [[], ["--deletes"]], ids=["keeping", "deleting"])
def test_every_kind_of_change_passes_down_a_chain_of_five(lab, options):
    chain = lab.topology(FIVE)
    first, *replicas = chain
    trees.write_mixed(first.root)
    large = first / "tree/deep/large"
    trees.write(large, LARGE)
    chain.copy(*options)

    trees.write(first / "new/file", 100)
    trees.write(first / "sizes/1", 2)
    trees.write(first / "sizes/65537", 100 * KIB)
    (first / "new/symlink").symlink_to("file")
    chain.sync()

    for change in (lambda: large.chmod(0o600),
                   lambda: (first / "tree").chmod(0o750),
                   lambda: os.setxattr(large, "user.note", b"new"),
                   lambda: os.link(large, first / "second-name"),
                   lambda: large.rename(first / "tree/deep/renamed"),
                   lambda: (first / "tree").rename(first / "new/tree")):
        assert max(chain.cost_of_sync(change)) < LARGE / 4

    doomed = (first / "d1/e1/f1").read_bytes()
    shutil.rmtree(first / "d1")
    chain.sync(extras=not options)
    for node in replicas:
        if options:
            assert doomed in trees.in_history(node.root)
        else:
            assert (node / "d1/e1/f1").read_bytes() == doomed
    chain.assert_silent(extras=not options)


def test_deletes_stop_at_the_first_task_that_does_not_carry_them(lab):
    chain = lab.topology("berlin tokyo lima oslo")
    berlin, tokyo, lima, oslo = chain
    trees.write(berlin / "file", 100)
    for node in chain:
        node.add_store()
    for node in chain:
        node.add_tasks(*([] if node is tokyo else ["--deletes"]))
    chain.sync()
    (berlin / "file").unlink()
    berlin.wait()
    assert [(node / "file").exists() for node in chain] == [False, False, True, True]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_middle_site_restarts_between_receiving_and_forwarding(lab, ending):
    chain = lab.topology("berlin tokyo lima")
    berlin, tokyo, lima = chain
    trees.write_mixed(berlin.root)
    trees.write(berlin / "tree/large", LARGE)
    chain.copy("--deletes")

    with lima.site.stopped():
        trees.write(berlin / "new", 100)
        trees.write(berlin / "sizes/1", 2)
        (berlin / "sizes/0").chmod(0o600)
        (berlin / "tree").rename(berlin / "renamed")
        shutil.rmtree(berlin / "d1")
        berlin.site.wait()
        getattr(tokyo.site, ending)()
        berlin.site.stop()
        tokyo.site.start()
    tokyo.wait()
    berlin.site.start()
    chain.check()
    assert lima.received_bytes() < LARGE / 4


@pytest.mark.parametrize("chains, writers", [
    (DIAMOND, "berlin"),
    (["berlin tokyo berlin"], "berlin tokyo"),
    (RING, "berlin tokyo lima"),
    (["berlin tokyo lima oslo tokyo"], "berlin"),
    (MESH, "berlin tokyo lima oslo"),
], ids=["diamond", "pair", "ring", "ring-of-replicas", "mesh"])
def test_each_site_receives_a_change_once_and_then_traffic_stops(lab, chains, writers):
    web = lab.topology(*chains, writers=writers)
    web.copy("--deletes")
    outside = lab.directory("outside")
    for writer in web.writers[:2]:
        key = f"from-{writer.name}"
        trees.write(outside / key, LARGE)
        costs = web.cost_of_sync(lambda: (outside / key).rename(writer / key))
        for node, cost in zip(web, costs):
            assert cost < (0.5 if node is writer else 1.5) * LARGE, node.name
        assert len({node.version(key) for node in web}) == 1
        costs = web.cost_of_sync(lambda: (writer / key).rename(writer / f"{key}-renamed"))
        assert max(costs) < LARGE / 2
    web.assert_silent()
    for node in web:
        assert node.status()["keys"] == len(web.writers[:2])
        assert not node.masters or not trees.litter(node.root)


def test_a_branch_of_a_diamond_that_comes_back_late_undoes_nothing(lab):
    diamond = lab.topology(*DIAMOND)
    berlin, tokyo, oslo, lima = diamond
    diamond.copy("--deletes")
    lima.site.spate("task", "pause", oslo.name)
    for key in ("edited", "deleted", "renamed"):
        trees.write(berlin / key, 100)
    berlin.site.wait()

    berlin.site.spate("task", "pause", lima.name)
    trees.write(berlin / "edited", 200)
    (berlin / "deleted").unlink()
    (berlin / "renamed").rename(berlin / "new-name")
    berlin.site.wait(tokyo.name, "--cascade")
    lima.site.spate("task", "resume", oslo.name)
    lima.wait()
    trees.assert_same(berlin.root, oslo.root)

    berlin.site.spate("task", "resume", lima.name)
    diamond.sync()
    assert lima.target(oslo)["superseded"] == 0


def test_overwrites_during_an_outage_send_each_key_once(lab):
    chain = lab.topology("berlin tokyo lima")
    berlin, tokyo, lima = chain
    keys = [f"file{number}" for number in range(10)]
    for key in keys:
        trees.write(berlin / key, 100)
    chain.copy()
    before = tokyo.target(lima)["done_keys"]
    with lima.site.stopped():
        for _ in range(8):
            for key in keys:
                trees.write(berlin / key, 256 * KIB)
            berlin.site.wait()
        until(lambda: tokyo.target(lima)["pending_keys"] == len(keys), "one entry for each key")
    chain.sync()
    assert tokyo.target(lima)["done_keys"] - before == len(keys)
    assert lima.received_bytes() < 1.5 * len(keys) * 256 * KIB


@pytest.mark.parametrize("mishap", ["older-home", "no-catalog"])
def test_a_middle_site_that_forgot_goes_on_forwarding(lab, mishap):
    chain = lab.topology("berlin tokyo lima")
    berlin, tokyo, _ = chain
    trees.write_mixed(berlin.root)
    chain.copy("--deletes")
    roll_back = tokyo.site.back_up_home()
    trees.write(berlin / "sizes/1", 2)
    trees.write(berlin / "second", MIB)
    chain.sync()

    with tokyo.site.stopped():
        roll_back() if mishap == "older-home" else shutil.rmtree(tokyo.site.home / "catalog")
        trees.write(berlin / "third", 100)
    chain.sync()
    trees.write(berlin / "sizes/1", 3)
    (berlin / "second").unlink()
    chain.sync()
