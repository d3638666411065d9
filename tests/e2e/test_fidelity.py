"""What is in a directory arrives exactly."""

import os
import socket
import stat

import pytest

from support import trees
from support.system import GIB, KIB, MIB, run

SECOND = 10 ** 9


def write_at(path, offset, size):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(os.urandom(size))


def test_an_empty_source(pair):
    pair.source.chmod(0o750)
    os.setxattr(pair.source, "user.root", b"value")
    pair.copy()
    assert pair.replica_status()["keys"] == 0


def test_a_mixed_tree_into_a_replica_that_is_not_there_yet(pair):
    trees.write_mixed(pair.source)
    pair.replica.rmdir()
    pair.copy()

    keys = len(trees.snapshot(pair.source)) - 1
    assert pair.source_status()["keys"] == keys
    assert pair.replica_status()["keys"] == keys
    assert pair.replica_status()["dropped"] == {}
    pair.until_no_litter()


def test_files_grow_shrink_and_change_places(pair):
    sizes = [0, 100, 64 * KIB, 64 * KIB + 1, 2 * MIB]
    pair.start()
    for _ in sizes:
        sizes = sizes[1:] + sizes[:1]
        for number, size in enumerate(sizes):
            trees.write(pair.source / f"file{number}", size)
        pair.sync()


def test_modes(pair):
    for mode in (0o400, 0o600, 0o666, 0o751, 0o777):
        trees.write(pair.source / f"file{mode:o}", 10)
        (pair.source / f"file{mode:o}").chmod(mode)
    for mode in (0o500, 0o700, 0o777, 0o1777, 0o2775):
        trees.write(pair.source / f"directory{mode:o}" / "child", 10)
        (pair.source / f"directory{mode:o}").chmod(mode)
    pair.copy()

    (pair.source / "file600").chmod(0o644)
    (pair.source / "directory2775").chmod(0o711)
    pair.sync()


@pytest.mark.root
def test_owners(pair):
    trees.write(pair.source / "directory" / "small", 10)
    trees.write(pair.source / "large", MIB)
    (pair.source / "symlink").symlink_to("large")
    os.mkfifo(pair.source / "fifo")
    pair.start()
    for first in (1000, 4_000_000_000):
        for number, (_, path, _) in enumerate(trees.walk(pair.source)):
            os.lchown(path, first + number, first + 100 + number)
        pair.sync()


def test_odd_times(pair):
    times = [0, 1, -1, -2 ** 31 * SECOND, SECOND - 1, 2 ** 31 * SECOND + 7, 2 ** 33 * SECOND + 9,
             14_000_000_000 * SECOND + 123]
    for time in times:
        directory = pair.source / f"at{time}"
        trees.write(directory / "file", 10)
        (directory / "symlink").symlink_to("file")
        for path in (directory / "file", directory / "symlink", directory):
            os.utime(path, ns=(time, time), follow_symlinks=False)
    pair.copy()

    # A time in the future must not make a later change look older.
    trees.write(pair.source / f"at{times[-1]}" / "file", 11)
    pair.sync()


def test_a_directory_keeps_its_time_when_only_a_child_changes(pair):
    trees.write(pair.source / "directory" / "file", 10)
    os.utime(pair.source / "directory", ns=(5, 5))
    pair.copy()
    trees.write(pair.source / "directory" / "file", 20)
    pair.sync()


def test_symbolic_links_are_copied_and_never_followed(lab, pair):
    outside = lab.directory("outside")
    trees.write(outside / "secret", 10)
    targets = [outside, outside / "secret", "../outside", "nowhere", ".", "link5", "a//b/",
               "x" * 4095, os.fsdecode(b"\xff\n")]
    for number, target in enumerate(targets):
        os.symlink(target, pair.source / f"link{number}")
    pair.copy()

    untouched = trees.fingerprints(outside)
    (pair.source / "link1").unlink()
    trees.write(pair.source / "link1", b"now a file")
    (pair.source / "link3").unlink()
    (pair.source / "link3").symlink_to("elsewhere")
    pair.sync()
    assert trees.fingerprints(outside) == untouched


def test_holes(pair):
    layouts = {
        "all-hole": (MIB, []),
        "small-all-hole": (8 * KIB, []),
        "small": (40 * KIB, [16 * KIB]),
        "hole-first": (MIB, [MIB - 4 * KIB]),
        "hole-last": (MIB + 5, [0]),
        "comb": (8 * MIB, range(0, 8 * MIB, 8 * KIB)),
    }
    for name, (size, offsets) in layouts.items():
        trees.write(pair.source / name, b"")
        os.truncate(pair.source / name, size)
        for offset in offsets:
            write_at(pair.source / name, offset, 4 * KIB)
    trees.write(pair.source / "written-zeros", bytes(MIB))
    trees.write(pair.source / "punched-later", MIB)
    pair.copy()

    run("fallocate", "--punch-hole", "--offset", 256 * KIB, "--length", 256 * KIB,
        pair.source / "punched-later")
    write_at(pair.source / "all-hole", 512 * KIB, 4 * KIB)
    pair.sync()


def test_a_huge_sparse_file_costs_only_its_data(pair):
    image = pair.source / "image"
    pair.copy()

    def make():
        image.touch()
        os.truncate(image, 1024 * GIB)
        for offset in (0, 4 * GIB - 64 * KIB, 700 * GIB):
            write_at(image, offset, 128 * KIB)

    assert pair.cost_of_sync(make) < 4 * MIB
    assert pair.cost_of_sync(lambda: write_at(image, 700 * GIB, 4 * KIB)) < 4 * MIB


def test_xattrs_and_acls_are_set_changed_and_removed(pair):
    trees.write(pair.source / "directory" / "small", 10)
    trees.write(pair.source / "large", MIB)
    directory = pair.source / "directory"
    paths = [pair.source, directory, directory / "small", pair.source / "large"]
    pair.start()

    for path in paths:
        for name, value in {"empty": b"", "binary": bytes(range(256)), "n" * 250: b"x"}.items():
            os.setxattr(path, f"user.{name}", value)
    run("setfacl", "-m", "u:1234:rw,g:4321:r", *paths)
    run("setfacl", "-d", "-m", "u:1234:rx", directory)
    pair.sync()

    for path in paths:
        os.setxattr(path, "user.binary", b"changed")
        os.removexattr(path, "user.empty")
    run("setfacl", "-m", "u:1234:r,m::r", *paths)
    pair.sync()

    for path in paths:
        os.removexattr(path, "user.binary")
    run("setfacl", "-b", *paths)
    pair.sync()

    settled = trees.fingerprints(pair.replica)
    for _ in range(2):
        pair.rescan()
        pair.sync()
        assert trees.fingerprints(pair.replica) == settled
    assert pair.replica_status()["dropped"] == {}


def test_a_default_acl_at_the_replica_is_not_inherited(pair):
    run("setfacl", "-d", "-m", "u:1234:rwx", pair.source)
    pair.copy()
    trees.write(pair.source / "directory" / "small", 10)
    trees.write(pair.source / "large", MIB)
    os.mkfifo(pair.source / "fifo")
    run("setfacl", "-R", "-b", *pair.source.iterdir())
    pair.sync()


@pytest.mark.root
def test_xattrs_that_the_target_cannot_store_are_counted(lab):
    pair = lab.pair(replica=lab.memory_mount("replica", "-t", "ramfs", "ramfs").path)
    trees.write(pair.source / "with-xattr", 10)
    os.setxattr(pair.source / "with-xattr", "user.note", b"value")
    trees.write(pair.source / "with-acl", 10)
    run("setfacl", "-m", "u:1234:r", pair.source / "with-acl")
    pair.copy(ignore={"xattrs"})
    assert pair.replica_status()["dropped"] == {"xattr": 1, "acl": 1}

    settled = trees.fingerprints(pair.replica)
    pair.rescan()
    pair.sync(ignore={"xattrs"})
    assert trees.fingerprints(pair.replica) == settled


def test_hostile_names(pair):
    names = [b"\xff\xfe", b"line\nbreak", b"back\\slash", b"\x1b[2J", b"-rf", b" ", b"%s%n", b"...",
             b'"quoted"', "名前".encode(), b".spate2", b"*"]
    for name in map(os.fsdecode, names):
        trees.write(pair.source / name / name, 10)
    trees.write(pair.source / "nested" / ".spate" / "file", 10)
    pair.copy()


def test_hostile_names_stay_text_in_status_and_logs(pair):
    name = os.fsdecode(b"bad\xff\nforged\\\x1b[2J")
    trees.write(pair.source / name, b"sent")
    trees.write(pair.replica / name, b"foreign")
    pair.copy(conflicts=1)

    (conflict,) = pair.replica_status()["recent_conflicts"]
    assert conflict["key"].lower() == r"bad\xff\nforged\\\x1b[2j"
    for site in (pair.sender, pair.receiver):
        for text in (site.spate("status").stdout, site.log(errors="strict")):
            assert "\nforged" not in text and "\x1b" not in text


@pytest.mark.parametrize("size", [10, MIB])
def test_a_name_of_255_bytes_is_made_changed_and_kept_aside(pair, size):
    name = "n" * 255
    trees.write(pair.source / name, size)
    pair.copy()
    trees.write(pair.source / name, size)
    pair.sync()

    foreign = trees.write(pair.replica / name, b"foreign")
    trees.write(pair.source / name, size)
    pair.sync(conflicts=1)
    assert trees.kept_aside(pair.replica) == [foreign]


def write_beneath(root, parts, content):
    """One step at a time, as the whole path is longer than the kernel takes."""
    directory = os.open(root, os.O_RDONLY)
    for part in parts[:-1]:
        if part not in os.listdir(directory):
            os.mkdir(part, dir_fd=directory)
        parent, directory = directory, os.open(part, os.O_RDONLY, dir_fd=directory)
        os.close(parent)
    with open(os.open(parts[-1], os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=directory), "wb") as file:
        file.write(content)
    os.close(directory)


def test_deep_paths(pair):
    longest_key = ["w" * 255] * 16
    assert len("/".join(longest_key)) == 4095
    pair.start()
    for content in (b"first", b"second"):
        write_beneath(pair.source, ["d"] * 200, content)
        write_beneath(pair.source, longest_key, content)
        pair.sync()


def test_a_path_past_the_limit_is_named_and_the_rest_arrives(pair):
    write_beneath(pair.source, ["w" * 255] * 17, b"too deep")
    trees.write(pair.source / "shallow", 10)
    pair.start()
    assert "w" * 20 in pair.wait(code=1).stderr
    pair.until_arrived("shallow")


def test_fifos_arrive_and_are_never_opened(pair):
    os.mkfifo(pair.source / "fifo", 0o640)
    pair.copy()
    (pair.source / "fifo").chmod(0o600)
    pair.sync()


@pytest.mark.root
def test_devices_and_sockets_are_counted_as_dropped(pair):
    os.mknod(pair.source / "zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    os.mknod(pair.source / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(pair.source / "socket"))
    trees.write(pair.source / "file", 10)
    pair.copy(skip={"zero", "null", "socket"})

    assert trees.files(pair.replica) == {"file"}
    assert pair.replica_status()["dropped"] == {"device": 2, "socket": 1}
    assert pair.status()["dropped"] == {"device": 2, "socket": 1}
