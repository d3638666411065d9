"""Spate along a chain, within one site and as it restores; and the peers for those."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import ssh
from ..contender import Contender, Job, Ready
from ..data import walk
from ..filesystems import flush
from ..mesh import Shape, linked_mesh
from ..peers import Rsync
from ..processes import run, run_together
from ..sandbox import SOURCE
from ..spate import Site, Spate, running_site


class Cascade(Spate):
    """Each target is the source of the next."""

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        shape = Shape("chain", list(itertools.pairwise(range(len(job.targets) + 1))))
        # A home is beside its root, and the source's must not outlast the run.
        source = job.targets[0].with_name("source")
        source.symlink_to(job.source)
        with linked_mesh(self._options, shape, [source, *job.targets]) as mesh:
            def copy() -> None:
                mesh.add_tasks()
                mesh.sites[0].ask("wait", "copy", "--cascade")

            yield Ready(copy)


class RsyncHops(Rsync):
    """Each hop starts when the one before has ended."""

    def __init__(self, streams: int) -> None:
        super().__init__(streams)
        self.name += ", hop by hop"

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        shares = self._shares(job.source)
        with ssh.connections(len(shares)) as shells:
            def copy() -> None:
                for start, end in itertools.pairwise([job.source, *job.targets]):
                    run_together([self._command(shell, names, end)
                                  for shell, names in zip(shells, shares)], start)

            yield Ready(copy)


def _copy_within(site: Site, source: Path, replica: Path, *replica_options: str) -> None:
    site.ask("store", "add", "replica", replica, "--accept", site.name, *replica_options)
    site.ask("store", "add", "data", source)
    site.ask("task", "add", "copy", "data", "replica")
    site.ask("wait", "copy")


class OneSite(Spate):
    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with running_site(self._options, "site", SOURCE, 0, job.targets[0].parent) as site:
            yield Ready(lambda: _copy_within(site, job.source, job.targets[0]))


class Restore(Spate):
    """Brings back the source as it was, after a tenth of a replica's files were overwritten."""

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        [target] = job.targets
        live = target.with_name("live")
        run("cp", "--archive", job.source, live)
        with running_site(self._options, "site", SOURCE, 0, target.parent) as site:
            _copy_within(site, live, target.with_name("replica"),
                         "--keep", "1h", "--keep-every", "1s")
            moment = int(time.time()) + 1
            time.sleep(max(0, moment + 0.1 - time.time()))
            for key in [key for key, _ in walk(live) if (live / key).is_file()][::10]:
                (live / key).write_bytes(os.urandom(100))
            site.ask("wait", "copy")

            def copy() -> None:
                site.ask("restore", "replica", "--at", f"@{moment}", "--to", target)

            yield Ready(copy)


class LocalCopy(Contender):
    """A program that copies within the machine, and then a sync."""

    def __init__(self, tool: str, name: str, *command: str) -> None:
        self.tool = tool
        self.name = f"{name}, then sync"
        self._command = command

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        def copy() -> None:
            run(*self._command, f"{job.source}/.", job.targets[0])
            flush(job.targets[0])

        yield Ready(copy)


CP = LocalCopy("floor", "cp -a", "cp", "--archive")
LOCAL_RSYNC = LocalCopy("rsync", "local rsync", "rsync", "-aW", "--inplace", "--numeric-ids")
