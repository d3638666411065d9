"""The unit's files, and what the daemon tells systemd."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import trees
from support.service import UNIT, UNITS, Confinement, Manager, directive
from support.site import BUILD, Command, is_sanitized
from support.system import DEADLINE, MIB, run, until
from support.volumes import SIZE, Volume, replicate

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_DETACH, WAIT_ALL = 0x4206, 0x4207, 17, 0x40000000
FED = "WATCHDOG=1"


@needs_systemd
@pytest.mark.once
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/bin/spated", str(BUILD / "spated")))
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], text=True,
                            capture_output=True, timeout=DEADLINE)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@needs_systemd
@pytest.mark.once
def test_the_unit_is_hardened_but_hides_no_store():
    checks = json.loads(run("systemd-analyze", "security", "--offline=true", "--json=short",
                            "--threshold=60", UNIT))
    is_set = {check["json_field"]: check["set"] for check in checks}
    for name in ("NoNewPrivileges", "ProtectKernelTunables", "RestrictNamespaces_user",
                 "CapabilityBoundingSet_CAP_SYS_MODULE", "CapabilityBoundingSet_CAP_SYS_PTRACE",
                 "SystemCallFilter_mount", "SystemCallFilter_reboot"):
        assert is_set[name], name

    page = (UNITS.parents[1] / "docs/install.md").read_text()
    left_off = re.findall(r"`(\w+)=`", page.partition("| Left off")[2].partition("\n\n")[0])
    assert "RestrictSUIDSGID" in left_off
    assert [name for name in left_off if directive(name)] == []


@needs_systemd
@pytest.mark.once
@pytest.mark.root
def test_sysusers_makes_the_group(tmp_path):
    (tmp_path / "etc").mkdir()
    run("systemd-sysusers", f"--root={tmp_path}", UNITS / "spate.sysusers")
    assert (tmp_path / "etc/group").read_text().startswith("spate:x:")


@needs_systemd
@pytest.mark.once
@pytest.mark.root
def test_the_capabilities_and_system_calls_of_the_unit_are_enough(lab):
    if is_sanitized():
        pytest.skip("LeakSanitizer needs ptrace, which the unit forbids")
    disk = lab.tmpfs("disk", "64m").path
    sites = [lab.site(name, host=end.host, namespace=Confinement(end.namespace),
                      options=["--nic", nic.format(end.interface)])
             for name, end, nic in zip(("berlin", "tokyo"), lab.cable(), ("udp", "xdp:{}"))]
    pair = lab.pair(*sites, source=disk)
    pair.feed = "fanotify"
    trees.write_mixed(pair.source)
    private = pair.source / "private"
    trees.write(private / "setgid", MIB)
    os.setxattr(private / "setgid", "trusted.mark", b"1")
    for path, mode in ((private / "setgid", 0o6750), (private, 0o700)):
        os.chown(path, 1234, 1234)
        path.chmod(mode)
    pair.copy(replica_options=["--privileged"])
    trees.write(private / "later", 100)
    pair.sync()
    assert (pair.source_status()["feed"], pair.replica_status()["dropped"]) == ("fanotify", {})

    primary = Volume(pair.sender).add_primary()
    task = replicate(primary, Volume(pair.receiver, lab.block_device("replica", SIZE)))
    task.wait()
    primary.write(0, b"1" * MIB)
    task.sync()


def test_it_tells_of_its_start_its_settings_and_its_stop(lab):
    manager = Manager(lab)
    site = lab.site("berlin", environment=manager.environment)
    site.spate("store", "add", "src", lab.directory("src"))
    site.stop()
    manager.close()
    assert manager.lines == [
        "STATUS=Opening the catalog and the ports",
        "STATUS=Site berlin; peers: 0, stores: 0, tasks: 0", "READY=1",
        "STATUS=Site berlin; peers: 0, stores: 1, tasks: 0", "STOPPING=1",
        "STATUS=Closing the stores"]


def test_a_start_that_fails_is_never_ready(lab):
    manager = Manager(lab, watchdog_seconds=0.1)
    path = lab.path / "no/such/socket"
    site = lab.site("berlin", start=False, options=["--control", path])
    assert f"cannot listen on {path}" in Command(site.command_line(),
                                                 manager.environment).finish(1).stderr
    manager.close()
    assert {line.partition("=")[0] for line in manager.lines} == {"STATUS"}


@pytest.mark.once
def test_a_daemon_that_is_killed_leaves_no_shared_memory(site):
    counters = Path(f"/dev/shm/mongoc-{site.process.pid}")
    site.kill()
    assert not counters.exists()


def thread_named(site, name):
    threads = Path(f"/proc/{site.process.pid}/task").iterdir()
    return next(int(path.name) for path in threads if (path / "comm").read_text().strip() == name)


@contextlib.contextmanager
def held_still(thread):
    def ptrace(order):
        return ctypes.CDLL(None).ptrace(order, thread, None, None)

    if ptrace(PTRACE_SEIZE) != 0:
        pytest.skip("needs ptrace")
    try:
        assert ptrace(PTRACE_INTERRUPT) == 0
        os.waitpid(thread, WAIT_ALL)
        yield
    finally:
        ptrace(PTRACE_DETACH)


@pytest.mark.parametrize("name, words", [("spated", "the control thread is stuck"),
                                         ("spate-poll", "a poll-mode core is stuck")])
def test_the_watchdog_goes_hungry_while_a_thread_is_stuck(lab, name, words):
    manager = Manager(lab, watchdog_seconds=0.4)
    site = lab.site("berlin", environment=manager.environment)
    manager.hear(FED, 3)
    with held_still(site.process.pid if name == "spated" else thread_named(site, name)):
        def is_hungry():
            meals = manager.lines.count(FED)
            time.sleep(0.2)
            return manager.lines.count(FED) == meals and words in site.log()

        until(is_hungry, "the feeding to stop")
    manager.hear_more(FED)


@pytest.mark.root
def test_the_watchdog_is_fed_while_the_home_s_disk_stands_still(lab):
    disk = lab.ext4("disk").path
    manager = Manager(lab, watchdog_seconds=0.2)
    site = lab.site("berlin", home=disk / "home", environment=manager.environment)
    manager.hear("READY=1")
    run("fsfreeze", "--freeze", disk)
    try:
        adding = site.spate_in_background("store", "add", "src", lab.directory("src"))
        status = Path(f"/proc/{site.process.pid}/task/{site.process.pid}/status")
        until(lambda: "State:\tD" in status.read_text(), "the control thread to wait")
        manager.hear_more(FED, 32)
        assert adding.is_running()
    finally:
        run("fsfreeze", "--unfreeze", disk)
    adding.finish()
