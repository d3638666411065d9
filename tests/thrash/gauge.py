"""A process's memory and descriptors, from one rest to the next."""

import collections
import os
import re
from pathlib import Path

from machines import MEMORY
from support.site import memory_allowance
from support.system import DEADLINE, KIB, MIB
from verdicts import Promise, eventually, require

# Connections to MinIO and the catalog's files come and go.
SPARE_DESCRIPTORS = 48
# Buckets may take half of --memory on top of it, and volumes a quarter.
BUFFERS = MEMORY * 7 // 4


def spare_memory():
    """The catalog's half of --memory fills slowly, and so does what the allocator keeps."""
    return MEMORY // 2 + memory_allowance() // 2


Reading = collections.namedtuple("Reading", "memory descriptors")


class Gauge:
    def __init__(self, name, pid):
        self.name = name
        self.pid = pid
        self.readings = []
        self._most_memory = BUFFERS + memory_allowance()

    def _read(self):
        """Memory leaves out the code, which is the page cache's."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        kibibytes = re.findall(r"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status, re.MULTILINE)
        return Reading(sum(map(int, kibibytes)) * KIB, len(os.listdir(f"/proc/{self.pid}/fd")))

    def judge_under_load(self):
        memory = self._read().memory
        require(Promise.BOUNDED, memory <= self._most_memory,
                f"{self.name} holds {memory // MIB} MiB")

    def judge_at_rest(self, patience=DEADLINE):
        self.judge_under_load()
        if self.readings:
            eventually(Promise.BOUNDED, self._growth, patience)
        self.readings.append(self._read())

    def _growth(self):
        first, now = self.readings[0], self._read()
        if (now.descriptors > first.descriptors + SPARE_DESCRIPTORS
                or now.memory > first.memory + spare_memory()):
            return f"{self.name} has grown from {first} to {now}"
        return None

    def __str__(self):
        first, last = self.readings[0], self.readings[-1]
        return (f"{self.name} over {len(self.readings)} rests: "
                f"{first.memory // MIB} to {last.memory // MIB} MiB, "
                f"{first.descriptors} to {last.descriptors} descriptors")
