"""`spate` on a terminal."""

import contextlib
import os
import pty
import re
import select

import pytest

from support.site import BUILD, launch
from support.system import DEADLINE


@contextlib.contextmanager
def on_a_terminal(site, *arguments):
    screen, terminal = pty.openpty()
    with launch(["env", "TERM=xterm", BUILD / "spate", "--home", site.home, *arguments],
                stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            yield process, screen
        finally:
            process.kill()
            os.close(screen)


def read_until(screen, pattern):
    shown = b""
    while not re.search(pattern, shown):
        assert select.select([screen], [], [], DEADLINE)[0] and len(shown) < 30000, shown
        try:
            shown += os.read(screen, 4096)
        except OSError:
            pytest.fail(f"the command ended, having shown {shown[-300:]}")
    return shown
