"""One server of each kind for a whole run, started when a test first asks for it.

They are children of pytest's first process, so they end with it however it ends. The processes
that run the tests ask it on a socket.
"""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import traceback
from pathlib import Path

from support import servers
from support.system import GIB, claim_port

FOLDER_VARIABLE = "SPATE_TEST_SERVERS"


def scratch_folder():
    """In memory where there is room."""
    has_room = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 * GIB
    return Path(tempfile.mkdtemp(prefix="spate-servers-", dir="/dev/shm" if has_room else None))


def scratch(lab):
    """A new folder beside the run's servers, which goes with the lab.

    Other tests can keep the disk busy for longer than a request to NATS or a lease lasts.
    """
    folder = Path(tempfile.mkdtemp(dir=os.environ[FOLDER_VARIABLE]))
    lab.at_end(shutil.rmtree, folder)
    return folder


def serve(server_kind, folder, listener, cleanup):
    """Never returns: a child is killed when the thread that started it ends."""
    answer = None
    while True:
        with listener.accept()[0] as asker, contextlib.suppress(OSError):
            if answer is None:
                try:
                    server = server_kind(folder, claim_port(cleanup))
                    cleanup.callback(server.kill)
                    server.start()
                    answer = str(server.port)
                except Exception:
                    answer = traceback.format_exc()
            asker.sendall(answer.encode())


def offer(cleanup):
    """Call it before the processes that run the tests are started."""
    root = scratch_folder()
    # Its input ends when this process does, even by SIGKILL.
    cleanup.enter_context(subprocess.Popen(
        ["sh", "-c", 'cat; rm -rf "$0" || { sleep 1; rm -rf "$0"; }', root],
        stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
        start_new_session=True))
    os.environ[FOLDER_VARIABLE] = str(root)
    for name, kind in servers.KINDS.items():
        (root / name).mkdir()
        listener = socket.create_server(str(root / f"{name}.sock"), family=socket.AF_UNIX)
        threading.Thread(target=serve, args=[kind, root / name, listener, cleanup],
                         daemon=True).start()


def ask_for(name):
    asking = socket.socket(socket.AF_UNIX)
    asking.connect(f"{os.environ[FOLDER_VARIABLE]}/{name}.sock")
    return asking


def start_early(name):
    if (servers.PROGRAMS / servers.KINDS[name].program).exists():
        ask_for(name).close()


@functools.cache
def shared(name):
    kind = servers.KINDS[name]
    servers.program(kind.program)
    with ask_for(name) as asking, asking.makefile() as lines:
        answer = lines.read()
    assert answer.isdigit(), answer
    return kind(Path(os.environ[FOLDER_VARIABLE], name), int(answer))
