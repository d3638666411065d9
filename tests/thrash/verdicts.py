"""The seven promises, and how one is reported as broken."""

import enum

from support.system import DEADLINE, until


class Promise(enum.Enum):
    DURABLE = "acknowledged means durable"
    WHOLE = "whole or not at all"
    KEPT = "no write vanishes"
    CONVERGED = "sites converge and fall silent"
    UNHINDERED = "a bad key or a slow target holds up nothing else"
    CONFINED = "a peer reaches only the stores that accept it"
    BOUNDED = "memory and descriptors are bounded"


class Broken(Exception):
    def __init__(self, promise, evidence):
        super().__init__(f"{promise.value}: {evidence}")
        self.promise = promise


def require(promise, holds, evidence):
    if not holds:
        raise Broken(promise, evidence)


def eventually(promise, complaint, patience=DEADLINE):
    """Polls until `complaint()` has none. Only a run that fails uses up its patience."""
    last = None

    def is_content():
        nonlocal last
        last = None
        last = complaint()
        return not last

    try:
        until(is_content, promise.value, patience, longest_pause=0.5)
    except AssertionError:
        if not last:
            raise
        raise Broken(promise, last) from None
