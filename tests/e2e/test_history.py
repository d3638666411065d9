"""--keep and restore."""

import shutil
import time

from support import trees
from support.system import MIB, run, until


def let_a_moment_pass(lab, pair):
    """Returns a whole second at which the replica was at rest, and a copy of the tree then."""
    moment = int(time.time()) + 1
    copy = lab.path / f"at-{moment}"
    run("cp", "-a", pair.source, copy)
    until(lambda: time.time() > moment + 0.1, "the next second")
    return moment, copy


def hold_to_ransom(root):
    shutil.rmtree(root / "backups")
    for key in trees.files(root):
        if not (root / key).is_symlink():
            trees.write(root / key, (root / key).stat().st_size)
        (root / key).rename(root / f"{key}.locked")
    (root / "docs").rename(root / "docs.locked")
    trees.write(root / "ransom-note", 100)


def test_earlier_trees_come_back_after_ransomware(lab, pair):
    for key in ("top", "docs/report", "docs/deep/notes", "docs-apart/file", "backups/file"):
        trees.write(pair.source / key, 100)
    trees.write(pair.source / "docs" / "large", MIB)
    (pair.source / "docs" / "symlink").symlink_to("report")
    (pair.source / "empty").mkdir()
    pair.copy("--deletes", replica_options=["--keep", "1h", "--keep-every", "1s"])
    first = let_a_moment_pass(lab, pair)

    trees.write(pair.source / "docs" / "report", 200)
    trees.write(pair.source / "docs" / "later", 100)
    (pair.source / "top").chmod(0o600)
    (pair.source / "docs" / "large").rename(pair.source / "large")
    pair.sync()
    second = let_a_moment_pass(lab, pair)

    hold_to_ransom(pair.source)
    pair.sync()
    pair.receiver.restart()
    pair.sync()

    for moment, expected in (first, second):
        def restore(name, *prefix):
            to = lab.path / f"{name}-{moment}"
            pair.receiver.spate("restore", pair.replica_name, *prefix, "--at", f"@{moment}",
                                "--to", to)
            return to

        trees.assert_same(expected, restore("all"))
        trees.assert_same(expected / "docs", restore("part", "docs"))
    pair.check()
