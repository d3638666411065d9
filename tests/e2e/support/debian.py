"""Clean Debian systems: made by debootstrap, changed in a chroot, and booted as containers."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.site import launch
from support.system import DEADLINE, run, until

CHECKOUT = Path(__file__).parents[3]
SUITE = "bookworm"
BASE = CHECKOUT / "build" / f"debian-{SUITE}.tar"
# For what downloads or compiles, perhaps on the time that other tests leave.
LONG_DEADLINE = 10 * DEADLINE
CLEAN_ENVIRONMENT = ["env", "-i", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
                     "HOME=/root", "LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"]

# systemd-nspawn gets a /run and a cgroup tree of its own, and so leaves nothing in this machine's.
BOOT = """
mount -t tmpfs tmpfs /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
exec systemd-nspawn --quiet --boot --register=no --keep-unit --console=pipe --link-journal=no \
    --resolv-conf=off --timezone=off --capability=CAP_NET_ADMIN,CAP_BPF,CAP_IPC_LOCK \
    --system-call-filter='bpf fanotify_init fanotify_mark open_by_handle_at' "$@"
"""


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}: run deploy/bootstrap test")


def run_long(*command, code=0):
    """Returns the output and the errors together. With `code` None it may fail."""
    with launch(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            output = process.communicate(None, LONG_DEADLINE)[0]
        finally:
            process.kill()
    assert code in (None, process.returncode), \
        f"{command[-1]} ended with {process.returncode}: {output}"
    return output


def contained(*command):
    """Its mounts and its processes end with it."""
    return ["unshare", "--mount", "--pid", "--uts", "--ipc", "--kill-child", "--mount-proc",
            *command]


def debian_sources():
    """Debian's own among this machine's, as pairs of a suite and an address."""
    listing = run("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                  "Origin: Debian", "Identifier: Packages", "Component: main")
    sources = dict(line.split() for line in listing.splitlines() if line.startswith(SUITE))
    if SUITE not in sources:
        pytest.skip(f"apt knows no mirror of Debian {SUITE}: run apt-get update")
    return sources


def proxies():
    """As variables. What apt is set to wins over the environment, as it does in apt."""
    variables = {name: os.environ.get(name) for name in ("http_proxy", "https_proxy", "no_proxy")}
    for scheme in ("http", "https"):
        setting = run("apt-config", "dump", "--format", "%v%n", f"Acquire::{scheme}::Proxy")
        if "://" in (proxy := setting.partition("\n")[0]):
            variables[f"{scheme}_proxy"] = proxy
    return [f"{name}={value}" for name, value in variables.items() if value]


class Root:
    """A system that is not running."""

    def __init__(self, path):
        self.path = path

    def at(self, path):
        return self.path / str(path).lstrip("/")

    def bootstrap(self):
        """Makes it the smallest Debian, which fetches packages as this machine does."""
        sources = debian_sources()
        if BASE.exists():
            run_long("tar", "--extract", "--numeric-owner", "--file", BASE, "-C", self.path)
        else:
            run_long(*contained("env", *proxies(), "debootstrap", "--variant=minbase", SUITE,
                                self.path, sources[SUITE]))
            unfinished = BASE.with_suffix(f".{os.getpid()}")
            run_long("tar", "--create", "--numeric-owner", "--exclude=*.deb", "--file", unfinished,
                     "-C", self.path, ".")
            unfinished.rename(BASE)
        self.at("/etc/apt/sources.list").write_text(
            "".join(f"deb {address} {suite} main\n" for suite, address in sources.items()))
        self.at("/etc/apt/apt.conf.d/tests").write_text(
            'Acquire::Retries "3";\nAcquire::Languages "none";\n' + run(
                "apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https",
                "Acquire::Check-Valid-Until", "Acquire::Check-Date"))
        for file in ("/etc/hosts", "/etc/resolv.conf"):
            shutil.copy(file, self.at(file))

    def shell(self, script):
        """In a chroot, where no service starts and the kernel's settings cannot be changed."""
        policy = self.at("/usr/sbin/policy-rc.d")
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        output = run_long(*contained(
            *CLEAN_ENVIRONMENT, *proxies(), "chroot", self.path, "sh", "-ec",
            f"mount -t proc -o ro proc /proc\n{script}"))
        policy.unlink()
        return output

    def copy_to(self, path):
        run_long("cp", "-a", f"{self.path}/.", path)
        return Root(path)


def own_cgroup():
    mounts = run("findmnt", "--noheadings", "--output", "TARGET", "--types", "cgroup2").split()
    place = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    if not (mounts and os.access(mounts[0] + place, os.W_OK)):
        pytest.skip("needs a cgroup2 tree that it may add to")
    return mounts[0] + place


class Machine(Root):
    """A copy of `root`, booted by systemd at one end of a cable. It sees no file outside."""

    def __init__(self, lab, root, name, end):
        super().__init__(root.copy_to(lab.tmpfs(name, "2G").path).path)
        self.name = name
        self.end = end
        self.at("/etc/hostname").write_text(f"{name}\n")
        self.at("/etc/machine-id").write_text("")
        self._cgroup = Path(tempfile.mkdtemp(prefix="spate-test-", dir=own_cgroup()))
        self._cgroup.chmod(0o755)
        self._console = lab.path / f"{name}.console"
        self._process = self._init = None
        lab.at_end(self._close)

    def boot(self):
        with self._console.open("ab") as console:
            self._process = launch(
                ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup,
                 *self.end.namespace.command(*contained(
                     "--cgroup", "sh", "-ec", BOOT, "boot", "--directory", self.path,
                     "--machine", self.name))], stdout=console, stderr=console)
        self._init = until(self._find_init, f"systemd in {self.name}")
        until(lambda: self.shell("systemctl is-system-running --wait", None).strip()
              in ("running", "degraded"), f"{self.name} to boot")

    def _find_init(self):
        assert self._process.poll() is None, self._console.read_text(errors="replace")
        listing = self._cgroup / "payload" / "init.scope" / "cgroup.procs"
        return listing.exists() and min(map(int, listing.read_text().split()), default=None)

    def shell(self, script, code=0):
        return run_long("nsenter", "--target", self._init, "--all", "--root", "--wd",
                        *CLEAN_ENVIRONMENT, "sh", "-ec", script, code=code)

    def service(self, name):
        return self.shell(f"systemctl show --value --property {name} spated").strip()

    def _close(self):
        try:
            if self._init:  # shown if the test has failed
                print(self.shell("journalctl --no-pager --lines 60 --unit spated", None))
        finally:
            if self._process:
                self._process.kill()
                self._process.wait(DEADLINE)
            until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(),
                  f"{self.name} to end")
            run("find", self._cgroup, "-type", "d", "-delete")
