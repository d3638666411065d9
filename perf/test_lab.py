"""The parts of the lab on which belief in its figures rests: the check, verdicts and the page."""

import math
import os
import shutil
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import failures, page
from lab.arrivals import Arrivals
from lab.buckets.copies import cpu_goal, far_goal, floor_goal
from lab.buckets.lag import lag_goal, observe
from lab.buckets.objects import require_keys
from lab.buckets.race import steady_rate
from lab.buckets.requests import requests_goal
from lab.calibration import finding_goal
from lab.cascades import hop_goal, hop_lags, once_goal
from lab.check import require_equal, require_part
from lab.compression import cost_goal
from lab.contender import Contender
from lab.copies import Aim, summarise
from lab.creates import steady
from lab.data import make_directories
from lab.distance import limit_goal, queue_goal, share_goal
from lab.emulator import Shape
from lab.latency import backfill_goal, latency_goals
from lab.meter import Sample
from lab.options import REPOSITORY, S3_PROGRAMS, parse
from lab.overwrites import overwrite_goals
from lab.peers import Rsync, Tar
from lab.processes import LabError, run
from lab.race import take_turns
from lab.results import Record, Section, new_section, plain_row
from lab.resume import twice_goal
from lab.seeded import speed_goals
from lab.trace import Forecast, Stopped, slope, stopped_when, window_rates
from lab.versions import size_goal
from lab.volumes.cut import cut_goal
from lab.volumes.images import Pair, require_equal_images
from lab.volumes.loads import latency_goal
from lab.volumes.missed import Absences, absence_goals

BUILD = Path(os.environ.get("SPATE_BUILD", REPOSITORY / "build"))
TAPS, LOOPS = "/dev/net/tun", "/dev/loop-control"
IPERF = f"{TAPS} /usr/bin/iperf3"
FIO = f"{LOOPS} /usr/bin/fio"
MINIO = f"{S3_PROGRAMS}/minio {S3_PROGRAMS}/mc"


def _require_lab(needs: str) -> None:
    """`needs` is the paths of devices and programs, with spaces between them."""
    if subprocess.run(["unshare", "--mount", "--net", "--pid", "--fork", "true"]).returncode:
        pytest.skip("the lab's namespaces need root")
    for path in needs.split():
        if not Path(path).exists():
            pytest.skip(f"there is no {path}")


def _unshare(copy: Path) -> None:
    (copy / "twin").unlink()
    shutil.copy2(copy / "file", copy / "twin")


def _repoint(copy: Path) -> None:
    (copy / "link").unlink()
    (copy / "link").symlink_to("twin")


@pytest.mark.parametrize("damage, exact, complaint", [
    (lambda copy: (copy / "file").write_bytes(bytes(300_000) + b"b"), False, "other content"),
    (lambda copy: os.truncate(copy / "file", 300_002), False, "other content"),
    (lambda copy: (copy / "twin").unlink(), False, "the source has 'twin'"),
    (lambda copy: (copy / "zebra").touch(), False, "not in the source"),
    (_repoint, False, "has link"),
    (lambda copy: (copy / "file").chmod(0o400), True, "has mode"),
    (lambda copy: os.utime(copy / "file", ns=(0, 1)), True, "has time"),
    (_unshare, True, "has hard link"),
])
def test_a_damaged_copy_is_refused(
        tmp_path: Path, damage: Callable[[Path], object], exact: bool, complaint: str) -> None:
    source, copy = tmp_path / "source", tmp_path / "copy"
    source.mkdir()
    (source / "file").write_bytes(bytes(300_000) + b"a")
    (source / "link").symlink_to("file")
    (source / "twin").hardlink_to(source / "file")
    run("cp", "--archive", source, copy)
    (copy / ".spate").mkdir()
    require_equal(source, copy, exact)
    damage(copy)
    with pytest.raises(LabError, match=complaint):
        require_equal(source, copy, exact)


@pytest.mark.parametrize("offset", [1 << 30, 1 << 35, 1 << 36], ids=["data", "hole", "end"])
def test_a_sparse_copy_is_compared_wherever_either_has_data(tmp_path: Path, offset: int) -> None:
    source, copy = make_directories(tmp_path, 2)
    for root in (source, copy):
        with open(root / "image", "wb") as file:
            file.truncate(1 << 36)
            os.pwrite(file.fileno(), b"a", 1 << 30)
    require_equal(source, copy, exact=False)
    with open(copy / "image", "r+b") as file:
        os.pwrite(file.fileno(), b"b", offset)
    with pytest.raises(LabError, match="other content"):
        require_equal(source, copy, exact=False)


@pytest.mark.parametrize("name, content, whole_files, complaint", [
    ("file", b"abc", True, ""), ("file", b"ab", False, ""),
    ("file", b"ab", True, "other content"), ("file", b"ax", False, "other content"),
    ("file", b"abcd", False, "other content"), ("stray", b"", False, "not in the source")])
def test_a_stopped_copy_must_be_right_so_far(
        tmp_path: Path, name: str, content: bytes, whole_files: bool, complaint: str) -> None:
    source, copy = make_directories(tmp_path, 2)
    for key in ("file", "unsent"):
        (source / key).write_bytes(b"abc")
    (copy / name).write_bytes(content)
    if not complaint:
        require_part(source, copy, whole_files)
        return
    with pytest.raises(LabError, match=complaint):
        require_part(source, copy, whole_files)


def _race(title: str, seconds: dict[str, list[float]]) -> Section:
    samples = {name: [Sample(time) for time in times] for name, times in seconds.items()}
    return summarise(title, samples, [Aim(2, [Tar(1), Rsync()])])


@pytest.mark.parametrize("rsync, measured, met", [(2, "2.00×", True), (1.999, "1.99×", False)])
def test_the_best_peers_median_decides(rsync: float, measured: str, met: bool) -> None:
    seconds = {"Spate": [0.1, 1, 9], "tar over ssh": [1.0, 5, 5], "rsync": [rsync] * 3}
    [goal] = _race("", seconds)["goals"]
    assert (goal["measured"], goal["met"]) == (measured, met)


def test_a_goal_is_not_judged_without_all_its_peers() -> None:
    assert _race("", {"Spate": [1], "rsync": [9]})["goals"] == []


def test_a_run_replaces_only_its_own_rows(tmp_path: Path) -> None:
    path = tmp_path / "performance.md"
    path.write_text(f"before\n{page.BEGIN}\n{page.END}\nafter\n")
    for work, title in (("small", "kept-row"), ("large", "old-row"), ("large", "new-row")):
        record = Record(conditions="", sections=[_race(title, {"Spate": [1]})])
        page.update(path, {work: record}, ["large", "small"])
    for text in (path.read_text(), path.with_suffix(".svg").read_text()):
        assert "old-row" not in text and text.index("new-row") < text.index("kept-row")
    assert path.read_text().startswith("before\n") and path.read_text().endswith("\nafter\n")


def test_the_headline_shows_the_fastest_peer_and_no_floor(tmp_path: Path) -> None:
    path = tmp_path / "performance.md"
    path.write_text(f"{page.BEGIN}\n{page.END}")
    race = _race("race", {"Spate": [2], "slow-peer": [9], "fast-peer": [3], "nbdkit": [1]})
    page.update(path, {"large": Record(conditions="", sections=[race])}, ["large"])
    headline = (tmp_path / "headline.svg").read_text()
    assert "fast-peer" in headline and "slow-peer" not in headline and "nbdkit" not in headline


def test_a_cell_that_is_run_again_keeps_its_table_and_gets_its_own_date(tmp_path: Path) -> None:
    path = tmp_path / "performance.md"
    path.write_text(f"{page.BEGIN}\n{page.END}")
    for cell, subject, day in (("b", "kept-row", "Mon"), ("a", "old-row", "Mon"),
                               ("a", "new-row", "Tue")):
        section = new_section("Shared", cell)
        section["rows"].append(plain_row(subject, 1, "s", ""))
        page.update(path, {f"fill:{cell}": Record(conditions=day, sections=[section])},
                    ["fill:a", "fill:b"])
        assert ("- `fill`: Mon" in path.read_text()) == (day == "Mon")
    text = path.read_text()
    assert "old-row" not in text and text.index("new-row") < text.index("kept-row")
    assert text.count("### Shared") == 1 and "- `fill:a`: Tue\n- `fill:b`: Mon" in text


def test_a_failure_costs_only_its_contender(monkeypatch: pytest.MonkeyPatch) -> None:
    def one_run(contender: Contender, label: str) -> Sample:
        if label == "race, rsync, round 2":
            raise LabError("wrong copy")
        return Sample(1)

    monkeypatch.setattr("sys.argv", ["perf/run"])
    samples = take_turns(parse({}), "race", 3, [Rsync(), Tar(1)], one_run)
    assert samples == {"tar over ssh": [Sample(1)] * 3}
    assert [(goal["text"], goal["met"]) for goal in failures.take()] == [
        ("A sound run of race, rsync, round 2", False)]


@pytest.mark.parametrize("work, complaint", [
    ("fill:80-2", "no cell of fill is called '80-2'; choose from 20-0, "),
    ("queue:deep", "no cell of queue is called 'deep'; it has none")])
def test_an_unknown_cell_is_refused(work: str, complaint: str) -> None:
    with pytest.raises(LabError, match=f"(?s)status 2.*{complaint}"):
        run(REPOSITORY / "perf/run", work)


def test_data_that_lands_in_bursts_does_not_sway_the_rate() -> None:
    """It ends just before a burst, so its first and last points differ by a tenth too little."""
    trace = [(step / 50, step // 25 * 500) for step in range(250)]
    assert slope(trace) == pytest.approx(1000, 0.02)


def test_a_stopped_peer_is_credited_with_its_best_rate() -> None:
    forecast = Forecast(total=1000)
    done = [0, 0, 1, 11, 21, 31, 32, 33, 40]
    assert [forecast.update(*each) for each in enumerate(done)] == [0] * 8 + [8 + 960 / 10]


def test_a_hopeless_run_is_stopped() -> None:
    with pytest.raises(Stopped, match="hopeless"), stopped_when(lambda: True, "hopeless"):
        threading.Event().wait()


@pytest.mark.parametrize("lags, lsyncd, verdicts", [
    ([3] * 98 + [10, 500], [6] * 98 + [20] * 2, [True, True, True]),
    ([1] * 98 + [10.1] * 2, [20] * 100, [True, False, False]),
    ([3.1] * 100, [6] * 98 + [99] * 2, [False, True, False]),
    ([1] * 100, None, [True, True]),
])
def test_both_percentiles_decide(
        lags: list[float], lsyncd: list[float] | None, verdicts: list[bool]) -> None:
    assert [goal["met"] for goal in latency_goals("Spate", lags, lsyncd)] == verdicts


@pytest.mark.parametrize("lag, percent_full, met", [(99, 85, True), (100, 99, False),
                                                    (1, 84, False)])
def test_a_backfill_must_fill_the_link(lag: float, percent_full: float, met: bool) -> None:
    assert backfill_goal([lag], percent_full)["met"] == met


@pytest.mark.parametrize("created, delivered, met", [
    (20_000, 20_000, True), (20_000, 19_500, False), (19_000, 19_000, False)])
def test_steady_creates_need_the_rate_at_both_ends(created: int, delivered: int, met: bool) -> None:
    numbers = range(100_000)
    arrivals = Arrivals([number / created for number in numbers],
                        [0.2 + number / delivered for number in numbers], seconds=6)
    assert steady(arrivals)["goals"][0]["met"] == met


def test_a_file_that_never_arrives_is_not_overlooked() -> None:
    arrivals = Arrivals([0, 0, 0], [1, 2, math.inf], seconds=20)
    assert arrivals.delivery_rate == 2 / 20
    with pytest.raises(LabError, match="only 2 of 3"):
        arrivals.lags()


@pytest.mark.parametrize("sizes, met", [({64}, True), ({65}, False), ({25, 49}, False)])
def test_version_data_must_be_small_and_fixed(sizes: set[int], met: bool) -> None:
    assert size_goal(sizes)["met"] == met


@pytest.mark.parametrize("linked, after_outage, verdicts", [
    (Counter(offers=900), Counter(offers=100), [True, True]),
    (Counter(queries=1), Counter(offers=101), [False, False]),
    (Counter(), Counter(offers=99, queries_back=1), [False, False]),
])
def test_overwrites_allow_no_query_and_no_spare_offer(
        linked: Counter[str], after_outage: Counter[str], verdicts: list[bool]) -> None:
    assert [goal["met"] for goal in overwrite_goals("", linked, after_outage)] == verdicts


@pytest.mark.parametrize("lags, met", [([4, 8, 12, 16], True), ([1, 2, 7, 8], False),
                                       ([5, 6, 7, 8], False)])
def test_the_slowest_hop_decides(lags: list[float], met: bool) -> None:
    assert hop_goal(hop_lags([[lag] for lag in lags]), 50)["met"] == met


@pytest.mark.parametrize("receipts, met", [([0, 1.04, 1.04], True), ([0, 1, 1.2], False),
                                           ([1, 1, 1], False)])
def test_content_may_not_come_twice_or_come_back(receipts: list[float], met: bool) -> None:
    assert once_goal("", receipts)["met"] == met


@pytest.mark.parametrize("rsync, floor, met", [(2, 0.1, True), (1, 0.8, True), (1.9, 0.79, False)])
def test_verify_must_beat_rsync_or_near_the_floor(rsync: float, floor: float, met: bool) -> None:
    seconds = {"Spate": 1, "rsync --checksum": 9, "rsync --checksum ×2": rsync,
               "Reading and hashing alone": floor}
    [goal] = speed_goals({name: [Sample(time)] for name, time in seconds.items()})
    assert goal["met"] == met


@pytest.mark.parametrize("rate, measured, met", [(56_250_000, "90.0%", True),
                                                 (56_249_000, "89.9%", False)])
def test_a_share_is_of_the_links_whole_rate(rate: int, measured: str, met: bool) -> None:
    goal = share_goal("", Shape(80).share(rate), 90)
    assert (goal["measured"], goal["met"]) == (measured, met)


@pytest.mark.parametrize("wait, full, met", [(39.9, 85, True), (40, 94, False), (1, 84, False)])
def test_a_queue_must_add_under_half_the_round_trip(wait: float, full: float, met: bool) -> None:
    assert queue_goal(Shape(80), wait, full)["met"] == met


@pytest.mark.parametrize("blip, met", [(14, True), (16, False), (-16, False)])
def test_one_window_off_the_limit_decides(blip: int, met: bool) -> None:
    sent = [(float(second), 100 * second + blip * (second > 12)) for second in range(21)]
    assert limit_goal("", window_rates(sent, 5))["met"] == met


@pytest.mark.parametrize("found, met", [(502, True), (497, False), (503, False)])
def test_every_finding_must_be_within_its_margin(found: float, met: bool) -> None:
    assert finding_goal("rate", [(100, 100, 0), (found, 500, 2)])["met"] == met


@pytest.mark.parametrize("twice, at_percent, met", [(64 << 20, 91, True), (65 << 20, 91, False),
                                                    (0, 100, False)])
def test_an_interruption_must_be_real_and_cheap(twice: int, at_percent: float, met: bool) -> None:
    assert twice_goal("", twice, at_percent)["met"] == met


@pytest.mark.parametrize("factor, measured, met", [(1.02, "+2.0% ± 0.0", True),
                                                   (1.04, "+4.0% ± 0.0", False)])
def test_drift_does_not_hide_what_auto_costs(factor: float, measured: str, met: bool) -> None:
    auto, off = ([Sample(time * each, counters={"daemons_cpu": 1}) for time in (1, 2, 3)]
                 for each in (factor, 1))
    goal = cost_goal(auto, off)
    assert (goal["measured"].partition(";")[0], goal["met"]) == (measured, met)


@pytest.mark.parametrize("option", ["--loss=51", "--rate=0", "--jitter=nan", "--queue=1s"])
def test_the_emulator_names_a_bad_setting(option: str) -> None:
    with pytest.raises(LabError, match=f"status 2:\n.*{option.partition('=')[0]} takes a number"):
        run(BUILD / "perf/wan_main", option)


def test_the_emulator_stops_by_itself() -> None:
    _require_lab(TAPS)
    assert run("unshare", "--net", BUILD / "perf/wan_main", "--seconds=0.1", "a", "b") == "ready\n"


@pytest.mark.parametrize("content, is_equal", [
    (b"abc", True), (b"abx", False), (b"ab", False), (b"abcd", False), (None, False)])
def test_every_byte_of_an_object_is_compared(
        tmp_path: Path, content: bytes | None, is_equal: bool) -> None:
    source, copy = make_directories(tmp_path, 2)
    (tmp_path / "list").write_text("first\nlast\n")
    for path in (source / "first", source / "last", copy / "first"):
        path.write_bytes(b"abc")
    if content:
        (copy / "last").write_bytes(content)
    done = subprocess.run([BUILD / "perf/objects_main", "compare", "2", tmp_path / "list",
                           source.as_uri(), copy.as_uri()], capture_output=True, text=True)
    assert (done.returncode, f"{copy}/last" in done.stderr) == (int(not is_equal), not is_equal)


@pytest.mark.parametrize("found, is_whole, complaint", [
    ("a", True, "lacks 'b'"), ("abc", True, "'c' is not in"), ("c", False, "'c' is not in")])
def test_a_bucket_with_other_keys_is_refused(found: str, is_whole: bool, complaint: str) -> None:
    require_keys("ab", "ab" if is_whole else "a", is_whole)
    with pytest.raises(LabError, match=complaint):
        require_keys("ab", found, is_whole)


@pytest.mark.parametrize("seconds, measured, met", [(11, "1.10×", True), (11.001, "1.11×", False)])
def test_a_near_miss_of_the_floor_reads_as_one(seconds: float, measured: str, met: bool) -> None:
    goal = floor_goal(seconds, 10)
    assert (goal["measured"], goal["met"]) == (measured, met)


@pytest.mark.parametrize("rclone, floor, met", [(22, 1, True), (1, 10, True), (21.9, 9.9, False)])
def test_far_objects_must_beat_rclone_or_near_the_floor(
        rclone: float, floor: float, met: bool) -> None:
    assert far_goal("", 11, rclone, floor)["met"] == met


@pytest.mark.parametrize("theirs, met", [(2, True), (1.99, False), (0, False)])
def test_a_fanout_must_take_half_the_cpu(theirs: float, met: bool) -> None:
    assert cpu_goal(1, theirs, "")["met"] == met


@pytest.mark.parametrize("source, targets, met", [
    (Counter(GetObject=1000, ListObjectsV2=9), Counter(PutObject=2000), True),
    (Counter(GetObject=2000), Counter(PutObject=2000), False),
    (Counter(GetObject=1000), Counter(PutObject=2000, HeadObject=30), False),
    (Counter(), Counter(), False)])
def test_any_spare_request_for_objects_decides(
        source: Counter[str], targets: Counter[str], met: bool) -> None:
    assert requests_goal("", 1000, source, targets)["met"] == met


def test_a_steady_rate_leaves_out_the_start_and_the_end() -> None:
    landed = [(float(second), 7000 + min(max(0, second - 5), 10) * 100) for second in range(30)]
    assert steady_rate(landed, 1000) == pytest.approx(100)


def test_a_late_object_delays_no_put_and_keeps_its_own_lag() -> None:
    put_at: dict[str, float] = {}
    lags = observe("abc", lambda key: put_at.update({key: time.perf_counter()}),
                   lambda key: key != "a" or "c" in put_at)
    assert lags[0] >= 1000 * (put_at["c"] - put_at["a"])


def test_an_object_that_never_arrives_is_not_overlooked() -> None:
    with pytest.raises(LabError, match="only 1 of 2"):
        observe("ab", lambda key: None, lambda key: key == "b", patience=0)


@pytest.mark.parametrize("slowest, met", [([5, 99], True), ([5.1, 5.1], False)])
def test_the_p99_of_a_feed_decides(slowest: list[float], met: bool) -> None:
    assert lag_goal("", [1.0] * 98 + slowest, [1.0] * 98 + [10.0] * 2)["met"] == met


@pytest.mark.parametrize("damaged", ["source", "target"])
@pytest.mark.parametrize("offset", [5, 3 << 20, 8 << 20])
def test_images_must_agree_in_data_holes_and_size(
        tmp_path: Path, damaged: str, offset: int) -> None:
    pair = Pair(tmp_path / "source", tmp_path / "target")
    pair.source.write_bytes(b"content")
    pair.target.write_bytes(b"content" + bytes(1 << 20))
    for image in (pair.source, pair.target):
        os.truncate(image, 8 << 20)
    require_equal_images(pair)
    with open(tmp_path / damaged, "r+b") as file:
        os.pwrite(file.fileno(), b"x", offset)
    with pytest.raises(LabError, match="wrong copy"):
        require_equal_images(pair)


@pytest.mark.parametrize("ours, measured, met", [
    (100e-6, "1.00×", True), (100.1e-6, "1.01×", False)])
def test_a_write_may_take_no_longer_than_the_peers(ours: float, measured: str, met: bool) -> None:
    goal = latency_goal(ours, 100e-6, "the peer")
    assert (goal["measured"][:5], goal["met"]) == (measured, met)


@pytest.mark.parametrize("wire, seconds, comparison, met", [
    (1.2, 1.25, 25, [True, True, True]), (1.21, 1, 19.9, [False, False, True]),
    (1, 1.3, 99, [True, True, False])])
def test_catching_up_is_judged_against_the_quickest_comparison(
        wire: float, seconds: float, comparison: float, met: list[bool]) -> None:
    small = Absences(10, 1, [Sample(1, counters={"wire": wire})], {})
    large = Absences(100, 10, [Sample(seconds, counters={"wire": 1})],
                     {"slow": Sample(999), "quick": Sample(comparison)})
    assert [goal["met"] for goal in absence_goals(small, large)] == met


@pytest.mark.parametrize("cell, seconds, gibibytes, met", [
    ("replica", 4.9, 1, True), ("replica", 5, 1, False), ("primary", 1, 3, False),
    ("both", 1, 2, True)])
def test_recovery_must_be_quick_and_bounded(
        cell: str, seconds: float, gibibytes: int, met: bool) -> None:
    assert cut_goal(cell, seconds, gibibytes << 30)["met"] == met


# The rows that each must print, and what it needs.
TINY_WORKS = {
    "bucket-far:large": (2, f"{TAPS} {MINIO}"),
    "neighbour:cubic": (1, IPERF), "emulator:rate": (2, IPERF), "delta": (3, TAPS),
    "far": (2, TAPS), "fill:20-1": (1, TAPS), "queue": (1, TAPS), "text": (4, TAPS),
    "limit": (2, TAPS), "twoway": (2, LOOPS), "resume:cut,kill": (2, ""),
    "cycles:udp-9000": (4, ""), "versions": (4, ""), "overwrites": (4, ""), "chain": (4, ""),
    "loops": (12, ""), "verify": (4, ""), "adopt": (4, ""), "random": (2, ""),
    "bucket-lan:small": (1, MINIO), "shapes:sparse,links,deletes": (8, ""),
    "bucket-requests:history": (2, MINIO), "bucket-lag": (2, MINIO), "bucket-tree": (3, MINIO),
    "bucket-ingest": (8, f"{LOOPS} {MINIO} {S3_PROGRAMS}/mongod"),
    "cluster:scale": (3, MINIO), "breadth:tasks,cascade,restore": (6, ""),
    "bucket-keys": (2, ""), "volume-io:sequential": (1, FIO), "volume-missed": (5, FIO),
    "volume-cut:both": (1, FIO), "catalog": (14, ""), "status:one-store": (4, "")}


@pytest.fixture(scope="module")
def tiny_runs(request: pytest.FixtureRequest) -> Iterator[dict[str, Future[str]]]:
    """Of the works that were selected. They mostly wait, so several run at once."""
    def start(work: str) -> str:
        needs = TINY_WORKS[work][1]
        _require_lab(needs)
        return run(REPOSITORY / "perf/run", work, "--build", BUILD, "--rounds", "1",
                   "--only", "spate,iperf3" if needs == IPERF else "spate", "--timeout", "60",
                   "--scale", "0.002" if work in ("delta", "bucket-keys", "catalog") else "0.01")

    selected = {item.name for item in request.session.items}
    with ThreadPoolExecutor(4) as pool:
        yield {work: pool.submit(start, work) for work in TINY_WORKS
               if f"test_a_work_runs_on_real_daemons[{work}]" in selected}


@pytest.mark.parametrize("work", TINY_WORKS)
def test_a_work_runs_on_real_daemons(work: str, tiny_runs: dict[str, Future[str]]) -> None:
    """At a tiny scale, without ssh. The lab checks the copies; the figures are not judged."""
    blocks = tiny_runs[work].result().split("\n\n")
    tables = [block for block in blocks if block.startswith("| Run ")]
    assert sum(len(table.splitlines()) - 2 for table in tables) == TINY_WORKS[work][0]
