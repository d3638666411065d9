"""Counting what crosses between the two ends, and changing the veth pair."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .processes import run
from .sandbox import MTU, SOURCE, TARGET

_RECEIVED, _SENT, _SENT_FRAMES = 0, 8, 9
_ETHERNET_HEADER = 14


def _counters(interface: str) -> list[int]:
    """Zeroes if there is no such device."""
    _, found, rest = Path("/proc/net/dev").read_text().partition(f"{interface}:")
    return list(map(int, rest.splitlines()[0].split())) if found else [0] * (_SENT_FRAMES + 1)


def sent_bytes() -> int:
    return _counters(SOURCE.interface)[_SENT]


def bytes_both_ways() -> int:
    return sum(counters[_RECEIVED] + counters[_SENT]
               for counters in map(_counters, (SOURCE.interface, SOURCE.tap)))


def emulated_ip_bytes() -> int:
    """Sent into the emulator. Unlike the veth it has no offloads, so it counts every header."""
    counters = _counters(SOURCE.tap)
    return counters[_SENT] - _ETHERNET_HEADER * counters[_SENT_FRAMES]


@contextmanager
def cut() -> Iterator[None]:
    """The target loses its address, so what is sent to it is counted, and dropped unanswered."""
    address = (f"{TARGET.address}/24", "dev", TARGET.interface)
    run(*TARGET.enter, "ip", "address", "delete", *address)
    try:
        yield
    finally:
        run(*TARGET.enter, "ip", "address", "add", *address)


@contextmanager
def widened(mtu: int) -> Iterator[None]:
    def set_mtu(size: int) -> None:
        for end in (SOURCE, TARGET):
            run(*end.enter, "ip", "link", "set", end.interface, "mtu", str(size))

    set_mtu(mtu)
    try:
        yield
    finally:
        set_mtu(MTU)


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
