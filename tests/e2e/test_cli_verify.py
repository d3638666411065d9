"""What `spate verify` prints and writes. test_verify.py has what it finds."""

import json
import os
import re
import signal
import socket

import pytest

from support import trees
from support.control import assert_one_line, connect, request
from support.site import BUILD, Command, spate
from support.system import DEADLINE, MIB, run
from support.terminal import on_a_terminal, read_until


@pytest.fixture
def copied(pair):
    trees.write_mixed(pair.source)
    pair.copy()
    return pair


def verify(pair, *options, code=0):
    return pair.sender.spate("verify", pair.name, *options, code=code)


def test_equal_trees(copied):
    assert re.fullmatch(r"tokyo:data-copy: \d+ keys, [\d.]+ MiB compared; equal\n",
                        verify(copied).stdout)
    result = json.loads(verify(copied, "--json").stdout)
    assert (result["findings"], result["equal"], result["failure"]) == ([], True, None)


def test_findings_are_listed_as_text_and_fail_the_command(copied):
    trees.write(copied.replica / os.fsdecode(b"odd\x1b\n\xff"), 10)
    (copied.replica / "sizes" / "1").unlink()
    result = verify(copied, code=1)
    *findings, summary = result.stdout.splitlines()
    assert "extra      tokyo:data-copy  odd\\x1b\\n\\xff" in findings
    assert "missing    tokyo:data-copy  sizes/1" in findings
    assert "1 missing" in summary and "1 extra" in summary and "equal" not in summary
    assert result.stderr.count("\n") == 1 and "--repair" in result.stderr

    result = json.loads(verify(copied, "--json", "--repair", code=1).stdout)
    assert {(finding["kind"], finding["key"]) for finding in result["findings"]} >= {
        ("extra", "odd\\x1b\\n\\xff"), ("repaired", "sizes/1")}
    assert not result["equal"] and result["targets"][0]["extra"] == 1
    assert "1 moved aside; equal" in verify(copied, "--repair", "--extras").stdout


def test_the_report_agrees_with_sha256sum(lab, copied):
    report = lab.directory("reports") / "report"
    report.touch(0o600)
    trees.write(copied.replica / "extra", 10)
    verify(copied, "--report", report, code=1)
    rows = {row["key"]: row for row in map(json.loads, report.read_text().splitlines())}
    assert rows.keys() - {""} == trees.snapshot(copied.source).keys() - {"", "."}

    files = [key for key in trees.files(copied.source) if key != "symlink"]
    sums = run("env", "-C", copied.source, "sha256sum", *files).splitlines()
    assert [f"{rows[key]['sha256']}  {key}" for key in files] == sums
    assert all(rows[key]["size"] == (copied.source / key).stat().st_size for key in files)
    assert os.listdir(report.parent) == ["report"] and report.stat().st_mode & 0o777 == 0o600


def test_a_report_inside_the_source_is_no_finding(copied):
    Command(["env", "-C", copied.source, BUILD / "spate", "--home", copied.sender.home,
             "verify", copied.name, "--report", "report"]).finish()
    assert "sizes/1" in (copied.source / "report").read_text()


@pytest.mark.parametrize("name, words", [("nowhere/report", "No such"), ("", "no regular file")])
def test_a_report_that_cannot_be_written_fails_before_any_work(lab, name, words):
    result = spate("--home", lab.path, "verify", "a", "--report", lab.path / name, code=1)
    assert_one_line(result, "cannot write the report", words)


def test_an_unfinished_verify_leaves_the_old_report(lab, copied):
    report = lab.directory("reports") / "report"
    report.write_text("old")
    copied.receiver.spate("store", "set", copied.replica_name, "--accept", "nobody")
    assert_one_line(verify(copied, "--report", report, code=1), "tokyo:data-copy", "no report")
    assert trees.contents(report.parent) == [b"old"]


def test_an_interrupted_verify_leaves_nothing(lab, copied):
    report = lab.directory("reports") / "report"
    with copied.receiver.frozen():
        with on_a_terminal(copied.sender, "verify", copied.name, "--report", report) as shown:
            process, screen = shown
            read_until(screen, rb"verifying: 0 keys")
            process.send_signal(signal.SIGINT)
            assert process.wait(DEADLINE) == -signal.SIGINT
    assert os.listdir(report.parent) == []
    verify(copied)


@pytest.mark.root
def test_a_client_that_does_not_read_holds_the_work_back(lab):
    """What changes after a whole second verify has run shows only in work that was held back."""
    disk = lab.tmpfs("disk", 256 * MIB).path
    pair = lab.pair(source=disk / "source", replica=disk / "replica")
    trees.write_many(pair.source, 32000, 0)
    pair.start()
    pair.wait()
    with connect(pair.sender) as connection, connection.makefile("rb") as lines:
        connection.sendall(request("verify", task=pair.name, report=True))
        connection.recv(1, socket.MSG_PEEK)
        verify(pair, "--report", lab.path / "report")
        for folder in pair.source.iterdir():
            (folder / "late").touch()
        pair.wait()
        connection.shutdown(socket.SHUT_WR)
        batches = [message.get("params") or message["result"] for message in map(json.loads, lines)]
    assert batches[-1]["done"]
    assert any(row["key"].endswith("/late") for batch in batches for row in batch.get("files", []))
