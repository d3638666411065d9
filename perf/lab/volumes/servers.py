"""What a race on volumes asks of a contender, and the two simplest: Spate and nbdkit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ..contender import Entrant
from ..options import Options
from ..processes import Background
from ..sandbox import SCRATCH, SOURCE, TARGET, End
from ..spate import Site, link_sites, running_site
from .images import Pair

EXPORT = "disk"
TASK = "mirror"
SOCKET = SCRATCH / "nbd.sock"
URI = f"nbd+unix:///{EXPORT}?socket={SOCKET}"
_CEILING_THREADS = 4


class Server(Entrant, ABC):
    @abstractmethod
    def serving(self, pair: Pair) -> AbstractContextManager[object]:
        """Inside the block, URI serves the source, and the target is in sync with it."""


class Mirror(Server):
    @abstractmethod
    def first_copy(self, pair: Pair) -> AbstractContextManager[Callable[[], None]]:
        """Does all that is not timed, and gives what makes the first copy."""


@contextmanager
def running_nbdkit(end: End, image: Path, threads: int, *arguments: str) -> Iterator[None]:
    ready = SCRATCH / "nbdkit.pid"
    ready.unlink(missing_ok=True)
    with Background([*end.enter, "nbdkit", "--foreground", "--pidfile", ready,
                     f"--threads={threads}", "file", image, *arguments]) as server:
        server.wait_until(ready.exists, "nbdkit to start")
        yield


class Nbdkit(Server):
    tool = "nbdkit"
    name = "nbdkit, unreplicated"

    def serving(self, pair: Pair) -> AbstractContextManager[None]:
        SOCKET.unlink(missing_ok=True)
        return running_nbdkit(SOURCE, pair.source, _CEILING_THREADS, f"--unix={SOCKET}")


def volume_status(site: Site) -> dict[str, int]:
    return dict(site.status()["stores"][0]["volume"])


def add_mirror(pair: Pair, source: Site, target: Site, *task_options: str) -> None:
    """Returns when the first copy is durable."""
    target.ask("store", "add", EXPORT, f"volume:{pair.target}", "--accept", source.name)
    source.ask("store", "add", EXPORT, f"volume:{pair.source}")
    source.ask("task", "add", TASK, EXPORT, f"{target.name}:{EXPORT}", *task_options)
    source.ask("wait", TASK)


class SpateVolume(Mirror):
    tool = "spate"
    name = "Spate"

    def __init__(self, options: Options) -> None:
        self._options = options

    def source(self, pair: Pair) -> AbstractContextManager[Site]:
        return running_site(self._options, "source", SOURCE, 0, pair.source.parent,
                            arguments=["--nbd", str(SOCKET)])

    def target(self, pair: Pair) -> AbstractContextManager[Site]:
        return running_site(self._options, "target", TARGET, 0, pair.target.parent)

    @contextmanager
    def linked(self, pair: Pair) -> Iterator[tuple[Site, Site]]:
        SOCKET.unlink(missing_ok=True)
        with self.target(pair) as target, self.source(pair) as source:
            link_sites(source, [target])
            yield source, target

    @contextmanager
    def first_copy(self, pair: Pair) -> Iterator[Callable[[], None]]:
        with self.linked(pair) as (source, target):
            yield lambda: add_mirror(pair, source, target)

    @contextmanager
    def serving(self, pair: Pair) -> Iterator[None]:
        with self.linked(pair) as (source, target):
            add_mirror(pair, source, target)
            source.daemon.wait_until(lambda: volume_status(source)["copies_in_sync"] == 2,
                                     "the replica to be in sync")
            yield
