"""The idle work: what linked daemons cost while their task is in sync."""

import time

from . import data
from .check import require_equal
from .meter import process_cpu_seconds, timed
from .options import Options
from .processes import LabError, deadline
from .race import Course, new_job, new_source, profile_path, progress
from .results import Goal, Row, Section, number, spread
from .spate import Replication, Spate

WINDOW_SECONDS = 10
SETTLE_SECONDS = 2
LIMIT_PERCENT = 1


def _busier_share(options: Options, replication: Replication, label: str) -> float:
    """The percentage of a core that the busier daemon takes over one window."""
    sites = [replication.source, *replication.targets]
    with timed(profile_path(options, label)) as window:
        before = [process_cpu_seconds(site.daemon.pid) for site in sites]
        time.sleep(options.scaled(WINDOW_SECONDS))
        used = [process_cpu_seconds(site.daemon.pid) - start for site, start in zip(sites, before)]
    if not all(site.is_linked() for site in sites):
        raise LabError(f"{label}: the link went down")
    shares = [100 * seconds / window.seconds for seconds in used]
    progress(label, f"source {number(shares[0])}%, target {number(shares[1])}% of a core")
    return max(shares)


def _measure(options: Options, course: Course, port: str, rounds: int) -> Row:
    with (new_job(options, course, data.warm(course.source)) as job,
          Spate(options, port).linked(job) as replication):
        with deadline(options.timeout):
            replication.copy()
        require_equal(job.source, job.targets[0], exact=True)
        time.sleep(SETTLE_SECONDS)
        shares = [_busier_share(options, replication, f"idle, {port}, round {index + 1}")
                  for index in range(rounds)]
    return Row(subject=port, figure=spread(shares), unit="% of a core", cpu="",
               note="The busier of the two daemons")


def idle(options: Options) -> list[Section]:
    # A mixed pair idles as its two halves do.
    ports = [port for port in options.ports if port != "udp-xdp"]
    if Spate.tool not in options.tools or not ports:
        return []
    rounds = options.rounds or 3
    with new_source(options, "tmpfs") as source:
        data.write_small(source, range(1000), 4096)
        rows = [_measure(options, Course("idle", source, "tmpfs"), port, rounds) for port in ports]
    worst = max(rows, key=lambda row: row["figure"]["median"])
    share = worst["figure"]["median"]
    goal = Goal(text=f"Under {LIMIT_PERCENT}% of a core on every port",
                measured=f"{number(share)}% on {worst['subject']}", met=share < LIMIT_PERCENT)
    return [Section(title="Idle, linked", rounds=rounds, rows=rows, goals=[goal], is_race=False)]
