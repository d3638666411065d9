"""/metrics, /healthz, `status --check`, and the alert rules and dashboard of deploy/monitoring/."""

import contextlib
import json
import os
import re
import socket
import stat
import time

import pytest

from support import trees
from support.monitoring import (MONITORING, Prometheus, Scrape, fetch, require_prometheus,
                                until_values, watched)
from support.runbooks import DOCS
from support.system import KIB, MIB, run, unprivileged_uid, until
from support.volumes import Task, Volume, replicate
from test_cluster_commands import KEYS, filled, until_shared

PAGE = (DOCS / "monitoring.md").read_text()
ALERTS = (MONITORING / "alerts.yml").read_text()


def watched_pair(lab):
    return lab.pair(*(watched(lab, lab.site(name, start=False)) for name in ("berlin", "tokyo")))


def watched_member(lab, cluster, **options):
    member = watched(lab, cluster.add(start=False, **options))
    cluster.until_joined(member)
    return member


def amiss(site, *task):
    return site.spate("status", "--check", *task, code=1).stderr


def test_a_target_from_its_backlog_to_its_conflict(lab):
    pair = watched_pair(lab)
    target = {"site": "berlin", "task": "data", "target": "tokyo:data-copy"}
    pair.copy()
    pair.sender.spate("status", "--check")
    with pair.paused():
        trees.write(pair.replica / "secret-name", 20)
        trees.write(lab.path / "secret-name", 3000)
        (lab.path / "secret-name").rename(pair.source / "secret-name")
        until_values(pair.sender, "spate_target_pending_bytes", [3000], **target)
        until(lambda: Scrape(pair.sender).values("spate_target_lag_seconds", **target)[0] > 0,
              "a lag")
        # The root's own change may be seen later than the file's.
        until(lambda: Scrape(pair.sender).values("spate_target_pending_keys")
              == [pair.status()["pending_keys"]], "the keys that status counts")
        scrape = Scrape(pair.sender)
        assert scrape.values("spate_target_state", state="paused") == [1]
        assert sum(scrape.values("spate_target_state")) == 1
    pair.sync(conflicts=1)
    until_values(pair.sender, "spate_target_done_bytes_total", [3000], **target)
    until_values(pair.sender, "spate_target_conflicts", [1], **target)
    until_values(pair.receiver, "spate_store_conflicts", [1], site="tokyo", store="data-copy")
    assert "data to tokyo:data-copy has 1 conflict;" in amiss(pair.sender, "data")
    assert "store data-copy has 1 conflict;" in amiss(pair.receiver)
    for text in Scrape(pair.sender, pair.receiver).texts:
        assert not re.search(f"secret-name|{lab.path}|127.0.0.1|{re.escape(pair.sender.key())}",
                             text)

    pair.sender.restart()
    until_values(pair.sender, "spate_target_conflicts", [1], **target)
    pair.receiver.spate("conflicts", "data-copy", "--clear")
    until_values(pair.sender, "spate_target_conflicts", [0], **target)
    pair.sender.spate("status", "--check")

    before = Scrape(pair.sender)
    pair.receiver.stop()
    until_values(pair.sender, "spate_peer_up", [0], peer="tokyo")
    until_values(pair.sender, "spate_target_state", [1], state="unreachable")
    assert fetch(pair.sender.http_port, "/healthz").text == "ok\n"
    pair.receiver.start()
    until_values(pair.sender, "spate_peer_up", [1], peer="tokyo")
    after = Scrape(pair.sender)
    for name, labels, value in before.samples:
        assert not name.endswith("_total") or after.values(name, **labels)[0] >= value, name


@pytest.mark.once
def test_an_unreadable_file_does_not_count_as_a_blocked_target(lab):
    pair = lab.pair(watched(lab, lab.site("berlin", start=False, uid=unprivileged_uid())))
    trees.write(pair.source / "locked", 100)
    (pair.source / "locked").chmod(0)
    pair.start()
    until_values(pair.sender, "spate_target_state", [1], state="parked")
    pair.receiver.spate("store", "remove", "data-copy")
    until_values(pair.sender, "spate_target_state", [1], state="blocked")
    assert Scrape(pair.sender).values("spate_target_parked_keys") == [1]


def test_check_names_a_feed_that_cannot_be_heard(lab, minio):
    nobody = f"nats://127.0.0.1:{lab.port()}/events"
    site = watched(lab, lab.site("berlin", start=False))
    site.spate("store", "add", "hooked", *minio.bucket(lab).arguments(), "--feed", "webhook")
    site.until_store("hooked", "ready")
    site.spate("status", "--check")
    with site.stopped():
        del site.options[-2:]
    site.until_store("hooked", "ready")
    assert "the webhook feed of store hooked is not heard" in amiss(site)
    site.stop()
    watched(lab, site)
    site.spate("store", "set", "hooked", "--feed", nobody)
    until_values(site, "spate_store_info", [1], feed="nats")
    assert Scrape(site).values("spate_feed_live") == [0]
    until(lambda: "the nats feed of store hooked is not heard"
          in site.spate("status", "--check", code=None).stderr, "the feed to be amiss")


def test_scrapes_share_answers_and_a_stuck_one_holds_up_nothing(lab):
    site = watched(lab, lab.site("berlin", start=False))
    response = fetch(site.http_port, "/metrics?name=any")
    assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert response.will_close
    assert fetch(site.http_port, "/metrics", "HEAD").status == 200
    refused = fetch(site.http_port, "/metrics", "POST")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET, HEAD")

    with contextlib.ExitStack() as stuck:
        for _ in range(20):
            client = stuck.enter_context(socket.create_connection(("127.0.0.1", site.http_port)))
            client.sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * 10)
        began = time.monotonic()
        # The processor time in each makes it differ from any other.
        made = {fetch(site.http_port, "/metrics").text for _ in range(100)}
        assert len(made) <= 2 + (time.monotonic() - began) / 0.1
        assert site.status()["http"]["dropped_connections"] == 0


def test_an_odd_name_stays_one_label(lab):
    require_prometheus()
    nic = f'memif:{lab.path}/a"}} 1\nb\\c'
    scrape = Scrape(watched(lab, lab.site("berlin", start=False, options=["--nic", nic])))
    shown = nic.replace("\\", "\\\\").replace("\n", "\\n")
    assert scrape.values("spate_port_info", nic=shown) == [1]
    run("promtool", "check", "metrics", stdin=scrape.texts[0])


def test_sums_over_members_are_those_of_the_site(lab, cluster):
    source, replica = filled(cluster.bucket()), cluster.bucket()
    replica.put(KEYS[0], "another content")
    members = [watched_member(lab, cluster), watched_member(lab, cluster, with_key=True)]
    tokyo = lab.site("tokyo")
    tokyo.trust(members[0])
    members[0].trust(tokyo, tokyo.address())
    tokyo.spate("store", "add", "copy", *replica.arguments(), "--accept", "berlin")
    members[0].spate("store", "add", "source", *source.arguments(), "--feed", "none")
    members[0].spate("task", "add", "dr", "source", "tokyo:copy")
    members[0].wait()
    until_shared(members[0], 2)

    def sums():
        scrape = Scrape(*members)
        return [sum(scrape.values(f"spate_{name}")) for name in
                ("store_keys", "target_conflicts", "member_working", "target_done_keys_total")]

    until(lambda: sums() == [len(KEYS), 1, 2, members[1].target("dr", "tokyo:copy")["done_keys"]],
          "the sums")
    assert len(Scrape(*members).values("spate_target_conflicts")) == 1

    assert fetch(members[0].http_port, "/healthz").status == 200
    with cluster.nats.stopped():
        until_values(members[0], "spate_healthy", [0])
        health = fetch(members[0].http_port, "/healthz")
        assert health.status == 503 and "cut off" in health.text


def set_up_everything(pair, member, cluster):
    """A directory that is busy sending, a volume, and a cluster's bucket with a webhook."""
    os.mknod(pair.source / "socket", stat.S_IFSOCK | 0o600)
    pair.start("--limit", "8Mbit")
    pair.wait()
    pair.sender.spate("peer", "set", "tokyo", "--limit", "80Mbit")
    volume = replicate(Volume(pair.sender).add_primary(), Volume(pair.receiver))
    volume.wait()
    Task(volume.replica, volume.primary).add()
    source = cluster.bucket()
    source.put("key", "content")
    cluster.copy(source, cluster.bucket(), source_options=["--feed", "webhook"])
    member.wait()
    with pair.paused():
        trees.write(pair.source / "small", KIB)
        trees.write(pair.source / "large", 32 * MIB)
    pair.sender.spate("task", "set", "data", "--limit", "1Mbit")


def assert_page_lists_what_is_served(sites):
    listed = {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in
              re.findall(r"^\| `((?:spate|process)_\w+)` \|([^|]*)\|", PAGE, re.MULTILINE)}
    common = {"site", "task", "target", "peer", "store", "member", "core"}

    def served():
        return {name: set(labels) - common for name, labels, _ in Scrape(*sites).samples}

    with contextlib.suppress(AssertionError):
        until(lambda: served().keys() >= listed.keys(), "every metric to have a sample", 30)
    assert served() == {name: labels - common for name, labels in listed.items()}
    for text in Scrape(*sites).texts:
        assert sorted(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)) == sorted(listed)
        run("promtool", "check", "metrics", stdin=text)
    assert set(re.findall(r"\b(?:spate|process)_\w+", ALERTS + PAGE)) == listed.keys()


def assert_dashboard_has_data(prometheus):
    text = (MONITORING / "dashboard.json").read_text()
    dashboard = json.loads(re.sub(r"\$(site|task)\b", ".+", text).replace("$__rate_interval", "1m"))
    queries = [(target["expr"], target.get("legendFormat", ""))
               for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert len(queries) == text.count('"expr"') > 0
    queries += [(query, "") for query in re.findall(r"```promql\n(.*?)```", PAGE, re.DOTALL)]
    for query, legend in queries:
        found = until(lambda: prometheus.query(query), f"data for {query}")
        assert set(re.findall(r"{{(\w+)}}", legend)) <= found[0]["metric"].keys(), query
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert prometheus.ask(f"label/{label}/values", **{"match[]": series})


@pytest.mark.once
def test_the_page_the_rules_and_the_dashboard_against_a_real_prometheus(lab, cluster):
    require_prometheus()
    cluster.name = "oslo"
    pair, member = watched_pair(lab), watched_member(lab, cluster)
    sites = [pair.sender, pair.receiver, member]
    prometheus = Prometheus(lab, sites)
    set_up_everything(pair, member, cluster)

    assert_page_lists_what_is_served(sites)
    until_values(pair.sender, "spate_task_limit_bytes_per_second", [125_000], task="data")
    until_values(pair.receiver, "spate_target_state", [1], state="dormant")
    assert len(Scrape(pair.sender).values("spate_target_done_bytes_total")) == 2
    assert member.spate("store", "token", "source").stdout.strip() not in Scrape(member).texts[0]
    prometheus.until_ready()
    assert_dashboard_has_data(prometheus)
    until(lambda: len(prometheus.query("up == 1")) == len(sites), "every site to be scraped")

    def health_of_rules():
        return {rule["health"] for rule in prometheus.ask("rules")["groups"][0]["rules"]}

    until(lambda: health_of_rules() == {"ok"}, "every rule to be evaluated")
    assert not prometheus.query('ALERTS{alertstate="firing"}')


@pytest.mark.once
def test_each_alert_fires_and_stays_quiet_and_is_on_the_page():
    require_prometheus()
    run("promtool", "check", "config", MONITORING / "prometheus.yml")
    run("promtool", "test", "rules", MONITORING / "alerts_test.yml")
    alerts = re.findall(r"- alert: (\w+)", ALERTS)
    assert re.findall(r"- name: (\w+), ", (MONITORING / "alerts_test.yml").read_text()) == alerts
    assert re.findall(r"^\| `(Spate\w+)`", PAGE, re.MULTILINE) == alerts
