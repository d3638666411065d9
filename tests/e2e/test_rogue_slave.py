"""A target that asks for what no Spate would."""

import subprocess

import pytest

from support import trees
from support.site import BUILD, Command, is_sanitized, launch
from support.system import KIB, MIB, until

ROGUE = BUILD / "tests" / "tools" / "rogue_slave_main"
REFUSED = "closed a message was malformed or damaged"


def rogue_command(pair, *wants, files=1, size=100 * KIB, task_options=()):
    """Stops the receiver, so that the rogue can ask under its key."""
    for number in range(files):
        trees.write(pair.source / str(number), b"x" * size)
    pair.feed = "none"
    pair.add_source()
    key = pair.sender.key()
    pair.receiver.stop()
    pair.add_task("--compress", "off", *task_options)
    return [ROGUE, pair.receiver.home, pair.receiver.address(), key, str(files), *wants]


def answers_to(pair, *wants, **options):
    return Command(rogue_command(pair, *wants, **options)).finish().stdout.splitlines()


@pytest.mark.parametrize("wants", ["guess sums whole whole", "guess guess", "sums sums",
                                   "sums guess"])
def test_a_file_is_sent_again_only_with_less_trust_in_the_base(pair, wants):
    *granted, last = wants.split()

    assert answers_to(pair, *granted, last) == [*granted, REFUSED]
    assert pair.source_status()["refused"]["message"] == 1


def test_deltas_that_were_read_twice_free_their_indexes_and_can_be_asked_for_again(pair):
    """A lane has room for two such indexes, and no file is acknowledged."""
    assert answers_to(pair, "sums", "whole", files=6) == ["sums", "whole"]


def test_an_invitation_is_refused_where_nothing_was_compressed(pair):
    assert answers_to(pair, "invite") == [REFUSED]
    assert pair.source_status()["refused"]["message"] == 1


def test_content_that_was_not_offered_is_not_sent(pair):
    assert answers_to(pair, "unoffered") == [REFUSED]


def test_a_key_outside_the_task_is_answered_as_one_that_does_not_exist(lab, pair):
    for path in (pair.source / "secret", lab.path / "beside"):
        trees.write(path, 10)
    wants = [f"key:{key}" for key in ("absent", "secret", "../beside", lab.path / "beside",
                                      "./secret", ".spate")]

    assert answers_to(pair, *wants, task_options=["--exclude", "secret"]) == wants


def test_denials_do_not_pile_up_before_a_target_that_does_not_read(pair):
    """All of them would be 39 MiB. Its credit and the window hold up to half of that."""
    assert answers_to(pair, "pester") == ["pester"]
    assert pair.sender.peer(pair.receiver.name)["sent_bytes"] < 32 * MIB


def test_content_is_not_read_for_a_target_that_does_not_read(lab, pair):
    size, site = 128 * MIB, pair.sender
    with launch(rogue_command(pair, "deaf", size=size), stdout=subprocess.PIPE) as rogue:
        try:
            assert rogue.stdout.readline() == b"done\n"
            until(lambda: pair.source_status()["read_bytes"] > 0, "the file to be read")

            other = lab.directory("other")
            site.spate("store", "add", "other", other, "--accept", site.name)
            site.spate("task", "add", "local", pair.name, "other")
            site.wait("local")
            trees.assert_same(pair.source, other)
            # The rogue has had the time of one whole reading.
            assert pair.source_status()["read_bytes"] < 1.5 * size
            assert is_sanitized() or site.peak_memory() < size
        finally:
            rogue.kill()
