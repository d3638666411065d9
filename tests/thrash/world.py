"""Five sites, their stores, tasks and users, and what must hold of them.

    tree     berlin -> lima, tokyo -> oslo -> a bucket at cairo
    shared   lima <-> oslo <-> cairo
    objects  a bucket at cairo -> a bucket at berlin, a directory at tokyo
    disk     tokyo -> berlin (sync), lima (async)
    closed   at oslo. It accepts only tokyo, and berlin keeps trying
"""

import contextlib
import itertools
import random

import machines
from copies import Directory, Objects, Task, new_content, state_of
from gauge import Gauge
from one_way import Bucket, Tree
from support import trees
from support.system import DEADLINE, repeating, run
from two_way import TwoWay
from verdicts import Promise, eventually, require
from volume import Image, Mirror

SITES = ["berlin", "tokyo", "lima", "oslo", "cairo"]


class World:
    def __init__(self, lab, seed):
        self._seed = seed
        self._probes = self._generator("probes")
        hub = machines.enter_hub(lab)
        minio = machines.start_minio(lab)
        self.machines = [machines.Machine(lab, hub, name) for name in SITES]
        self.gauges = {}
        self._make_flows(lab, minio, *self.machines)
        self._make_tasks()
        self.outside = lab.directory("outside")
        trees.write(self.outside / "private", 100)
        self._configure()
        self._untouched = self._forbidden_fingerprints()
        self.tree.put("locked/key", new_content(self._probes))
        self.objects.write()

    def _generator(self, purpose):
        return random.Random(f"{self._seed} {purpose}")

    def _make_flows(self, lab, minio, berlin, tokyo, lima, oslo, cairo):
        self.tree = Tree(Directory(berlin, "tree"),
                         [*(Directory(each, "tree") for each in (lima, tokyo, oslo)),
                          Objects(cairo, "tree", lab, minio)], self._generator("tree"))
        self.shared = TwoWay([Directory(each, "shared") for each in (lima, oslo, cairo)],
                             self._generator("shared"))
        self.objects = Bucket(Objects(cairo, "objects", lab, minio),
                              [Objects(berlin, "objects", lab, minio), Directory(tokyo, "objects")],
                              self._generator("objects"))
        self.disk = Mirror(Image(tokyo, "disk"), [Image(berlin, "disk"), Image(lima, "disk")],
                           self._generator("disk"))
        self.closed = Directory(oslo, "closed")
        self.flows = [self.tree, self.shared, self.objects, self.disk]
        self.copies = [copy for flow in self.flows for copy in flow.copies]

    def _make_tasks(self):
        """In the order in which changes flow."""
        berlin, lima, tokyo, oslo, cairo = self.tree.copies
        self.fan_out = Task("fan-out", berlin, [lima, tokyo], "--deletes")
        self.from_bucket = Task("objects", self.objects.source, self.objects.replicas, "--deletes")
        pairs = list(itertools.pairwise(self.shared.copies))
        self.key_tasks = [
            self.fan_out, Task("cascade", tokyo, [oslo], "--deletes"),
            Task("archive", oslo, [cairo], "--deletes"), self.from_bucket,
            *(Task(f"to-{slave.machine.name}", master, [slave], "--deletes")
              for master, slave in [*pairs, *(pair[::-1] for pair in pairs[::-1])])]
        near, far = self.disk.replicas
        self.volume_tasks = [Task("near", self.disk.primary, [near], "--min-copies", "1"),
                             Task("far", self.disk.primary, [far], "--async")]
        self.tasks = self.key_tasks + self.volume_tasks

    def _configure(self):
        for one, other in itertools.permutations(self.machines, 2):
            one.site.trust(other.site, other.site.address())
        for copy in self.copies:
            options = [word for task in self.tasks if copy in task.targets
                       for word in ("--accept", task.site.name)]
            if copy in self.shared.copies:
                options.append("--writable")
            if copy is self.objects.source:
                options += ["--feed", "minio"]
            copy.add(*options)
        self.closed.add("--accept", "tokyo")
        for task in [*self.tasks, Task("trespass", self.tree.source, [self.closed])]:
            task.add()
        for machine in self.machines:
            for disk in machine.disks.values():
                machines.sync(disk.path)

    @contextlib.contextmanager
    def in_use(self):
        """Users write and read meanwhile. The pauses keep the load light."""
        def use(flow):
            return lambda: (flow.write(), flow.read())

        with (repeating(use(self.tree), use(self.shared), pause=0.06),
              repeating(use(self.objects), self.disk.write, pause=0.25)):
            yield

    def gauge(self, machine):
        """Each life of a daemon has its own."""
        pid = machine.site.process.pid
        if machine not in self.gauges or self.gauges[machine].pid != pid:
            self.gauges[machine] = Gauge(machine.name, pid)
        return self.gauges[machine]

    def judge_unhindered(self, patience=DEADLINE):
        """Of the fan-out's two targets one is frozen, and the other cannot land one key."""
        well, frozen = self.fan_out.targets
        locked = well.root / "locked"
        content = new_content(self._probes)

        def complaint():
            if state_of(well.read("probe")) != state_of(content):
                return f"a new key has not reached {well.name}"
            parked = self.fan_out.statuses()[0]["parked_keys"]
            if not any(entry["key"].startswith("locked") and "permitted" in entry["reason"]
                       for entry in parked):
                return f"status does not name locked/key and its cause, but {parked}"
            return None

        run("chattr", "+i", locked)
        frozen.site.halt()
        try:
            self.tree.put("locked/key", new_content(self._probes))
            self.tree.put("probe", content)
            eventually(Promise.UNHINDERED, complaint, patience)
        finally:
            frozen.site.thaw()
            run("chattr", "-i", locked)

    def settle(self):
        """With the users gone. Returns when one wait for each task in turn has succeeded."""
        self.disk.read_back()
        for replica in self.tree.meddled_with():
            # After a full home, its catalog opens again within a second or so.
            eventually(Promise.CONVERGED, lambda replica=replica: replica.site.spate(
                "store", "rescan", replica.store, code=None).stderr)
        marks = {flow: flow.mark() for flow in (self.tree, self.objects)}
        eventually(Promise.CONVERGED, self._wait_for_all)
        for flow, mark in marks.items():
            flow.acknowledge(mark, flow.replicas)

    def _wait_for_all(self):
        return next(filter(None, (task.wait(seconds=20) for task in self.tasks)), None)

    def _unrest(self):
        return [(task.name, status["state"], status["reason"], status["parked_keys"])
                for task in self.tasks for status in task.statuses()
                if status["state"] != "in-sync"]

    def _activity(self):
        return {**{(task.name, status["target"]): status["offers"]
                   for task in self.key_tasks for status in task.statuses()},
                **{(copy.name, key): fingerprint for copy in self.copies
                   for key, fingerprint in copy.fingerprints().items()}}

    def fall_silent(self):
        """A site may answer a conflict with a change, so a pass of waits can leave work behind."""
        before = None

        def stirring():
            nonlocal before
            if complaint := self._unrest() or self._wait_for_all():
                return complaint
            earlier, before = before or {}, self._activity()
            return sorted({what for what, _ in earlier.items() ^ before.items()})[:6]

        eventually(Promise.CONVERGED, stirring)

    def judge_silence(self, meanwhile=lambda: None):
        """Scans of the sources and the writable stores find nothing to send or to touch."""
        before = self._activity()
        meanwhile()
        for copy in [self.tree.source, self.objects.source, *self.shared.copies]:
            copy.site.spate("store", "rescan", copy.store)
        eventually(Promise.CONVERGED, self._wait_for_all)
        stirred = sorted({what for what, _ in before.items() ^ self._activity().items()})
        require(Promise.CONVERGED, not stirred, f"at rest, a scan stirred {stirred[:6]}")

    def judge_contents(self):
        for flow in self.flows:
            flow.judge_at_rest()

    def _forbidden_fingerprints(self):
        return {**trees.fingerprints(self.outside),
                **{f"closed/{key}": None for key in self.closed.fingerprints()}}

    def judge_confinement(self):
        touched = self._forbidden_fingerprints().items() ^ self._untouched.items()
        require(Promise.CONFINED, not touched, f"something has touched {touched}")
