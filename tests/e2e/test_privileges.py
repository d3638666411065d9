"""What a peer may set, and what a daemon without root can."""

import os
import stat
import struct

import pytest

from support import trees
from support.system import MIB, NOBODY

pytestmark = pytest.mark.root

# Revision 2, effective, with CAP_NET_RAW permitted.
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
POWERFUL = {"setuid": 0o4755, "setgid": 0o2755, "capable": 0o755}


def write_powerful_files(root):
    for name, mode in POWERFUL.items():
        trees.write(root / name, MIB if name == "setgid" else 100)
        os.chown(root / name, 1234, 1234)
        (root / name).chmod(mode)
    os.setxattr(root / "capable", "security.capability", CAPABILITY)


def assert_powerless(pair):
    for name in POWERFUL:
        assert stat.S_IMODE((pair.replica / name).stat().st_mode) == 0o755
    assert "security.capability" not in os.listxattr(pair.replica / "capable")
    assert pair.replica_status()["dropped"] == {"setid": 2, "xattr": 1}


def test_setuid_and_capabilities_are_dropped_and_counted(pair):
    write_powerful_files(pair.source)
    pair.copy(ignore={"mode", "xattrs"})
    assert_powerless(pair)

    (pair.source / "setuid").chmod(0o755)
    (pair.source / "setgid").chmod(0o755)
    os.removexattr(pair.source / "capable", "security.capability")
    pair.sync()
    assert pair.replica_status()["dropped"] == {}


def test_setuid_cannot_come_in_as_a_later_attribute(pair):
    for name in POWERFUL:
        trees.write(pair.source / name, MIB)
    pair.copy()
    for name, mode in POWERFUL.items():
        (pair.source / name).chmod(mode)
    os.setxattr(pair.source / "capable", "security.capability", CAPABILITY)
    pair.sync(ignore={"mode", "xattrs"})
    assert_powerless(pair)


def test_a_privileged_replica_takes_setuid_and_capabilities(pair):
    write_powerful_files(pair.source)
    pair.copy(replica_options=["--privileged"])
    assert pair.replica_status()["dropped"] == {}


@pytest.fixture
def unprivileged(lab):
    """Root sends, and nobody receives."""
    return lab.pair(receiver=lab.site("tokyo", uid=NOBODY))


def test_an_unprivileged_receiver_counts_the_owners_that_it_cannot_set(unprivileged):
    trees.write(unprivileged.source / "of-root", 10)
    trees.write(unprivileged.source / "of-nobody", 10)
    os.chown(unprivileged.source / "of-nobody", NOBODY, NOBODY)
    os.chown(unprivileged.source, NOBODY, NOBODY)
    unprivileged.copy(ignore={"owner"})
    assert unprivileged.replica_status()["dropped"] == {"owner": 1}


def test_read_only_directories_fill_and_change_at_an_unprivileged_receiver(unprivileged):
    source = unprivileged.source
    inner = source / "sealed" / "inner"
    for name, size in (("small", 10), ("large", MIB)):
        trees.write(inner / name, size)
        os.setxattr(inner / name, "user.note", b"on a read-only file")
        (inner / name).chmod(0o444)
    for directory in (inner, inner.parent, source):
        directory.chmod(0o555)
    unprivileged.copy(ignore={"owner"})

    trees.write(inner / "small", 20)
    trees.write(inner / "later" / "file", 10)
    trees.write(source / "at-the-top", 10)
    os.setxattr(inner / "large", "user.note", b"changed")
    os.setxattr(inner, "user.note", b"on a read-only directory")
    unprivileged.sync(ignore={"owner"})


def test_two_unprivileged_sites(lab):
    pair = lab.pair(lab.site("berlin", uid=NOBODY), lab.site("tokyo", uid=NOBODY))
    trees.write_mixed(pair.source)
    for _, path, _ in trees.walk(pair.source):
        os.lchown(path, NOBODY, NOBODY)
    pair.copy()
    assert pair.replica_status()["dropped"] == {}
