"""Network namespaces joined by veth pairs, and what can go wrong between them."""

import contextlib
import ctypes
import json
import os
import socket

from support.system import run, until

CLONE_NEWNET = 0x40000000


def enter(descriptor):
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    def __init__(self, name):
        self.name = name
        run("ip", "netns", "add", name)

    def command(self, *words):
        return ["ip", "netns", "exec", self.name, *words]

    def run(self, *words, stdin=None):
        return run(*self.command(*words), stdin=stdin)

    def ip(self, *words):
        return run("ip", "-n", self.name, *words)

    def socket(self, *arguments):
        with open("/proc/thread-self/ns/net") as outside, open(f"/run/netns/{self.name}") as inside:
            enter(inside.fileno())
            try:
                return socket.socket(*arguments)
            finally:
                enter(outside.fileno())

    def close(self):
        run("ip", "netns", "delete", self.name)


class End:
    """One end of a cable."""

    def __init__(self, namespace, cable, side):
        self.namespace = namespace
        self.interface = f"cable{cable}"
        self.host = f"10.77.{cable}.{side}"
        self.host6 = f"fd77:{cable}::{side}"

    def bring_up(self):
        self.namespace.ip("address", "add", f"{self.host}/24", "dev", self.interface)
        self.namespace.ip("address", "add", f"{self.host6}/64", "dev", self.interface, "nodad")
        self.namespace.ip("link", "set", self.interface, "up")

    def describe(self):
        return json.loads(self.namespace.ip("-json", "-stats", "link", "show", self.interface))[0]

    def sent_bytes(self):
        """The kernel's count, which outlives a daemon."""
        return self.describe()["stats64"]["tx"]["bytes"]

    def send_single_packets(self):
        """Segments before the cable, so that the other end's rules see each datagram apart."""
        self.namespace.run("ethtool", "-K", self.interface, "tx-udp-segmentation", "off",
                           "gso", "off")

    @contextlib.contextmanager
    def throttled(self, rate):
        """Limits what this end sends."""
        self.namespace.run("tc", "qdisc", "add", "dev", self.interface, "root", "tbf",
                           "rate", rate, "burst", "128k", "limit", "512k")
        yield
        self.namespace.run("tc", "qdisc", "delete", "dev", self.interface, "root")

    @contextlib.contextmanager
    def filtered(self, match, action="drop"):
        """Applies an nftables rule to what this end receives. Gives a function: its hits so far."""
        table = f"inet {self.interface}"
        self.namespace.run("nft", "-f", "-", stdin=f"""
            table {table} {{
                chain arriving {{
                    type filter hook prerouting priority 0
                    iifname {self.interface} {match} counter {action}
                }}
            }}""")

        def hits():
            return int(self.namespace.run("nft", f"list table {table}").split(" packets ")[1]
                       .split()[0])

        yield hits
        self.namespace.run("nft", f"delete table {table}")

    @contextlib.contextmanager
    def stalled_after(self, size):
        """Lets `size` bytes of UDP in and then none, which holds a transfer at a known point.

        Gives a function that returns when that point is reached.
        """
        with self.filtered(f"meta l4proto udp quota over {size} bytes") as hits:
            yield lambda: until(hits, f"{size} bytes to arrive")

    @contextlib.contextmanager
    def captured(self):
        """Gives a function that returns the next UDP payload of some least size to arrive here.

        It sees what `filtered` drops, too.
        """
        with self.namespace.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as tap:
            tap.bind((self.interface, 0x0800))
            tap.setblocking(False)

            def take(least_size):
                with contextlib.suppress(BlockingIOError):
                    while packet := tap.recv(65536):
                        payload = packet[(packet[0] & 15) * 4 + 8:]
                        if packet[9] == socket.IPPROTO_UDP and len(payload) >= least_size:
                            return payload
                return None

            yield lambda least_size: until(lambda: take(least_size), "a datagram")


def lay_cable(one, other, number):
    ends = End(one, number, 1), End(other, number, 2)
    run("ip", "link", "add", ends[0].interface, "netns", one.name, "type", "veth",
        "peer", "name", ends[1].interface, "netns", other.name)
    for end in ends:
        end.bring_up()
    until(lambda: all(end.describe()["operstate"] == "UP" for end in ends), "the cable's carrier")
    return ends


def unique_name(number):
    return f"spate-test-{os.getpid()}-{number}"
