"""Every other test leans on the comparison of trees, so it is shown to miss nothing."""

import os

import pytest

from support import trees
from support.system import MIB, run

THEN = 1_500_000_000_123_456_789


def fill_hole(root):
    trees.write(root / "sparse", bytes(MIB))


def break_link(root):
    (root / "twin").unlink()
    run("cp", "-a", root / "file", root / "twin")


def retarget(root):
    (root / "symlink").unlink()
    (root / "symlink").symlink_to("twin")


def retype(root):
    (root / "empty").unlink()
    os.mkfifo(root / "empty", 0o644)


def set_times(root):
    for _, path, _ in trees.walk(root):
        os.utime(path, ns=(THEN, THEN), follow_symlinks=False)


@pytest.fixture
def twins(lab):
    roots = lab.directory("one"), lab.directory("other")
    for root in roots:
        trees.write(root / "file", b"content")
        trees.write(root / "empty", b"")
        trees.write(root / "sparse", b"")
        os.truncate(root / "sparse", MIB)
        os.link(root / "file", root / "twin")
        (root / "symlink").symlink_to("file")
        trees.write(root / ".spate" / "identity", 16)
        set_times(root)
    trees.assert_same(*roots)
    return roots


CHANGES = {
    "missing": lambda root: (root / "empty").unlink(),
    "extra": lambda root: (root / "more").mkdir(),
    "type": retype,
    "content": lambda root: trees.write(root / "file", b"CONTENT"),
    "size": lambda root: os.truncate(root / "sparse", 2 * MIB),
    "runs": fill_hole,
    "mode": lambda root: root.chmod(0o700),
    "xattrs": lambda root: run("setfacl", "-m", "u:1234:r", root / "file"),
    "target": retarget,
    "names": break_link,
}


@pytest.mark.parametrize("field", CHANGES)
def test_each_kind_of_difference_is_found(twins, field):
    CHANGES[field](twins[1])
    set_times(twins[1])
    assert any(f": {field}" in line for line in trees.differences(*twins))


def test_one_nanosecond_on_the_root_is_found(twins):
    os.utime(twins[1], ns=(THEN, THEN + 1))
    assert trees.differences(*twins) == [f"'': mtime is {THEN + 1}, not {THEN}"]


@pytest.mark.root
def test_the_owner_of_a_symbolic_link_is_found(twins):
    os.lchown(twins[1] / "symlink", 1, 2)
    assert trees.differences(*twins) == ["'symlink': owner is (1, 2), not (0, 0)"]
