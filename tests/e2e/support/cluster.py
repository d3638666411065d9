"""One site of several real daemons, on real NATS servers."""

import contextlib
import shutil

from support import control
from support.shared_servers import scratch
from support.system import until

LEASE_SECONDS = 4


def are_level(shares):
    """Whether members with these counts of keys leave their ranges where they are."""
    return max(shares) <= 2.5 * min(shares)


class Cluster:
    """Each member is a Site, to be killed, frozen or restarted as any. `nats` is the test's own.

    `cluster[0]` is the first member.
    """

    def __init__(self, lab, nats, minio, name="berlin", lease=LEASE_SECONDS):
        self.lab = lab
        self.nats = nats
        self.minio = minio
        self.name = name
        self.lease = lease
        self.members = []

    def __getitem__(self, number):
        return self.members[number]

    def enlist(self, site, url=None):
        """Makes a site a member from its next start on."""
        site.options += ["--cluster", url or self.nats.url(), "--lease", f"{self.lease}s"]
        self.members.append(site)
        return site

    def add(self, *, start=True, with_key=False, url=None, **options):
        """A new member. `with_key` gives it the first one's key. Takes the options of Site."""
        home = scratch(self.lab) / "home"
        member = self.enlist(self.lab.site(self.name, start=False, home=home, **options), url)
        if with_key:
            member.home.mkdir(mode=0o700)
            shutil.copy(self[0].home / "site.key", member.home)
        if start:
            member.start()
            self.until_joined(member)
        return member

    def grow(self, count, **options):
        return [self.add(**options) for _ in range(count)]

    def running(self):
        return [member for member in self.members if member.process]

    @staticmethod
    def until_joined(member):
        """From then on it takes commands. Only then does it know the site's key."""
        def knows_key():
            with contextlib.suppress(FileNotFoundError, ConnectionError):
                return "result" in control.ask(member, "id")

        until(knows_key, f"the member at {member.address()} to join")

    @staticmethod
    def until_taken(member, *command):
        """For a change just after NATS has come back, which the member may not know yet.

        A try that NATS left unanswered may have taken effect. The next is then refused as needless.
        """
        may_be_taken = False

        def is_taken():
            nonlocal may_be_taken
            result = member.spate(*command, code=None)
            print(result.stderr, end="")
            if "may yet take effect" in result.stderr:
                may_be_taken = True
                return False
            return result.returncode == 0 or (
                may_be_taken and "nothing was changed" not in result.stderr)

        until(is_taken, f"{command} to succeed")

    def bucket(self, prefix=""):
        return self.minio.bucket(self.lab, prefix)

    def copy(self, source, *replicas, options=(), source_options=(), source_via=None, via=None):
        """The task `dr` goes from the store `source` to `r0`, `r1` and so on."""
        member = self.running()[0]
        names = [f"r{number}" for number in range(len(replicas))]
        member.spate("store", "add", "source", *source.arguments(source_via), *source_options)
        for name, replica in zip(names, replicas):
            member.spate("store", "add", name, *replica.arguments(via), "--accept", self.name)
        member.spate("task", "add", "dr", "source", *names, *options)
