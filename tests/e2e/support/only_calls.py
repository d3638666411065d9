"""usage: only_calls.py 'CALL CALL...' COMMAND...   Any other system call kills the command."""

import ctypes
import errno
import os
import sys

KILL_PROCESS, FAIL, ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
# DPDK tries this as it is loaded, and does without.
DISPENSABLE = {"iopl": FAIL | errno.ENOSYS}


def allow_only(names):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ctypes.c_uint32(KILL_PROCESS)))
    for name, action in (DISPENSABLE | dict.fromkeys(names, ALLOW)).items():
        # Those of other architectures have no number here.
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) >= 0:
            assert seccomp.seccomp_rule_add_array(rules, action, number, 0, None) == 0
    assert seccomp.seccomp_load(rules) == 0


if __name__ == "__main__":
    allow_only(sys.argv[1].split())
    os.execvp(sys.argv[2], sys.argv[2:])
