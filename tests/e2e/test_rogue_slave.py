"""A target that asks for what no Spate would."""

import pytest

from support import trees
from support.site import BUILD, Command
from support.system import KIB

ROGUE = BUILD / "tests" / "tools" / "rogue_slave_main"
REFUSED = "closed a message was malformed or damaged"


def answers_to(pair, *wants, files=1):
    """Stops the receiver, and lets the rogue ask under its key."""
    for number in range(files):
        trees.write(pair.source / str(number), b"x" * (100 * KIB))
    pair.feed = "none"
    pair.add_source()
    key = pair.sender.key()
    pair.receiver.stop()
    pair.add_task("--compress", "off")
    return Command([ROGUE, pair.receiver.home, pair.receiver.address(), key, str(files),
                    *wants]).finish().stdout.splitlines()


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
