"""One task from one source to one replica, as an operator would run it."""

import contextlib
import json

from support import trees
from support.system import until


class Replication:
    """The task and the source store are called `name`, and the replica NAME-copy.

    Set `feed` before the source is added. With "none", changes stay unseen until a wait or a start.
    """

    def __init__(self, sender, receiver, source, replica, name="data"):
        self.sender = sender
        self.receiver = receiver
        self.source = source
        self.replica = replica
        self.name = name
        self.feed = None
        self.replica_name = f"{name}-copy"
        self.target = self.replica_name
        if receiver is not sender:
            self.target = f"{receiver.name}:{self.replica_name}"

    def add_source(self, *options):
        feed = ["--feed", self.feed] if self.feed else []
        self.sender.routine("store", "add", self.name, self.source, *feed, *options)

    def add_replica(self, *options):
        self.receiver.routine("store", "add", self.replica_name, self.replica,
                              "--accept", self.sender.name, *options)

    def add_task(self, *options):
        self.sender.routine("task", "add", self.name, self.name, self.target, *options)

    def start(self, *task_options, replica_options=()):
        self.add_source()
        self.add_replica(*replica_options)
        self.add_task(*task_options)

    def wait(self, code=0):
        return self.sender.wait(self.name, code=code)

    def pause(self):
        self.sender.routine("task", "pause", self.name)
        self.until_state("paused")

    def resume(self, *options):
        self.sender.routine("task", "resume", self.name, *options)

    @contextlib.contextmanager
    def paused(self):
        self.pause()
        yield
        self.resume()

    def rescan(self):
        """Returns when a scan of the source has ended."""
        before = self.scans()
        self.sender.routine("store", "rescan", self.name)
        until(lambda: self.scans() > before, "the scan")

    def check(self, conflicts=0, **allowances):
        """The trees are the same, within the allowances of trees.differences()."""
        trees.assert_same(self.source, self.replica, **allowances)
        assert self.replica_status()["conflicts"] == conflicts, self.replica_status()
        if conflicts == 0:
            assert trees.kept_aside(self.replica) == []

    def sync(self, **expectations):
        self.wait()
        self.check(**expectations)

    def copy(self, *task_options, replica_options=(), **expectations):
        self.start(*task_options, replica_options=replica_options)
        self.sync(**expectations)

    def catch_up(self, **expectations):
        """As sync(), but with no command that could prod the daemons."""
        allowances = {key: value for key, value in expectations.items() if key != "conflicts"}

        def is_same():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                return not trees.differences(self.source, self.replica, **allowances)

        try:
            until(is_same, "the replica to catch up by itself")
        except AssertionError:
            self.check(**expectations)
            raise
        self.until_state("in-sync")
        self.sync(**expectations)

    def status(self):
        return self.sender.target(self.name, self.target)

    def source_status(self):
        return self.sender.store(self.name)

    def replica_status(self):
        return self.receiver.store(self.replica_name)

    def scans(self):
        return self.source_status()["scans"]

    def stat(self, key):
        return json.loads(self.sender.spate("--json", "stat", self.name, key).stdout)

    def parked(self):
        return {entry["key"]: entry["reason"] for entry in self.status()["parked_keys"]}

    def until_state(self, state):
        return until(lambda: (status := self.status())["state"] == state and status,
                     f"{self.target} to be {state}")

    def until_arrived(self, key):
        content = (self.source / key).read_bytes()
        copy = self.replica / key
        until(lambda: copy.is_file() and copy.read_bytes() == content, f"{key} to arrive")

    def until_wait_succeeds(self, what):
        until(lambda: self.wait(code=None).returncode == 0, what)

    def until_no_litter(self):
        until(lambda: not trees.litter(self.replica), "the litter in .spate to go")

    def sent_bytes(self):
        return self.sender.peer(self.receiver.name)["sent_bytes"]

    def cost_of_sync(self, change=lambda: None, **expectations):
        """The bytes that the sender puts on the wire, from before the change."""
        before = self.sent_bytes()
        change()
        self.sync(**expectations)
        return self.sent_bytes() - before
