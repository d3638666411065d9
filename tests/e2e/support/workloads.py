"""Writers to a volume that know what they must read back after a crash."""

import contextlib
import itertools
import signal
import struct

import nbd

from support.site import Command
from support.system import MIB, until
from support.volumes import BLOCK, Client

SECTOR = 512
DEPTH = 16
STRIPE = 2 * BLOCK


class Ledger:
    """Writes, zeroes and flushes at random, and knows every content that each sector may have.

    It keeps to stripes across the borders of regions, in the first `size` bytes. Writes in flight
    share blocks but no sectors, since NBD gives those no order.
    """

    def __init__(self, generator, size):
        self._generator = generator
        self._stripes = range(MIB - STRIPE // 2, size - STRIPE, 2 * MIB)
        self._stamps = itertools.count(1)
        self._zeroing = {0}
        self._possible = {sector: [0] for stripe in self._stripes
                          for sector in range(stripe // SECTOR, (stripe + STRIPE) // SECTOR)}
        self._client = None
        self._in_flight = {}  # for each ticket: its write, and the writes that it makes durable
        self._unflushed = []

    def connect(self, uri):
        self._client = Client(uri)

    def disconnect(self):
        """After the server's death. Answers that it had sent still count."""
        with contextlib.suppress(nbd.Error):
            self.drain()
        for ticket in list(self._in_flight):
            with contextlib.suppress(nbd.Error):
                self._note_if_answered(ticket)
        self._client = None
        self._in_flight.clear()
        self._unflushed = []

    def clear(self):
        """For a volume that is not blank, before the first run."""
        for stripe in self._stripes:
            self._client.zero(stripe, STRIPE)

    def run(self, requests):
        """Returns with the last of them in flight."""
        stripes = self._generator.sample(self._stripes, 3)
        for _ in range(requests):
            self._until_in_flight(DEPTH - 1)
            if self._generator.random() < 0.08:
                self._in_flight[self._client.begin_flush()] = None, self._unflushed
                self._unflushed = []
            else:
                self._begin_write(self._generator.choice(stripes))

    def drain(self):
        self._until_in_flight(0)

    def _begin_write(self, stripe):
        count = self._generator.choice([1, 3, 8, 8, 8, 40, 150])
        first = stripe // SECTOR + self._generator.randint(0, STRIPE // SECTOR - count)
        stamp, sectors = write = next(self._stamps), range(first, first + count)
        self._client.poll_until(lambda: self._collect() or not self._is_being_written(sectors))
        for sector in sectors:
            self._possible[sector].append(stamp)
        chance = self._generator.random()
        is_fua = chance > 0.95
        if chance < 0.1:
            self._zeroing.add(stamp)
            ticket = self._client.handle.aio_zero(count * SECTOR, first * SECTOR)
        else:
            content = b"".join(self._content(stamp, sector) for sector in sectors)
            ticket = self._client.begin_write(first * SECTOR, content, is_fua)
        self._in_flight[ticket] = write, [write] if is_fua else []

    def _content(self, stamp, sector):
        if stamp in self._zeroing:
            return bytes(SECTOR)
        return struct.pack("<QQ", stamp, sector) * (SECTOR // 16)

    def _is_being_written(self, sectors):
        return any(write[1].start < sectors.stop and sectors.start < write[1].stop
                   for write, _ in self._in_flight.values() if write)

    def _until_in_flight(self, count):
        self._client.poll_until(lambda: self._collect() or len(self._in_flight) <= count)

    def _collect(self):
        for ticket in list(self._in_flight):
            self._note_if_answered(ticket)

    def _note_if_answered(self, ticket):
        if not self._client.handle.aio_command_completed(ticket):
            return
        write, durable = self._in_flight.pop(ticket)
        if write:
            self._unflushed.append(write)
        for stamp, sectors in durable:
            for sector in sectors:
                self._possible[sector] = [each for each in self._possible[sector] if each >= stamp]

    def check(self):
        """Each sector holds its last flushed write or a later one, and must keep that from now."""
        self.drain()
        self._client.flush()
        for stripe in self._stripes:
            content = self._client.read(stripe, STRIPE)
            for at in range(0, STRIPE, SECTOR):
                self._check_sector((stripe + at) // SECTOR, content[at:at + SECTOR])
        self._unflushed = []

    def _check_sector(self, sector, content):
        possible = self._possible[sector]
        found = [stamp for stamp in possible if self._content(stamp, sector) == content]
        assert found, (f"at {sector * SECTOR} is (write, sector) "
                       f"{struct.unpack_from('<QQ', content)}, and none of the writes {possible}")
        self._possible[sector] = found[-1:]


class Fio:
    """Each run verifies a megabyte that the last one flushed, and writes and flushes another.

    Beside those it writes and verifies until it is stopped. It takes SPAN bytes from `offset`.
    """

    SPAN = 4 * MIB

    def __init__(self, folder, offset):
        self._folder = folder
        self._offset = offset
        self._generation = 0
        self._command = None

    def _flushed_job(self, name, *options):
        return [f"--name={name}", f"--offset={self._offset + self._generation % 2 * MIB}",
                f"--size={MIB}", "--bs=16k", "--exec_postrun=true", "--verify=pattern",
                f'--verify_pattern="run {self._generation}"%o', *options]

    def _checking_job(self):
        return self._flushed_job("check", "--verify_only") if self._generation else []

    def _launch(self, uri, *jobs):
        self._command = Command([
            "env", "--chdir", self._folder, "fio", "--thread", "--ioengine=nbd", f"--uri={uri}",
            "--rw=randwrite", f"--iodepth={DEPTH}", "--verify_fatal=1", "--verify_state_save=0",
            "--exitall_on_error", "--disk_util=0", *jobs])

    def start(self, uri):
        """Returns when the check is over and the flush answered."""
        check = self._checking_job()
        self._generation += 1
        for mark in self._marks():
            mark.unlink()
        self._launch(uri, *check, *self._flushed_job("write", "--do_verify=0", "--end_fsync=1"),
                     "--name=load", f"--offset={self._offset + 2 * MIB}", f"--size={2 * MIB}",
                     "--bsrange=4k-96k", "--verify=crc32c", f"--randseed={self._generation}",
                     "--time_based", "--runtime=1h", "--rate=20m")
        until(lambda: self._assert_running() or len(self._marks()) == 1 + bool(check),
              "fio's flush", longest_pause=0.01)

    def _marks(self):
        return list(self._folder.glob("*.postrun.txt"))

    def _assert_running(self):
        assert self._command.is_running(), self._command.finish()

    def stop(self):
        """It must have met no error so far."""
        if self._command:
            self._command.process.kill()
            assert self._command.finish(-signal.SIGKILL).stderr == ""
        self._command = None

    def check(self, uri):
        self._launch(uri, *self._checking_job())
        self._command.finish()

    def close(self):
        if self._command:
            self._command.abandon()
