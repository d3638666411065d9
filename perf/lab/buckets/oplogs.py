"""A real MongoDB replica set or NATS server, with backlogs of events about a bucket."""

import http.client
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..filesystems import Room, fresh
from ..options import Options
from ..processes import Background, run
from ..spate import program
from .minio import s3_program
from .nats import MONITOR_PORT, nats_program, serving_nats

PROGRAM = "perf/oplog_main"
NAMES = {"mongodb": "MongoDB", "nats": "NATS"}
_HOST, _MONGODB_PORT = "127.0.0.1", 27017


def server_program(kind: str) -> str | Path:
    return nats_program() if kind == "nats" else s3_program("mongod")


@dataclass(frozen=True)
class Oplog:
    kind: str
    url: str
    instrument: Path

    @property
    def feed(self) -> str:
        return self.url + ("/events" if self.kind == "nats" else "/meta.objects?bucket=bucket")

    def fill(self, keys: Sequence[str]) -> str:
        """Returns where the new events begin."""
        with tempfile.NamedTemporaryFile("w") as listed:
            print(*keys, sep="\n", file=listed, flush=True)
            return run(self.instrument, "fill", self.url, listed.name).strip()

    def read(self, start: str, count: int) -> None:
        run(self.instrument, "read", self.url, start, str(count))

    def awaits_acknowledgements(self) -> bool:
        if self.kind != "nats":
            return False
        with closing(http.client.HTTPConnection(_HOST, MONITOR_PORT)) as connection:
            connection.request("GET", "/jsz?consumers=true")
            [account] = json.load(connection.getresponse())["account_details"]
        return any(consumer["num_pending"] or consumer["num_ack_pending"]
                   for consumer in account["stream_detail"][0]["consumer_detail"])


@contextmanager
def _serving_mongodb(options: Options) -> Iterator[str]:
    with (fresh("tmpfs", Room(), options.disk) as root,
          Background([server_program("mongodb"), "--replSet", "lab", "--bind_ip", _HOST, "--port",
                      str(_MONGODB_PORT), "--nounixsocket", "--dbpath", root,
                      "--wiredTigerCacheSizeGB", "2", "--oplogSize", "4096"]) as server):
        try:
            server.wait_until(lambda: "Waiting for connections" in server.output(),
                              "MongoDB to start")
            yield f"mongodb://{_HOST}:{_MONGODB_PORT}"
        finally:
            server.kill()  # It would wait for a secondary to take over.


@contextmanager
def new_oplog(options: Options, kind: str) -> Iterator[Oplog]:
    """One node, on a tmpfs of its own."""
    with (serving_nats if kind == "nats" else _serving_mongodb)(options) as url:
        oplog = Oplog(kind, url, program(options, PROGRAM))
        run(oplog.instrument, "prepare", url)
        yield oplog
