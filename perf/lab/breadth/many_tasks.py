"""A task for each directory of a source, each with a store of its own at both ends."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..check import require_equal
from ..contender import Job, Ready
from ..spate import Replication, Site, Spate


def write_configuration(site: Site, entries: dict[str, Any]) -> Path:
    """A file for `apply`, with the site's present peers. JSON is YAML too."""
    peers = site.ask("export").partition("\nstores:")[0]
    lines = [peers, *(f"{kind}: {json.dumps(named)}" for kind, named in entries.items())]
    file = site.home.with_suffix(".yaml")
    file.write_text("\n".join(lines))
    return file


def configurations(replication: Replication, job: Job) -> list[tuple[Site, Path]]:
    """Each end with its file, in the order in which to apply them."""
    source, [target], names = replication.source, replication.targets, os.listdir(job.source)
    replicas = {name: {"location": str(job.targets[0] / name), "accept": source.name}
                for name in names}
    sources = {name: {"location": str(job.source / name)} for name in names}
    tasks = {name: {"source": name, "targets": f"{target.name}:{name}"} for name in names}
    return [(target, write_configuration(target, {"stores": replicas})),
            (source, write_configuration(source, {"stores": sources, "tasks": tasks}))]


class ManyTasks(Spate):
    is_exact = False  # It checks each store itself, and nothing copies their parent.

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Ready]:
        with self.linked(job) as replication:
            files = configurations(replication, job)

            def copy() -> None:
                for site, file in files:
                    site.ask("apply", file)
                replication.source.ask("wait")

            yield Ready(copy)
        for replica in job.targets[0].iterdir():
            require_equal(job.source / replica.name, replica, exact=True)
            shutil.rmtree(replica / ".spate")
