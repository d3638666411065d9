"""The peer: qemu-storage-daemon, mirroring in write-blocking mode to an NBD target over TLS."""

import json
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..processes import Background, LabError
from ..sandbox import SCRATCH, TARGET
from .images import Pair
from .servers import EXPORT, SOCKET, Mirror, running_nbdkit

_KEYS = SCRATCH / "keys.psk"
_PORT = 10809


@dataclass(frozen=True)
class Tuning:
    """Each work takes what was quickest for it. An iothread and other granularities never were."""

    direct: bool = False
    aio: Literal["threads", "io_uring"] = "threads"
    target_threads: int = 1
    # The mirror passes no flush on. With this, the target makes each write durable instead.
    writethrough: bool = False


FOR_BULK = Tuning(direct=True, target_threads=4)


class Monitor:
    """A QMP connection."""

    def __init__(self, connection: socket.socket, daemon: Background) -> None:
        self._daemon = daemon
        self._lines = connection.makefile("rw")
        self._events: list[str] = []
        self._read()
        self.ask("qmp_capabilities")

    def _read(self) -> Any:
        if not (line := self._lines.readline()):
            raise LabError(f"qemu-storage-daemon has ended:\n{self._daemon.output()}")
        message = json.loads(line)
        if "error" in message or message.get("event") in ("BLOCK_JOB_ERROR", "BLOCK_JOB_COMPLETED"):
            raise LabError(f"qemu-storage-daemon says {line}")
        self._events.append(message.get("event"))
        return message

    def ask(self, command: str, arguments: dict[str, object] | None = None) -> Any:
        print(json.dumps({"execute": command, "arguments": arguments or {}}), file=self._lines,
              flush=True)
        while "return" not in (message := self._read()):
            pass
        return message["return"]

    def await_event(self, name: str) -> None:
        while name not in self._events:
            self._read()


@contextmanager
def _source(image: Path, tuning: Tuning) -> Iterator[Monitor]:
    ours, theirs = socket.socketpair()
    command = [
        "qemu-storage-daemon", "--chardev", f"socket,id=qmp,fd={theirs.fileno()}",
        "--monitor", "chardev=qmp",
        "--object", f"tls-creds-psk,id=tls,endpoint=client,dir={_KEYS.parent},"
        "priority=NORMAL:-CIPHER-ALL:+AES-128-GCM",
        "--blockdev", f"file,node-name=image,filename={image},discard=unmap,aio={tuning.aio},"
        f"cache.direct={'on' if tuning.direct else 'off'}",
        "--nbd-server", f"addr.type=unix,addr.path={SOCKET}",
        "--export", f"nbd,id=export,node-name=image,name={EXPORT},writable=on"]
    with ours, Background(command, descriptors=[theirs.fileno()]) as daemon:
        theirs.close()
        try:
            yield Monitor(ours, daemon)
        finally:
            daemon.kill()  # All is flushed by now, and nothing may catch up before the check.


def _target(image: Path, tuning: Tuning) -> AbstractContextManager[None]:
    """nbdkit is a quicker target than QEMU's own server."""
    forced = ["--filter=fua", "fuamode=force"] if tuning.writethrough else []
    return running_nbdkit(TARGET, image, tuning.target_threads, "--ipaddr", TARGET.address,
                          "--tls=require", f"--tls-psk={_KEYS}", *forced)


class QemuMirror(Mirror):
    tool = "qemu"

    def __init__(self, tuning: Tuning = Tuning(), name: str = "QEMU's mirror") -> None:
        self.name = name
        self._tuning = tuning

    @contextmanager
    def _linked(self, pair: Pair) -> Iterator[Monitor]:
        """The source's daemon serves its image, and is connected to the target's."""
        _KEYS.write_text(f"qemu:{secrets.token_hex(32)}\n")
        SOCKET.unlink(missing_ok=True)
        with _target(pair.target, self._tuning), _source(pair.source, self._tuning) as source:
            source.ask("blockdev-add", {
                "driver": "nbd", "node-name": "target", "export": EXPORT, "discard": "unmap",
                "server": {"type": "inet", "host": TARGET.address, "port": str(_PORT)},
                "tls-creds": "tls"})
            yield source

    def _copy(self, source: Monitor) -> None:
        source.ask("blockdev-mirror", {
            "job-id": "mirror", "device": "image", "target": "target", "sync": "full",
            "copy-mode": "write-blocking"})
        source.await_event("BLOCK_JOB_READY")

    @contextmanager
    def first_copy(self, pair: Pair) -> Iterator[Callable[[], None]]:
        with self._linked(pair) as source:
            yield lambda: self._copy(source)

    @contextmanager
    def serving(self, pair: Pair) -> Iterator[None]:
        with self._linked(pair) as source:
            self._copy(source)
            yield
            job, = source.ask("query-block-jobs")
            if not job["ready"] or job["offset"] != job["len"]:
                raise LabError(f"the mirror is behind, so writes did not wait for it: {job}")
