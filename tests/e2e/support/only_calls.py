"""usage: only_calls.py 'CALL CALL...' COMMAND...   Any other system call kills the command.

With 'not CALL CALL...', it is those that kill it. 'CALL=N' is a call whose second argument is N.
"""

import ctypes
import errno
import os
import resource
import struct
import sys

KILL_PROCESS, FAIL, ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
IS_EQUAL = 4
# DPDK tries this as it is loaded, and does without.
DISPENSABLE = {"iopl": FAIL | errno.ENOSYS}


def load_rules(default, actions):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ctypes.c_uint32(default)))
    for name, action in actions.items():
        name, _, value = name.partition("=")
        condition = struct.pack("IIQQ", 1, IS_EQUAL, int(value, 0), 0) if value else None
        # Those of other architectures have no number here.
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) >= 0:
            assert seccomp.seccomp_rule_add_array(rules, action, number, bool(value),
                                                  condition) == 0
    assert seccomp.seccomp_load(rules) == 0


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    names = sys.argv[1].split()
    if names[0] == "not":
        load_rules(ALLOW, dict.fromkeys(names[1:], KILL_PROCESS))
    else:
        load_rules(KILL_PROCESS, DISPENSABLE | dict.fromkeys(names, ALLOW))
    os.execvp(sys.argv[2], sys.argv[2:])
