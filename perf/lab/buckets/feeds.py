"""Spate following a bucket by one of its feeds."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..options import Options
from ..processes import LabError
from ..sandbox import SOURCE
from .minio import Server, mc, serving
from .spate import SOURCE_STORE, Replication, new_site

FEEDS = ("minio", "webhook")
_HTTP = "127.0.0.1:7480"
_FIRST = "first"  # A webhook is live from its first event. The task leaves that key out.


def _post_events(source: Server, token: str) -> None:
    def subscribes() -> bool:
        try:
            mc(source, "event", "add", source.bucket, "arn:minio:sqs::spate:webhook",
               "--event=put,delete")
        except LabError:
            return False
        return True

    starts = source.starts()
    mc(source, "admin", "config", "set", source.name, "notify_webhook:spate",
       f"endpoint=http://{_HTTP}/feeds/{SOURCE_STORE}", f"auth_token={token}")
    mc(source, "admin", "service", "restart", "--json", source.name)
    source.process.wait_until(lambda: source.starts() > starts, "MinIO to start again")
    source.process.wait_until(subscribes, "MinIO to know the webhook")
    mc(source, "cp", __file__, f"{source.bucket}/{_FIRST}")


@contextmanager
def following(options: Options, feed: str,
              targets: list[Server]) -> Iterator[tuple[Server, Replication]]:
    """Gives a source whose new objects travel to the targets."""
    with (new_site(options, arguments=["--http", _HTTP] if feed == "webhook" else []) as site,
          serving(options, SOURCE, range(1)) as [source]):
        replication = Replication(site, site, source, targets)
        replication.add_targets()
        replication.add_source("--feed", feed)
        if feed == "webhook":
            _post_events(source, site.ask("store", "token", SOURCE_STORE))
        site.daemon.wait_until(
            lambda: any(store["feed"] == feed and store["feed_live"] and store["state"] == "ready"
                        for store in site.status()["stores"]), "the feed to be live")
        replication.add_task("--exclude", _FIRST)
        replication.copy()
        yield source, replication
