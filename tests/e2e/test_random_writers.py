"""Random changes at several writers, with partitions, kills and restarts.

SPATE_SEEDS=100-199 runs other seeds. A seed fixes the steps, but not how they interleave with the
daemons' work.
"""

import random

import pytest

from support import trees
from support.changes import SEEDS, Changes

ROUNDS = 6
SHAPES = ["berlin tokyo berlin", "berlin tokyo lima berlin",
          "berlin tokyo lima berlin lima tokyo berlin"]


@pytest.fixture(params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture
def generator(request):
    return random.Random(request.node.name)


@pytest.fixture
def web(lab, seed, generator):
    """A pair, a ring or a mesh."""
    web = lab.topology(SHAPES[seed % len(SHAPES)], writers="berlin tokyo lima")
    feed = generator.choice([None, "inotify", "none"])
    print("feed", feed)
    web.copy("--deletes", feed=feed)
    return web


def disturb(web, generator):
    step = generator.choice(["none", "none", "kill", "stop"])
    site = generator.choice(web.writers).site
    print(step, site.name)
    if step != "none":
        getattr(site, step)()
        site.start()


def test_writers_that_take_turns_get_what_they_wrote_and_no_conflict(lab, web, generator):
    changes = {node: Changes(node.root, lab.directory(f"outside-{node.name}"), generator,
                             may_trade=False) for node in web}
    for _ in range(ROUNDS):
        node = generator.choice(web.writers)
        print("turn of", node.name)
        for _ in range(generator.randrange(1, 10)):
            changes[node].make_one()
        written = trees.snapshot(node.root)
        disturb(web, generator)
        web.sync()
        assert trees.snapshot(node.root) == written
    web.assert_silent()


def files_of(node):
    return {path.read_bytes() for key in trees.files(node.root)
            if not (path := node / key).is_symlink()}


def test_writers_that_clash_converge_and_lose_nothing(lab, web, generator):
    """What any site holds at the end of a partition is afterwards live or aside, if it was new."""
    changes = {node: Changes(node.root, lab.directory(f"outside-{node.name}"), generator,
                             may_trade=True) for node in web}
    for _ in range(ROUNDS):
        common = files_of(web.writers[0])
        with web.apart():
            for _ in range(generator.randrange(2, 16)):
                node = generator.choice(web.writers)
                print(node.name, end=" ")
                changes[node].make_one()
            fresh = set().union(*map(files_of, web)) - common
        disturb(web, generator)
        web.sync(aside=None)
        lost = fresh - files_of(web.writers[0]) - web.kept_aside()
        assert [len(content) for content in lost] == []
    web.assert_silent(aside=None)
