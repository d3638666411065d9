"""The works on buckets by name, and the programs that they need."""

from collections.abc import Callable, Collection, Iterable

from ..options import Options
from ..results import Section
from ..spate import program
from . import cluster, copies, ingest, keys, lag, objects, oplogs, requests, tree
from .minio import s3_program
from .nats import nats_program

WORKS: dict[str, Callable[[Options], Iterable[Section]]] = {
    "bucket-lan": copies.lan,
    "bucket-requests": requests.requests,
    "bucket-far": copies.far,
    "bucket-fanout": copies.fanout,
    "bucket-lag": lag.lag,
    "bucket-rescan": copies.rescan,
    "bucket-tree": tree.tree,
    "bucket-keys": keys.keys,
    "bucket-ingest": ingest.ingest,
    "cluster": cluster.cluster,
}
CELLS: dict[str, Collection[str]] = {
    "bucket-requests": requests.CELLS,
    "bucket-ingest": ingest.CELLS,
    "cluster": cluster.CELLS,
    **dict.fromkeys(("bucket-lan", "bucket-far", "bucket-fanout"), copies.COUNTS)}


def require_programs(options: Options, works: set[str]) -> None:
    if "cluster" in works:
        nats_program()
    if "bucket-keys" in works:
        program(options, keys.PROGRAM)
    if "bucket-ingest" in works:
        program(options, oplogs.PROGRAM)
        for kind in options.cells["bucket-ingest"]:
            oplogs.server_program(kind)
    if works - {"bucket-keys"}:
        program(options, objects.PROGRAM)
        for name in ("minio", "mc", *{"rclone", "s5cmd"}.intersection(options.tools)):
            s3_program(name)
