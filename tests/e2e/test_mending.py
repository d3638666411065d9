"""Changes made by hand in a replica are mended, kept aside, and never passed on."""

import os
import shutil

import pytest

from support import trees
from support.system import MIB, until


def write_tree(root):
    for key in ("small", "chmodded", "deleted", "directory/file", "gone/deep/file", "replaced"):
        trees.write(root / key, 100)
    trees.write(root / "large", MIB)


def meddle(root):
    """Returns the content that was written."""
    before = (root / "small").stat()
    edits = [trees.write(root / "small", 100), trees.write(root / "large", MIB)]
    os.utime(root / "small", ns=(before.st_atime_ns, before.st_mtime_ns))
    (root / "chmodded").chmod(0o666)
    (root / "directory").chmod(0o777)
    (root / "deleted").unlink()
    shutil.rmtree(root / "gone")
    (root / "replaced").unlink()
    return [*edits, trees.write(root / "replaced/child", 100)]


@pytest.fixture
def chain(lab):
    chain = lab.topology("berlin tokyo lima")
    write_tree(chain.nodes["berlin"].root)
    return chain


@pytest.mark.parametrize("occasion", ["rescan", "start"])
def test_a_replica_finds_and_mends_them(chain, occasion):
    berlin, tokyo, lima = chain
    chain.copy("--deletes")
    untouched = [trees.fingerprints(node.root) for node in (berlin, lima)]
    if occasion == "rescan":
        edits = meddle(tokyo.root)
        tokyo.rescan()
    else:
        with tokyo.site.stopped():
            edits = meddle(tokyo.root)
        until(lambda: len(tokyo.kept_aside()) == len(edits), "mending with no command")
    chain.sync(aside=edits)
    assert tokyo.kept_aside() == sorted(edits)
    assert tokyo.status()["foreign"] == 0
    assert [trees.fingerprints(node.root) for node in (berlin, lima)] == untouched
    chain.assert_silent(aside=edits)


def test_those_that_are_met_while_forwarding_do_not_reach_the_next_site(chain):
    berlin, tokyo, lima = chain
    for node in chain:
        node.add_store()
    berlin.add_tasks("--deletes")
    berlin.wait()
    edits = meddle(tokyo.root)
    trees.write(tokyo / "extra", 100)
    tokyo.add_tasks("--deletes")
    berlin.wait()
    trees.assert_same(berlin.root, lima.root)
    assert lima.status()["conflicts"] == 0
    assert not trees.in_history(lima.root)
    assert tokyo.kept_aside() == sorted(edits)
    assert (tokyo / "extra").exists()


def test_a_request_to_mend_outlasts_an_outage_and_a_restart(chain):
    berlin, tokyo, _ = chain
    chain.copy()
    with berlin.site.stopped():
        edit = trees.write(tokyo / "small", 200)
        tokyo.rescan()
        until(lambda: tokyo.status()["foreign"] == 1, "the change to be found")
        tokyo.site.restart()
        assert tokyo.status()["foreign"] == 1
    chain.sync(aside=[edit])
    assert tokyo.status()["foreign"] == 0


def test_a_key_that_was_changed_at_two_sites_of_a_chain_is_mended_at_both(chain):
    _, tokyo, lima = chain
    chain.copy()
    for node in (tokyo, lima):
        (node / "deleted").unlink()
    edits = [trees.write(node / "large", MIB) for node in (tokyo, lima)]
    lima.rescan()
    chain.sync(aside=edits, ignore=["directory mtime"])


def test_what_was_lost_from_a_directory_that_is_renamed_is_not_asked_for_ever(pair):
    trees.write(pair.source / "old" / "file", 100)
    pair.copy()
    (pair.replica / "old" / "file").unlink()
    (pair.source / "old").rename(pair.source / "new")
    pair.sync()
    pair.receiver.spate("store", "rescan", pair.replica_name)
    pair.sync()
    assert pair.replica_status()["foreign"] == 0
