"""What a member makes of calls, from a test that plays another member."""

import json
import struct

from support.nats import Client
from support.system import until

ASK, PROBE, CANCEL, TEXT, UNKNOWN = 0, 1, 3, 4, 6
CALLER = 7


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + number(value >> 7)


class Caller(Client):
    """Its calls are numbered. Each reply must fit one message."""

    def __init__(self, cluster):
        super().__init__(cluster.nats.nodes[0].port)
        self.member = cluster[0].status()["members"][0]["id"]
        self.subscribe(f"spate.berlin.call.{CALLER:016x}.*")

    def send_raw(self, call, body):
        self._send(f"spate.berlin.call.{self.member}.{call:016x}", [body])

    def send(self, call, kind, text=b"", version=1, whole=None, offset=0):
        self.send_raw(call, struct.pack("<BBQ", version, kind, CALLER) + number(0)
                      + number(whole or len(text)) + number(offset) + text)

    def ask(self, call, method, revision=0, **parameters):
        self.send(call, ASK, json.dumps(
            {"method": method, "params": parameters, "revision": revision}).encode())

    def hear(self):
        """The call, the kind, and the JSON or None."""
        subject, body = self.receive()
        text = body[body.index(b'{"jsonrpc"'):] if body[1] == TEXT else b"null"
        return int(subject.split(".")[-1], 16), body[1], json.loads(text)

    def refusal(self):
        return self.hear()[2]["error"]["message"]


def test_a_member_takes_only_sound_calls_of_the_methods_for_members(cluster, lab):
    member = cluster.add()
    member.spate("store", "add", "source", *cluster.bucket().arguments())
    caller = Caller(cluster)
    lab.at_end(caller.close)

    for method in ("store.remove", "store.token", "task.add", "restore", "id"):
        caller.ask(1, method, name="source")
        assert "no method" in caller.refusal()
    caller.send(2, ASK, b"[not JSON")
    assert "no method or parameters" in caller.refusal()
    caller.send(3, ASK, b"{}", version=2)
    assert caller.hear() == (3, UNKNOWN, None)

    # None of these is answered.
    caller.send_raw(4, b"\x01")
    caller.send(5, 200, b"{}")
    caller.send(6, ASK, b"{}", whole=1 << 40)
    caller.send(7, ASK, b"{}", whole=10, offset=8)
    caller.send(8, TEXT, b"{}")
    caller.ask(9, "status", revision=1 << 62)

    text = json.dumps({"method": "events", "params": {}}).encode()
    caller.send(10, ASK, text[:9], whole=len(text))
    caller.send(10, ASK, text[9:], whole=len(text), offset=9)
    call, _, answer = caller.hear()
    assert (call, answer["result"]) == (10, {"subscribed": True})
    caller.send(10, CANCEL)

    def is_forgotten():
        caller.send(10, PROBE)
        return caller.hear() == (10, UNKNOWN, None)

    until(is_forgotten, "the call to be cancelled")
    assert member.store("source")
