"""Each port, through real daemons."""

import pytest

from support import trees
from support.replication import Replication
from support.system import MIB


def copy_both_ways(lab, pair):
    back = Replication(pair.receiver, pair.sender, lab.directory("back"),
                       lab.directory("back-copy"), "back")
    for seed, way in enumerate((pair, back)):
        trees.write_mixed(way.source, seed)
        way.start()
    pair.sync()
    back.sync()


def xdp_site(lab, name, end, **options):
    return lab.site_at(name, end, options=["--nic", f"xdp:{end.interface}"], **options)


def kernel_datagrams(end):
    """How many UDP datagrams over IPv4 the kernel has handed to sockets at this end."""
    rows = [line.split() for line in end.namespace.run("cat", "/proc/net/snmp").splitlines()
            if line.startswith("Udp:")]
    return int(dict(zip(*rows))["InDatagrams"])


def test_udp(lab, pair):
    copy_both_ways(lab, pair)
    assert pair.sender.status()["nic"] == "udp"


@pytest.mark.parametrize("dialler", ["sender", "receiver"])
def test_one_address_is_enough(lab, dialler):
    pair = Replication(lab.site("berlin"), lab.site("tokyo"), lab.directory("source"),
                       lab.directory("replica"))
    caller, called = (pair.sender, pair.receiver)[::1 if dialler == "sender" else -1]
    called.trust(caller)
    caller.trust(called, called.address())
    trees.write_mixed(pair.source)
    pair.copy()

    called.restart()
    trees.write(pair.source / "later", 100)
    pair.sync()


@pytest.mark.root
def test_udp_over_ipv6(lab):
    near, far = lab.cable()
    copy_both_ways(lab, lab.pair(lab.site_at("berlin", near, host=near.host6),
                                 lab.site_at("tokyo", far, host=far.host6)))


def test_memif(lab):
    options = ["--nic", f"memif:{lab.path}/memif.sock"]
    pair = lab.pair(lab.site("berlin", options=options), lab.site("tokyo", options=options))
    copy_both_ways(lab, pair)
    assert pair.sender.status()["nic"].startswith("memif")


@pytest.mark.root
def test_xdp_and_udp_talk_both_ways(lab):
    near, far = lab.cable()
    pair = lab.pair(xdp_site(lab, "berlin", near), lab.site_at("tokyo", far))
    copy_both_ways(lab, pair)
    assert kernel_datagrams(near) == 0
    assert kernel_datagrams(far) > 0

    pair.sender.stop()
    assert "xdp" not in near.describe()


@pytest.mark.root
def test_xdp_at_both_ends_over_ipv6(lab):
    near, far = lab.cable()
    copy_both_ways(lab, lab.pair(xdp_site(lab, "berlin", near, host=near.host6),
                                 xdp_site(lab, "tokyo", far, host=far.host6)))


@pytest.mark.root
def test_xdp_restarts_after_kill(lab):
    near, far = lab.cable()
    pair = lab.pair(lab.site_at("berlin", near), xdp_site(lab, "tokyo", far))
    pair.copy()
    for _ in range(2):
        pair.receiver.kill()
        trees.write(pair.source / "file", 2 * MIB)
        pair.receiver.start()
        pair.sync()
    assert kernel_datagrams(far) == 0
