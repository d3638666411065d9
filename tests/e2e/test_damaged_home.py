"""A home that is damaged: the message, the way back that it gives, and that nothing is lost."""

import os
import shutil

import pytest

from support import buckets, trees
from support.control import assert_one_line
from support.site import Command
from support.system import run, until
from support.volumes import Volume

ROLES = ["source", "replica", "two-way"]


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def flip(path):
    """A fifth of the way into a table there are keys, which opening it does not read."""
    with path.open("r+b") as file:
        offset = path.stat().st_size // 5
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 4]), offset)


def largest(folder, pattern):
    return max(folder.glob(pattern), key=lambda path: path.stat().st_size)


def files_of(node):
    return {key: (node / key).read_bytes() for key in trees.files(node.root)}


def assert_cannot_start(site, *words):
    assert_one_line(Command(site.command_line()).finish(1), *words)


class Mishap:
    """berlin sends to tokyo, with --deletes. The `victim` is stopped, and users have gone on.

    Its catalog has a table, and later changes in the log.
    """

    def __init__(self, lab, role, **homes):
        self.is_two_way = role == "two-way"
        self.sites = lab.topology("berlin tokyo berlin" if self.is_two_way else "berlin tokyo",
                                  writers="berlin tokyo" if self.is_two_way else None, sites=homes)
        self.berlin, self.tokyo = berlin, tokyo = self.sites
        self.victim, self.bystander = (berlin, tokyo) if role == "source" else (tokyo, berlin)
        self.site = self.victim.site
        self.catalog = self.site.home / "catalog"
        trees.write_many(berlin.root, 300, 50)
        self.sites.copy("--deletes")
        self.site.restart()
        trees.write(berlin / "deleted", 100)
        (berlin / "d0/f1").unlink()
        self.sites.wait()
        self.export = self.site.spate("export").stdout
        self.site.stop()

        self.displaced = {(berlin / key).read_bytes() for key in ("deleted", "d0/f2")}
        (berlin / "deleted").unlink()
        # A catalog that had silently gone back would take its absence at tokyo for a new delete.
        trees.write(berlin / "d0/f1", 100)
        trees.write(berlin / "d0/f2", 100)
        self.wanted = files_of(berlin)
        if self.is_two_way:
            self.wanted["new"] = trees.write(tokyo / "new", 100)

    def move_away(self, *names):
        for name in names:
            (self.site.home / name).rename(self.site.home / f"{name}.damaged")

    def check(self, aside=()):
        until(lambda: all(node.site.wait(code=None).returncode == 0 for node in self.sites.writers),
              "the tasks to run again")
        if aside and not self.is_two_way:
            self.berlin.site.spate("verify", "tokyo", "--repair", "--extras")
        self.sites.sync(aside=aside)
        assert files_of(self.berlin) == self.wanted

    def check_rebuilt(self):
        self.check(aside=self.displaced)


@pytest.mark.once
@pytest.mark.parametrize("role", ROLES)
def test_a_catalog_that_lost_anything_stops_the_start(lab, role):
    """Opening is the same in each role, so each takes a share of the kinds of damage."""
    mishap = Mishap(lab, role)
    sound = shutil.copytree(mishap.catalog, lab.path / "sound")
    damages = [(pattern, damage) for pattern in ("*.sst", "MANIFEST-*", "CURRENT", "*.log")
               for damage in (cut, flip, os.unlink) if (pattern, damage) != ("*.sst", flip)]
    for pattern, damage in damages[ROLES.index(role)::len(ROLES)]:
        shutil.rmtree(mishap.catalog)
        shutil.copytree(sound, mishap.catalog)
        damage(largest(mishap.catalog, pattern))
        # The first try must not make it look sound to the second.
        for _ in range(2):
            assert_cannot_start(mishap.site, f"is damaged; move {mishap.catalog} away")

    mishap.move_away("catalog")
    mishap.site.start()
    assert "run `spate verify`" in str(mishap.site.status()["recent_errors"])
    mishap.check_rebuilt()


@pytest.mark.parametrize("role", ["source", pytest.param("two-way", marks=pytest.mark.once)])
def test_damage_that_a_read_finds_stops_the_stores_until_the_catalog_is_moved(lab, role):
    mishap = Mishap(lab, role)
    flip(largest(mishap.catalog, "*.sst"))
    # Or the changes could cross before the damage is found, and then rightly displace nothing.
    with mishap.bystander.site.stopped():
        mishap.site.start()
        until(lambda: f"move {mishap.catalog} away" in (mishap.victim.status()["reason"] or ""),
              "the damage to be found")
    assert "the catalog is damaged" in mishap.berlin.site.wait(code=1).stderr

    mishap.move_away("catalog")
    until(lambda: "run `spate verify`" in mishap.site.log(), "a new catalog")
    mishap.check_rebuilt()
    assert mishap.site.log().count("the catalog is open again") == 1


def test_a_volume_is_served_beside_a_catalog_that_cannot_be_opened(lab):
    mishap = Mishap(lab, "source")
    site = mishap.site
    site.start()
    volume = Volume(site).add_primary()
    content = volume.write(0, 100)
    mishap.check()
    site.stop()
    cut(mishap.catalog / "CURRENT")
    # The first start must not make it look sound to the second.
    for start in site.start, site.restart:
        start()
        assert volume.read(0, 100) == content
        content = volume.write(0, 100)
        assert f"move {mishap.catalog} away" in mishap.victim.status()["reason"]
        assert "the catalog is damaged" in site.wait(code=1).stderr

    with volume.client() as client:
        mishap.move_away("catalog")
        until(lambda: "run `spate verify`" in site.log(), "a new catalog")
        mishap.check()
        assert client.read(0, 100) == content


@pytest.mark.once
def test_a_lost_configuration_does_not_make_an_empty_site(lab):
    mishap = Mishap(lab, "two-way")
    site, file = mishap.site, mishap.site.home / "config.json"
    export = lab.path / "tokyo.yaml"
    export.write_text(mishap.export)
    for damage, words in (cut, "is damaged"), (os.unlink, "is missing"):
        damage(file)
        assert_cannot_start(site, file, words, "the catalog away", "spate apply")

    mishap.move_away("catalog")
    site.start()
    site.spate("apply", export)
    mishap.check_rebuilt()


@pytest.mark.once
def test_a_lost_key(lab):
    mishap = Mishap(lab, "source")
    site, file = mishap.site, mishap.site.home / "site.key"
    for damage in flip, cut:
        damage(file)
        assert_cannot_start(site, file, "damaged", "remove it to get a new key")

    file.unlink()
    site.start()
    assert f"`spate peer set`: {site.key()}" in str(site.status()["recent_errors"])
    mishap.tokyo.site.spate("peer", "set", "berlin", "--key", site.key())
    mishap.check()


@pytest.mark.once
@pytest.mark.root
def test_a_home_that_cannot_be_written_stops_the_start_and_loses_nothing(lab):
    disk = lab.tmpfs("disk", "8m").path
    mishap = Mishap(lab, "two-way", tokyo={"home": disk / "home"})
    trees.fill_up(disk / "ballast")
    assert_cannot_start(mishap.site, mishap.catalog, "No space left", "make room")
    (disk / "ballast").unlink()
    run("mount", "-o", "remount,ro", disk)
    assert_cannot_start(mishap.site, mishap.catalog, "Read-only", "mend its disk")
    run("mount", "-o", "remount,rw", disk)
    mishap.site.start()
    mishap.check()


@pytest.mark.once
def test_a_member_that_lost_its_file_joins_anew(cluster):
    member = cluster.add()
    source, replica = cluster.bucket(), cluster.bucket()
    for key in "kept", "deleted":
        source.put(key, 100)
    cluster.copy(source, replica, options=["--deletes"])
    member.wait()
    member.stop()
    source.delete("deleted")
    cut(member.home / "cluster.json")
    assert_cannot_start(member, "cluster.json is damaged", "remove it and config.json")

    for name in "cluster.json", "config.json":
        (member.home / name).unlink()
    member.start()
    cluster.until_joined(member)
    member.wait()
    buckets.assert_same(source, replica)
    assert replica.kept_aside() == []
