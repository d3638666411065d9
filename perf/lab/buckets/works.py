"""The works on buckets by name, and the programs that they need."""

from collections.abc import Callable, Collection, Iterable

from ..options import Options
from ..results import Section
from ..spate import program
from . import copies, keys, lag, objects, requests, tree
from .minio import s3_program

WORKS: dict[str, Callable[[Options], Iterable[Section]]] = {
    "bucket-lan": copies.lan,
    "bucket-requests": requests.requests,
    "bucket-far": copies.far,
    "bucket-fanout": copies.fanout,
    "bucket-lag": lag.lag,
    "bucket-rescan": copies.rescan,
    "bucket-tree": tree.tree,
    "bucket-keys": keys.keys,
}
CELLS: dict[str, Collection[str]] = {
    "bucket-requests": requests.CELLS,
    **dict.fromkeys(("bucket-lan", "bucket-far", "bucket-fanout"), copies.COUNTS)}


def require_programs(options: Options, works: set[str]) -> None:
    if "bucket-keys" in works:
        program(options, keys.PROGRAM)
    if works - {"bucket-keys"}:
        program(options, objects.PROGRAM)
        for name in ("minio", "mc", *{"rclone", "s5cmd"}.intersection(options.tools)):
            s3_program(name)
