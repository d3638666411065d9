"""`spate bench` measures a link, and ends whatever happens to either site."""

import json
import time

import pytest

from support.control import assert_one_line
from support.runbooks import read_runbooks, type_line
from support.system import until


def begin_long_bench(pair):
    """Under a limit, so that it costs the machine little."""
    count = pair.receiver.log().count("has begun a bench")
    pair.sender.spate("peer", "set", "tokyo", "--limit", "1Mbit")
    bench = pair.sender.spate_in_background("bench", "tokyo", "--time", "60s")
    until(lambda: pair.receiver.log().count("has begun a bench") > count, "the bench to begin")
    return bench


def test_each_direction_is_measured_and_keeps_to_its_limit(pair):
    pair.sender.spate("peer", "set", "tokyo", "--limit", "8Mbit")
    began = time.monotonic()
    result = json.loads(pair.sender.spate("--json", "bench", "tokyo", "--time", "1s").stdout)
    link = pair.sender.peer("tokyo")
    for figures, carried in ((result["send"], link["sent_bytes"]),
                             (result["receive"], link["received_bytes"])):
        assert 0 < figures["bytes"] <= carried
        assert figures["seconds"] >= 1
        assert figures["bits_per_second"] == pytest.approx(8 * figures["bytes"]
                                                           / figures["seconds"])
    assert result["receive"]["limited_by"] != "limit"
    assert result["send"]["bytes"] < 1e6 * (time.monotonic() - began)
    assert result["connections"] == 1


def test_one_bench_at_a_time_and_an_interrupted_one_frees_both_sites(pair):
    bench = begin_long_bench(pair)
    assert_one_line(pair.sender.spate("bench", "tokyo", code=1), "another bench is running")
    assert_one_line(pair.receiver.spate("bench", "berlin", code=1), "berlin is benching this site")
    bench.abandon()
    until(lambda: "bench of peer berlin has ended" in pair.receiver.log(), "tokyo to be free")

    ((_, line),), = read_runbooks("doctor.md")["Measuring a link"]
    output = type_line(pair.sender, pair.source, f"{line} --time 1s --direction send", {})
    assert "to tokyo" in output and "from tokyo" not in output


def test_a_site_that_stops_ends_the_bench(pair):
    bench = begin_long_bench(pair)
    pair.receiver.restart()
    assert_one_line(bench.finish(1), "cannot bench tokyo")
    pair.sender.until_peer("tokyo", "up")
    bench = begin_long_bench(pair)
    pair.sender.stop()
    assert_one_line(bench.finish(3))


def test_refusals(lab, site):
    site.trust(lab.site("tokyo"))
    assert_one_line(site.spate("bench", "lima", code=1), "lima")
    assert_one_line(site.spate("bench", "tokyo", code=1), "tokyo, which is down")
    assert_one_line(site.spate("bench", "tokyo", "--time", "61s", code=1), "from 1 to 60 seconds")
    assert_one_line(site.spate("bench", "tokyo", "--direction", "up", code=2), "send, receive")
