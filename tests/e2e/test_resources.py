"""Memory and CPU."""

import time

import pytest

from support import trees
from support.site import is_sanitized, memory_allowance
from support.system import MIB, until

SMALL_MEMORY = {"options": ["--memory", "64M"]}


@pytest.mark.root
def test_many_small_files_show_progress_from_the_start_in_bounded_memory(lab):
    count = 30_000
    disk = lab.tmpfs("disk", "1g")
    pair = lab.cabled_pair(SMALL_MEMORY, SMALL_MEMORY, source=disk.path / "source",
                           replica=disk.path / "replica")
    trees.write_many(pair.source, count, 1000)
    at_rest = {site: site.peak_memory() for site in (pair.sender, pair.receiver)}

    with pair.far.stalled_after(6 * MIB):
        pair.start()
        until(lambda: pair.status()["done_keys"] > 0, "the first keys to land")
        status = pair.status()
        assert status["state"] != "in-sync"
        assert status["done_keys"] < count / 4 and status["pending_keys"] > 0
    pair.sync()
    for site, memory in at_rest.items():
        assert site.peak_memory() - memory < 64 * MIB + memory_allowance()


def test_a_file_larger_than_memory(lab):
    pair = lab.pair(lab.site("berlin", **SMALL_MEMORY), lab.site("tokyo", **SMALL_MEMORY))
    trees.write(pair.source / "large", 192 * MIB)
    at_rest = {site: site.peak_memory() for site in (pair.sender, pair.receiver)}
    pair.copy()
    for site, memory in at_rest.items():
        assert site.peak_memory() - memory < 64 * MIB + memory_allowance()


def test_idle_sites_take_under_a_hundredth_of_a_core(pair):
    trees.write_mixed(pair.source)
    pair.copy()
    sites = (pair.sender, pair.receiver)
    limit = 0.03 if is_sanitized() else 0.01
    window = 2

    def is_idle():
        before = [site.cpu_seconds() for site in sites]
        time.sleep(window)
        return all(site.cpu_seconds() - start < limit * window
                   for site, start in zip(sites, before))

    until(is_idle, "both sites to idle", deadline=30)
    assert pair.sender.peer("tokyo")["state"] == "up"


def test_passes_that_find_nothing_read_and_send_nothing(pair):
    pair.feed = "none"
    trees.write_many(pair.source, 2000, 100)
    pair.copy()
    pair.sync()
    read = pair.source_status()["read_bytes"]
    assert pair.cost_of_sync() < 20_000
    assert pair.source_status()["read_bytes"] == read
