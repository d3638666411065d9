"""Following a growing count while a copy runs."""

import bisect
import os
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from .processes import LabError

Trace = list[tuple[float, int]]  # Seconds, and the count then.
_STEP = 0.02
_WATCH_STEP = 0.25


class Stopped(LabError):
    """A run was not worth finishing."""


def used_bytes(path: Path) -> int:
    """On a tmpfs this grows as content is written, also to files that have no name yet."""
    status = os.statvfs(path)
    return (status.f_blocks - status.f_bfree) * status.f_frsize


def record(count: Callable[[], int], seconds: float) -> Trace:
    """At least two points, which span at least that time."""
    trace = [(time.monotonic(), count())]
    while len(trace) < 2 or trace[-1][0] - trace[0][0] < seconds:
        time.sleep(_STEP)
        trace.append((time.monotonic(), count()))
    return trace


@contextmanager
def recording(count: Callable[[], int]) -> Iterator[Trace]:
    """The trace grows until the block ends."""
    trace, ended = [(time.monotonic(), count())], threading.Event()

    def follow() -> None:
        while not ended.wait(_STEP):
            trace.append((time.monotonic(), count()))

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield trace
    finally:
        ended.set()
        follower.join()


def slope(trace: Trace) -> float:
    """By least squares. After a loss, data lands in bursts, which would sway a mere difference."""
    times, counts = zip(*trace)
    return statistics.linear_regression(times, counts).slope


def window_rates(trace: Trace, seconds: float) -> list[float]:
    """The rate over that time from each point on."""
    rates = []
    for start, before in trace:
        last = bisect.bisect_left(trace, (start + seconds, 0))
        if last < len(trace):
            end, after = trace[last]
            rates.append((after - before) / (end - start))
    return rates


@contextmanager
def stopped_when(condition: Callable[[], bool], why: str) -> Iterator[None]:
    """Raises Stopped in the block, which must be on the main thread."""
    ended, main = threading.Event(), threading.get_ident()

    def watch() -> None:
        while not ended.wait(_WATCH_STEP):
            if condition():
                signal.pthread_kill(main, signal.SIGUSR2)
                return

    def stop(*_: object) -> NoReturn:
        raise Stopped(why)

    signal.signal(signal.SIGUSR2, stop)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


class Forecast:
    """When a copy will end, if it goes on at the best rate that it has yet held for a while."""

    _LEAST_SECONDS = 6  # From its first byte.
    _HELD_SECONDS = 3

    def __init__(self, total: int) -> None:
        self._total = total
        self._trace: Trace = []
        self.rate = 0.0
        self.seconds = 0.0  # Zero until there is enough to go by.

    def update(self, elapsed: float, done: int) -> float:
        if done <= 0:
            return 0
        self._trace.append((elapsed, done))
        self.rate = max(window_rates(self._trace, self._HELD_SECONDS), default=0)
        if elapsed - self._trace[0][0] >= self._LEAST_SECONDS and self.rate > 0:
            self.seconds = elapsed + max(0, self._total - done) / self.rate
        return self.seconds
