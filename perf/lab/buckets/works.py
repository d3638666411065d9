"""The works on buckets by name, and the programs that they need."""

from collections.abc import Callable, Collection, Iterable

from ..options import Options
from ..results import Section
from ..spate import program
from . import cluster, copies, keys, lag, objects, requests, tree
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
    "cluster": cluster.cluster,
}
CELLS: dict[str, Collection[str]] = {
    "bucket-requests": requests.CELLS,
    "cluster": cluster.CELLS,
    **dict.fromkeys(("bucket-lan", "bucket-far", "bucket-fanout"), copies.COUNTS)}


def require_programs(options: Options, works: set[str]) -> None:
    if "cluster" in works:
        nats_program()
    if "bucket-keys" in works:
        program(options, keys.PROGRAM)
    if works - {"bucket-keys"}:
        program(options, objects.PROGRAM)
        for name in ("minio", "mc", *{"rclone", "s5cmd"}.intersection(options.tools)):
            s3_program(name)
