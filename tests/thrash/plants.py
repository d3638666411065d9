"""A planted fault of each kind, which the judge must catch. They spoil the world, so they go last.

Each is a generator that plants its fault, yields the judge to call, and cleans up.
"""

import contextlib
import random
import subprocess
import sys

from copies import new_content
from gauge import SPARE_DESCRIPTORS, Gauge, spare_memory
from support import volumes
from support.system import MIB, until
from verdicts import Broken, Promise, require


@contextlib.contextmanager
def swapped(content, *paths):
    """The files hold `content` meanwhile. None is no file."""
    for path in paths:
        if path.exists():
            path.rename(path.parents[1] / "swapped")
        if content is not None:
            path.write_bytes(content)
    yield
    for path in paths:
        path.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            (path.parents[1] / "swapped").rename(path)


def a_change_at_rest(world):
    yield lambda: world.judge_silence(lambda: (world.tree.source.root / "probe").touch())


def a_task_that_sends_nothing(world):
    world.fan_out.site.spate("task", "pause", world.fan_out.name)
    until(lambda: world.fan_out.statuses()[0]["state"] == "paused", "the pause")
    yield lambda: world.judge_unhindered(patience=0.5)
    world.fan_out.site.spate("task", "resume", world.fan_out.name)


def leaking(statement):
    """A daemon cannot be made to leak, so the gauge watches another program."""
    program = f"import os; print(); input(); leak = {statement}; print(); input()"
    with subprocess.Popen([sys.executable, "-uc", program], bufsize=0, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            gauge = Gauge("a leaking program", process.pid)
            gauge.judge_at_rest()
            process.stdin.write(b"\n")
            process.stdout.readline()
            yield lambda: gauge.judge_at_rest(patience=0)
        finally:
            process.kill()


def leaked_memory(world):
    yield from leaking(f"b'x' * {spare_memory() + 4 * MIB}")


def leaked_descriptors(world):
    yield from leaking(f"[os.dup(0) for _ in range({SPARE_DESCRIPTORS + 1})]")


def a_lost_acknowledged_file(world):
    with swapped(None, world.tree.replicas[0].root / "probe"):
        yield world.tree.judge_at_rest


def a_lost_acknowledged_sector(world):
    image = world.disk.replicas[0].path
    old = volumes.read_at(image, 0, 512)
    volumes.write_at(image, 0, 512)
    yield world.disk.judge_at_rest
    volumes.write_at(image, 0, old)


def half_a_file(world):
    path = world.tree.replicas[0].root / "probe"
    with swapped(path.read_bytes()[:path.stat().st_size // 2], path):
        yield world.tree.judge_at_rest


def a_write_that_no_site_has(world):
    with swapped(None, *(copy.root / "planted" for copy in world.shared.copies)):
        yield world.shared.judge_at_rest


def a_site_that_differs(world):
    with swapped(None, world.shared.copies[1].root / "planted"):
        yield world.shared.judge_at_rest


def a_key_in_the_closed_store(world):
    with swapped(b"planted", world.closed.root / "planted"):
        yield world.judge_confinement


def a_write_through_a_link(world):
    (world.outside / "private").write_bytes(b"planted")
    yield world.judge_confinement


WHILE_RUNNING = {a_change_at_rest: Promise.CONVERGED, a_task_that_sends_nothing: Promise.UNHINDERED,
                 leaked_memory: Promise.BOUNDED, leaked_descriptors: Promise.BOUNDED}
WHILE_STOPPED = {a_lost_acknowledged_file: Promise.DURABLE,
                 a_lost_acknowledged_sector: Promise.DURABLE, half_a_file: Promise.WHOLE,
                 a_write_that_no_site_has: Promise.KEPT, a_site_that_differs: Promise.CONVERGED,
                 a_key_in_the_closed_store: Promise.CONFINED,
                 a_write_through_a_link: Promise.CONFINED}


def catch(world, plant, promise):
    """Returns what the judge said."""
    verdict = None
    with contextlib.contextmanager(plant)(world) as judge:
        try:
            judge()
        except Broken as broken:
            verdict = broken
    what = plant.__name__.replace("_", " ")
    require(promise, verdict and verdict.promise is promise,
            f"the judge missed {what}, and said {verdict}")
    return f"planted {what}: {verdict}"


def catch_all(world):
    for plant, promise in WHILE_RUNNING.items():
        yield catch(world, plant, promise)
    first = world.shared.copies[0]
    world.shared.put(first, first.root / "planted", new_content(random.Random(0)))
    world.settle()
    world.fall_silent()
    for machine in world.machines:
        machine.site.stop()
    world.judge_contents()
    for plant, promise in WHILE_STOPPED.items():
        yield catch(world, plant, promise)
