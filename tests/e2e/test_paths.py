"""NAT, packet sizes and IPv6, through a router in a namespace of its own."""

import pytest

from support import trees
from support.network import Router
from support.replication import Replication
from support.system import MIB, until

pytestmark = pytest.mark.root

UDP_HEADER = 8


@pytest.fixture
def router(lab):
    middle = lab.namespace()
    # Or it would forward no IPv6 for two seconds, until its link-local addresses are checked.
    middle.run("tee", "/proc/sys/net/ipv6/conf/default/accept_dad", stdin="0")
    return Router(lab.cable(other=middle), lab.cable(one=middle))


def dial_out(lab, router, *, sender="inside", nic="udp", version=4):
    """A pair of which only the site inside knows the other's address."""
    def site_at(name, end):
        options = ["--nic", f"xdp:{end.interface}"] if nic == "xdp" else []
        return lab.site_at(name, end, host=end.host_of(version), options=options)

    inside, outside = site_at("inside", router.inside), site_at("outside", router.outside)
    outside.trust(inside)
    inside.trust(outside, outside.address())
    outside.until_peer("inside", "up")
    inside.until_peer("outside", "up")
    sites = (inside, outside) if sender == "inside" else (outside, inside)
    pair = Replication(*sites, lab.directory("source"), lab.directory("replica"))
    pair.inside, pair.outside = inside, outside
    return pair


def assert_one_link(pair):
    for site in (pair.sender, pair.receiver):
        assert site.log().count(" is up") == 1


def until_packet_size(pair, least, most=None):
    """Sooner than the search that is repeated each minute could bring it."""
    def size():
        return pair.sender.peer(pair.receiver.name)["packet_size"]

    until(lambda: least <= size() <= (most or least), f"packets of {least} bytes", deadline=45)


@pytest.mark.parametrize("sender, nic, version",
                         [("inside", "udp", 4), ("inside", "xdp", 4), ("outside", "udp", 6)])
def test_a_transfer_carries_on_when_a_nat_changes_the_port(lab, router, sender, nic, version):
    router.translate(40001)
    pair = dial_out(lab, router, sender=sender, nic=nic, version=version)

    def assert_followed_to(port, moves):
        peer = pair.outside.peer("inside")
        assert peer["udp_address"].replace("[", "").replace("]", "") == \
            f"{router.outer.host_of(version)}:{port}"
        assert peer["moves"] == moves
        assert_one_link(pair)

    assert_followed_to(40001, moves=1)
    trees.write(pair.source / "large", 24 * MIB)
    with (router.inner if sender == "inside" else router.outer).stalled_after(16 * MIB) as stall:
        pair.start()
        stall()
        router.translate(40002)
    pair.sync()
    assert_followed_to(40002, moves=2)
    assert pair.sent_bytes() < (24 + 12) * MIB

    router.translate(40003)
    trees.write(pair.source / "later", MIB)
    pair.sync()
    assert_followed_to(40003, moves=3)


def test_an_idle_link_follows_a_new_address_and_probes_its_path(lab, router):
    router.translate(40001)
    with router.outer.filtered(f"udp length > {1300 + UDP_HEADER}"):
        pair = dial_out(lab, router, sender="outside")
        until_packet_size(pair, 1284, 1300)
    other_host = router.outer.add_host()
    router.translate(40001, other_host)
    until_packet_size(pair, 1472)
    assert pair.outside.peer("inside")["udp_address"] == f"{other_host}:40001"
    assert_one_link(pair)


def test_a_black_hole_from_the_start(lab, router):
    router.inside.send_single_packets()
    with router.inner.filtered(f"udp length > {1300 + UDP_HEADER}") as hits:
        pair = dial_out(lab, router)
        trees.write_mixed(pair.source)
        pair.copy()
        until_packet_size(pair, 1284, 1300)
        assert hits() > 0


@pytest.mark.parametrize("nic, mtu", [("udp", 9000), ("xdp", 3000)])
def test_a_black_hole_for_jumbo_frames_opens_in_mid_transfer(lab, router, nic, mtu):
    router.set_mtu(mtu)
    router.inside.send_single_packets()
    pair = dial_out(lab, router, nic=nic)
    until_packet_size(pair, mtu - 28)
    trees.write(pair.source / "large", 12 * MIB)
    with router.inner.filtered(f"udp length > {1472 + UDP_HEADER} quota over 4 mbytes"):
        pair.copy()
        until_packet_size(pair, 1472)
        assert "1472" in pair.sender.spate("status").stdout.split()
    assert_one_link(pair)


def test_the_size_follows_a_narrow_hop_and_a_raised_mtu_over_ipv6(lab, router):
    for end in (router.inside, router.inner):
        end.set_mtu(9000)
    pair = dial_out(lab, router, sender="inside", version=6)
    until_packet_size(pair, 1452)
    assert pair.outside.peer("inside")["packet_size"] == 1452
    router.set_mtu(9000)
    until(lambda: pair.outside.peer("inside")["packet_size"] == 8952, "jumbo frames")


def test_a_name_with_both_kinds_of_address_gets_the_one_that_carries_udp(lab):
    near, far = lab.cable()
    near.namespace.hosts = lab.path / "hosts"
    near.namespace.hosts.write_text(f"{far.host} tokyo.test\n{far.host6} tokyo.test\n")
    pair = Replication(lab.site_at("berlin", near, host="::"), lab.site_at("tokyo", far, host="::"),
                       lab.directory("source"), lab.directory("replica"))
    pair.receiver.trust(pair.sender)
    pair.sender.trust(pair.receiver, pair.receiver.address("tokyo.test"))
    trees.write(pair.source / "first", MIB)
    pair.copy()
    addresses = {pair.receiver.address(far.host): "ipv4", pair.receiver.address(far.host6): "ipv6"}
    preferred = addresses.pop(pair.sender.peer("tokyo")["udp_address"])

    with far.filtered(f"meta nfproto {preferred} meta l4proto udp"):
        pair.sender.restart()
        trees.write(pair.source / "second", MIB)
        pair.sync()
        assert pair.sender.peer("tokyo")["udp_address"] in addresses
