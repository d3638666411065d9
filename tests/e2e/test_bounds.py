"""Past each limit of docs/commands.md comes one line that names it, in little memory and time."""

import contextlib
import json
import os
import re
import resource
import select

import pytest

from support import control
from support.runbooks import DOCS
from support.site import BUILD, Command
from support.system import DEADLINE, GIB, KIB, MIB

# The sanitizers cannot run under a cap on memory.
pytestmark = pytest.mark.once

# Processor time, which load does not stretch. The daemon has this much for a whole table.
CPU_SECONDS = 10
MEMORY = 256 * MIB
CAPPED = ["prlimit", f"--cpu={CPU_SECONDS}", f"--data={MEMORY}"]

# Rows of the page that need more than a command, and the test that has each.
ELSEWHERE = {
    "Targets of a volume, in all its tasks": "unit/config/volumes_test.c",
    "What a `credential_process` prints": "unit/s3/settings_test.c",
    "Control connections; those that follow `events`": "unit/api/rpc_test.c",
    "`config.json`; a cluster's configuration": "e2e/test_bounds.py",
    "A `password_file` or `token_file`": "e2e/test_bounds.py",
    "Stores being added, reset or tried at once; restores at once; dry runs at once":
        "e2e/test_bounds.py",
}


def stated_limits():
    section = (DOCS / "commands.md").read_text().split("\n## Limits\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| (.+) \| (.+) \|$", section, re.MULTILINE)[1:])


def cap(site):
    """Its threads' stacks and its pools count as data, so the cap is on what it takes from now."""
    memory = site.process_figure("status", "VmData") * KIB + MEMORY
    resource.prlimit(site.process.pid, resource.RLIMIT_DATA, (memory, memory))
    resource.prlimit(site.process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def huge_file(path):
    with path.open("ab") as file:
        file.truncate(64 * GIB)
    return path


def commands_past_limits(lab):
    """Maps a row of the page to cases: its figure there, a command, and words of the refusal."""
    def file(name, lines):
        (lab.path / name).write_text("".join(f"{line}\n" for line in lines))
        return lab.path / name

    def applying(section, count, entry):
        entries = (f"  e{number}: {entry}" for number in range(count))
        others = (f"{name}: {{}}" for name in ("peers", "stores", "tasks") if name != section)
        return ["apply", file(section, ["site: berlin", *others, f"{section}:", *entries])]

    closed = f"127.0.0.1:{lab.port()}"
    task = ["task", "add", "t", "src", "copy"]
    replica = ["store", "add", "s", lab.path / "new", "--accept", "tokyo"]
    endpoint = ["--endpoint", f"https://{closed}"]
    bucket = ["store", "add", "s", "s3://bucket", *endpoint]
    mongodb = f"mongodb://{closed}/d.c"
    return {
        "A name": [("63", ["store", "add", "n" * 64, lab.path / "new"], "up to 63")],
        "Peers; stores; tasks": [
            ("256", applying("peers", 257, "{key: k}"), "at most 256 peers"),
            ("256", applying("stores", 257, "{location: s3://bucket}"), "at most 256 stores"),
            ("1,024", applying("tasks", 1025, "{source: a, targets: b}"), "at most 1024 tasks")],
        "Targets of a task; sites that a store accepts": [
            ("256", [*task, *(f"tokyo:s{n}" for n in range(256))], "to 256 targets"),
            ("256", [*replica, *(f"--accept=s{n}" for n in range(256))], "at most 256 sites")],
        "`--workers`": [("256", [*task, "--workers", 257], "to 256")],
        "A location, key, prefix or pattern": [
            ("4,095", ["store", "add", "s", f"{lab.path}{'/a' * 2048}"], "at most 4095 bytes"),
            ("4,095", ["stat", "src", "k" * 4096], "at most 4095 bytes"),
            ("4,095", [*task, "--prefix", "p" * 4096], "at most 4095 bytes"),
            ("4,095", [*task, "--exclude", "p" * 4096], "at most 4095 bytes")],
        "A host's name": [
            ("253", ["peer", "set", "tokyo", "--address", "h" * 254], "at most 253 bytes")],
        "A bucket's name; its prefix": [
            ("255", ["store", "add", "s", f"s3://{'b' * 256}", *endpoint], "to 255"),
            ("899", ["store", "add", "s", f"s3://bucket/{'p' * 900}", *endpoint], "than 900")],
        "`--endpoint`, `--ca`": [
            ("4,095", [*bucket[:-1], f"https://{closed}/{'e' * 4095}"], "at most 4095 bytes"),
            ("4,095", [*bucket, "--ca", f"{lab.path}{'/a' * 2048}"], "at most 4095 bytes")],
        "`--region`; `--profile`": [
            ("63", [*bucket, "--region", "r" * 64], "to 63"),
            ("128", [*bucket, "--profile", "p" * 129], "to 128")],
        "A MongoDB URL; a field in it": [
            ("4,095", [*bucket, "--feed", f"{mongodb}?appName={'a' * 4095}"], "at most 4095"),
            ("255", [*bucket, "--feed", f"{mongodb}?key={'k' * 256}"], "at most 255"),
            ("8 parts", [*bucket, "--feed", f"{mongodb}?key={'k.' * 8}k"], "in 8 parts")],
        "In a NATS URL: servers; a name or subject; `replicas`": [
            ("32", [*bucket, "--feed", f"nats://{','.join([closed] * 33)}/s"], "to 32 servers"),
            ("200", [*bucket, "--feed", f"nats://{closed}/{'s' * 201}"], "to 200 bytes")],
        "An AWS file, a bucket's authorities, or another file that a NATS URL names": [
            ("4 MiB", [*bucket, "--ca", huge_file(lab.path / "huge")], "larger than 4 MiB"),
            ("regular", [*bucket, "--ca", "/dev/zero"], "not a regular file")],
        "Patterns in an include or exclude list": [
            ("100,000", [*task, "--include", f"@{file('many', range(100001))}"], "most 100000"),
            ("16 KiB", [*task, "--exclude", f"@{file('wild', ['*a' * 2000] * 5)}"], "most 16384")],
        "A `--limit`": [
            ("32", [*task, "--limit", ",".join(["1-2=1Mbit"] * 33)], "at most 32 rules"),
            ("4,095", [*task, "--limit", "1" * 4096], "to 4095 bytes")],
        "A request, or an `@FILE`": [
            ("8 MiB", [*task, "--include", "@/dev/zero"], "larger than 8 MiB"),
            ("8 MiB", ["apply", lab.path / "huge"], "larger than 8 MiB"),
            ("8 MiB", [*task, "--include", f"@{file('long', ['p' * 1000] * 5000)}",
                       "--exclude", f"@{lab.path / 'long'}"], "at most 8 MiB")],
        "`--scan`, `--keep`": [
            ("3,650", [*replica, "--scan", "3651d"], "at most 3650d"),
            ("3,650", [*replica, "--keep", "3651d"], "at most 3650d")],
        "Moments in a history: `--keep` divided by `--keep-every`": [
            ("100,000", [*replica, "--keep", "100001s", "--keep-every", "1s"], "most 100000")],
    }


def test_commands(lab, site):
    site.trust(lab.site("tokyo"))
    site.spate("store", "add", "src", lab.directory("src"))
    site.spate("store", "add", "copy", lab.path / "copy", "--accept", "berlin")
    before = (site.home / "config.json").read_bytes()
    cap(site)

    stated, cases = stated_limits(), commands_past_limits(lab)
    assert stated.keys() == cases.keys() | ELSEWHERE.keys()
    for row, tries in cases.items():
        for figure, command, words in tries:
            assert figure in stated[row]
            result = Command([*CAPPED, BUILD / "spate", "--home", site.home, *command]).finish(None)
            assert result.returncode in (1, 2), (row, result.stderr)
            control.assert_one_line(result, words)

    huge_file(site.credentials)
    control.assert_one_line(site.spate("store", "add", "s", "s3://bucket", "--endpoint",
                                       f"http://127.0.0.1:{lab.port()}", code=1), "than 4 MiB")
    assert (site.home / "config.json").read_bytes() == before
    assert not (lab.path / "new").exists()


def test_starts(lab):
    site = lab.site("berlin", start=False)
    site.home.mkdir(mode=0o700)
    nats = f"nats://127.0.0.1:{lab.port()}"
    huge = huge_file(lab.path / "huge")
    for options, name, make, words in [
        (["--memory", "1025G"], None, None, "to 1024G"),
        (["--cores", "0-16"], None, None, "more than 16"),
        (["--cluster", nats, "--lease", "601s"], None, None, "to 10m"),
        (["--cluster", f"{nats}?replicas=6"], None, None, "from 1 to 5"),
        (["--cluster", f"{nats}?token_file={huge}"], None, None, "within 4096 bytes"),
        (["--cluster", f"{nats}?creds_file={huge}"], None, None, "larger than 4 MiB"),
        (["--cluster", f"{nats}?ca_file={huge}"], None, None, "larger than 4 MiB"),
        (["--cluster", nats], "cluster.json", huge_file, "larger than 1 MiB"),
        ([], "config.json", huge_file, "larger than 32 MiB"),
        ([], "config.json", os.mkfifo, "not a regular file"),
    ]:
        site.options = options
        if name:
            make(site.home / name)
        result = Command([*CAPPED, *site.command_line()]).finish(None)
        assert result.returncode in (1, 2), result.stderr
        control.assert_one_line(result, words)
        if name:
            (site.home / name).unlink()


@pytest.mark.root
def test_calls_that_hang_on_a_disk(lab, site):
    """Dry runs are in test_dry_run.py."""
    site.spate("store", "add", "copy", lab.path / "copy", "--accept", "tokyo", "--keep", "1d")
    view = lab.fuse("view", lab.directory("backing"))
    for most, words, call in [
        (64, "stores are being added", lambda name: control.request(
            "store.add", name=name, location=f"{view.path}/{name}")),
        (16, "restores are running", lambda name: control.request(
            "restore", store="copy", at=1, to=f"{view.path}/{name}")),
    ]:
        with view.hanging(), contextlib.ExitStack() as stack:
            clients = [stack.enter_context(control.connect(site)) for _ in range(most + 1)]
            for number, client in enumerate(clients):
                client.sendall(call(f"s{number}"))
            (refused,) = select.select(clients, [], [], DEADLINE)[0]
            assert f"{most} {words}" in json.loads(refused.recv(KIB))["error"]["message"]
            assert site.peak_memory() < MEMORY
