"""rclone, s5cmd, mc and MinIO's own replication, tuned; and the floor beneath them all."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..filesystems import Room, fresh
from ..meter import process_cpu_seconds
from ..options import Options
from ..processes import Command, run, run_together
from ..sandbox import SOURCE
from .minio import BUCKET, ENVIRONMENT, Server, mc, mc_command, s3_program, serving
from .objects import instrument, upload
from .race import Copier, Job, Ready, await_objects


def rclone_command(servers: Sequence[Server], transfers: int,
                   *arguments: str | Path) -> Command:
    remotes = (f"RCLONE_CONFIG_{server.name.upper()}_{setting}" for server in servers
               for setting in ("TYPE=s3", "PROVIDER=Minio", "ENV_AUTH=true",
                               f"ENDPOINT={server.endpoint}"))
    return ["env", *ENVIRONMENT, *remotes, s3_program("rclone"), "copy", "--config=",
            f"--transfers={transfers}", f"--checkers={max(8, transfers)}", "--retries=1",
            "--fast-list", "--s3-no-check-bucket", "--s3-no-head",
            "--s3-use-unsigned-payload=true", *arguments]


class _Parallel(Copier):
    _LABEL: str

    def __init__(self, options: Options, streams: int) -> None:
        self.name = self._LABEL.format(streams)
        self._options = options
        self._streams = streams


class Floor(_Parallel):
    tool = "floor"
    _LABEL = "Bare requests, {} at once"

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        urls = [server.url for server in (job.source, *job.targets)]
        yield Ready(
            lambda: instrument(self._options, "copy", self._streams, job.objects.keys, urls))


class Rclone(_Parallel):
    tool = "rclone"
    _LABEL = "rclone, {} transfers"
    # It passes the source's ETag on as the MD5 that the server checks, so it hashes nothing.
    _TUNING = ("--checksum", "--use-server-modtime", "--s3-no-head-object", "--buffer-size=0",
               "--multi-thread-streams=0")

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        commands = [rclone_command([job.source, target], self._streams,
                                   *self._TUNING, f"{job.source.name}:{BUCKET}",
                                   f"{target.name}:{BUCKET}")
                    for target in job.targets]
        yield Ready(lambda: run_together(commands))


class S5cmd(_Parallel):
    """It knows one endpoint at a time, so it downloads everything once, and then uploads it."""

    tool = "s5cmd"
    _LABEL = "s5cmd via tmpfs, {} workers"

    def _command(self, server: Server, source: str, target: str) -> Command:
        return ["env", *ENVIRONMENT, s3_program("s5cmd"), "--log=error",
                f"--endpoint-url={server.endpoint}", f"--numworkers={self._streams}", "cp",
                "--part-size=128", "--content-type=application/octet-stream", source, target]

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with fresh("tmpfs", Room(), self._options.disk) as spool:
            def copy() -> None:
                run(*self._command(job.source, f"s3://{BUCKET}/*", f"{spool}/"))
                run_together([self._command(target, f"{spool}/", f"s3://{BUCKET}/")
                              for target in job.targets])

            yield Ready(copy)


class Mirror(_Parallel):
    tool = "mc"
    _LABEL = "mc mirror, {} workers"

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        commands = [
            ["env", f"GOMAXPROCS={self._streams}",
             *mc_command([job.source, target], "mirror", "--quiet",
                         "--disable-multipart", "--checksum=CRC32C",
                         f"--max-workers={self._streams}", job.source.bucket, target.bucket)]
            for target in job.targets]
        yield Ready(lambda: run_together(commands))


@contextmanager
def replicating_source(options: Options) -> Iterator[Server]:
    """A source of its own, since replication needs versions, and marks each object."""
    with serving(options, SOURCE, range(1, 2),
                 settings=["MINIO_API_REPLICATION_PRIORITY=fast"]) as [source]:
        mc(source, "version", "enable", source.bucket)
        yield source


def add_rules(source: Server, targets: Sequence[Server]) -> list[str]:
    """Returns what the source calls the targets."""
    for priority, target in enumerate(targets, 1):
        mc(target, "version", "enable", target.bucket)
        mc(source, "replicate", "add", source.bucket, f"--priority={priority}",
           f"--remote-bucket={target.login}/{BUCKET}")
    rules = mc(source, "replicate", "ls", "--json", source.bucket).splitlines()
    return [json.loads(rule)["rule"]["Destination"]["Bucket"] for rule in rules]


class MinioResync(Copier):
    """Its CPU time is the source server's, less what serving each object once takes."""

    tool = "minio"
    name = "MinIO's replication"

    def __init__(self, options: Options) -> None:
        self._options = options

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        options, objects = self._options, job.objects
        with replicating_source(options) as source:
            def cpu_seconds() -> float:
                return process_cpu_seconds(source.process.pid)

            def copy() -> None:
                for name in names:
                    mc(source, "replicate", "resync", "start", source.bucket,
                       f"--remote-bucket={name}")
                await_objects(objects.keys, job.targets)

            upload(options, objects, source)
            before = cpu_seconds()
            instrument(options, "copy", objects.threads, objects.keys, [source.url])
            serving_once = cpu_seconds() - before
            names = add_rules(source, job.targets)
            yield Ready(copy, cpu_seconds, serving_once)


class MinioLive(MinioResync):
    """New objects get far more workers than a resync does, but the clock includes writing them."""

    name = "MinIO's replication, as written"

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with replicating_source(self._options) as source:
            def copy() -> None:
                upload(self._options, job.objects, source)
                await_objects(job.objects.keys, job.targets)

            add_rules(source, job.targets)
            yield Ready(copy)
