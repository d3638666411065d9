"""Bad packets and bad paths, between two namespaces."""

import socket

import pytest

from support import trees
from support.replication import Replication
from support.system import MIB, until

pytestmark = pytest.mark.root

UDP = "meta l4proto udp"


@pytest.fixture
def cabled(lab):
    pair = lab.cabled_pair()
    pair.near.send_single_packets()
    pair.far.send_single_packets()
    return pair


def assert_refused(pair, datagram, *kinds):
    """Hands the receiver a datagram from inside its namespace, past any rule on the cable."""
    def count():
        return sum(map(pair.receiver.refused, kinds))

    before = count()
    with pair.far.namespace.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(datagram, (pair.receiver.host, pair.receiver.port))
    until(lambda: count() > before, f"a packet to be counted as {kinds}")


def test_a_replayed_packet_is_refused_and_counted(cabled):
    cabled.feed = "none"
    cabled.copy()
    trees.write(cabled.source / "file", 20_000)
    with cabled.far.captured() as next_datagram:
        cabled.sync()
        old = next_datagram(1000)
    trees.write(cabled.source / "file", 20_000)
    cabled.sync()

    assert_refused(cabled, old, "replayed_packet")
    cabled.receiver.restart()
    assert_refused(cabled, old, "unknown_connection")
    cabled.sync()


def test_damaged_and_truncated_packets_are_refused_and_counted(cabled):
    cabled.feed = "none"
    cabled.copy()
    trees.write(cabled.source / "file", 20_000)
    # Held back, so that its number is still unused and only the tag can tell. Later ones pass,
    # which keeps the link up.
    first_few = "udp length > 1000 numgen inc mod 1000000 < 8"
    with cabled.far.filtered(first_few), cabled.far.captured() as next_datagram:
        waiting = cabled.sender.spate_in_background("wait")
        packet = next_datagram(1000)
        for place in (len(packet) // 2, len(packet) - 1):
            damaged = bytearray(packet)
            damaged[place] ^= 1
            assert_refused(cabled, damaged, "damaged_packet")
        assert_refused(cabled, packet[:-1], "damaged_packet", "truncated_packet")
        assert_refused(cabled, packet[:12], "truncated_packet")
    waiting.finish()
    cabled.check()


def test_damage_on_the_way_never_reaches_a_file(cabled):
    trees.write_mixed(cabled.source)
    damage = "@th,4000,32 set 0xdeadbeef udp checksum set 0"
    with cabled.far.filtered("udp length > 600 numgen inc mod 40 0", damage) as hits:
        cabled.copy()
        assert 0 < cabled.receiver.refused("damaged_packet") <= hits()


def test_loss_in_both_directions(cabled):
    trees.write_mixed(cabled.source)
    trees.write(cabled.source / "large", 8 * MIB)
    loss = f"{UDP} numgen random mod 100 < 5"
    with cabled.far.filtered(loss) as hits, cabled.near.filtered(loss):
        cabled.copy()
        assert hits() > 100
    assert cabled.sender.peer("tokyo")["loss"] > 0
    assert cabled.sent_bytes() < 24 * MIB


def test_udp_blocked_while_tcp_works_is_named(lab):
    near, far = lab.cable()
    sender, receiver = lab.site_at("berlin", near), lab.site_at("tokyo", far)
    pair = Replication(sender, receiver, lab.directory("source"), lab.directory("replica"))
    trees.write(pair.source / "file", 100)
    with far.filtered(UDP):
        receiver.trust(sender)
        sender.trust(receiver, receiver.address())
        pair.start()
        outward = f"let UDP from here to {receiver.address()}"
        inward = f"let UDP from {near.host} to port {receiver.port} here"
        until(lambda: outward in (pair.status()["reason"] or ""), "the task to blame UDP")
        until(lambda: inward in receiver.peer("berlin")["reason"], "the receiver to blame UDP")
        assert sender.peer("tokyo")["state"] == "down"
        assert outward in sender.spate("wait", "--timeout", "1s", code=1).stderr
    pair.catch_up()


def test_a_cut_link_shows_its_backlog_and_heals(cabled):
    trees.write(cabled.source / "before", 100)
    cabled.copy()
    with cabled.far.filtered(""), cabled.near.filtered(""):
        assert cabled.until_state("unreachable")["reason"]
        trees.write_mixed(cabled.source)
        trees.write(cabled.source / "before", 200)
        cabled.sender.restart()
        until(lambda: cabled.status()["pending_bytes"] > 4 * MIB, "status to show the backlog")
        assert cabled.status()["state"] == "unreachable"
    cabled.catch_up()
