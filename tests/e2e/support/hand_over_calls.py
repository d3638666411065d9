"""usage: hand_over_calls.py SOCKET 'CALL CALL...' COMMAND...   For system_calls.py.

Those calls of the command wait for an answer from whoever listens at SOCKET, which is in hex.
"""

import ctypes
import os
import socket
import sys

NOTIFY, ALLOW = 0x7FC00000, 0x7FFF0000
SECCOMP = ctypes.CDLL("libseccomp.so.2")
SECCOMP.seccomp_init.restype = ctypes.c_void_p


def number_of(name):
    return SECCOMP.seccomp_syscall_resolve_name(name.encode())


def load_rules(names):
    """Returns the descriptor on which the calls arrive."""
    rules = ctypes.c_void_p(SECCOMP.seccomp_init(ALLOW))
    for name in names:
        assert SECCOMP.seccomp_rule_add_array(rules, NOTIFY, number_of(name), 0, None) == 0
    assert SECCOMP.seccomp_load(rules) == 0
    return SECCOMP.seccomp_notify_fd(rules)


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as door:
        door.connect(bytes.fromhex(sys.argv[1]))
        # Not send_fds(): its import would wait for an answer that nobody can give yet.
        door.sendmsg([b"!"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS,
                               bytes(ctypes.c_int(load_rules(sys.argv[2].split()))))])
    os.execvp(sys.argv[3], sys.argv[3:])
