"""Sites that each hold one copy of a tree, and the tasks between them."""

import contextlib
import itertools
import json

from support import trees
from support.site import link
from support.system import until

STORE = "data"


class Node:
    """One site's store. It has a task for each site that it sends to, named after that site."""

    def __init__(self, site, root, writes):
        self.site = site
        self.name = site.name
        self.root = root
        self.writes = writes
        self.masters = []
        self.slaves = []

    def __truediv__(self, key):
        return self.root / key

    def add_store(self, *options):
        accept = [word for master in self.masters for word in ("--accept", master.name)]
        writable = ["--writable"] if self.writes and self.masters else []
        self.site.routine("store", "add", STORE, self.root, *accept, *writable, *options)

    def add_tasks(self, *options):
        for slave in self.slaves:
            self.site.routine("task", "add", slave.name, STORE, f"{slave.name}:{STORE}", *options)

    def wait(self, code=0):
        return self.site.wait("--cascade", code=code)

    def wait_in_background(self):
        return self.site.spate_in_background("wait", "--cascade")

    def rescan(self):
        self.site.routine("store", "rescan", STORE)

    def status(self):
        return self.site.store(STORE)

    def target(self, slave):
        return self.site.target(slave.name, f"{slave.name}:{STORE}")

    def stat(self, key):
        """None for a key that is not known."""
        result = self.site.spate("--json", "stat", STORE, key, code=None)
        return json.loads(result.stdout) if result.returncode == 0 else None

    def version(self, key):
        stat = self.stat(key)
        return stat and (stat["version"], stat["origin"])

    def write(self, key, content):
        """Returns the content once the change has a version here. It must change the size."""
        content = trees.write(self / key, content)
        until(lambda: (self.stat(key) or {}).get("size") == len(content), f"a version of {key}")
        return content

    def received_bytes(self):
        return sum(peer["received_bytes"] for peer in self.site.status()["peers"])

    def kept_aside(self):
        return trees.kept_aside(self.root)


class Topology:
    """Each chain names sites, of which each sends to the next: "berlin tokyo berlin" is two-way.

    Users write at the `writers`, by default the first site. `sites` maps names to Site's options.
    """

    def __init__(self, lab, *chains, writers=None, sites=()):
        names = " ".join(chains).split()
        self.nodes = {}
        for name in dict.fromkeys(names):
            site = lab.site(name, **dict(sites).get(name, {}))
            self.nodes[name] = Node(site, lab.directory(name, site.uid),
                                    name in (writers or names[0]).split())
        self.writers = [node for node in self if node.writes]
        for chain in chains:
            for master, slave in itertools.pairwise(map(self.nodes.get, chain.split())):
                if slave not in master.masters:
                    link(master.site, slave.site)
                master.slaves.append(slave)
                slave.masters.append(master)

    def __iter__(self):
        return iter(self.nodes.values())

    def start(self, *task_options, feed=None):
        for node in self:
            node.add_store(*(["--feed", feed] if feed and node.writes else []))
        for node in self:
            node.add_tasks(*task_options)

    def copy(self, *task_options, feed=None, **expectations):
        self.start(*task_options, feed=feed)
        self.sync(**expectations)

    def wait(self):
        """A writer may answer another's change with one of its own, which a second pass covers."""
        for node in self.writers + self.writers[:-1]:
            node.wait()

    def check(self, aside=(), ignore=(), **allowances):
        """All trees are the same, and what lies aside at all sites together is `aside`.

        With `aside` None, anything may. A directory that several users write in has no one mtime.
        """
        first, *others = self
        if len(self.writers) > 1:
            ignore = [*ignore, "directory mtime"]
        for node in others:
            trees.assert_same(first.root, node.root, ignore=ignore, **allowances)
        if aside is not None:
            assert self.kept_aside() == set(aside)
        if aside == ():
            assert [node.status()["recent_conflicts"] for node in self] == [[] for _ in self]

    def sync(self, **expectations):
        self.wait()
        self.check(**expectations)

    def kept_aside(self):
        return {content for node in self for content in node.kept_aside()}

    @contextlib.contextmanager
    def apart(self):
        """Nothing travels meanwhile, but each site goes on seeing its own changes."""
        def tell_all(verb):
            for node in self:
                for slave in node.slaves:
                    node.site.routine("task", verb, slave.name)

        tell_all("pause")
        yield
        tell_all("resume")

    def cost_of_sync(self, change, **expectations):
        """The bytes that each site receives, from before the change."""
        before = [node.received_bytes() for node in self]
        change()
        self.sync(**expectations)
        return [node.received_bytes() - earlier for node, earlier in zip(self, before)]

    def offers_settled(self):
        return [node.target(slave)["done_keys"] for node in self for slave in node.slaves]

    def assert_silent(self, **expectations):
        """Once all is in sync, neither a scan nor a wait finds anything to send or to touch."""
        until(lambda: all(node.target(slave)["state"] == "in-sync"
                          for node in self for slave in node.slaves), "every task to be in sync")
        self.wait()
        before = self.offers_settled(), [trees.fingerprints(node.root) for node in self]
        for node in self:
            scans = node.status()["scans"]
            node.rescan()
            until(lambda: not node.writes or node.status()["scans"] > scans, "the scan")
        self.sync(**expectations)
        assert (self.offers_settled(), [trees.fingerprints(node.root) for node in self]) == before
