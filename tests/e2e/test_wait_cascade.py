"""`wait --cascade`: what it covers, what it names, and that it ends."""

import itertools

import pytest

from support import trees
from support.control import assert_one_line
from support.system import MIB, repeating, until


@pytest.fixture
def chain(lab):
    chain = lab.topology("berlin tokyo lima oslo")
    chain.copy()
    return chain


def until_lagging(master, slave, words):
    until(lambda: words in (master.target(slave)["beyond"] or ""), f"a report of '{words}'")


def test_a_timeout_names_the_site_that_lags(chain):
    berlin, tokyo, _, oslo = chain
    oslo.site.stop()
    for key in ("one", "two"):
        trees.write(berlin / key, 100)
    berlin.site.wait()

    waiting = berlin.wait_in_background()
    until_lagging(berlin, tokyo, "with 2 keys pending")
    assert_one_line(berlin.site.spate("wait", "--cascade", "--timeout", "300ms", code=1),
                    "timed out", "at lima, task oslo to oslo:data is unreachable", "2 keys")
    assert waiting.is_running()

    waiting.abandon()
    for master, slave in itertools.pairwise(chain):
        until(lambda: master.target(slave)["beyond"] is None, f"the wait to end at {master.name}")


def test_it_lasts_through_restarts_of_every_site_on_the_way(chain):
    berlin, tokyo, lima, oslo = chain
    oslo.site.stop()
    trees.write(berlin / "file", MIB)
    waiting = berlin.wait_in_background()
    for node, end in ((lima, lima.site.stop), (tokyo, tokyo.site.kill)):
        until_lagging(berlin, tokyo, "oslo:data is unreachable")
        end()
        if node is lima:
            until_lagging(berlin, tokyo, "at tokyo, task lima to lima:data is unreachable")
        node.site.start()
    until_lagging(berlin, tokyo, "oslo:data is unreachable")
    assert waiting.is_running()
    oslo.site.start()
    waiting.finish()
    chain.check()


def test_a_failure_beyond_fails_it_and_names_the_site(chain):
    berlin, _, lima, oslo = chain
    lima.site.spate("task", "pause", "oslo")
    assert_one_line(berlin.wait(code=1), "at lima, task oslo to oslo:data", "paused")
    berlin.site.wait()
    lima.site.spate("task", "resume", "oslo")
    berlin.wait()

    oslo.site.spate("store", "remove", "data")
    assert_one_line(berlin.wait(code=1), "at lima, task oslo to oslo:data", "--accept lima")


@pytest.mark.root
def test_a_key_that_is_parked_beyond_is_named_as_text(lab):
    chain = lab.topology("berlin tokyo lima")
    berlin, _, lima = chain
    lima.root = lab.tmpfs("small", MIB).path
    trees.write(berlin / "too\nlarge\x1b[2J", 2 * MIB)
    chain.start()
    assert_one_line(berlin.wait(code=1), "at tokyo, task lima to lima:data: 1 key is parked",
                    r"too\nlarge\x1b[2J")


def test_it_follows_a_task_within_a_site(lab):
    chain = lab.topology("berlin tokyo")
    berlin, tokyo = chain
    chain.start()
    for source, name in (("data", "second"), ("second", "third")):
        tokyo.site.spate("store", "add", name, lab.directory(name), "--accept", "tokyo")
        tokyo.site.spate("task", "add", name, source, name)
    trees.write_mixed(berlin.root)
    berlin.wait()
    trees.assert_same(berlin.root, lab.path / "third")
    tokyo.site.spate("task", "pause", "third")
    assert_one_line(berlin.wait(code=1), "at tokyo, task third to third", "paused")


def test_it_covers_what_reaches_a_store_after_that_store_has_waited(lab):
    """The file can get to oslo only by way of lima, long after tokyo was first asked."""
    web = lab.topology("berlin tokyo oslo", "berlin lima tokyo")
    berlin, tokyo, oslo, lima = web
    for node in web:
        node.add_store()
    berlin.site.spate("task", "add", "tokyo", "data", "tokyo:data", "--exclude", "file")
    berlin.site.spate("task", "add", "lima", "data", "lima:data")
    tokyo.add_tasks()
    lima.add_tasks()
    web.sync()

    oslo.site.stop()
    lima.site.stop()
    trees.write(berlin / "file", MIB)
    waiting = berlin.wait_in_background()
    until_lagging(berlin, tokyo, "oslo:data is unreachable")
    oslo.site.start()
    until(lambda: berlin.target(tokyo)["beyond"] is None, "tokyo's wait to end")

    oslo.site.stop()
    lima.site.start()
    # tokyo tells of oslo to whichever of its masters asks first in that round.
    until(lambda: not waiting.is_running() or any(
        "oslo:data is unreachable" in (berlin.target(way)["beyond"] or "")
        for way in (tokyo, lima)), "a second round")
    assert waiting.is_running()
    oslo.site.start()
    waiting.finish()
    assert (oslo / "file").read_bytes() == (berlin / "file").read_bytes()


def test_it_ends_in_a_mesh_under_steady_writes(lab):
    names = ["berlin", "tokyo", "lima"]
    mesh = lab.topology(*map(" ".join, itertools.permutations(names, 2)), writers=" ".join(names))
    berlin, *others = mesh
    mesh.copy()
    numbers = itertools.count()

    def write_everywhere():
        for node in mesh:
            (node / f"steady{next(numbers)}").symlink_to("somewhere")

    with repeating(write_everywhere, pause=0.02):
        until(lambda: berlin.status()["keys"] > 10, "the writes to get going")
        content = trees.write(berlin / "marker", MIB)
        berlin.wait()
        for node in others:
            assert (node / "marker").read_bytes() == content
    mesh.sync()
