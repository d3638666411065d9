"""Syncthing, tuned to follow a directory closely, or to merge two quickly."""

import http.client
import json
import re
import shutil
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .contender import Contender, Follower, Job, Ready, await_following
from .filesystems import flush_together
from .options import Options
from .processes import Background, LabError, run, run_together
from .sandbox import SOURCE, TARGET, End

_PORT = 22000
_API_KEY = "lab"  # The API listens only on a socket inside the lab's mounts.
_POLL_SECONDS = 0.1
_DEVICE = """\
<device id="{id}" compression="never"><address>tcp://{address}:{port}</address></device>"""
_CONFIG = """\
<configuration version="36">
  <folder id="data" path="{path}" rescanIntervalS="3600" {manner}>
    {members}
    <pullerDelayS>0</pullerDelayS>
    <scanProgressIntervalS>-1</scanProgressIntervalS>
    {tuning}
  </folder>
  {devices}
  <gui enabled="true" tls="false"><address>{home}/api</address><apikey>{key}</apikey></gui>
  <options>
    <listenAddress>tcp://{address}:{port}</listenAddress>
    <globalAnnounceEnabled>false</globalAnnounceEnabled>
    <localAnnounceEnabled>false</localAnnounceEnabled>
    <relaysEnabled>false</relaysEnabled>
    <natEnabled>false</natEnabled>
    <stunKeepaliveStartS>0</stunKeepaliveStartS>
    <urAccepted>-1</urAccepted>
    <autoUpgradeIntervalH>0</autoUpgradeIntervalH>
    <crashReportingEnabled>false</crashReportingEnabled>
    <startBrowser>false</startBrowser>
    <setLowPriority>false</setLowPriority>
    <reconnectionIntervalS>5</reconnectionIntervalS>
    <progressUpdateIntervalS>-1</progressUpdateIntervalS>
    <databaseTuning>large</databaseTuning>
  </options>
</configuration>
"""
_BULK_TUNING = """\
<disableFsync>true</disableFsync>
<caseSensitiveFS>true</caseSensitiveFS>
<weakHashThresholdPct>101</weakHashThresholdPct>
<copiers>8</copiers>
<maxConcurrentWrites>16</maxConcurrentWrites>
<pullerMaxPendingKiB>262144</pullerMaxPendingKiB>
<order>alphabetic</order>"""


@dataclass(frozen=True)
class _Device:
    home: Path
    daemon: Background

    def ask(self, path: str, method: str = "GET") -> Any:
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(f"{self.home}/api")
            connection.request(method, f"/rest/{path}", headers={"X-API-Key": _API_KEY})
            response = connection.getresponse()
            body = response.read()
        if response.status != http.client.OK:
            raise LabError(f"Syncthing answered {path} with {response.status}: {body!r}")
        return json.loads(body or "null")

    def is_idle_with(self, files: int) -> bool:
        status = self.ask("db/status?folder=data")
        return bool(status["state"] == "idle" and status["localFiles"] == files)

    def has_started(self) -> bool:
        try:
            return self.is_idle_with(0)
        except (OSError, LabError):
            return False

    def is_connected(self) -> bool:
        peers = self.ask("system/connections")["connections"]
        return any(peer["connected"] for peer in peers.values())

    def scan_and_await(self, files: int) -> None:
        self.ask("db/scan?folder=data", "POST")
        while not self.is_idle_with(files):
            time.sleep(_POLL_SECONDS)


def _new_identity(program: str, home: Path) -> str:
    [output] = run_together([[program, "generate", f"--home={home}"]])
    if not (match := re.search(r"([A-Z2-7]{7}-){7}[A-Z2-7]{7}", output)):
        raise LabError(f"Syncthing made no device id:\n{output}")
    return match[0]


@contextmanager
def _connected(program: str, job: Job, manners: dict[End, str],
               tuning: str = "") -> Iterator[list[_Device]]:
    """The target's device and the source's, with empty folders."""
    roots = {TARGET: job.targets[0], SOURCE: job.source}
    homes = {end: root.parent / "syncthing.home" for end, root in roots.items()}
    identities = {end: _new_identity(program, home) for end, home in homes.items()}
    members = "".join(f'<device id="{each}"></device>' for each in identities.values())
    addresses = "".join(_DEVICE.format(id=each, address=end.address, port=_PORT)
                        for end, each in identities.items())
    with ExitStack() as stack:
        devices = []
        for end, home in homes.items():
            (home / "config.xml").write_text(_CONFIG.format(
                path=roots[end], manner=manners[end], tuning=tuning, members=members, home=home,
                devices=addresses, key=_API_KEY, address=end.address, port=_PORT))
            daemon = stack.enter_context(Background([
                *end.enter, "env", "GOGC=800", program, "serve", f"--home={home}", "--no-browser",
                "--no-restart", "--no-upgrade"]))
            devices.append(_Device(home, daemon))
            daemon.wait_until(devices[-1].has_started, "Syncthing to start")
        for device in devices:
            device.daemon.wait_until(device.is_connected, "Syncthing to connect")
        yield devices
    for root in roots.values():
        shutil.rmtree(root / ".stfolder")


class Syncthing(Follower):
    tool = "syncthing"
    name = "Syncthing"

    def __init__(self, options: Options) -> None:
        self._program = options.syncthing

    def _least_watcher_delay(self) -> float:
        """Older releases take only whole seconds."""
        version = re.findall(r"\d+", run(self._program, "--version"))[:2]
        return 0.01 if tuple(map(int, version)) >= (1, 24) else 1

    @contextmanager
    def follow(self, job: Job) -> Iterator[None]:
        delay = self._least_watcher_delay()
        self.remark = f"watcher delay {delay:g} s, this release's least"
        manners = {end: f'type="{role}" fsWatcherEnabled="true" fsWatcherDelayS="{delay}"'
                   for end, role in ((SOURCE, "sendonly"), (TARGET, "receiveonly"))}
        with _connected(self._program, job, manners) as [_, source]:
            await_following(source.daemon, job)
            yield


class SyncthingBothWays(Contender):
    """It has no watcher, so it finds the `files` of both ends when it is told to scan."""

    tool = "syncthing"
    name = "Syncthing, then sync"
    is_slow = True

    def __init__(self, options: Options, files: int) -> None:
        self._program = options.syncthing
        self._files = files

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        manners = dict.fromkeys((SOURCE, TARGET), 'type="sendreceive" fsWatcherEnabled="false"')
        # The pool is left last: its threads end when the devices have stopped.
        with (ThreadPoolExecutor() as pool,
              _connected(self._program, job, manners, _BULK_TUNING) as devices):
            def merge() -> None:
                for end in [pool.submit(each.scan_and_await, self._files) for each in devices]:
                    end.result()
                flush_together([job.source, *job.targets])

            yield Ready(merge)
