"""lsyncd and Syncthing, tuned to follow a directory as closely as they can."""

import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import ssh
from .contender import Follower, Job
from .processes import Background, run
from .sandbox import SOURCE, TARGET, End

_LSYNCD_CONFIG = """\
settings {{nodaemon = true}}
sync {{
    default.rsync, source = "{source}", target = "{address}:{target}", delay = 0, delete = false,
    rsync = {{archive = true, whole_file = true, rsh = "{shell}",
              _extra = {{"--inplace", "--numeric-ids"}}}}
}}
"""

_SYNCTHING_PORT = 22000
_SYNCTHING_DEVICE = """\
<device id="{id}" compression="never"><address>tcp://{address}:{port}</address></device>"""
_SYNCTHING_CONFIG = """\
<configuration version="36">
  <folder id="data" path="{path}" type="{role}" rescanIntervalS="3600"
          fsWatcherEnabled="true" fsWatcherDelayS="{delay}">
    {members}
    <pullerDelayS>0</pullerDelayS>
    <scanProgressIntervalS>-1</scanProgressIntervalS>
  </folder>
  {devices}
  <gui enabled="false"></gui>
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
  </options>
</configuration>
"""


def _await_following(daemon: Background, job: Job) -> None:
    """The first file may come with the opening scan. The second shows that the watcher works."""
    for name in ("first", "second"):
        (job.source / name).write_text(name)
        daemon.wait_until((job.targets[0] / name).exists, f"the {name} file to arrive")


class Lsyncd(Follower):
    tool = "lsyncd"
    name = "lsyncd"

    @contextmanager
    def follow(self, job: Job) -> Iterator[None]:
        with ssh.connections(1) as [shell], tempfile.NamedTemporaryFile("w") as config:
            config.write(_LSYNCD_CONFIG.format(source=job.source, address=TARGET.address,
                                               target=job.targets[0], shell=shlex.join(shell)))
            config.flush()
            with Background(["lsyncd", config.name]) as daemon:
                daemon.wait_until(lambda: "finished" in daemon.output(), "lsyncd's first rsync")
                _await_following(daemon, job)
                yield
                daemon.require_running()
                self.remark = ("its queue overflowed, and it started over with a whole rsync"
                               if "OVERFLOW" in daemon.output() else "")


def _new_identity(home: Path) -> str:
    run("syncthing", "generate", f"--home={home}", "--no-default-folder", "--skip-port-probing")
    return run("syncthing", "serve", f"--home={home}", "--device-id").strip()


def _least_watcher_delay() -> float:
    """Older releases take only whole seconds."""
    version = re.findall(r"\d+", run("syncthing", "--version"))[:2]
    return 0.01 if tuple(map(int, version)) >= (1, 24) else 1


class Syncthing(Follower):
    tool = "syncthing"
    name = "Syncthing"

    def _config(self, end: End, job: Job, identities: dict[End, str]) -> str:
        delay = _least_watcher_delay()
        self.remark = f"watcher delay {delay:g} s, this release's least"
        return _SYNCTHING_CONFIG.format(
            path=job.source if end is SOURCE else job.targets[0],
            role="sendonly" if end is SOURCE else "receiveonly",
            delay=delay, address=end.address, port=_SYNCTHING_PORT,
            members="".join(f'<device id="{each}"></device>' for each in identities.values()),
            devices="".join(
                _SYNCTHING_DEVICE.format(id=each, address=owner.address, port=_SYNCTHING_PORT)
                for owner, each in identities.items()))

    @contextmanager
    def follow(self, job: Job) -> Iterator[None]:
        with ExitStack() as stack:
            homes = {end: Path(stack.enter_context(tempfile.TemporaryDirectory()))
                     for end in (TARGET, SOURCE)}
            identities = {end: _new_identity(home) for end, home in homes.items()}
            for end, home in homes.items():
                (home / "config.xml").write_text(self._config(end, job, identities))
                daemon = stack.enter_context(Background([
                    *end.enter, "syncthing", "serve", f"--home={home}", "--no-browser",
                    "--no-restart", "--no-upgrade"]))
                daemon.wait_until(lambda: "Completed initial scan" in daemon.output(),
                                  "Syncthing to start")
            _await_following(daemon, job)
            yield
