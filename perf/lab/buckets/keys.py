"""The bucket-keys work: memory and time for scanning a bucket of very many keys."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..filesystems import MIB
from ..meter import process_cpu_seconds, timed
from ..options import Options
from ..processes import Background, LabError, deadline
from ..race import profile_path, report
from ..results import Goal, Row, Section, new_section, number, plain_row
from ..scale import MEMORY_LIMIT_MIB
from ..spate import Site, Spate, program
from .minio import BUCKET
from .spate import SOURCE_STORE, new_site

PROGRAM = "perf/listing_main"
KEYS = 10_000_000
_PORT = 9000


def _store(site: Site) -> Any:
    return site.status()["stores"][0]


def _scan(options: Options, site: Site, subject: str, keys: int,
          start: Callable[[], object]) -> Row:
    """Times the next scan, after which the catalog must have that many keys."""
    label = f"bucket-keys, {subject}"
    earlier = [None, *(store["last_scan"] for store in site.status()["stores"])]
    before = process_cpu_seconds(site.daemon.pid)
    with deadline(options.timeout), timed(profile_path(options, label)) as sample:
        start()
        while (store := _store(site))["last_scan"] in earlier:
            if store["reason"]:
                raise LabError(f"the scan failed: {store['reason']}")
            time.sleep(0.2)
    if (found := _store(site)["keys"]) != keys:
        raise LabError(f"the catalog has {found:,} keys, not {keys:,}")
    row = plain_row(subject, keys / report(label, sample).seconds, "keys a second",
                    f"{number(sample.seconds)} s; peak resident so far "
                    f"{site.peak_resident_bytes() // MIB} MiB")
    row["cpu"] = f"{number(process_cpu_seconds(site.daemon.pid) - before)} s"
    return row


def keys(options: Options) -> Iterator[Section]:
    if Spate.tool not in options.tools:
        return
    count = options.scaled(KEYS, least=2)
    section = new_section(f"Scanning a generated listing of {count:,} keys")
    with (Background([program(options, PROGRAM), str(_PORT), str(count)]) as server,
          new_site(options) as site):
        server.wait_until(lambda: "ready" in server.output(), "the listing's server to start")
        section["rows"].append(_scan(options, site, "First scan", count, lambda: site.ask(
            "store", "add", SOURCE_STORE, f"s3://{BUCKET}", "--endpoint",
            f"http://127.0.0.1:{_PORT}")))
        os.kill(server.pid, signal.SIGUSR1)
        server.wait_until(lambda: len(server.output().splitlines()) > 1, "a key to go")
        # Not `store rescan`, which also asks for each object's tags and metadata.
        section["rows"].append(_scan(
            options, site, "Next scan, with one key gone", count - 1,
            lambda: site.ask("store", "set", SOURCE_STORE, "--scan", "1s")))
        peak = site.peak_resident_bytes() / MIB
    section["goals"].append(Goal(text=f"Under {MEMORY_LIMIT_MIB} MiB resident",
                                 measured=f"{int(peak)} MiB", met=peak < MEMORY_LIMIT_MIB))
    yield section
