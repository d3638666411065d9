"""The works on volumes by name, and the programs that they need."""

from collections.abc import Callable, Collection, Iterable
from importlib.util import find_spec

from ..options import Options
from ..processes import LabError
from ..results import Section
from . import cut, first, loads, missed

WORKS: dict[str, Callable[[Options], Iterable[Section]]] = {
    "volume-io": loads.loads,
    "volume-first": first.first,
    "volume-missed": missed.missed,
    "volume-cut": cut.cut,
}
CELLS: dict[str, Collection[str]] = {"volume-io": loads.CELLS, "volume-cut": cut.CELLS}
_PEERS = {"qemu": {"qemu-storage-daemon": "qemu-system-common", "qemu-img": "qemu-utils",
                   "nbdkit": "nbdkit"},
          "nbdkit": {"nbdkit": "nbdkit"}}


def packages(options: Options) -> dict[str, str]:
    """By the program that each brings."""
    if not find_spec("nbd"):
        raise LabError("a module is missing; run `apt-get install python3-libnbd`")
    return {"fio": "fio"} | {program: package for tool in options.tools
                             for program, package in _PEERS.get(tool, {}).items()}
