"""`spated --cores`: links of several connections, through real daemons."""

import contextlib
import os
import socket
import time
from pathlib import Path

import pytest

from support import trees
from support.network import Router
from support.replication import Replication
from support.site import BUILD, Command
from support.system import KIB, MIB, until

CPUS = sorted(os.sched_getaffinity(0))
ONE = ["--cores", str(CPUS[-1])]
TWO = ["--cores", ",".join(map(str, CPUS[:2]))]

pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def connections(site, peer):
    return site.peer(peer.name)["connections"]


def threads(site):
    """The folder in /proc, the name and the CPUs of each. A worker may end meanwhile."""
    for folder in Path(f"/proc/{site.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield (folder, (folder / "comm").read_text().strip(),
                   sorted(os.sched_getaffinity(int(folder.name))))


def cores(site):
    return [folder for folder, name, _ in threads(site) if name == "spate-poll"]


def sleeps(thread):
    return int((thread / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])


def until_idle(site):
    """Until no core has run, or wanted to, for a while. A spinning one is always runnable."""
    def is_idle():
        before = [sleeps(core) for core in cores(site)]
        time.sleep(0.1)
        return all((core / "stat").read_text().split()[2] == "S" and sleeps(core) == count
                   for core, count in zip(cores(site), before))

    until(is_idle, f"the cores of {site.name} to sleep")


def copy_over_two_cores(pair):
    trees.write(pair.source / "large", 8 * MIB)
    pair.copy()
    ports = [int(each["udp_address"].split(":")[-1])
             for each in connections(pair.sender, pair.receiver)]
    assert ports == [pair.receiver.port, pair.receiver.port + 1]
    for site, peer, field in ((pair.sender, pair.receiver, "sent_bytes"),
                              (pair.receiver, pair.sender, "received_bytes")):
        status = site.peer(peer.name)
        shares = [each[field] for each in status["connections"]]
        assert min(shares) > 3 * MIB and sum(shares) <= status[field]
        until_idle(site)


def two_by_two(lab, *options):
    return lab.pair(*(lab.site(name, options=[*TWO, *options]) for name in ("berlin", "tokyo")))


def test_one_file_uses_both_cores_which_then_sleep(lab):
    pair = two_by_two(lab)
    trees.write_mixed(pair.source)
    copy_over_two_cores(pair)
    assert "2 connections" in pair.sender.spate("status").stdout

    local = Replication(pair.sender, pair.sender, lab.directory("a"), lab.directory("b"), "local")
    trees.write(local.source / "file", 2 * MIB)
    local.copy()


def test_memif(lab):
    copy_over_two_cores(two_by_two(lab, "--nic", f"memif:{lab.path}/memif.sock"))


@pytest.mark.root
def test_xdp(lab):
    near, far = lab.cable()
    copy_over_two_cores(lab.pair(*(
        lab.site_at(name, end, options=[*TWO, "--nic", f"xdp:{end.interface}"])
        for name, end in (("berlin", near), ("tokyo", far)))))


def test_a_link_has_as_many_connections_as_the_smaller_site_has_cores(lab):
    pair = two_by_two(lab)
    pair.start()
    for options, count in (([], 1), (TWO, 2), (ONE, 1)):
        pair.receiver.options = options
        pair.receiver.restart()
        trees.write(pair.source / "file", 2 * MIB)
        pair.catch_up()
        assert len(connections(pair.sender, pair.receiver)) == count
        assert len(connections(pair.receiver, pair.sender)) == count


def test_other_threads_keep_off_a_dedicated_cpu(lab):
    site = lab.site("berlin", options=ONE)
    Replication(site, site, lab.directory("source"), lab.directory("replica")).copy()
    assert len(cores(site)) == 1
    for _, name, cpus in threads(site):
        assert cpus == (CPUS[-1:] if name == "spate-poll" else CPUS[:-1]), name


def test_a_limit_holds_in_total_and_can_be_lifted(lab):
    pair = two_by_two(lab)
    trees.write(pair.source / "large", 16 * MIB)
    pair.start("--limit", "1MB/s")
    began = time.monotonic()
    before = pair.sent_bytes()
    sent = until(lambda: (more := pair.sent_bytes() - before) > MIB and more, "some progress")
    assert sent <= (time.monotonic() - began) * 1e6 * 1.03 + 128 * KIB
    until(lambda: pair.status()["limited_by"] == "limit", "status to blame the limit")
    assert all(each["sent_bytes"] > 128 * KIB for each in connections(pair.sender, pair.receiver))
    pair.sender.spate("task", "set", "data", "--no-limit")
    pair.sync()


def dial_out(lab, near, far):
    sender, receiver = (lab.site_at(name, end, options=TWO)
                        for name, end in (("berlin", near), ("tokyo", far)))
    receiver.trust(sender)
    return Replication(sender, receiver, lab.directory("source"), lab.directory("replica"))


@pytest.mark.root
def test_a_blocked_second_port_is_named_and_keeps_the_link_down(lab):
    near, far = lab.cable()
    pair = dial_out(lab, near, far)
    blocked = pair.receiver.port + 1
    trees.write(pair.source / "file", MIB)
    with far.filtered(f"udp dport {blocked}"):
        pair.sender.trust(pair.receiver, pair.receiver.address())
        pair.start()
        for site, peer, words in ((pair.sender, "tokyo", f"to {far.host}:{blocked}, and"),
                                  (pair.receiver, "berlin", f"to port {blocked} here")):
            until(lambda: words in site.peer(peer)["reason"], f"{site.name} to name the port")
            assert " is up" not in site.log()
    pair.catch_up()


@pytest.mark.root
def test_every_connection_follows_a_nat(lab):
    middle = lab.namespace()
    router = Router(lab.cable(other=middle), lab.cable(one=middle))
    router.translate(40001)
    pair = dial_out(lab, router.inside, router.outside)
    pair.sender.trust(pair.receiver, pair.receiver.address())
    trees.write(pair.source / "large", 8 * MIB)
    with router.inner.stalled_after(4 * MIB) as stall:
        pair.start()
        stall()
        router.translate(40002)
    pair.sync()
    assert [each["udp_address"] for each in connections(pair.receiver, pair.sender)] == \
        [f"{router.outer.host}:40002"] * 2
    assert pair.receiver.log().count(" is up") == 1


@pytest.mark.parametrize("cpus, code, words", [
    *((cpus, 2, "such as 2,3 or 2-5") for cpus in ("", "a", "0,", "-1", "1-", "3-2", "0-1-2")),
    ("0-2,1", 2, "CPU 1 twice"),
    ("0-2000000000", 2, "more than 16"),
    ("99999", 1, "99999 does not exist"),
])
def test_a_bad_list_is_one_clear_error(lab, cpus, code, words):
    result = Command([BUILD / "spated", "--home", lab.path / "home", "--listen",
                      f"127.0.0.1:{lab.port()}", f"--cores={cpus}"]).finish(code)
    assert words in result.stderr and result.stderr.count("\n") == 1


def test_status_sums_what_the_ports_of_all_cores_drop(lab):
    site = lab.site("berlin", options=TWO)
    none = dict.fromkeys(["no_route", "too_long", "send_failed", "overflow", "malformed"], 0)
    assert site.status()["port_drops"] == none
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for core in 0, 1, 1:
            sender.sendto(b"", (site.host, site.port + core))
    until(lambda: site.status()["port_drops"] == {**none, "malformed": 3}, "three empty datagrams")
