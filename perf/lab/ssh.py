"""A private sshd at the target, and connections to it that are already logged in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .processes import Background, run
from .sandbox import SCRATCH, TARGET

_HOME = SCRATCH / "ssh"
CLIENT_KEY = _HOME / "client"
KNOWN_HOSTS = _HOME / "known_hosts"

# HOME is moved so that no peer pays for root's shell start-up files.
_SERVER_CONFIG = f"""\
ListenAddress {TARGET.address}
HostKey {_HOME}/host
AuthorizedKeysFile {CLIENT_KEY}.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
PermitUserRC no
SetEnv HOME={_HOME}
MaxStartups 100
Ciphers aes128-gcm@openssh.com
Compression no
Subsystem sftp internal-sftp
"""

_CLIENT_CONFIG = f"""\
User root
IdentityFile {CLIENT_KEY}
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {KNOWN_HOSTS}
GlobalKnownHostsFile none
BatchMode yes
"""


def _write_settings() -> None:
    _HOME.mkdir()
    Path("/run/sshd").mkdir()
    for key in (CLIENT_KEY, _HOME / "host"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    KNOWN_HOSTS.write_text(f"{TARGET.address} {(_HOME / 'host.pub').read_text()}")
    (_HOME / "sshd_config").write_text(_SERVER_CONFIG)
    (_HOME / "ssh_config").write_text(_CLIENT_CONFIG)


@contextmanager
def server() -> Iterator[None]:
    if not _HOME.exists():
        _write_settings()
    with Background([*TARGET.enter, "/usr/sbin/sshd", "-De", "-f", _HOME / "sshd_config"]) as sshd:
        sshd.wait_until(lambda: "Server listening" in sshd.output(), "sshd to listen")
        yield


@contextmanager
def connections(count: int) -> Iterator[list[list[str]]]:
    """Yields, for each separate TCP connection, an ssh command that lacks only the host."""
    sockets = [_HOME / f"master-{number}" for number in range(count)]
    shells = [["ssh", "-F", f"{_HOME}/ssh_config", "-S", str(socket)] for socket in sockets]
    with server(), ExitStack() as stack:
        masters = [stack.enter_context(Background([*shell, "-MN", TARGET.address]))
                   for shell in shells]
        for master, socket in zip(masters, sockets):
            master.wait_until(socket.exists, "ssh to log in")
        yield shells
