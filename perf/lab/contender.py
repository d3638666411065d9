"""What a race asks of Spate and of each peer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from .filesystems import Kind, Room
from .meter import Sample
from .processes import Background


@dataclass(frozen=True)
class Job:
    source: Path
    targets: list[Path]  # Empty unless seeded. Their parent is the root of a fresh file system.
    kind: Kind
    room: Room


@dataclass(frozen=True)
class Ready:
    """A contender that has started and logged in."""

    copy: Callable[[], None]  # Called again, it brings the same targets up to date.
    counters: Callable[[], dict[str, float]] = dict
    login: Sample = field(default_factory=Sample)  # What `copy` still spends on logging in.


class Entrant:
    """Whatever takes turns in a race."""

    tool: str
    name: str
    is_slow = False  # Whether it runs in the first round only.


class Contender(Entrant, ABC):
    is_exact = False  # Whether its copies' metadata is checked too.

    @abstractmethod
    def prepare(self, job: Job) -> AbstractContextManager[Ready]:
        """Does all that is not timed, and undoes it afterwards."""


class Follower(ABC):
    """A contender that keeps running, and copies changes as they are made."""

    tool: str
    name: str
    remark = ""  # What a reader should know of its last run.

    @abstractmethod
    def follow(self, job: Job) -> AbstractContextManager[None]:
        """Inside the block, the target has caught up and new changes travel."""


def await_following(daemon: Background, job: Job) -> None:
    """The first file may come with the opening scan. The second shows that the watcher works."""
    for name in ("first", "second"):
        (job.source / name).write_text(name)
        daemon.wait_until((job.targets[0] / name).exists, f"the {name} file to arrive")
