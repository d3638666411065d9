"""A peer or a stranger that takes all it can get, while a sound peer's task goes on."""

import contextlib
import itertools
import os
import random
import resource
import signal
import socket
import subprocess
import time
from collections import Counter

import pytest

from support import trees
from support.site import BUILD, is_sanitized, launch
from support.system import KIB, MIB, until
from support.volumes import Task, Volume, allocated, size_of

TOOLS = BUILD / "tests" / "tools"
MALFORMED = "closed a message was malformed or damaged"
YEAR = 365 * 86400 * 10**9


class Siege:
    """tokyo's replica accepts berlin, which is sound, and oslo, whose key a rogue has."""

    def __init__(self, lab, pair):
        self.pair = pair
        self.site = pair.receiver
        self.rogue = lab.site("oslo")
        self.site.trust(self.rogue)
        self.rogue.stop()
        self.process = None
        self._changes = itertools.count()
        pair.copy(replica_options=["--accept", "oslo"])

    @contextlib.contextmanager
    def by(self, *misdeed, program="glutton", store=None):
        """Gives the rogue's answers. It holds what it has got until the sound task has synced."""
        with launch([TOOLS / f"rogue_{program}_main", self.rogue.home, self.rogue.address(),
                     self.site.key(), self.site.address(), store or self.pair.replica_name,
                     *misdeed], stdout=subprocess.PIPE, text=True) as process:
            self.process = process
            try:
                answers = []
                while (line := process.stdout.readline()) != "done\n":
                    assert line, f"the rogue ended after {Counter(answers)}"
                    answers.append(line.strip())
                yield answers
                self.check_sound_task()
            finally:
                process.kill()

    def check_sound_task(self):
        name = f"sound-{next(self._changes)}"
        trees.write(self.pair.source / name, 300 * KIB)
        self.pair.wait()
        assert (self.pair.replica / name).read_bytes() == (self.pair.source / name).read_bytes()

    def limit_descriptors(self, most):
        resource.prlimit(self.site.process.pid, resource.RLIMIT_NOFILE, (most, most))

    def assert_memory_below(self, most):
        assert is_sanitized() or self.site.peak_memory() < most


@pytest.fixture
def siege(lab, pair):
    return Siege(lab, pair)


def test_a_master_that_reads_no_answers_is_cut_off(siege):
    with siege.by("deaf") as answers:
        assert answers == ["closed too many answers were left unread"]
    siege.assert_memory_below(100 * MIB)


def test_offers_are_bounded_over_all_streams_of_a_sender(siege):
    with siege.by("hoard", 60) as answers:
        assert Counter(answers) == {
            "pending": 22 * 96, "closed ~this site has too much under way to the store": 38}
    siege.assert_memory_below(350 * MIB)


def test_streams_are_counted_for_each_peer(siege):
    for kind, most, refusal in [("offers", 512, "too many streams"), ("verify", 8, "8 verifies"),
                                ("cascade", 256, "too many waits"), ("check", 8, "too many checks"),
                                ("pour", 0, "no bench allows")]:
        with siege.by(kind, most + 1) as answers:
            assert answers[:-1] == ["admitted"] * most and refusal in answers[-1]
            siege.pair.sender.spate("verify", siege.pair.name)
            siege.pair.sender.wait("--cascade")


def test_files_that_never_come_leave_descriptors_and_no_litter(siege):
    siege.limit_descriptors(1024)
    with siege.by("dawdle", 1100, MIB) as answers:
        assert answers == ["pending"] * 1100
    siege.site.stop()
    assert not trees.litter(siege.pair.replica)


def test_absurd_sizes_and_stamps_are_refused(siege):
    with siege.by("dawdle", 1, 2**63 - 1) as answers:
        assert answers == ["the disk is full"]
    near, far = (time.time_ns() + years * YEAR for years in (99, 101))
    with siege.by("stamp", near, far, 2**63 - 1, 2**64 - 1) as answers:
        assert answers[0] == "taken"
        assert ["100 years ahead" in answer for answer in answers[1:]] == [True] * 3

    trees.write(siege.pair.source / str(near), 10)
    siege.pair.wait()
    siege.pair.sender.spate("verify", siege.pair.name, "--repair")
    siege.pair.until_arrived(str(near))


def test_a_verify_stays_inside_the_store(lab, siege):
    outside = lab.directory("outside")
    (outside / "file").touch()
    (siege.pair.replica / "door").symlink_to(outside)

    for kind, as_if_absent in [("look", "absent"), ("move", "obeyed")]:
        with siege.by(kind, "../outside/file", outside / "file", ".spate/conflicts",
                      "door/file") as answers:
            assert answers == [MALFORMED] * 3 + [as_if_absent]
    assert (outside / "file").exists()


def test_a_store_that_does_not_accept_the_peer_looks_like_none(lab, siege):
    siege.site.spate("store", "add", "other", lab.directory("other"), "--accept", "berlin")
    for kind, store in [("offers", "other"), ("verify", "other"), ("cascade", "other"),
                        ("offers", "none")]:
        with siege.by(kind, 1, store=store) as answers:
            assert answers == [f"closed tokyo has no store {store} that accepts oslo; "
                               "add it there with --accept oslo"]


def test_a_primary_stays_inside_the_image_and_within_memory(siege):
    volume = Volume(siege.site)
    volume.add("--accept", "oslo", "--size", "1M")
    volume.until(state="ready")
    for misdeed, size, refusal in [("write", 2**62, "cannot grow"), ("write", MIB, "malformed"),
                                   ("zero", MIB, "malformed"), ("fetch", MIB, "malformed")]:
        with siege.by(misdeed, size, program="volume", store=volume.name) as (answer,):
            assert refusal in answer
    assert (size_of(volume.path), allocated(volume.path)) == (MIB, 0)

    with siege.by("deaf", MIB, program="volume", store=volume.name):
        until(lambda: siege.site.peak_memory() > 64 * MIB, "the answers to pile up")
    siege.assert_memory_below(160 * MIB)


def test_a_replica_cannot_use_up_the_epochs(siege):
    volume = Volume(siege.site).add_primary(MIB)
    siege.site.spate("task", "add", "mirror", volume.name, "oslo:disk")

    with siege.by("newer", 0, program="volume") as (answer,):
        assert "malformed" in answer
    assert volume.status()["served"]


def test_writes_wait_for_a_replica_that_acknowledges_what_it_has_not_taken(siege):
    volume = Volume(siege.site).add_primary(MIB)
    task = Task(volume, Volume(siege.rogue)).add("--min-copies", "1")
    piece, backlog_max = bytes(256 * KIB), 32 * MIB

    with volume.client() as client:
        with siege.by("liar", MIB, program="volume"):
            volume.until(copies_in_sync=2)
            for count in range(1, 3 * backlog_max // len(piece)):
                ticket = client.begin_write(0, piece)
                # By its answer the write before it has been numbered, or is held back.
                client.read(0, KIB)
                if volume.status()["sequence"] < count:
                    break
                siege.process.send_signal(signal.SIGUSR1)
                client.finish(ticket)
            assert 0.9 * backlog_max < count * len(piece) < 2 * backlog_max
        client.finish(ticket)
    assert task.status()["pending_bytes"] > 0


def test_strangers_leave_room_for_a_peer_to_link_anew(siege):
    siege.limit_descriptors(700)
    address = (siege.site.host, siege.site.port)
    noise = random.Random(1)
    with contextlib.ExitStack() as sockets:
        datagrams = sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        for number in range(800):
            caller = sockets.enter_context(socket.create_connection(address))
            caller.send([b"", b"\x16\x03\x01\x3f\xff", noise.randbytes(100)][number % 3])
            datagrams.sendto(noise.randbytes(number), address)
        until(lambda: siege.site.refused("handshake") >= 500, "callers to be turned away")
        siege.pair.sender.restart()
        siege.check_sound_task()
    assert siege.site.refused("malformed_packet") > 0
    assert len(siege.site.log().splitlines()) < 30


@pytest.mark.root
def test_a_flood_of_keys_leaves_the_home_room_for_all_else(lab):
    disk = lab.tmpfs("disk", "256m").path
    pair = lab.pair(receiver=lab.site("tokyo", home=disk / "home"))
    trees.write(pair.source / "known", 100)
    trees.write(pair.source / "old", 100)
    pair.copy("--deletes")
    quiet, quiet_copy = lab.directory("quiet"), lab.directory("quiet-copy")
    pair.sender.spate("store", "add", "quiet", quiet)
    pair.receiver.spate("store", "add", "quiet-copy", quiet_copy, "--accept", "berlin")
    pair.sender.spate("task", "add", "quiet", "quiet", "tokyo:quiet-copy")
    with (disk / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, 196 * MIB)

    deep = pair.source.joinpath(*["d" * 250] * 12)
    deep.mkdir(parents=True)
    for number in range(1200):
        (deep / str(number)).touch()
    assert "home is nearly full" in pair.wait(code=1).stderr
    assert len(os.listdir(pair.replica / deep.relative_to(pair.source))) < 1000

    (pair.source / "old").rename(pair.source / "renamed")
    known = trees.write(pair.source / "known", 200)
    new = trees.write(quiet / "new", 100)
    pair.sender.spate("wait", "quiet")
    assert (quiet_copy / "new").read_bytes() == new
    pair.wait(code=1)
    assert (pair.replica / "known").read_bytes() == known and (pair.replica / "old").exists()

    (disk / "ballast").unlink()
    pair.sync()
