"""The service's control socket, as the group spate, other users and root meet it."""

import contextlib
import json
import os
import shutil
import socket
import stat

import pytest

from support import control
from support.control import assert_one_line, request
from support.runbooks import read_runbooks
from support.service import GROUP, Machine, directive
from support.site import BUILD, Command
from support.system import DEADLINE, KIB, NOBODY, acting_as, until

pytestmark = pytest.mark.root
NOT_ALLOWED = -32001
READERS_MAX = 64


class Service:
    """A daemon with the unit's own command line, on a machine of its own."""

    def __init__(self, lab, **options):
        self.machine = Machine(lab, **options)
        self.site = lab.site("berlin", namespace=self.machine,
                             home=self.machine.root / "var/lib/spate",
                             options=directive("ExecStart")[1:-1])
        self.folder = self.machine.root / "run/spate"
        self.user_home = lab.directory("user", NOBODY)
        self._programs = lab.directory("bin")
        shutil.copy(BUILD / "spate", self._programs)

    def type(self, line, code=0, group=GROUP, uid=NOBODY):
        return Command(self.machine.command(
            "setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={group}", "env", "-u",
            "SPATE_HOME", "-u", "XDG_STATE_HOME", f"HOME={self.user_home}",
            f"PATH={self._programs}:/usr/bin:/bin", "sh", "-c", line)).finish(code)

    @contextlib.contextmanager
    def connection(self, uid=NOBODY):
        folder = os.open(self.folder, os.O_PATH)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(DEADLINE)
            with acting_as(uid, GROUP):
                connection.connect(f"/proc/self/fd/{folder}/control.sock")
            os.close(folder)
            yield connection


def answer_to(connection, text):
    connection.sendall(text)
    with connection.makefile("rb") as answers:
        return json.loads(answers.readline())


@pytest.fixture
def service(lab):
    service = Service(lab)
    (lab.directory("media") / "a").touch()
    service.site.spate("store", "add", "media", lab.path / "media")
    service.site.spate("store", "add", "copy", lab.path / "copy", "--accept", "berlin")
    service.site.spate("task", "add", "dr", "media", "copy")
    service.site.wait()
    return service


def test_the_group_looks_with_no_option_and_is_sent_to_sudo_for_a_change(service):
    looking = read_runbooks("install.md")["The group spate"][-1]
    assert "berlin" in "".join(service.type(line).stdout for _, line in looking)
    assert_one_line(service.type("spate task pause dr", 1), "use sudo")
    assert_one_line(service.type("spate --home /var/lib/spate status", 3), "use sudo")
    assert_one_line(service.type("spate status", 3, group=NOBODY), "use sudo", "group spate")
    service.type("spate task pause dr", uid=0)

    def access(name):
        status = (service.folder / name).stat()
        return stat.S_IMODE(status.st_mode), status.st_gid

    assert (access("control.sock"), access("nbd.sock")) == ((0o660, GROUP), (0o660, 0))

    # Neither a home that was named, nor a site of one's own that is down, stands for the service.
    assert_one_line(service.type("SPATE_HOME=~/other spate status", 3), "no daemon")
    service.type("mkdir -p ~/.local/state/spate && touch ~/.local/state/spate/site.key")
    assert_one_line(service.type("spate status", 3), "no daemon")


def test_a_reader_can_change_nothing(service):
    before = (service.site.home / "config.json").read_bytes()
    calls = [request(f"{kind}.{verb}", name=name) for verb in ("add", "set", "remove")
             for kind, name in (("peer", "tokyo"), ("store", "copy"), ("task", "dr"))]
    calls += [request(method, name="dr") for method in (
        "store.rescan store.reset store.token task.pause task.resume task.dry_run restore wait "
        "verify promote demote apply id.rotate doctor bench held no.such").split()]
    calls += [request("conflicts", store="copy", clear=clear) for clear in (True, 1, "no")]
    calls += [request("status", task="x" * 64 * KIB)]
    with service.connection() as reader:
        for call in calls:
            assert answer_to(reader, call)["error"]["code"] == NOT_ALLOWED, call[:80]
        reader.sendall(b'{"jsonrpc": "2.0", "method": "task.pause", "params": {"name": "dr"}}\n')
        assert "result" in answer_to(reader, request("conflicts", store="copy", clear=False))
    assert (service.site.home / "config.json").read_bytes() == before
    with service.connection(uid=0) as root:
        assert "result" in answer_to(root, request("task.pause", name="dr"))


def test_readers_crowd_out_no_owner(service):
    with contextlib.ExitStack() as stack:
        readers = [stack.enter_context(service.connection()) for _ in range(READERS_MAX)]
        answers = [answer_to(reader, request("events")) for reader in readers[:16]]
        assert ["result" in answer for answer in answers] == [True] * 8 + [False] * 8
        for reader in readers[8:]:
            reader.sendall(request("status") * 1000)
        with service.connection() as late, late.makefile("rb") as told:
            assert b"limit" in told.readline()

        with service.connection(uid=0) as root:
            assert "result" in answer_to(root, request("events"))
        assert "result" in control.ask(service.site, "status")

    def can_follow():
        with contextlib.suppress(ConnectionError), service.connection() as reader:
            return "result" in answer_to(reader, request("events"))

    until(can_follow, "the readers' places to be free")


def test_without_the_group_the_socket_stays_private(lab):
    service = Service(lab, has_group=False)
    assert stat.S_IMODE((service.folder / "control.sock").stat().st_mode) == 0o600
    assert "there is no group spate" in service.site.log()
