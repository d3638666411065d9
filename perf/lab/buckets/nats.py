"""A real NATS server with JetStream, at the source's end."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from ..filesystems import Room, fresh
from ..options import Options
from ..processes import Background, LabError

PORT = 4222
MONITOR_PORT = 8222


def nats_program() -> str:
    if not (path := shutil.which("nats-server")):
        raise LabError("nats-server is missing; run `apt-get install nats-server`")
    return path


@contextmanager
def serving_nats(options: Options) -> Iterator[str]:
    """Gives its URL. Its data is on a tmpfs."""
    with (fresh("tmpfs", Room(), options.disk) as root,
          Background([nats_program(), "--addr", "127.0.0.1", "--port", str(PORT), "--jetstream",
                      "--http_port", str(MONITOR_PORT), "--store_dir", root]) as process):
        process.wait_until(lambda: "Server is ready" in process.output(), "NATS to start")
        yield f"nats://127.0.0.1:{PORT}"
