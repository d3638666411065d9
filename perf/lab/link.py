"""Counting what crosses the veth pair, and narrowing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .processes import run
from .sandbox import SOURCE


def _counters() -> list[int]:
    _, _, rest = Path("/proc/net/dev").read_text().partition(f"{SOURCE.interface}:")
    return list(map(int, rest.splitlines()[0].split()))


def sent_bytes() -> int:
    return _counters()[8]


def bytes_both_ways() -> int:
    return _counters()[0] + sent_bytes()


@contextmanager
def shaped(bits_a_second: int, queue_milliseconds: int) -> Iterator[None]:
    """From the source to the target. The bucket holds a few of the largest offloaded packets."""
    place = ("dev", SOURCE.interface, "root")
    run("tc", "qdisc", "add", *place, "tbf", "rate", f"{bits_a_second}bit", "burst", "256k",
        "latency", f"{queue_milliseconds}ms")
    try:
        yield
    finally:
        run("tc", "qdisc", "delete", *place)
