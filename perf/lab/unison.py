"""Unison, tuned to merge two directories quickly."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from . import ssh
from .contender import Contender, Job, Ready
from .filesystems import flush_together
from .processes import Command, run_together
from .sandbox import TARGET

# OCaml's collector gets a young heap of 1M words, and leave to waste memory.
_COLLECTOR = "OCAMLRUNPARAM=s=1M,o=400"
_TUNING = ("-batch", "-silent", "-log=false", "-watch=false", "-times", "-numericids",
           "-rsync=false", "-xferbycopying=false")


class Unison(Contender):
    """Deals the top-level names of both ends out to several streams, each with its own archives."""

    tool = "unison"
    is_slow = True

    def __init__(self, streams: int = 1) -> None:
        self.name = f"Unison{f' ×{streams}' if streams > 1 else ''}, then sync"
        self._streams = streams

    def _command(self, job: Job, stream: int, shell: list[str]) -> Command:
        roots = (job.source, job.targets[0])
        client, server = (["env", _COLLECTOR, f"UNISON={root.parent}/unison{stream}.home", "unison"]
                          for root in roots)
        names = sorted(name for root in roots for name in os.listdir(root))
        share = names[stream::self._streams] if self._streams > 1 else []
        return [*client, job.source, f"ssh://{TARGET.address}/{job.targets[0]}", *_TUNING,
                "-sshargs", shlex.join(shell[1:]), "-servercmd", " ".join(server),
                *(word for name in share for word in ("-path", name))]

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with ssh.connections(self._streams) as shells:
            def merge() -> None:
                run_together([self._command(job, *stream) for stream in enumerate(shells)])
                flush_together([job.source, *job.targets])

            yield Ready(merge)
