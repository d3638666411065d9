"""The emulator work: whether iperf3 finds the rate, delay and loss that the emulator was given."""

import math
from collections.abc import Callable, Iterator

from . import iperf
from .emulator import Shape, emulated
from .failures import attempt
from .options import Options
from .processes import deadline
from .race import progress
from .results import Goal, Section, new_section, number, plain_row

_TCP_PAYLOAD = 1448 / 1514
_DEVIATIONS = 4

Finding = tuple[float, float, float]  # What was found, what is right, and how far off it may be.


def _rate(options: Options, shape: Shape) -> Finding:
    frames = iperf.tcp_rate("bbr", options.scaled(2), options.scaled(6)) / _TCP_PAYLOAD
    return frames * 8 / 1e6, shape.rate, shape.rate * 0.02


def _delay(_: Options, shape: Shape) -> Finding:
    return iperf.least_round_trip(), shape.round_trip, 1 + shape.round_trip * 0.02


def _loss(options: Options, shape: Shape) -> Finding:
    lost, sent = iperf.udp_loss(options.scaled(2))
    return 100 * lost / sent, shape.loss, _DEVIATIONS * math.sqrt(100 * shape.loss / sent)


CELLS: dict[str, tuple[Callable[[Options, Shape], Finding], str, list[Shape]]] = {
    "rate": (_rate, "Mbit/s", [Shape(20, rate=rate) for rate in (100, 500)]),
    "delay": (_delay, "ms", [Shape(delay) for delay in (20, 80, 250)]),
    "loss": (_loss, "%", [Shape(20, loss) for loss in (0, 0.1, 1, 5)]),
}


def finding_goal(cell: str, findings: list[Finding]) -> Goal:
    return Goal(text=f"The {cell} is as set: {', '.join(f'{f[1]:g}' for f in findings)}",
                measured=", ".join(number(found) for found, _, _ in findings),
                met=all(abs(found - right) <= margin for found, right, margin in findings))


def emulator(options: Options) -> Iterator[Section]:
    if iperf.TOOL not in options.tools:
        return
    for cell in options.cells["emulator"]:
        measure, unit, shapes = CELLS[cell]
        section, findings = new_section("The emulator, as iperf3 finds it", cell), []
        with attempt(f"iperf3 for the {cell}"), deadline(options.timeout):
            for shape in shapes:
                with emulated(options, shape):
                    findings.append(measure(options, shape))
                found, right, margin = findings[-1]
                progress(f"emulator, {cell} of {right:g}", number(found))
                section["rows"].append(plain_row(f"{shape.rate} Mbit/s, {shape}: {cell}", found,
                                                 unit, f"To be {right:g} ± {margin:.2g}"))
            section["goals"].append(finding_goal(cell, findings))
        yield section
