"""`make deb` and `make install`, on clean Debian systems that cannot see the checkout.

The tests share one package and one root, so they are quickest in a pytest of their own.
"""

import contextlib
import fcntl
import filecmp
import json
import re
import shutil

import pytest

from support import trees
from support.debian import CHECKOUT, Machine, Root, need, run_long
from support.lab import Lab
from support.runbooks import read_runbooks
from support.system import MIB, run, until
from test_ports import kernel_datagrams

pytestmark = pytest.mark.once

PAGE = read_runbooks("install.md")
BUILD = CHECKOUT / "build"
OPTIONS = "/etc/default/spate"


def in_checkout(*command, checkout=CHECKOUT, code=0):
    return run_long("env", "-C", checkout, "BUILD=build", "SANITIZE=", *command, code=code)


def make(*arguments, **options):
    return in_checkout("make", "-j2", *arguments, **options)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def built():
    """Workers that share these tests take turns, since each makes the package in one place."""
    BUILD.mkdir(exist_ok=True)
    with (BUILD / "package.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        make("all", "man")
        yield


@pytest.fixture(scope="module")
def package(built):
    need("dh", "dpkg-buildpackage")
    linked = (BUILD / "spated").stat().st_mtime_ns
    ((_, line),) = PAGE["From the package"][0]
    in_checkout(*line.split())
    assert (BUILD / "spated").stat().st_mtime_ns == linked
    version = run(BUILD / "spate", "--version").split()[1]
    return BUILD / f"spate_{version}_amd64.deb"


@pytest.fixture(scope="module")
def installed(package):
    """The smallest Debian, into which apt has put the package and only what it depends on."""
    need("debootstrap", "systemd-nspawn")
    with contextlib.ExitStack() as cleanup:
        root = Root(Lab(cleanup, cleanup).tmpfs("root", "2G").path)
        root.bootstrap()
        shutil.copy(package, root.path)
        ((_, install),) = PAGE["From the package"][1]
        root.shell(f"apt-get update; {install} --no-install-recommends; apt-get clean")
        yield root


def machines(lab, root):
    berlin, tokyo = (Machine(lab, root, name, end)
                     for name, end in zip(("berlin", "tokyo"), lab.cable()))
    for machine in (berlin, tokyo):
        machine.at("/etc/hosts").write_text("".join(
            f"{each.end.host} {each.name}.example.net\n" for each in (berlin, tokyo)))
        machine.boot()
    return berlin, tokyo


def assert_replicated(berlin, tokyo):
    trees.assert_same(berlin.at("/data/media"), tokyo.at("/srv/media"))


def make_first_replica(berlin, tokyo):
    trees.write_mixed(berlin.at("/data/media"))
    (commands,) = PAGE["A first replica"]
    assert len(commands) <= 8
    keys = {}
    for name, line in commands:
        assert re.fullmatch(r"spate [\w ./:-]+", line), "one command, which edits no file"
        output = {"berlin": berlin, "tokyo": tokyo}[name].shell(
            re.sub(r"\w+_KEY", lambda word: keys[word[0]], line))
        if line == "spate id":
            keys[f"{name.upper()}_KEY"] = output.strip()
    assert_replicated(berlin, tokyo)


def replicate_a_change(berlin, tokyo):
    trees.write(berlin.at("/data/media/later"), 2 * MIB)
    berlin.shell("spate wait dr --timeout 80s")
    assert_replicated(berlin, tokyo)


def status(machine):
    return json.loads(machine.shell("spate status --json"))


def add_options(machine, options):
    with machine.at(OPTIONS).open("a") as file:
        file.write(f'SPATE_OPTIONS="{options}"\n')


def move_to_xdp(berlin, tokyo):
    for machine in (berlin, tokyo):
        add_options(machine, f"--nic xdp:{machine.end.interface}")
        machine.shell("systemctl restart spated")
        assert status(machine)["nic"].startswith("xdp")
    before = kernel_datagrams(tokyo.end)
    replicate_a_change(berlin, tokyo)
    assert kernel_datagrams(tokyo.end) == before > 0


def test_lintian_says_nothing(package):
    need("lintian")
    assert run_long("lintian", "--allow-root", "--display-info", "--pedantic",
                    package.with_suffix(".changes")) == ""


def test_install_and_uninstall_keep_to_the_prefix_and_spare_changed_options(lab, built):
    stage = lab.directory("a stage")
    place = ["PREFIX=/opt/spate", f"DESTDIR={stage}"]
    prefix = stage / "opt/spate"
    make("install", *place)
    assert all(path.startswith("opt/spate/") for path in files_under(stage))
    for written in re.findall(r"`((?:bin|sbin|lib|share)/\S+?)`",
                              (CHECKOUT / "docs/install.md").read_text()):
        assert (prefix / written).exists()
    unit = (prefix / "lib/systemd/system/spated.service").read_text()
    assert "ExecStart=/opt/spate/bin/spated" in unit
    assert "/opt/spate/etc/default/spate" in unit
    make("uninstall", *place)
    assert files_under(stage) == set()

    options = prefix / "etc/default/spate"
    options.write_text("# changed\n")
    make("install", *place)
    make("uninstall", *place)
    assert files_under(stage) == {"opt/spate/etc/default/spate"}
    assert options.read_text() == "# changed\n"


@pytest.mark.parametrize("variable, words", [
    ("PREFIX=opt", "PREFIX must be an absolute path"),
    ("PREFIX=/opt/a /b", "without spaces"),
    ("PREFIX=", "PREFIX must be an absolute path"),
    ("DESTDIR=~/stage", "write $HOME")])
def test_a_place_that_would_not_work_is_refused(variable, words):
    assert words in make("--dry-run", "install", variable, code=2)


@pytest.mark.root
def test_eight_commands_make_a_replica_and_xdp_needs_nothing_more(lab, installed):
    assert not installed.at("/var/lib/spate/site.key").exists(), "an image's copies would share it"
    berlin, tokyo = machines(lab, installed)
    make_first_replica(berlin, tokyo)
    assert berlin.shell("dpkg --verify spate") == ""
    assert status(berlin)["stores"][0]["feed"] == "fanotify"

    member = "setpriv --reuid nobody --regid nogroup --groups spate env HOME=/nonexistent"
    assert "tokyo:media" in berlin.shell(f"{member} spate status")
    berlin.shell(f"{member} spate task remove dr", 1)
    move_to_xdp(berlin, tokyo)
    assert berlin.service("NRestarts") == tokyo.service("NRestarts") == "0"


@pytest.mark.root
def test_the_service_mirrors_a_volume_and_reaches_any_folder(lab, installed):
    berlin = Machine(lab, installed, "berlin", lab.cable()[0])
    berlin.boot()
    trees.write(berlin.at("/home/user/disk.img"), 4 * MIB)
    berlin.shell("""
        spate store add disk volume:/home/user/disk.img
        spate store add mirror volume:/var/tmp/mirror.img --size 4M --accept berlin
        spate task add volume disk mirror
        spate store add settings /etc/apt
        spate store add copy /usr/local/copy --accept berlin
        spate task add folder settings copy
        spate wait --timeout 80s
        cmp /home/user/disk.img /var/tmp/mirror.img""")
    trees.assert_same(berlin.at("/etc/apt"), berlin.at("/usr/local/copy"))


@pytest.mark.root
def test_systemd_starts_it_again_after_a_crash_but_not_with_wrong_options(lab, installed):
    berlin = Machine(lab, installed, "berlin", lab.cable()[0])
    berlin.boot()
    key = berlin.shell("spate id")
    berlin.shell("systemctl kill --signal=KILL spated")
    until(lambda: (berlin.service("NRestarts"), berlin.service("ActiveState")) == ("1", "active"),
          "another start")
    assert berlin.shell("spate id") == key

    add_options(berlin, "--no-such-option")
    berlin.shell("systemctl restart spated", 1)
    until(lambda: berlin.service("ActiveState") == "failed", "systemd to give up")
    until(lambda: "--no-such-option" in berlin.shell("journalctl --identifier spated"),
          "the cause in the journal")


@pytest.mark.root
def test_the_site_outlives_upgrade_removal_and_purge(lab, installed, package):
    berlin, tokyo = machines(lab, installed)
    make_first_replica(berlin, tokyo)
    key, landed = tokyo.shell("spate id"), trees.fingerprints(tokyo.at("/srv/media"))
    install = f"dpkg --install /{package.name}"
    add_options(tokyo, "--memory 128M")
    options, daemon = tokyo.at(OPTIONS).read_text(), tokyo.service("MainPID")

    tokyo.shell(install)
    assert tokyo.service("ActiveState") == "active"
    assert tokyo.service("MainPID") != daemon
    tokyo.shell("dpkg --remove spate")
    assert tokyo.service("ActiveState") == "inactive"
    assert tokyo.at(OPTIONS).read_text() == options
    assert "Keeping /var/lib/spate" in tokyo.shell("dpkg --purge spate")
    assert not tokyo.at(OPTIONS).exists()

    tokyo.shell(install)
    assert tokyo.service("UnitFileState") == "enabled"
    assert tokyo.shell("spate id") == key
    berlin.shell("spate wait dr --timeout 80s")
    assert trees.fingerprints(tokyo.at("/srv/media")) == landed
    replicate_a_change(berlin, tokyo)


def lend_objects(clone):
    """Spares the clone from compiling a file that, with all its headers, is the checkout's."""
    def is_same(name):
        return (clone / name).exists() and filecmp.cmp(CHECKOUT / name, clone / name)

    for rule in (BUILD / "obj").rglob("*.d"):
        target, *sources = rule.read_text().replace("\\\n", "").partition("\n")[0].split()
        if all(map(is_same, sources)):
            lent = clone / target.rstrip(":")
            lent.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(rule.with_suffix(".o"), lent)


@pytest.mark.root
def test_installed_from_a_clone_that_is_gone(lab, installed):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    clone = lab.path / "clone"
    run("git", "clone", "--quiet", "--depth=1", CHECKOUT.as_uri(), clone)
    lend_objects(clone)
    root = installed.copy_to(lab.tmpfs("root", "2G").path)
    root.shell("dpkg --purge spate; groupdel spate")
    ((_, line),) = PAGE["From a checkout"][0]
    in_checkout(*line.split(), "-j2", f"DESTDIR={root.path}", checkout=clone)
    assert run("git", "-C", clone, "status", "--porcelain") == ""
    shutil.rmtree(clone)

    berlin, tokyo = machines(lab, root)
    for machine in (berlin, tokyo):
        for _, line in PAGE["From a checkout"][1]:
            machine.shell(line)
    assert "/usr/local/bin/spated" in berlin.service("ExecStart")
    make_first_replica(berlin, tokyo)
    move_to_xdp(berlin, tokyo)
