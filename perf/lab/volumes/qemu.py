"""The peer: qemu-storage-daemon, mirroring in write-blocking mode to an NBD target over TLS."""

import json
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..processes import Background, LabError
from ..sandbox import SCRATCH, SOURCE, TARGET, End, listen_at_target
from .images import Pair
from .servers import EXPORT, SOCKET, Mirror

_KEYS = SCRATCH / "psk"
_PORT = 10809


@dataclass(frozen=True)
class Tuning:
    direct: bool = False
    aio: Literal["threads", "native", "io_uring"] = "io_uring"
    iothread: bool = False
    granularity: int = 65536
    cipher: str = "AES-128-GCM"
    # The mirror passes no flush on. With this, the target makes each write durable instead.
    writethrough: bool = False


def _switch(is_on: bool) -> str:
    return "on" if is_on else "off"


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
def _daemon(end: End, arguments: Sequence[str], *descriptors: int) -> Iterator[Monitor]:
    ours, theirs = socket.socketpair()
    with ours, Background(
            [*end.enter, "qemu-storage-daemon", "--chardev", f"socket,id=qmp,fd={theirs.fileno()}",
             "--monitor", "chardev=qmp", *arguments],
            descriptors=[theirs.fileno(), *descriptors]) as daemon:
        theirs.close()
        try:
            yield Monitor(ours, daemon)
        finally:
            daemon.kill()  # All is flushed by now, and nothing may catch up before the check.


class QemuMirror(Mirror):
    tool = "qemu"

    def __init__(self, name: str = "QEMU's mirror", tuning: Tuning = Tuning()) -> None:
        self.name = name
        self._tuning = tuning

    def _arguments(self, image: Path, endpoint: str, server: str, writethrough: bool) -> list[str]:
        tuning = self._tuning
        return [
            "--object", f"tls-creds-psk,id=tls,endpoint={endpoint},dir={_KEYS},"
            f"priority=NORMAL:-CIPHER-ALL:+{tuning.cipher}",
            *(["--object", "iothread,id=io"] if tuning.iothread else []),
            "--blockdev", f"file,node-name=image,filename={image},discard=unmap,aio={tuning.aio},"
            f"cache.direct={_switch(tuning.direct)}",
            "--nbd-server", server,
            "--export", f"nbd,id=export,node-name=image,name={EXPORT},writable=on,"
            f"writethrough={_switch(writethrough)}" + (",iothread=io" if tuning.iothread else "")]

    @contextmanager
    def _target(self, image: Path) -> Iterator[None]:
        with listen_at_target(_PORT) as listener:
            # QEMU 7.2's server leaves Nagle's algorithm on, which holds replies back for 40 ms.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server = f"addr.type=fd,addr.str={listener.fileno()},tls-creds=tls"
            arguments = self._arguments(image, "server", server, self._tuning.writethrough)
            with _daemon(TARGET, arguments, listener.fileno()):
                yield

    @contextmanager
    def _linked(self, pair: Pair) -> Iterator[Monitor]:
        """The source's daemon serves its image, and is connected to the target's."""
        _KEYS.mkdir(exist_ok=True)
        (_KEYS / "keys.psk").write_text(f"qemu:{secrets.token_hex(32)}\n")
        SOCKET.unlink(missing_ok=True)
        server = f"addr.type=unix,addr.path={SOCKET}"
        with (self._target(pair.target),
              _daemon(SOURCE, self._arguments(pair.source, "client", server, False)) as source):
            source.ask("blockdev-add", {
                "driver": "nbd", "node-name": "target", "export": EXPORT, "discard": "unmap",
                "server": {"type": "inet", "host": TARGET.address, "port": str(_PORT)},
                "tls-creds": "tls"})
            yield source

    def _copy(self, source: Monitor) -> None:
        source.ask("blockdev-mirror", {
            "job-id": "mirror", "device": "image", "target": "target", "sync": "full",
            "copy-mode": "write-blocking", "granularity": self._tuning.granularity})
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
