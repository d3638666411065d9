"""tar, rsync and rclone, tuned."""

import os
import shlex
import tempfile
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import ssh
from .contender import Contender, Job, Ready
from .meter import Sample, timed
from .processes import Background, Command, run, run_together
from .sandbox import TARGET
from .trace import used_bytes


class _OverSsh(Contender):
    """Deals the top-level names out to several streams for each target."""

    def __init__(self, label: str, streams: int, then_sync: bool) -> None:
        self.name = label + (f" ×{streams}" if streams > 1 else "")
        self.name += ", then sync" if then_sync else ""
        self._streams = streams
        self._then_sync = then_sync

    @abstractmethod
    def _command(self, shell: list[str], names: list[str], target: Path) -> Command:
        """One stream's command, to be run in the source directory."""

    def _shares(self, source: Path) -> list[list[str]]:
        if self._streams == 1:
            return [["./"]]
        names = sorted(os.listdir(source))
        return [names[first::self._streams] for first in range(min(self._streams, len(names)))]

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        streams = [(names, target) for target in job.targets for names in self._shares(job.source)]
        with ssh.connections(len(streams)) as shells:
            commands = [self._command(shell, *stream) for shell, stream in zip(shells, streams)]

            def copy() -> None:
                run_together(commands, job.source)
                if self._then_sync:
                    run(*shells[0], TARGET.address, "sync", "--file-system", job.targets[0])

            yield Ready(copy)


class Tar(_OverSsh):
    tool = "tar"

    def __init__(self, streams: int, then_sync: bool = False, flags: str = "") -> None:
        super().__init__("tar over ssh", streams, then_sync)
        self._flags = flags

    def _command(self, shell: list[str], names: list[str], target: Path) -> Command:
        tar = ["tar", "-b", "512", "--numeric-owner", *self._flags.split()]
        pack = shlex.join([*tar, "-cf", "-", *names])
        unpack = shlex.join([*shell, TARGET.address, *tar, "-xf", "-", "-C", str(target)])
        return ["bash", "-o", "pipefail", "-c", f"{pack} | {unpack}"]


class Rsync(_OverSsh):
    tool = "rsync"
    _TUNING: tuple[str, ...] = ("-aW", "--inplace")

    def __init__(self, streams: int = 1, flag: str = "-a", then_sync: bool = False) -> None:
        super().__init__("rsync" if flag == "-a" else f"rsync {flag}", streams, then_sync)
        self._flag = flag

    def _command(self, shell: list[str], names: list[str], target: Path) -> Command:
        return ["rsync", *self._TUNING, "--numeric-ids", *self._flag.split(),
                "-e", shlex.join(shell), *names, f"{TARGET.address}:{target}/"]


class RsyncDelta(Rsync):
    # An edit within a second of the copy would pass rsync's quick check.
    _TUNING = ("-a", "--no-whole-file", "--ignore-times")

    def __init__(self, flag: str = "-a") -> None:
        super().__init__(flag=flag)


class Rclone(Contender):
    """It cannot borrow a connection, so the cost of copying empty files is taken off."""

    tool = "rclone"
    _USUAL_TRANSFERS = 4

    def __init__(self, transfers: int = _USUAL_TRANSFERS) -> None:
        self.name = "rclone over sftp"
        self.name += f", {transfers} transfers" if transfers != self._USUAL_TRANSFERS else ""
        self._transfers = transfers

    def _command(self, source: Path, target: Path) -> Command:
        # 255 KiB is the largest write that OpenSSH's server takes.
        return [
            "rclone", "copy", "--config=", f"--transfers={self._transfers}", "--no-check-dest",
            "--ignore-checksum", "--retries=1", "--buffer-size=0", "--sftp-chunk-size=255k",
            "--sftp-concurrency=16", "--sftp-disable-hashcheck", "--sftp-shell-type=unix",
            f"--sftp-host={TARGET.address}", "--sftp-user=root",
            f"--sftp-key-file={ssh.CLIENT_KEY}", f"--sftp-known-hosts-file={ssh.KNOWN_HOSTS}",
            source, f":sftp:{target}"]

    def _copy(self, source: Path, targets: list[Path]) -> None:
        run_together([self._command(source, target) for target in targets])

    def _login(self, target_count: int) -> Sample:
        with tempfile.TemporaryDirectory() as scratch:
            source, *targets = (Path(scratch, str(number)) for number in range(target_count + 1))
            for directory in (source, *targets):
                directory.mkdir()
            for number in range(self._transfers):
                (source / str(number)).touch()
            with timed() as sample:
                self._copy(source, targets)
            return sample

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with ssh.server():
            # The lesser of two, as the first may load the program from disk.
            login = min((self._login(len(job.targets)) for _ in range(2)),
                        key=lambda sample: sample.seconds)
            yield Ready(lambda: self._copy(job.source, job.targets), login=login)


class FarRclone(Rclone):
    """On a long link its logins overlap with its copying, so it is timed from its first byte."""

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        [target], login = job.targets, Sample()

        def copy() -> None:
            start, before = time.perf_counter(), used_bytes(target)
            with Background(self._command(job.source, target)) as rclone:
                rclone.wait_until(lambda: used_bytes(target) > before, "rclone's first byte")
                login.seconds = time.perf_counter() - start
                rclone.finish()

        with ssh.server():
            yield Ready(copy, login=login)
