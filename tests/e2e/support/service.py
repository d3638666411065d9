"""What systemd gives the daemon: a socket to notify, a unit's limits, and a machine of its own."""

import grp
import socket
import subprocess
import sys
import threading
from pathlib import Path

from support.site import launch
from support.system import run, until

UNITS = Path(__file__).parents[3] / "deploy/systemd"
UNIT = UNITS / "spated.service"
GROUP = 64123


def directive(name):
    """The words of all its lines in the unit."""
    return [word for line in UNIT.read_text().splitlines() if line.startswith(f"{name}=")
            for word in line.partition("=")[2].split()]


def system_calls(names):
    """With systemd's sets, such as @aio, spelt out."""
    sets = {}
    for block in run("systemd-analyze", "syscall-filter").split("\n\n"):
        words = [line.strip() for line in block.splitlines() if not line.strip().startswith("#")]
        if words:
            sets[words[0]] = words[1:]

    def spelt(name):
        return {call for part in sets[name] for call in spelt(part)} if name in sets else {name}

    return sorted({call for name in names for call in spelt(name)})


class Confinement:
    """Stands for a Site's namespace, with the unit's capabilities and filter of system calls."""

    def __init__(self, namespace=None):
        self._namespace = namespace

    def command(self, *words):
        kept = ",".join("+" + name.removeprefix("CAP_").lower()
                        for name in directive("CapabilityBoundingSet"))
        words = ["setpriv", f"--bounding-set=-all,{kept}", "--inh-caps=-all", sys.executable,
                 Path(__file__).with_name("only_calls.py"),
                 " ".join(system_calls(directive("SystemCallFilter"))), *words]
        return self._namespace.command(*words) if self._namespace else words


class Manager:
    """The far end of NOTIFY_SOCKET. `lines` has all that it was told."""

    def __init__(self, lab, watchdog_seconds=None):
        self.lines = []
        self.environment = {"NOTIFY_SOCKET": lab.path / "notify",
                            "WATCHDOG_USEC": watchdog_seconds and int(watchdog_seconds * 1e6)}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(lab.path / "notify"))
        self._listener = threading.Thread(target=self._listen)
        self._listener.start()
        lab.at_end(self.close)

    def _listen(self):
        while message := self._socket.recv(4096):
            self.lines += message.decode().splitlines()

    def hear(self, line, times=1):
        until(lambda: self.lines.count(line) >= times, f"{line} to come {times} times")

    def hear_more(self, line, times=1):
        self.hear(line, self.lines.count(line) + times)

    def close(self):
        """Returns when all that was sent is in `lines`."""
        if self._listener.is_alive():
            self._socket.shutdown(socket.SHUT_RD)
            self._listener.join()
        self._socket.close()


class Machine:
    """Stands for a Site's namespace: empty /run and /var/lib, and the group spate or none."""

    def __init__(self, lab, has_group=True):
        groups = lab.path / "group"
        lines = [f"{group.gr_name}:x:{group.gr_gid}:" for group in grp.getgrall()
                 if group.gr_name != "spate"]
        groups.write_text("\n".join([*lines, f"spate:x:{GROUP}:" * has_group, ""]))
        self._holder = launch(
            ["unshare", "--mount", "--propagation", "slave", "sh", "-ec",
             'mount -nt tmpfs -o mode=755 run /run; mount -nt tmpfs -o mode=755 lib /var/lib\n'
             'mount -n --bind "$0" /etc/group; echo ready; exec sleep infinity', groups],
            stdout=subprocess.PIPE)
        lab.at_end(self._close)
        assert self._holder.stdout.readline() == b"ready\n"
        self.root = Path(f"/proc/{self._holder.pid}/root")

    def command(self, *words):
        return ["nsenter", f"--mount=/proc/{self._holder.pid}/ns/mnt", *words]

    def _close(self):
        with self._holder:
            self._holder.kill()
