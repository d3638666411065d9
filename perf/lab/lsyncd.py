"""lsyncd, tuned to follow a directory as closely as it can."""

import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from . import ssh
from .contender import Follower, Job, await_following
from .processes import Background
from .sandbox import TARGET

_LSYNCD_CONFIG = """\
settings {{nodaemon = true}}
sync {{
    default.rsync, source = "{source}", target = "{address}:{target}", delay = 0, delete = false,
    rsync = {{archive = true, whole_file = true, rsh = "{shell}",
              _extra = {{"--inplace", "--numeric-ids"}}}}
}}
"""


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
                await_following(daemon, job)
                yield
                daemon.require_running()
                self.remark = ("its queue overflowed, and it started over with a whole rsync"
                               if "OVERFLOW" in daemon.output() else "")
