"""The client: fio over NBD, and the flush that ends its work."""

import json
from dataclasses import dataclass
from typing import Literal

from ..processes import LabError, run


@dataclass(frozen=True)
class Load:
    pattern: Literal["write", "randwrite", "read", "randread"]
    block: int
    depth: int
    count: int  # Of requests. No two touch the same block until all blocks have had one.
    span: int  # The size of the volume.
    flushes_each: bool = False
    seed: int = 1

    @property
    def size(self) -> int:
        return self.block * self.count

    @property
    def writes(self) -> bool:
        return "write" in self.pattern

    def command(self, uri: str) -> list[str]:
        return ["fio", "--name=lab", "--thread", "--output-format=json", "--ioengine=nbd",
                f"--uri={uri}", f"--rw={self.pattern}", f"--bs={self.block}",
                f"--iodepth={self.depth}", f"--size={self.span}", f"--io_size={self.size}",
                f"--fsync={self.flushes_each:d}", "--randrepeat=0", f"--randseed={self.seed}"]


@dataclass(frozen=True)
class Outcome:
    seconds: float  # Without fio's own start.
    mean: float  # The latencies of a request, in seconds.
    p50: float
    p99: float


def apply(load: Load, uri: str) -> Outcome:
    output = run(*load.command(uri))
    job = json.loads(output[output.index("{"):])["jobs"][0]
    done = job["write" if load.writes else "read"]
    if job["error"] or done["io_bytes"] != load.size:
        raise LabError(f"fio moved {done['io_bytes']} of {load.size} bytes")
    percentiles = done["clat_ns"]["percentile"]
    return Outcome(done["runtime"] / 1e3, done["lat_ns"]["mean"] / 1e9,
                   percentiles["50.000000"] / 1e9, percentiles["99.000000"] / 1e9)


def flush(uri: str) -> None:
    import nbd  # type: ignore[import]  # Here, so that other works do not need it.

    client = nbd.NBD()
    try:
        client.connect_uri(uri)
        client.flush()
        client.shutdown()
    except nbd.Error as error:
        raise LabError(f"the flush failed: {error}") from error
