"""A peer reaches only the stores that accept it, and nothing outside their roots."""

import socket

import pytest

from support import trees
from support.replication import Replication
from support.site import link
from support.system import MIB, until


@pytest.fixture
def strangers(lab):
    """Two sites that are not linked, and a file to send."""
    pair = Replication(lab.site("berlin"), lab.site("tokyo"), lab.directory("source"),
                       lab.directory("replica"))
    trees.write(pair.source / "file", 100)
    return pair


def assert_no_link(pair):
    assert pair.until_state("unreachable")["reason"]
    pair.sender.spate("wait", "--timeout", "1s", code=1)
    peer = pair.sender.peer("tokyo")
    assert peer["state"] == "down" and peer["reason"]
    assert trees.files(pair.replica) == set()


def test_an_unknown_key_cannot_take_a_trusted_name(lab, strangers):
    sender, receiver = strangers.sender, strangers.receiver
    receiver.spate("peer", "add", "berlin", lab.site("berlin").key())
    sender.trust(receiver, receiver.address())
    strangers.start()
    until(lambda: receiver.refused("unknown_key"), "the key to be refused")
    assert_no_link(strangers)

    receiver.spate("peer", "set", "berlin", "--key", sender.key())
    strangers.sync()


def test_nothing_is_sent_to_a_site_with_the_wrong_key(lab, strangers):
    sender, receiver = strangers.sender, strangers.receiver
    receiver.trust(sender)
    sender.spate("peer", "add", "tokyo", lab.site("tokyo").key(), receiver.address())
    strangers.start()
    until(lambda: sender.refused("wrong_key"), "the key to be refused")
    assert_no_link(strangers)
    assert "key" in sender.peer("tokyo")["reason"]

    sender.spate("peer", "set", "tokyo", "--key", receiver.key())
    strangers.sync()


def test_what_is_no_handshake_is_counted_and_holds_up_nobody(strangers):
    receiver = strangers.receiver
    address = (receiver.host, receiver.port)
    with socket.create_connection(address), socket.create_connection(address) as talker:
        talker.sendall(b"GET / HTTP/1.0\r\n\r\n")
        until(lambda: receiver.refused("handshake"), "the handshake to be refused")
        link(strangers.sender, receiver)
        strangers.copy()


def assert_sender_refused(pair):
    trees.write(pair.source / "file", 100)
    before = trees.fingerprints(pair.replica)
    pair.add_source()
    pair.add_task()
    assert "accept" in pair.wait(code=1).stderr
    assert "accept" in pair.until_state("blocked")["reason"]
    assert pair.replica_status()["refused"]["sender"] > 0
    assert trees.fingerprints(pair.replica) == before


def test_a_store_that_accepts_another_site_refuses(lab, pair):
    pair.receiver.trust(lab.site("lima"))
    pair.receiver.spate("store", "add", pair.replica_name, pair.replica, "--accept", "lima")
    assert_sender_refused(pair)

    pair.receiver.spate("store", "set", pair.replica_name, "--accept", "berlin")
    pair.catch_up()


def test_swapped_arguments_do_no_harm_to_a_source(pair):
    trees.write(pair.replica / "file", b"precious")
    pair.receiver.spate("store", "add", pair.replica_name, pair.replica)
    assert_sender_refused(pair)
    assert not (pair.replica / ".spate").exists()


def test_a_store_that_does_not_exist_yet(pair):
    trees.write(pair.source / "file", 100)
    pair.add_source()
    pair.add_task()
    assert pair.replica_name in pair.wait(code=1).stderr
    assert pair.until_state("blocked")["reason"]

    pair.add_replica()
    pair.catch_up()


def test_a_removed_store_and_a_removed_peer_get_nothing_more(pair):
    trees.write(pair.source / "file", 100)
    pair.copy()
    landed = trees.fingerprints(pair.replica)

    pair.receiver.spate("store", "remove", pair.replica_name)
    trees.write(pair.source / "file", 200)
    pair.wait(code=1)
    pair.receiver.spate("peer", "remove", "berlin")
    pair.sender.until_peer("tokyo", "down")
    until(lambda: pair.receiver.refused("unknown_key"), "the key to be refused")
    assert trees.fingerprints(pair.replica) == landed


def test_a_dot_spate_in_the_source_does_not_travel(pair):
    trees.write(pair.source / ".spate" / "identity", b"forged")
    trees.write(pair.source / ".spate" / "conflicts" / "forged", b"forged")
    trees.write(pair.source / "file", 100)
    pair.copy()
    pair.receiver.restart()
    pair.sync()


def test_a_path_through_a_planted_symbolic_link_is_refused(lab, pair):
    def write_files():
        for name in decoys:
            trees.write(pair.source / name / "small", 100)
            trees.write(pair.source / name / "large", MIB)

    def fingerprints():
        return [trees.fingerprints(decoy) for decoy in decoys.values()]

    decoys = {"outward": lab.path / "decoy", "inward": pair.replica / "decoy"}
    write_files()
    trees.write(pair.source / "bystander", 100)
    pair.copy()

    for name, decoy in decoys.items():
        (pair.replica / name).rename(decoy)
        (pair.replica / name).symlink_to(decoy if name == "outward" else "decoy")
    untouched = fingerprints()

    # Written in place, so that the directories themselves are not offered again.
    write_files()
    trees.write(pair.source / "bystander", 200)
    pair.wait(code=None)
    pair.until_arrived("bystander")
    assert pair.replica_status()["refused"]["key"] >= 4
    assert fingerprints() == untouched

    for name in decoys:
        (pair.source / name).touch()
    pair.sync(conflicts=2, extras=True, skip={""})
    assert fingerprints() == untouched


def test_a_symbolic_link_that_the_peer_sent_is_no_way_out(lab, pair):
    outside = lab.directory("outside")
    untouched = trees.fingerprints(outside)
    (pair.source / "door").symlink_to(outside)
    pair.copy()

    (pair.source / "door").unlink()
    trees.write(pair.source / "door" / "file", 100)
    pair.wait()
    trees.assert_same(pair.source, pair.replica)
    assert trees.fingerprints(outside) == untouched
