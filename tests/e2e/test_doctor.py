"""`spate doctor` names each fault, and the fix that it prints mends it."""

import json
import os
from pathlib import Path

import pytest

from support import trees
from support.network import Router
from support.runbooks import read_runbooks, type_line
from support.site import link, spate
from support.system import KIB, MIB, run, unprivileged_uid, until


def by_check(result):
    return {" ".join(filter(None, (finding["check"], finding["subject"]))): finding
            for finding in json.loads(result.stdout)["findings"]}


def until_findings(site, states):
    """Asks again if it must: on a machine under load, a peer's answer may come too late."""
    def examine():
        result = site.spate("--json", "doctor", code=None)
        findings = by_check(result)
        assert result.returncode == any(each["state"] == "failure" for each in findings.values())
        return all(findings.get(check, {}).get("state") == state
                   for check, state in states.items()) and findings

    return until(examine, f"the doctor to find {states}")


def fix_of(finding):
    return [(step["at"], step["command"]) for step in finding["fix"]]


def test_a_sound_site(pair):
    pair.copy()
    findings = until_findings(pair.sender, {
        "tcp tokyo": "ok", "udp tokyo": "ok", "mtu tokyo": "ok", "clock tokyo": "ok",
        "watches data": "ok", "space data": "skipped", "huge-pages": "skipped", "iommu": "skipped"})
    assert pair.receiver.address() in findings["udp tokyo"]["detail"]
    assert findings["udp tokyo"]["fix"] == []

    ((_, line),), = read_runbooks("doctor.md")["Checking a site"]
    assert "tcp tokyo" in type_line(pair.sender, pair.source, line, {}, code=None)


def test_without_a_daemon_it_checks_the_machine(lab):
    findings = by_check(spate("--home", lab.path, "--json", "doctor", code=3))
    assert list(findings) == ["daemon", "buffers", "clock", "home"]
    assert findings["daemon"]["state"] == "failure"


def test_socket_buffers_are_those_that_the_kernel_granted(lab):
    cap = int(Path("/proc/sys/net/core/rmem_max").read_text())
    finding = until_findings(lab.site("berlin", uid=unprivileged_uid()), {})["buffers"]
    assert ("net.core.rmem_max=16777216" in str(fix_of(finding))) == (cap < 16 * MIB)
    if os.geteuid() == 0:
        until_findings(lab.site("tokyo"), {"buffers": "ok"})


def test_a_peers_wrong_clock(lab):
    pair = lab.pair(receiver=lab.site("tokyo", clock="-1h"))
    finding = until_findings(pair.sender, {"clock tokyo": "warning"})["clock tokyo"]
    assert "behind" in finding["detail"]
    assert finding["offset_seconds"] == pytest.approx(-3600, abs=10)
    assert [at for at, _ in fix_of(finding)] == [None, "tokyo"]


@pytest.mark.root
def test_a_replica_that_fills_up(lab, site):
    disk = lab.tmpfs("it's\n\x1b[31m", "1m")
    site.spate("store", "add", "copy", disk.path, "--accept", "berlin")
    site.until_store("copy", "ready")
    until_findings(site, {"space copy": "ok"})
    trees.write(disk.path / "most", 950 * KIB)
    until_findings(site, {"space copy": "warning"})
    run("mount", "-o", "remount,nr_inodes=200", disk.path)
    for number in range(os.statvfs(disk.path).f_favail):
        (disk.path / str(number)).touch()
    finding = until_findings(site, {"space copy": "failure"})["space copy"]
    assert "0 inodes" in finding["detail"]
    assert f"200\t{lab.path}/it's" in run("bash", "-c", fix_of(finding)[0][1])
    assert "\x1b" not in site.spate("doctor", code=1).stdout


def test_parked_keys_do_not_hide_that_a_target_refuses(lab):
    pair = lab.pair(sender=lab.site("berlin", uid=unprivileged_uid()))
    trees.write(pair.source / "closed", 1)
    (pair.source / "closed").chmod(0)
    pair.start()
    pair.wait(code=1)
    until_findings(pair.sender, {f"task {pair.name}": "warning"})
    pair.receiver.spate("store", "set", pair.replica_name, "--accept", "lima")
    until_findings(pair.sender, {f"task {pair.name}": "failure"})


class FewWatches:
    """A user namespace, which has limits of its own."""

    def command(self, *words):
        return ["unshare", "--user", "--map-root-user", "sh", "-c",
                'echo 2 >/proc/sys/user/max_inotify_watches && exec "$@"', "sh", *words]


@pytest.mark.root
def test_too_few_watches(lab):
    site = lab.site("berlin", namespace=FewWatches())
    source = lab.directory("source")
    (source / "a" / "b" / "c").mkdir(parents=True)
    site.spate("store", "add", "data", source, "--feed", "inotify")
    finding = until_findings(site, {"watches data": "warning"})["watches data"]
    (_, raising), (_, rescan) = fix_of(finding)
    assert raising.startswith("sysctl -w fs.inotify.max_user_watches=")
    assert rescan == f"spate --home {site.home} store rescan data"


@pytest.mark.root
def test_an_xdp_interface_that_is_down(lab):
    near, _ = lab.cable()
    site = lab.site_at("berlin", near, options=["--nic", f"xdp:{near.interface}"])
    until_findings(site, {"nic": "ok", "buffers": "skipped"})
    near.namespace.ip("link", "set", near.interface, "down")
    ((_, command),) = fix_of(until_findings(site, {"nic": "failure"})["nic"])
    near.namespace.run("sh", "-c", command)
    until_findings(site, {"nic": "ok"})


@pytest.mark.root
def test_a_narrow_hop_on_the_path(lab):
    middle = lab.namespace()
    router = Router(lab.cable(other=middle), lab.cable(middle))
    berlin, tokyo = lab.site_at("berlin", router.inside), lab.site_at("tokyo", router.outside)
    router.outer.set_mtu(1400)
    router.outside.set_mtu(1400)
    link(berlin, tokyo)
    detail = until_findings(berlin, {"mtu tokyo": "warning"})["mtu tokyo"]["detail"]
    assert 1384 <= int(detail.split()[3]) <= 1400
    assert f"1500 of {router.inside.interface}" in detail


@pytest.mark.root
def test_each_link_is_blamed_on_the_step_that_fails(lab):
    near, far = lab.cable()
    berlin = lab.site_at("berlin", near)
    tokyo, lima, oslo, rome = (lab.site_at(name, far) for name in "tokyo lima oslo rome".split())
    far.namespace.run("nft", "-f", "-", stdin=f"""table inet filter {{ chain input {{
        type filter hook input priority 0; udp dport {tokyo.port} drop; }}; }}""")
    for peer in (tokyo, oslo):
        peer.trust(berlin)
    for peer in (tokyo, lima):
        berlin.trust(peer, peer.address())
    berlin.spate("peer", "add", "oslo", rome.key(), oslo.address())
    berlin.spate("peer", "add", "closed", oslo.key(), f"{far.host}:9")

    findings = until_findings(berlin, {
        "tcp tokyo": "ok", "udp tokyo": "failure", "key lima": "failure", "key oslo": "failure",
        "tcp closed": "failure"})
    assert fix_of(findings["tcp closed"]) == [("closed", "systemctl start spated")]
    assert oslo.key() not in str(fix_of(findings["key oslo"]))
    ((at, command),) = fix_of(findings["udp tokyo"])
    assert at == "tokyo"
    far.namespace.run("sh", "-c", command)
    ((at, command),) = fix_of(findings["key lima"])
    assert at == "lima"
    type_line(lima, lab.path, command, {})
    berlin.until_peer("tokyo", "up")
    berlin.until_peer("lima", "up")


def test_a_member_without_the_sites_key(lab, cluster):
    cluster.grow(2)
    cluster[0].trust(lab.site("tokyo"))
    finding = until_findings(cluster[1], {"cluster": "failure"})["cluster"]
    assert "copy site.key" in finding["detail"]
    assert "lacks the site's key" in cluster[1].spate("bench", "tokyo", code=1).stderr
