"""Real NATS servers with JetStream on loopback, and just enough of a client."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import urllib.parse

import pytest

from support import nkeys
from support.shared_servers import scratch
from support.site import launch
from support.system import DEADLINE, run, until


def event_of(bucket, *keys):
    """That these keys of a Bucket were written."""
    return {"Records": [
        {"eventName": "s3:ObjectCreated:Put",
         "s3": {"bucket": {"name": bucket.name},
                "object": {"key": urllib.parse.quote_plus(bucket.prefix + key)}}}
        for key in keys]}


class Client:
    """One thread at a time. A server that is gone or silent raises OSError."""

    def __init__(self, port, greeting=(), tls=None):
        self._socket = socket.create_connection(("127.0.0.1", port), DEADLINE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(5)
        self._input = self._socket.makefile("rb")
        self._inbox = f"_INBOX.{secrets.token_hex(8)}"
        self._numbers = itertools.count()
        try:
            self._line()
            if tls:
                self._input.close()
                self._socket = tls.wrap_socket(self._socket, server_hostname="127.0.0.1")
                self._input = self._socket.makefile("rb")
            hello = {"verbose": False, "headers": True, "no_responders": True, **dict(greeting)}
            self._socket.sendall(
                f"CONNECT {json.dumps(hello)}\r\nSUB {self._inbox}.* 1\r\n".encode())
        except OSError:
            self.close()
            raise

    def close(self):
        self._input.close()
        self._socket.close()

    def _line(self):
        line = self._input.readline()
        if not line or line.startswith(b"-ERR"):
            raise ConnectionError(f"NATS said {line!r}")
        if line == b"PING\r\n":
            self._socket.sendall(b"PONG\r\n")
        return line.decode().split()

    def _send(self, subject, bodies, reply=""):
        encoded = (body if isinstance(body, bytes) else json.dumps(body).encode()
                   for body in bodies)
        self._socket.sendall(b"".join(
            f"PUB {subject} {reply} {len(body)}\r\n".encode() + body + b"\r\n"
            for body in encoded))

    def publish(self, subject, *bodies):
        """Each is bytes, or goes as JSON. The server has read them when this returns."""
        self._send(subject, bodies)
        self._socket.sendall(b"PING\r\n")
        while self._line() != ["PONG"]:
            pass

    def subscribe(self, subject):
        """Holds from its return on."""
        self._socket.sendall(f"SUB {subject} {subject}\r\nPING\r\n".encode())
        while self._line() != ["PONG"]:
            pass

    def receive(self):
        """The subject and the body of the next message."""
        while (words := self._line())[0] not in ("MSG", "HMSG"):
            pass
        message = self._input.read(int(words[-1]) + 2)[:-2]
        return words[1], message[int(words[-2]) if words[0] == "HMSG" else 0:]

    def request(self, subject, body=b""):
        """The answer's bytes, which are empty if nobody listens."""
        reply = f"{self._inbox}.{next(self._numbers)}"
        self._send(subject, [body], reply)
        while True:
            heard, answer = self.receive()
            if heard == reply:
                return answer


class Node:
    """One nats-server."""

    def __init__(self, folder, name, port, settings):
        self.folder = folder
        self.name = name
        self.port = port
        self.settings = settings
        self.process = None
        self.is_frozen = False

    @property
    def is_up(self):
        return bool(self.process) and self.process.poll() is None and not self.is_frozen

    def start(self):
        program = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")
        if not program:
            pytest.skip("needs nats-server")
        (self.folder / "conf").write_text(json.dumps(
            {"server_name": self.name, "listen": f"127.0.0.1:{self.port}",
             "jetstream": {"store_dir": str(self.folder)}, **self.settings}, indent=1))
        with (self.folder / "log").open("ab") as log:
            self.process = launch([program, "-c", self.folder / "conf"], stdout=log, stderr=log)
        self.is_frozen = False
        until(self._listens, "NATS to start", longest_pause=0.05)

    def _listens(self):
        assert self.process.poll() is None, f"NATS died: {self.log()[-2000:]}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait(DEADLINE)

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        self.is_frozen = True
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)
        self.is_frozen = False

    def log(self):
        return (self.folder / "log").read_text(errors="replace")


class Nats:
    """One server, or three as a cluster, started and ready. They go with the lab.

    `auth` is "password", "token" or "creds", for which there is no client().
    `tls` is True, or "mutual" to ask for clients' certificates.
    `settings` go into each server's configuration.
    """

    def __init__(self, lab, nodes=1, *, auth=None, tls=False, settings=(), start=True):
        first_port = lab.port()
        self.folder = scratch(lab)
        self.secret = f'nats-secret-"\\ {secrets.token_hex(8)}'
        self.options = {}  # of its URL
        self.greeting = {}
        self._tls = None
        shared = {**self._set_up_auth(auth), **self._set_up_tls(tls), **dict(settings)}
        routes = [f"127.0.0.1:{first_port + 4 + index}" for index in range(nodes)]
        self.nodes = []
        for index, route in enumerate(routes):
            cluster = {"name": "test", "listen": route,
                       "routes": [f"nats://{other}" for other in routes if other != route]}
            node = Node(self.folder / f"n{index}", f"n{index}", first_port + index,
                        {**shared, **({"cluster": cluster} if nodes > 1 else {})})
            node.folder.mkdir()
            lab.at_end(node.kill)
            self.nodes.append(node)
        if start:
            self.start()

    def _set_up_auth(self, auth):
        if not auth:
            return {}
        if auth == "creds":
            self.options["creds_file"] = self.folder / "user.creds"
            return nkeys.set_up_operator(self.options["creds_file"])
        (self.folder / "secret").write_text(self.secret + "\n")
        self.options[f"{auth}_file"] = self.folder / "secret"
        if auth == "token":
            self.greeting = {"auth_token": self.secret}
            return {"authorization": {"token": self.secret, "timeout": DEADLINE}}
        self.options["user"] = "spate"
        self.greeting = {"user": "spate", "pass": self.secret}
        return {"authorization": {"user": "spate", "password": self.secret, "timeout": DEADLINE}}

    def _set_up_tls(self, tls):
        """The certificate is for 127.0.0.1, and not for localhost."""
        if not tls:
            return {}
        ca, ca_key, cert, key = (str(self.folder / name)
                                 for name in ("ca.pem", "ca.key", "cert.pem", "cert.key"))
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
               "-nodes", "-days", "2"]
        run(*new, "-subj", "/CN=Test authority", "-keyout", ca_key, "-out", ca)
        run(*new, "-subj", "/CN=NATS", "-CA", ca, "-CAkey", ca_key, "-keyout", key, "-out", cert,
            "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
        self._tls = ssl.create_default_context(cafile=ca)
        self._tls.load_cert_chain(cert, key)
        self.options["ca_file"] = ca
        if tls == "mutual":
            self.options.update(cert_file=cert, key_file=key)
        return {"tls": {"cert_file": cert, "key_file": key, "ca_file": ca, "timeout": DEADLINE,
                        "verify": tls == "mutual"}}

    def url(self, stream=None, **options):
        """For --cluster, or with a stream for --feed. An option that is None is left out."""
        query = urllib.parse.urlencode(
            {name: value for name, value in {**self.options, **options}.items()
             if value is not None}, safe="/", quote_via=urllib.parse.quote)
        return ("nats://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)
                + (f"/{stream}" if stream else "") + (f"?{query}" if query else ""))

    def start(self):
        """Starts the nodes that are not running, and waits for JetStream."""
        for node in self.nodes:
            if not node.process or node.process.poll() is not None:
                node.start()
        if "creds_file" not in self.options:
            self.api("INFO")

    def kill(self):
        for node in self.nodes:
            node.kill()

    def stop(self):
        for node in self.nodes:
            if node.is_up:
                node.stop()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        yield
        self.start()

    def client(self):
        """Of a node that is up; for `with`."""
        port = next(node.port for node in self.nodes if node.is_up)
        return contextlib.closing(Client(port, self.greeting, self._tls))

    def _ask_jetstream(self, subject, body):
        def answer():
            with contextlib.suppress(OSError), self.client() as client:
                reply = json.loads(client.request(subject, body) or "{}")
                return reply.get("error", {}).get("code") != 503 and reply

        return until(answer, f"JetStream to answer {subject}")

    def api(self, call, body=b""):
        """Such as api("STREAM.INFO.events"). Waits out an election; other errors are returned."""
        return self._ask_jetstream(f"$JS.API.{call}", body)

    def add_stream(self, name, *subjects, **config):
        config = {"name": name, "subjects": subjects, "num_replicas": len(self.nodes), **config}
        until(lambda: "error" not in self.api(f"STREAM.CREATE.{name}", config), "a new stream")

    def streams(self):
        return self.api("STREAM.NAMES")["streams"] or []

    def publish(self, subject, *bodies):
        """To a stream, which has stored the last of them when this returns."""
        if bodies[:-1]:
            with self.client() as client:
                client.publish(subject, *bodies[:-1])
        reply = self._ask_jetstream(subject, bodies[-1])
        assert "error" not in reply, reply

    def leader(self, stream=None):
        """The node that leads a stream, or else JetStream as a whole."""
        def of_stream():
            name = self.api(f"STREAM.INFO.{stream}").get("cluster", {}).get("leader")
            return next((node for node in self.nodes if node.name == name and node.is_up), None)

        def of_all():
            return next((node for node in self.nodes if node.is_up and node.log().rpartition(
                "Starting nats-server")[2].rpartition("metadata leader")[0].endswith(
                    "Self is new JetStream cluster ")), None)

        if len(self.nodes) == 1:
            return self.nodes[0]
        return until(of_stream if stream else of_all, "a leader")
