"""Real MongoDB servers on loopback, as small and as quick to elect as they can be."""

import contextlib
import secrets
import signal

import pymongo
from pymongo.errors import PyMongoError

from support.servers import program
from support.site import launch
from support.system import DEADLINE, until

PASSWORD = "s3cr@t: pass/word"
SMALL = ["--wiredTigerCacheSizeGB", "0.25", "--setParameter",
         "diagnosticDataCollectionEnabled=false"]


class Node:
    """One mongod, or with `name` one mongos. `client` talks to it alone."""

    def __init__(self, folder, port, options, name="mongod"):
        folder.mkdir()
        self.folder = folder
        self.address = f"127.0.0.1:{port}"
        self._command = [program(name), "--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket",
                         *(["--dbpath", folder, *SMALL] if name == "mongod" else []), *options]
        self.client = pymongo.MongoClient(self.address, connect=False, serverSelectionTimeoutMS=500)
        self.process = None

    def launch(self):
        with (self.folder / "log").open("ab") as log:
            self.process = launch(self._command, stdout=log, stderr=log)

    def hello(self):
        """Empty unless it answers."""
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        with contextlib.suppress(PyMongoError):
            return self.client.admin.command("hello")
        return {}

    def start(self):
        self.launch()
        until(self.hello, "MongoDB to start")

    def kill(self):
        process, self.process = self.process, None
        if process:
            process.kill()
            process.wait()

    def close(self):
        self.kill()
        self.client.close()


class ReplicaSet:
    """It uses a block of ports from `port` on. `cleanup` takes a function to call at the end.

    `client` writes to a majority. With `auth` it is root, and "reader" may read `meta`.
    """

    def __init__(self, folder, port, cleanup, *, nodes=1, auth=False, name="set", options=()):
        self.name = name
        options = ["--replSet", name, *options]
        if auth:
            (folder / "key").write_text(secrets.token_hex(16))
            (folder / "key").chmod(0o600)
            options += ["--keyFile", folder / "key"]
        self.nodes = [Node(folder / f"{name}-{number}", port + number, options)
                      for number in range(nodes)]
        self.hosts = ",".join(node.address for node in self.nodes)
        for node in self.nodes:
            cleanup(node.close)
            node.launch()
        self._initiate()
        root = {"username": "root", "password": PASSWORD} if auth else {}
        self.client = pymongo.MongoClient(self.hosts.split(","), replicaSet=name, w="majority",
                                          serverSelectionTimeoutMS=DEADLINE * 1000,
                                          socketTimeoutMS=DEADLINE * 1000, **root)
        cleanup(self.client.close)
        if auth:
            self.primary().client.admin.command("createUser", "root", pwd=PASSWORD, roles=["root"])
            self.client.meta.command("createUser", "reader", pwd=PASSWORD, roles=["read"])

    def _initiate(self):
        """No election starts by itself, as one would whenever the machine is busy."""
        until(lambda: all(node.hello() for node in self.nodes), "MongoDB to start")
        self.nodes[0].client.admin.command("replSetInitiate", {
            "_id": self.name,
            "members": [{"_id": number, "host": node.address}
                        for number, node in enumerate(self.nodes)],
            "settings": {"electionTimeoutMillis": 3600_000, "heartbeatIntervalMillis": 200}})
        self.elect()
        # A node that loses its source in mid-sync stays out, and the rest have no majority.
        until(lambda: sum(bool(node.hello().get("secondary")) for node in self.nodes) ==
              len(self.nodes) - 1, "the other nodes to finish their first sync")

    def running(self):
        return [node for node in self.nodes if node.process]

    def primary(self):
        return next((node for node in self.running() if node.hello().get("isWritablePrimary")),
                    None)

    def elect(self):
        """Has the running nodes stand until one is the primary."""
        def stand():
            for node in self.running():
                if not self.primary():
                    with contextlib.suppress(PyMongoError):
                        node.client.admin.command("replSetStepUp")
                        until(self.primary, "the elected node to take writes")
            return self.primary()

        until(stand, "a primary")

    @contextlib.contextmanager
    def frozen(self):
        for node in self.running():
            node.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for node in self.running():
                node.process.send_signal(signal.SIGCONT)

    def collection(self, pre_images=False):
        """A new one, in the database `meta`."""
        return self.client.meta.create_collection(
            f"objects.{secrets.token_hex(4)}", changeStreamPreAndPostImages={"enabled": pre_images})

    def url(self, collection, user=None, **options):
        query = "&".join(f"{name}={value}" for name, value in options.items())
        return f"mongodb://{user + '@' if user else ''}{self.hosts}/{collection.full_name}?{query}"
