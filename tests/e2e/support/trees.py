"""Making trees, and comparing them exactly."""

import errno
import hashlib
import os
import random
import stat

import pytest

from support.system import KIB, MIB


def write(path, content):
    """Writes in place, making missing parents. A number stands for that many random bytes."""
    if isinstance(content, int):
        content = os.urandom(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return content


def write_many(root, count, size):
    for number in range(count):
        write(root / f"d{number // 200}" / f"f{number}", size)


def write_mixed(root, seed=0):
    """A small tree with files on both sides of each size at which the way of sending changes."""
    generator = random.Random(seed)
    for size in (0, 1, 4 * KIB, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, MIB, 3 * MIB + 17):
        write(root / "sizes" / str(size), generator.randbytes(size))
    for number in range(60):
        write(root / f"d{number % 3}" / f"e{number % 4}" / f"f{number}",
              generator.randbytes(generator.randrange(8 * KIB)))
    (root / "empty").mkdir()
    (root / "symlink").symlink_to("sizes/1")
    os.link(root / "sizes" / "4096", root / "hard-link")


def walk(root):
    """Yields (key, path, stat) for the root and all in it but .spate.

    The path leads through an open directory, so it works at any depth, until the next is asked for.
    """
    def beneath(key, path):
        status = os.lstat(path)
        yield key, path, status
        if not stat.S_ISDIR(status.st_mode):
            return
        directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name in sorted(os.listdir(directory)):
                if key or name != ".spate":
                    yield from beneath(os.path.join(key, name), f"/proc/self/fd/{directory}/{name}")
        finally:
            os.close(directory)

    return beneath("", root)


def data_runs(descriptor):
    offset = 0
    while True:
        try:
            start = os.lseek(descriptor, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        offset = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield start, offset


def describe_content(path):
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        runs = list(data_runs(file.fileno()))
        for start, end in runs:
            for offset in range(start, end, MIB):
                digest.update(os.pread(file.fileno(), min(MIB, end - offset), offset))
        return {"size": os.fstat(file.fileno()).st_size, "runs": runs,
                "content": digest.hexdigest()}


def describe(path, status):
    """ACLs are among the xattrs. A security label is the machine's, not the tree's."""
    entry = {
        "type": stat.filemode(status.st_mode)[0],
        "mode": oct(stat.S_IMODE(status.st_mode)),
        "owner": (status.st_uid, status.st_gid),
        "mtime": status.st_mtime_ns,
        "xattrs": {name: os.getxattr(path, name, follow_symlinks=False)
                   for name in os.listxattr(path, follow_symlinks=False)
                   if name != "security.selinux"},
    }
    if stat.S_ISREG(status.st_mode):
        entry.update(describe_content(path))
    elif stat.S_ISLNK(status.st_mode):
        entry["target"] = os.readlink(path)
    return entry


def snapshot(root, keep=lambda key: True):
    """All that must arrive, for each key that `keep` passes. The root's key is empty."""
    entries = {}
    names_by_inode = {}
    for key, path, status in walk(root):
        if keep(key):
            entries[key] = describe(path, status)
            entries[key]["names"] = names_by_inode.setdefault((status.st_dev, status.st_ino), [])
            entries[key]["names"].append(key)
    return entries


def differences(source, replica, *, ignore=(), skip=(), extras=False):
    """One line for each difference, but in the fields to `ignore` and the keys to `skip`.

    With `extras`, the replica may hold more keys than the source. To ignore "directory mtime" is to
    ignore that field in directories alone.
    """
    expected = snapshot(source, lambda key: key not in skip)
    found = snapshot(replica, lambda key: key not in skip and (not extras or key in expected))
    lines = [f"{key!a}: missing" for key in expected if key not in found]
    lines += [f"{key!a}: extra" for key in found if key not in expected]
    for key in filter(found.__contains__, expected):
        if "directory mtime" in ignore and expected[key]["type"] == "d":
            del expected[key]["mtime"]
        lines += [f"{key!a}: {field} is {found[key].get(field)!a:.200}, not {value!a:.200}"
                  for field, value in expected[key].items()
                  if field not in ignore and found[key].get(field) != value]
    return lines


def assert_same(source, replica, **allowances):
    lines = differences(source, replica, **allowances)
    assert not lines, "\n".join([f"{len(lines)} differences in {replica}:", *lines[:20]])


def files(root):
    """The keys of all but directories."""
    return {key for key, _, status in walk(root) if not stat.S_ISDIR(status.st_mode)}


def fingerprints(root):
    """Stays equal only while nothing in the tree is touched."""
    return {key: (status.st_ino, status.st_ctime_ns) for key, _, status in walk(root)}


def contents(root):
    """The content of each file beneath the root, sorted."""
    return sorted(path.read_bytes() for path in root.rglob("*")
                  if path.is_file() and not path.is_symlink())


def kept_aside(replica):
    return contents(replica / ".spate" / "conflicts")


def in_history(replica):
    return set(contents(replica / ".spate" / "history"))


def litter(replica):
    """What .spate holds beside the store's identity, its conflicts and its history."""
    return {key for key in files(replica / ".spate")
            if key != "identity" and not key.startswith(("conflicts/", "history/", "linked/"))}


def fill_up(path):
    with open(path, "wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(MIB))
