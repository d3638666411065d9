"""The lab's own mount, process and network namespaces.

    source (the lab itself)              target
    192.0.2.1  veth-source  <- veth ->  veth-target  192.0.2.2

The lab is process 1 in them. However it ends, the kernel ends its other processes and drops its
mounts, and with those go the veth, the loop devices and their nameless images.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .options import S3_PROGRAMS, S3_VARIABLE
from .processes import run

SCRATCH = Path("/run/lab")
MTU = 1500
_MARK = "SPATE_LAB_SANDBOX"


@dataclass(frozen=True)
class End:
    interface: str
    tap: str  # Its device while a long link is emulated.
    address: str
    enter: tuple[str, ...]  # Put before a command to run it at this end.


SOURCE = End("veth-source", "wan-source", "192.0.2.1", ())
# Not `ip netns exec`, whose copy of the mounts would miss later file systems.
TARGET = End("veth-target", "wan-target", "192.0.2.2", ("nsenter", "--net=/run/netns/target"))


def is_inside() -> bool:
    return os.getpid() == 1 and _MARK in os.environ


def run_inside() -> int:
    """Runs this same command line in new namespaces, which cannot outlive the caller."""
    return subprocess.call(
        ["setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--net", "--pid", "--fork",
         "--kill-child", "--mount-proc", sys.executable, *sys.argv],
        env={_MARK: "1", "PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "HOME": str(SCRATCH),
             S3_VARIABLE: str(S3_PROGRAMS)})


def furnish() -> None:
    run("mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "lab", "/run")
    SCRATCH.mkdir()
    tempfile.tempdir = str(SCRATCH)
    run("ip", "netns", "add", "target")
    run("ip", "link", "add", SOURCE.interface, "type", "veth",
        "peer", "name", TARGET.interface, "netns", "target")
    for end in (SOURCE, TARGET):
        run(*end.enter, "ip", "address", "add", f"{end.address}/24", "dev", end.interface)
        run(*end.enter, "ip", "link", "set", end.interface, "mtu", str(MTU), "up")
        run(*end.enter, "ip", "link", "set", "lo", "up")
