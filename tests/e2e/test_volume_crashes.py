"""Volumes under load, through rounds of kill -9 and of power cuts.

Each seed of SPATE_SEEDS runs SPATE_ROUNDS rounds on one pair of copies. A seed fixes the steps, but
not how they interleave with the daemons' work.
"""

import collections
import os
import random

import pytest

from support import volumes
from support.changes import SEEDS
from support.system import GIB, MIB, until
from support.volumes import PIECE, Volume
from support.workloads import Fio, Ledger

ROUNDS = int(os.environ.get("SPATE_ROUNDS", 3))
LEDGER_SIZE = 32 * MIB
VICTIMS = [("primary",), ("replica",), ("primary", "replica")]
TWO_COPIES, ONE_COPY, ASYNC = MODES = "--sync --min-copies 2", "--sync --min-copies 1", "--async"


class Trial:
    """With `disks`, by the names of the sites, a crash is a power cut."""

    def __init__(self, lab, generator, disks):
        self.generator = generator
        self.disks = disks
        self.counts = collections.Counter()
        berlin, tokyo = (volumes.volume_on(disks[name], lab, name) if disks
                         else Volume(lab.site(name)) for name in ("berlin", "tokyo"))
        self.task = volumes.replicate(berlin.add_primary(LEDGER_SIZE + Fio.SPAN), tokyo)
        self.task.reversed().add()
        self.task.wait()
        self.fio = Fio(lab.directory("fio"), LEDGER_SIZE)
        lab.at_end(self.fio.close)
        self.ledger = Ledger(generator, LEDGER_SIZE)
        self.ledger.connect(berlin.uri)

    def happens(self, what, chance):
        return self.generator.random() < chance and self.note(what)

    def note(self, what):
        print(what)
        self.counts[what] += 1
        return True

    def write(self):
        self.ledger.run(self.generator.randrange(1, 200))

    def crash(self, roles):
        """Both stop before either dies, so that neither goes on without the other."""
        victims = [getattr(self.task, role) for role in roles]
        for victim in victims:
            victim.site.halt()
        if "primary" in roles:
            self.fio.stop()
        for victim in victims:
            if self.disks:
                volumes.cut_power(self.disks[victim.site.name], victim, self.generator)
            else:
                victim.site.kill()
        if "primary" in roles:
            self.ledger.disconnect()

    def restart(self):
        primary, replica = self.task.primary, self.task.replica
        if not primary.site.process:
            primary.site.start()
            self.connect()
        if not replica.site.process:
            replica.site.start()

    def connect(self):
        self.task.primary.until_served()
        self.ledger.connect(self.task.primary.uri)

    def fail_over(self):
        """The replica has all that was flushed, so the old primary has nothing to discard."""
        old, new = self.task.primary, self.task.replica
        if not new.site.process:
            new.site.start()
        new.until(consistent=True)
        new.promote("--force")
        self.task = self.task.reversed()
        self.connect()
        old.site.start()
        old.until(role="fenced")
        old.demote("--accept", new.site.name)

    def crash_in_recovery(self):
        """It may be over before it is seen."""
        states = set()
        until(lambda: states.add(self.task.status()["state"]) or states & {"syncing", "in-sync"},
              "the recovery", longest_pause=0.002)
        self.crash(self.generator.choice(VICTIMS))
        self.note("second crash" if "in-sync" in states else "second crash, seen recovering")
        self.restart()

    def play_round(self, roles):
        self.note(f"crash of {' and '.join(roles)}")
        mode = self.generator.choice(MODES)
        self.note(mode)
        self.task.site.spate("task", "set", self.task.name, *mode.split())
        self.fio.start(self.task.primary.uri)
        self.write()
        self.crash(roles)
        if "primary" in roles and mode != ASYNC and self.happens("forced promotion", 0.5):
            self.fail_over()
        else:
            self.restart()
            if mode != TWO_COPIES:
                self.write()
        if self.happens("aimed at the recovery", 0.4):
            self.crash_in_recovery()
        self.task.wait()
        self.fio.stop()
        self.ledger.check()
        self.task.primary.until(clients=1)
        self.task.sync()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("crash", ["kill", pytest.param("power-cut", marks=pytest.mark.root)])
def test_all_that_was_flushed_survives_and_the_copies_end_equal(lab, crash, seed):
    disks = {name: lab.ext4(name) for name in ("berlin", "tokyo") if crash == "power-cut"}
    trial = Trial(lab, random.Random(f"{crash} {seed}"), disks)
    for number in range(ROUNDS):
        print(f"Round {number}")
        trial.play_round(VICTIMS[(seed + number) % len(VICTIMS)])
    trial.fio.check(trial.task.primary.uri)
    print(dict(trial.counts))


@pytest.mark.root
def test_the_cap_on_active_regions_bounds_the_recovery(lab):
    """No write is flushed, so the regions can be cleared only because the cap is reached."""
    cap = 1024
    disk = lab.ext4("berlin")
    primary = volumes.volume_on(disk, lab, "berlin").add_primary(4 * GIB)
    task = volumes.replicate(primary, Volume(lab.site("tokyo")))
    task.wait()
    with primary.client() as client:
        client.finish(*(client.begin_write(region * MIB, os.urandom(PIECE))
                        for region in range(cap + cap // 4)))
        assert primary.status()["active_regions"] <= cap
        disk.cut_power(primary.site)
    primary.site.start()
    task.sync()
    assert task.status()["candidate_bytes"] <= cap * MIB
