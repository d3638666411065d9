"""The ports work: each port's rate from memory to memory, with no files or catalog."""

import json

from .filesystems import GIB
from .meter import Sample, timed
from .options import Options
from .processes import deadline, run_together
from .race import profile_path, progress
from .results import Row, Section, number, spread
from .sandbox import SOURCE, TARGET
from .spate import FIRST_PORT, Spate, nics, program

PROGRAM = "perf/port_rate_main"
SIZE = 4 * GIB

# Gbit/s of throwaway programs on two cores of a Zen 3. Quoted, not measured by this lab.
_REFERENCE = {
    "udp": "26 to 47 plain, 13 to 17 sealed",
    "xdp": "5.2 plain, 4.4 sealed",
    "memif": "26 to 104 plain, 14 to 23 sealed",
}


def _transfer(options: Options, port: str, size: int) -> Sample:
    """The program times itself, so that starting DPDK is not counted."""
    path = program(options, PROGRAM)
    source, target = (f"{end.address}:{FIRST_PORT}" for end in (SOURCE, TARGET))
    source_nic, target_nic = nics(port)
    outputs = run_together([
        [*TARGET.enter, path, "receive", target_nic, target, source, str(size)],
        [path, "send", source_nic, source, target, str(size)]])
    receiver, sender = (json.loads(output.splitlines()[-1]) for output in outputs)
    return Sample(receiver["seconds"], receiver["cpu_seconds"] + sender["cpu_seconds"])


def _row(port: str, samples: list[Sample], size: int) -> Row:
    cost = spread(sample.cpu_seconds / (size / GIB) for sample in samples)["median"]
    return Row(subject=port.replace("-", " to "), unit="Gbit/s", cpu=f"{number(cost)} s a GiB",
               figure=spread(size * 8 / sample.seconds / 1e9 for sample in samples),
               note=f"Reference: {_REFERENCE[port]}" if port in _REFERENCE else "")


def ports(options: Options) -> list[Section]:
    if Spate.tool not in options.tools:
        return []
    size, rounds = options.scaled(SIZE), options.rounds or 3
    samples: dict[str, list[Sample]] = {port: [] for port in options.ports}
    for index in range(rounds):
        for port in options.ports:
            label = f"ports, {port}, round {index + 1}"
            with deadline(options.timeout), timed(profile_path(options, label)):
                sample = _transfer(options, port, size)
            progress(label, f"{sample.seconds:.3f} s, {sample.cpu_seconds:.2f} CPU-s")
            samples[port].append(sample)
    return [Section(title="Each port, memory to memory", rounds=rounds, goals=[], is_race=False,
                    rows=[_row(port, runs, size) for port, runs in samples.items()])]
