"""Network namespaces joined by veth pairs, and what can go wrong between them."""

import contextlib
import ctypes
import json
import os
import socket
import struct

from support.system import run, until

CLONE_NEWNET = 0x40000000
NETLINK_NETFILTER = 12
# IPCTNL_MSG_CT_DELETE with NLM_F_REQUEST and NLM_F_ACK. Naming no connection means all of them.
FORGET_CONNECTIONS = struct.pack("IHHII4x", 20, 0x102, 5, 0, 0)


def enter(descriptor):
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    def __init__(self, name):
        self.name = name
        self.hosts = None  # a file that programs in here see as /etc/hosts
        run("ip", "netns", "add", name)

    def command(self, *words):
        if self.hosts:  # `ip netns exec` gives each program mounts of its own
            words = ["sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', self.hosts, *words]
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

    def host_of(self, version):
        return self.host if version == 4 else self.host6

    def add_host(self):
        """Gives this end a second IPv4 address, and returns it."""
        host = f"{self.host}0"
        self.namespace.ip("address", "add", f"{host}/24", "dev", self.interface)
        return host

    def set_mtu(self, mtu):
        self.namespace.ip("link", "set", self.interface, "mtu", mtu)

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


class Router:
    """Forwards between two cables: inside --- inner, outer --- outside."""

    def __init__(self, inner_cable, outer_cable):
        self.inside, self.inner = inner_cable
        self.outer, self.outside = outer_cable
        self.namespace = self.inner.namespace
        for switch in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
            self.namespace.run("tee", f"/proc/sys/net/{switch}", stdin="1")
        for end, gateway in ((self.inside, self.inner), (self.outside, self.outer)):
            for host in (gateway.host, gateway.host6):
                end.namespace.ip("route", "add", "default", "via", host)

    def set_mtu(self, mtu):
        for end in (self.inside, self.inner, self.outer, self.outside):
            end.set_mtu(mtu)

    def translate(self, port, host=None):
        """Becomes a NAT that forwards no port, sends UDP from `port`, and has no old mapping."""
        host = host or self.outer.host
        self.namespace.run("nft", "-f", "-", stdin=f"""
            table inet translation
            delete table inet translation
            table inet translation {{
                chain leaving {{
                    type nat hook postrouting priority srcnat
                    oifname != {self.outer.interface} return
                    meta l4proto udp snat ip to {host}:{port}
                    meta l4proto udp snat ip6 to [{self.outer.host6}]:{port}
                    meta l4proto tcp masquerade
                }}
                chain unasked {{
                    type filter hook prerouting priority filter
                    iifname {self.outer.interface} meta l4proto {{ tcp, udp }} ct state new drop
                }}
            }}""")
        with self.namespace.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER) as kernel:
            kernel.send(FORGET_CONNECTIONS)
            assert struct.unpack_from("16xi", kernel.recv(4096)) == (0,)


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
