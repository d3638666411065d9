"""`spate conflicts`."""

import json
import os
import re
from pathlib import Path

from support import trees
from support.control import assert_one_line, exchange, request
from support.system import until


def listed(pair):
    result = pair.receiver.spate("--json", "conflicts", pair.replica_name)
    return json.loads(result.stdout)["conflicts"]


def collide(pair, keys):
    """Returns what each key holds in the replica, which the source's will displace."""
    displaced = {key: trees.write(pair.replica / key, 20) for key in keys}
    for key in keys:
        trees.write(pair.source / key, 10)
    return displaced


def test_none(pair):
    pair.copy()
    assert listed(pair) == []
    assert pair.receiver.spate("conflicts", pair.replica_name).stdout == "No conflicts.\n"


def test_each_is_listed_once_with_a_path_that_holds_it(pair):
    displaced = collide(pair, [f"d{number % 3}/{number}" for number in range(600)])
    pair.copy(conflicts=600)
    conflicts = listed(pair)
    assert len(conflicts) == 600
    assert {entry["key"]: Path(entry["path"]).read_bytes() for entry in conflicts} == displaced
    assert conflicts[:10] == [{**entry, "path": str(pair.replica / entry["kept_as"])}
                              for entry in pair.replica_status()["recent_conflicts"]]
    assert pair.receiver.spate("conflicts", pair.replica_name).stdout.count("kept as") == 600


def test_a_new_conflict_does_not_shift_the_pages(pair):
    displaced = collide(pair, [str(number) for number in range(300)])
    pair.copy(conflicts=300)

    def page(**parameters):
        line = request("conflicts", store=pair.replica_name, **parameters)
        return exchange(pair.receiver, line)[0]["result"]

    first = page()
    collide(pair, ["late"])
    pair.sync(conflicts=301)
    second = page(left=first["left"])
    assert first["left"] > 0 == second["left"]
    keys = [entry["key"] for entry in first["conflicts"] + second["conflicts"]]
    assert sorted(keys) == sorted(displaced)


def test_odd_names_stay_text(pair):
    collide(pair, [os.fsdecode(b"a\x1b[2J\n\xff")])
    pair.copy(conflicts=1)
    name = re.escape("a\\x1b[2J\\n\\xff")
    assert re.fullmatch(rf"{name}\n  kept as {pair.replica}/\.spate/conflicts/[^/]+/{name}\n"
                        r"  at 2\d{3}-.*, because it was made or changed here.*\n",
                        pair.receiver.spate("conflicts", pair.replica_name).stdout)


def test_clearing_empties_the_list_everywhere_and_deletes_nothing(pair):
    displaced = collide(pair, ["one", "two"])
    pair.copy(conflicts=2)
    assert pair.status()["conflicts"] == 2
    shown = pair.receiver.spate("conflicts", pair.replica_name, "--clear").stdout
    assert "2 conflicts" in shown and f"{pair.replica}/.spate/conflicts " in shown
    until(lambda: pair.status()["conflicts"] == 0, "the master to hear of it")

    pair.receiver.kill()
    pair.receiver.start()
    assert listed(pair) == pair.replica_status()["recent_conflicts"] == []
    assert trees.kept_aside(pair.replica) == sorted(displaced.values())
    collide(pair, ["three"])
    pair.sync(conflicts=1)
    assert [entry["key"] for entry in listed(pair)] == ["three"]


def test_a_source_has_none(pair):
    pair.add_source()
    assert_one_line(pair.sender.spate("conflicts", pair.name, code=1), "is a source")
