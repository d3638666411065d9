"""A daemon's /metrics, and a real Prometheus that scrapes it."""

import contextlib
import http.client
import json
import re
import shutil
import subprocess
import urllib.parse
from pathlib import Path

import pytest

from support.site import launch
from support.system import DEADLINE, until

MONITORING = Path(__file__).parents[3] / "deploy" / "monitoring"
LABEL = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


def require_prometheus():
    if not shutil.which("prometheus") or not shutil.which("promtool"):
        pytest.skip("needs prometheus")


def fetch(port, path, method="GET"):
    """The response, whose body is its `text`."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, DEADLINE)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def give_http(lab, site):
    """From its next start it has --http, on its `http_port`."""
    site.http_port = lab.port()
    site.options = [*site.options, "--http", f"127.0.0.1:{site.http_port}"]


def watched(lab, site):
    """Starts a site that does not run yet."""
    give_http(lab, site)
    site.start()
    return site


class Scrape:
    """The samples of some daemons, each as its name, its labels and its value."""

    def __init__(self, *sites):
        self.texts = [fetch(site.http_port, "/metrics").text for site in sites]
        self.samples = [
            (name, {label: json.loads(text) for label, text in LABEL.findall(labels)}, float(value))
            for name, labels, value in re.findall(r"^(\w+)\{(.*)\} (\S+)$", "".join(self.texts),
                                                  re.MULTILINE)]

    def values(self, name, /, **labels):
        return [value for found, its, value in self.samples
                if found == name and labels.items() <= its.items()]


def until_values(site, name, expected, /, **labels):
    """An answer is shared for a moment, so the first may be from before a change."""
    until(lambda: Scrape(site).values(name, **labels) == expected,
          f"{name}{labels} to be {expected}")


class Prometheus:
    """With the shipped configuration and rules, but for its targets and its pace."""

    def __init__(self, lab, sites):
        folder = lab.directory("prometheus")
        addresses = json.dumps([f"127.0.0.1:{site.http_port}" for site in sites])
        settings = (MONITORING / "prometheus.yml").read_text().replace("15s", "1s")
        (folder / "prometheus.yml").write_text(re.sub(r"(?<=targets: )\[.*\]", addresses, settings))
        shutil.copy(MONITORING / "alerts.yml", folder)
        self.port = lab.port()
        process = launch(["prometheus", f"--config.file={folder}/prometheus.yml",
                          f"--storage.tsdb.path={folder}/data",
                          f"--web.listen-address=127.0.0.1:{self.port}"], stderr=subprocess.DEVNULL)
        lab.at_end(process.wait)
        lab.at_end(process.kill)

    def until_ready(self):
        def is_ready():
            with contextlib.suppress(ConnectionError):
                return fetch(self.port, "/-/ready").status == 200

        until(is_ready, "Prometheus to start")

    def ask(self, path, **parameters):
        response = fetch(self.port, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert response.status == 200, (parameters, response.text)
        return json.loads(response.text)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]
