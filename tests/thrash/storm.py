"""Faults, and the order in which they begin and end. That order depends on the seed alone."""

import contextlib
import time

from copies import Directory

STEPS = 16
MOST_AT_ONCE = 4
LINK_TIMEOUT = 11
MINUTE, HOUR, DAY = 60, 3600, 86400


class Storm:
    """A fault is a generator that yields while it lasts, and has one part of a machine to itself.

    The daemon of `spared` never ends, so that a leak has the whole run to show.
    """

    def __init__(self, world, generator, say):
        self._world = world
        self._generator = generator
        self._say = say
        self._active = {}
        self.spared = generator.choice(world.machines)
        self.faults = 0
        self.waits = 0

    def blow(self):
        """Returns with every fault ended."""
        endings = {self._kill: 3, self._stop: 1, self._power_cut: 3, self._cut_after_wait: 4}
        kinds = {"daemon": {self._freeze: 2, self._full_home: 1.5, self._pause: 1, self._tune: 1.5,
                            self._replace_task: 1, self._reopen_store: 1.5, self._limit_peer: 0.5,
                            self._apply: 0.5, **endings},
                 "cable": {self._cut_link: 2, self._lossy_link: 1.5, self._slow_link: 1},
                 "disk": {self._full_store: 3},
                 "clock": {self._step_clock: 3}}
        # Amid other faults few waits succeed, so one comes first.
        time.sleep(1)
        if self._generator.random() < 0.25:
            self._rotate_key(self._generator.choice(self._world.machines))
        if self._generator.random() < 0.4:
            replica = self._generator.choice(self._world.tree.replicas[:3])
            self._say(f"{replica.name}: a change by hand")
            self._world.tree.meddle(replica, self._generator)
        self._begin(self.any_mortal(), "daemon", self._cut_after_wait)
        for _ in range(STEPS):
            if self._generator.random() < len(self._active) / MOST_AT_ONCE:
                self._end(self._generator.choice(list(self._active)))
            choices = {(machine, part, fault): weight for machine in self._world.machines
                       for part, faults in kinds.items() if (machine, part) not in self._active
                       for fault, weight in faults.items()
                       if machine is not self.spared or fault not in endings}
            self._begin(*self._generator.choices(list(choices), list(choices.values()))[0])
            is_lull = self._generator.random() < 0.02
            time.sleep(LINK_TIMEOUT if is_lull else self._generator.uniform(0, 1))
            for machine in self._world.machines:
                if machine.site.process:
                    self._world.gauge(machine).judge_under_load()
        while self._active:
            self._end(self._generator.choice(list(self._active)))

    def any_mortal(self):
        return self._generator.choice([machine for machine in self._world.machines
                                       if machine is not self.spared])

    def _begin(self, machine, part, fault):
        course = fault(machine)
        what = next(course)
        self._say(f"{machine.name}: {what}")
        self._active[machine, part] = course, what
        self.faults += 1

    def _end(self, place):
        course, what = self._active.pop(place)
        self._say(f"{place[0].name}: end of {what}")
        next(course, None)

    def _rotate_key(self, machine):
        """It needs every daemon, so it goes alone."""
        self._say(f"{machine.name}: new key")
        machine.site.spate("id", "--rotate")
        for other in self._world.machines:
            if other is not machine:
                other.site.spate("peer", "set", machine.name, "--key", machine.site.key())

    def _kill(self, machine):
        machine.site.kill()
        yield "kill -9"
        machine.site.start()

    def _stop(self, machine):
        with machine.site.stopped():
            yield "stop"

    def _freeze(self, machine):
        with machine.site.frozen():
            yield "freeze"

    def _power_cut(self, machine):
        self.cut_power(machine)
        yield "power cut"
        machine.site.start()

    def cut_power(self, machine):
        machine.cut_power()
        for flow in (self._world.tree, self._world.objects):
            for replica in flow.replicas:
                if replica.machine is machine:
                    flow.judge_replica(replica)

    def _cut_after_wait(self, machine):
        """Other faults may keep the wait from succeeding. Then nothing more is owed."""
        world = self._world
        flow, task = world.tree, world.fan_out
        if machine is flow.source.machine:
            flow, task = world.objects, world.from_bucket
        is_direct = any(target.machine is machine for target in task.targets)
        # A wait does not reach beyond a site whose task has been removed.
        senders = [flow.source] if is_direct else flow.copies
        if not any((copy.machine, "daemon") in self._active for copy in senders):
            mark = flow.mark()
            options = [] if is_direct else ["--cascade"]
            if not task.wait(*options, seconds=2 if self._active else 20):
                flow.acknowledge(mark, task.targets if is_direct else flow.replicas)
                self.waits += 1
        self.cut_power(machine)
        yield "power cut after a wait"
        machine.site.start()

    def _full_home(self, machine):
        is_killed = self._generator.random() < 0.3 and machine is not self.spared
        with machine.full("home"):
            yield "full home" + ", and then kill -9" * is_killed
            if is_killed:
                machine.site.kill()
        if is_killed:
            machine.site.start()

    def _full_store(self, machine):
        disk = self._generator.choice([name for name in machine.disks if name != "home"])
        with machine.full(disk):
            yield f"full disk of {disk}"

    def _cut_link(self, machine):
        ends = self._generator.choice([[machine.end], [machine.gateway],
                                       [machine.end, machine.gateway]])
        with contextlib.ExitStack() as cuts:
            for end in ends:
                cuts.enter_context(end.filtered("meta l4proto { tcp, udp }"))
            yield f"link cut toward {' and '.join(end.host for end in ends)}"

    def _lossy_link(self, machine):
        percent = self._generator.choice([2, 10, 30])
        with machine.end.filtered(f"meta l4proto udp numgen random mod 100 < {percent}"):
            yield f"loss of {percent}%"

    def _slow_link(self, machine):
        with machine.gateway.throttled("2mbit"):
            yield "slow link"

    def _step_clock(self, machine):
        step = (self._generator.choice([5, 10 * MINUTE, 3 * HOUR, 400 * DAY])
                * self._generator.choice([-1, 1]))
        machine.set_clock(step)
        yield f"clock {step:+d} s"
        machine.set_clock(0)

    def _task_at(self, machine, tasks):
        return self._generator.choice([task for task in tasks if task.site is machine.site])

    def _pause(self, machine):
        task = self._task_at(machine, self._world.tasks)
        machine.site.spate("task", "pause", task.name)
        yield f"pause of {task.name}"
        machine.site.spate("task", "resume", task.name)

    def _tune(self, machine):
        task = self._task_at(machine, self._world.tasks)
        settings = [("--limit 1Mbit", "--no-limit")]
        if task in self._world.key_tasks:
            settings += [("--workers 1", "--workers 4"), ("--compress on", "--compress auto")]
        elif "--async" not in task.options:
            settings += [("--async", "--sync --min-copies 1")]
        there, back = self._generator.choice(settings)
        machine.site.spate("task", "set", task.name, *there.split())
        yield f"{there} for {task.name}"
        machine.site.spate("task", "set", task.name, *back.split())

    def _replace_task(self, machine):
        task = self._task_at(machine, self._world.tasks)
        machine.site.spate("task", "remove", task.name)
        yield f"removal of {task.name}"
        task.add()

    def _reopen_store(self, machine):
        copy = self._generator.choice([copy for copy in self._world.copies
                                       if copy.machine is machine and isinstance(copy, Directory)])
        settings = [("--scan", "1s")]
        if copy in [self._world.tree.source, *self._world.shared.copies]:
            settings += [("--feed", "inotify"), ("--feed", "none")]
        option, value = self._generator.choice(settings)
        machine.site.spate("store", "set", copy.store, option, value)
        yield f"{option} {value} for {copy.store}"
        machine.site.spate("store", "set", copy.store, option, "auto")

    def _limit_peer(self, machine):
        peer = self._task_at(machine, self._world.tasks).targets[0].machine.name
        machine.site.spate("peer", "set", peer, "--limit", "500kbit")
        yield f"limit toward {peer}"
        machine.site.spate("peer", "set", peer, "--no-limit")

    def _apply(self, machine):
        file = machine.site.credentials.with_name("exported.yaml")
        file.write_text(machine.site.spate("export").stdout)
        task = self._task_at(machine, self._world.tasks)
        machine.site.spate("task", "remove", task.name)
        yield f"removal of {task.name}, which apply undoes"
        machine.site.spate("apply", file)
