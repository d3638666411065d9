"""The bucket-lag work: from a PUT at the source to readable at the target."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from ..arrivals import percentile
from ..failures import attempt
from ..latency import lag_row
from ..meter import timed
from ..options import Options
from ..processes import LabError, deadline
from ..race import profile_path, progress
from ..results import Goal, Section, multiple, number
from ..sandbox import TARGET
from ..spate import Spate
from .feeds import FEEDS, following
from .minio import BUCKET, Server, mc, serving
from .objects import Objects, new_objects, require_held
from .peers import MinioResync, add_rules, replicating_source

SAMPLES = 500
SAMPLES_A_SECOND = 50
WARM_UP = 10  # More objects, which go first and do not count.
PATIENCE = 20  # Seconds after the last one.
_STEP = 0.0002


def observe(keys: Sequence[str], put: Callable[[str], None], has_arrived: Callable[[str], bool],
            patience: float = PATIENCE) -> list[float]:
    """Puts on a fixed timetable, whatever has arrived. Returns each key's lag in ms."""
    awaited: dict[str, float] = {}
    lags: dict[str, float] = {}

    def watch(until: float) -> None:
        while awaited:
            for key in [key for key in awaited if has_arrived(key)]:
                lags[key] = 1000 * (time.perf_counter() - awaited.pop(key))
            if time.perf_counter() >= until:
                return
            time.sleep(_STEP)

    start = time.perf_counter()
    for index, key in enumerate(keys):
        due = start + index / SAMPLES_A_SECOND
        watch(due)
        time.sleep(max(0, due - time.perf_counter()))
        awaited[key] = time.perf_counter()
        put(key)
    watch(time.perf_counter() + patience)
    if awaited:
        raise LabError(f"only {len(lags):,} of {len(keys):,} objects arrived")
    return [lags[key] for key in keys]


@contextmanager
def _followed_source(options: Options, feed: str | None, target: Server) -> Iterator[Server]:
    """Without a feed, it is followed by MinIO's own replication."""
    if feed:
        with following(options, feed, [target]) as (source, _):
            yield source
    else:
        with replicating_source(options) as source:
            add_rules(source, [target])
            yield source


def _lags(options: Options, feed: str | None, objects: Objects, label: str) -> list[float]:
    contents = {key: (objects.folder / key).read_bytes() for key in objects.keys}

    def put(key: str) -> None:
        connection.request("PUT", f"/{BUCKET}/{key}", contents[key])
        reply = connection.getresponse()
        if reply.read() or reply.status != 200:
            raise LabError(f"a PUT of {key} was answered with {reply.status}")

    with deadline(options.timeout), serving(options, TARGET, range(1)) as [target]:
        with (_followed_source(options, feed, target) as source,
              closing(source.connect()) as connection):
            mc(source, "anonymous", "set", "upload", source.bucket)
            with timed(profile_path(options, label)):
                lags = observe(objects.keys, put, target.holds)
        require_held(options, objects, target)
    return lags[-options.scaled(SAMPLES):]


def lag_goal(name: str, lags: list[float], minio: list[float]) -> Goal:
    ratio = percentile(minio, 99) / percentile(lags, 99)
    return Goal(text=f"{name}: the p99 of {MinioResync.name} at least 2× as long",
                measured=multiple(ratio), met=ratio >= 2)


def lag(options: Options) -> Iterator[Section]:
    feeds: dict[str, str | None] = {}
    if Spate.tool in options.tools:
        feeds |= {f"Spate, --feed {feed}": feed for feed in FEEDS}
    if MinioResync.tool in options.tools:
        feeds[MinioResync.name] = None
    lags = {}
    with new_objects(options, "small", SAMPLES + WARM_UP) as objects:
        for name, feed in feeds.items():
            with attempt(label := f"bucket-lag, {name}"):
                lags[name] = each = _lags(options, feed, objects, label)
                progress(label, ", ".join(f"p{percent} {number(percentile(each, percent))} ms"
                                          for percent in (50, 90, 99)))
    minio = lags.get(MinioResync.name)
    yield Section(
        title="From a PUT to readable in another bucket, 4 KiB", rounds=1, is_race=True,
        rows=[lag_row(name, each, "") for name, each in lags.items()],
        goals=[lag_goal(name, each, minio) for name, each in lags.items() if minio and feeds[name]])
