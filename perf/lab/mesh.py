"""Several sites of Spate, each with one store, and tasks between them in any shape."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .check import require_equal
from .filesystems import Room, fresh
from .options import Options
from .processes import LabError, deadline, run_together
from .sandbox import SOURCE, TARGET
from .spate import Site, link_sites, running_site


@dataclass(frozen=True)
class Shape:
    """Sites are numbered from 0. Even ones are at one end of the veth, and odd at the other."""

    name: str
    routes: Sequence[tuple[int, int]]  # From, and to.
    is_writable: bool = False

    @property
    def size(self) -> int:
        return 1 + max(number for route in self.routes for number in route)


ONE_WAY = Shape("one-way", [(0, 1)])
TWO_WAY = Shape("two-way", [(0, 1), (1, 0)], is_writable=True)


def site_name(number: int) -> str:
    return chr(ord("a") + number)


class Mesh:
    """Linked daemons. Each has its home beside its root."""

    def __init__(self, options: Options, shape: Shape, roots: Sequence[Path],
                 stack: ExitStack) -> None:
        self.roots = roots
        self._options = options
        self._shape = shape
        self._lifetimes = [stack.enter_context(ExitStack()) for _ in roots]
        self.sites = [self._start(number) for number in range(shape.size)]
        for low, high in sorted({(min(route), max(route)) for route in shape.routes}):
            link_sites(self.sites[low], [self.sites[high]])

    def _start(self, number: int) -> Site:
        return self._lifetimes[number].enter_context(running_site(
            self._options, site_name(number), TARGET if number % 2 else SOURCE, number,
            self.roots[number].parent))

    @contextmanager
    def outage(self, number: int) -> Iterator[None]:
        self._lifetimes[number].close()
        yield
        self.sites[number] = self._start(number)

    def add_tasks(self) -> None:
        routes = self._shape.routes
        for number, (site, root) in enumerate(zip(self.sites, self.roots)):
            accepts = [f"--accept={site_name(start)}" for start, end in routes if end == number]
            site.ask("store", "add", "data", root, *accepts,
                     *(["--writable"] if self._shape.is_writable else []))
        for number, site in enumerate(self.sites):
            if targets := [f"{site_name(end)}:data" for start, end in routes if start == number]:
                site.ask("task", "add", "copy", "data", *targets)

    def _senders(self) -> list[Site]:
        return [self.sites[number] for number in sorted({start for start, _ in self._shape.routes})]

    def wait_together(self) -> None:
        run_together([[site.cli, "--home", site.home, "wait", "copy"] for site in self._senders()])

    def wait_in_turn(self) -> None:
        """Follows the changes of site 0, as long as routes lead to higher numbers or back to it."""
        for site in self._senders():
            site.ask("wait", "copy")

    def target_status(self, number: int) -> Any:
        """Of the site's first target."""
        return self.sites[number].status()["tasks"][0]["targets"][0]

    def require_no_conflict(self) -> None:
        for site in self.sites:
            if count := site.status()["stores"][0]["conflicts"]:
                raise LabError(f"site {site.name} has {count} conflicts; no key has two writers")


@contextmanager
def linked_mesh(options: Options, shape: Shape, roots: Sequence[Path]) -> Iterator[Mesh]:
    with ExitStack() as stack:
        yield Mesh(options, shape, roots, stack)


@contextmanager
def live_mesh(options: Options, shape: Shape) -> Iterator[Mesh]:
    """Empty stores on tmpfs, in sync. Afterwards, all must hold what site 0 does."""
    with fresh("tmpfs", Room(), options.disk) as parent, deadline(options.timeout):
        roots = [parent / site_name(number) for number in range(shape.size)]
        for root in roots:
            root.mkdir()
        with linked_mesh(options, shape, roots) as mesh:
            mesh.add_tasks()
            mesh.wait_in_turn()
            yield mesh
            mesh.wait_in_turn()
            mesh.require_no_conflict()
        for root in roots[1:]:
            require_equal(roots[0], root, exact=True)
