"""The hardware, versions and date of a run."""

import datetime
import functools
import os
import platform
import re
import shutil
from pathlib import Path

from .meter import proc_number
from .options import FILE_TOOLS, REPOSITORY, S3_PROGRAMS, Options
from .processes import LabError, run_together

_VERSION = r"(\d+\.\d+[.\dp]*)"


def _find(pattern: str, *command: str | Path) -> str:
    try:
        match = re.search(pattern, run_together([command])[0]) if shutil.which(command[0]) else None
    except LabError:
        match = None
    return match[1] if match else "unknown"


def _hardware(options: Options) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    flags = cpuinfo.split()
    disk = _find(r"(\S+ +\S+)\s*$", "findmnt", "-no", "FSTYPE,SOURCE", "--target", options.disk)
    return ", ".join([
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        "VAES" if "vaes" in flags else "no VAES",
        "virtual" if "hypervisor" in flags else "bare metal",
        f"{proc_number('meminfo', 'MemTotal') / (1 << 20):.0f} GiB",
        f"images on {' at '.join(disk.split())}"])


@functools.cache
def clock_hertz() -> float:
    """As the kernel gives it. A core that boosts runs faster."""
    match = re.search(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
    if not match:
        raise LabError("/proc/cpuinfo gives no clock rate")
    return float(match[1]) * 1e6


def _version_flag(tool: str) -> str:
    return "-version" if tool == "unison" else "--version"


def _file_peers(options: Options) -> list[str]:
    return [f"OpenSSH {_find(_VERSION, 'ssh', '-V')}",
            *(f"{tool} {_find(_VERSION, options.command(tool), _version_flag(tool))}"
              for tool in FILE_TOOLS)]


def _bucket_peers() -> list[str]:
    """By their conda packages, since these builds of mc and s5cmd do not know their versions."""
    packages = " ".join(path.name for path in S3_PROGRAMS.parent.glob("conda-meta/*.json"))
    found = {name: re.search(f"{name}-{_VERSION}", packages)
             for name in ("minio-server", "minio-client", "rclone", "s5cmd")}
    return [f"libcurl {_find(_VERSION, 'pkg-config', '--modversion', 'libcurl')}",
            *(f"{name} {match[1] if match else 'unknown'}" for name, match in found.items())]


def _volume_peers() -> list[str]:
    return [f"{tool} {_find(_VERSION, tool, '--version')}"
            for tool in ("qemu-storage-daemon", "nbdkit", "fio")]


def _oplogs() -> list[str]:
    return [f"MongoDB {_find(_VERSION, S3_PROGRAMS / 'mongod', '--version')}",
            f"nats-server {_find(_VERSION, 'nats-server', '--version')}"]


def _peers(options: Options, work: str) -> list[str]:
    if work == "bucket-ingest":
        return _bucket_peers() + _oplogs()
    if work.startswith("bucket-"):
        return _bucket_peers()
    return _volume_peers() if work.startswith("volume-") else _file_peers(options)


def _versions(options: Options, work: str) -> str:
    commit = _find(r"(\S+)", "git", "-C", REPOSITORY, "describe", "--always")
    return ", ".join([
        f"Linux {platform.release()}",
        f"Spate {_find(_VERSION, options.build / 'spated', '--version')} ({commit})",
        f"DPDK {_find(_VERSION, 'pkg-config', '--modversion', 'libdpdk')}",
        *_peers(options, work)])


def conditions(options: Options, work: str) -> str:
    scale = "" if options.scale == 1 else f", at {options.scale:g} of full size"
    return (f"{datetime.date.today()}{scale}. {_hardware(options)}. "
            f"{_versions(options, work)}.")
