"""A volume, whose model is the ledger of its client's writes and flushes."""

import nbd

from copies import Copy
from support import volumes
from support.system import MIB
from support.workloads import Ledger
from verdicts import Broken, Promise, eventually, require

SIZE = 8 * MIB


class Image(Copy):
    def __init__(self, machine, store):
        super().__init__(machine, store)
        self.path = machine.add_disk(store) / "image"
        self.uri = volumes.Volume(self.site, self.path, store).uri

    def location(self):
        return [f"volume:{self.path}", "--size", f"{SIZE}B"]

    def fingerprints(self):
        return {"image": self.path.stat().st_mtime_ns}

    def tidy(self):
        """A volume keeps no history."""


class Mirror:
    def __init__(self, primary, replicas, generator):
        self.primary = primary
        self.replicas = replicas
        self.copies = [primary, *replicas]
        self.changes = 0
        self.reads = 0
        self._ledger = Ledger(generator, SIZE)
        self._is_connected = False

    def write(self):
        self._use(self._write)

    def _write(self):
        self._ledger.run(8)
        self.changes += 8

    def read_back(self):
        eventually(Promise.CONVERGED, lambda: self._use(self._check))

    def _check(self):
        try:
            self._ledger.check()
        except AssertionError as failure:
            raise Broken(Promise.DURABLE, f"{self.primary.name}: {failure}") from None
        self.reads += 1

    def _use(self, action):
        """Each new connection first checks what the last one was told. Returns an error, if any."""
        try:
            if not self._is_connected:
                self._ledger.connect(self.primary.uri)
                self._is_connected = True
                self._check()
            action()
        except nbd.Error as error:
            if self._is_connected:
                self._ledger.disconnect()
            self._is_connected = False
            return f"{self.primary.name} is not served: {error}"
        return None

    def judge_at_rest(self):
        for replica in self.replicas:
            found = volumes.differences(self.primary.path, replica.path)
            require(Promise.DURABLE, not found,
                    f"after a wait, {replica.name} differs from its primary at {found[:6]}")
