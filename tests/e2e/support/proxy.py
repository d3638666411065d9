"""A proxy before an S3 server, which notes each request and can make it fail.

Requests pass unchanged, Host and all, so their signatures hold. A fault is a function that takes
the Exchange and deals with it: see support/faults.py.
"""

import contextlib
import math
import socket
import struct
import threading
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote

from support.system import KIB, until

BLOCK = 256 * KIB


class Hangup(Exception):
    """Ends the client's connection."""


class Message:
    """The head of a request or a reply. The names of `headers` are in lower case."""

    def __init__(self, stream):
        lines = []
        while (line := stream.readline()) != b"\r\n":
            if not line:
                raise Hangup
            lines.append(line)
        self.head = b"".join(lines) + b"\r\n"
        self.words = lines[0].decode("latin-1").split()
        fields = (line.decode("latin-1").partition(":") for line in lines[1:])
        self.headers = {name.lower(): value.strip() for name, _, value in fields}
        self.length = int(self.headers.get("content-length", 0))
        self.is_chunked = self.headers.get("transfer-encoding") == "chunked"

    def blocks(self, stream):
        """The body as it is on the wire."""
        if not self.is_chunked:
            yield from read_blocks(stream, self.length)
            return
        while line := stream.readline():
            size = int(line.split(b";")[0], 16)
            yield line + b"".join(read_blocks(stream, size)) + stream.readline()
            if size == 0:
                return
        raise Hangup


def read_blocks(stream, length):
    while length:
        if not (block := stream.read1(min(length, BLOCK))):
            raise Hangup
        length -= len(block)
        yield block


class Request(Message):
    """`key` is the object's whole name, empty for the bucket. `status` is None until it is known.

    `sent` and `received` count the bytes of the two bodies that have passed.
    """

    def __init__(self, stream):
        super().__init__(stream)
        self.method = self.words[0]
        path, _, query = self.words[1].partition("?")
        self.bucket, _, self.key = unquote(path[1:], errors="surrogateescape").partition("/")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.kind = self._kind()
        self.is_spates_own = "/.spate/" in "/" + self.key
        self.status = None
        self.sent = self.received = 0

    def _kind(self):
        if "uploadId" in self.query:
            return {"PUT": "part", "POST": "complete", "DELETE": "abort"}.get(self.method, "parts")
        if "uploads" in self.query:
            return "create" if self.method == "POST" else "uploads"
        if "tagging" in self.query:
            return "tags"
        if "delete" in self.query:
            return "delete"
        if not self.key:
            return "list" if "list-type" in self.query else "bucket"
        return "copy" if "x-amz-copy-source" in self.headers else self.method.lower()

    def __repr__(self):
        return f"<{self.method} {self.words[1]}: {self.status}>"


class Exchange:
    """One request on its way. Nothing of its body has been read yet."""

    def __init__(self, connection, request):
        self.request = request
        self._connection = connection
        self._body = request.blocks(connection.from_client)
        self._released = connection.proxy.released

    def body(self):
        """The blocks of the request's body that are still to come."""
        for block in self._body:
            self.request.sent += len(block)
            yield block

    def ask_server(self, body=None):
        """Returns the reply and the blocks of its body."""
        server, from_server = self._connection.to_server()
        server.sendall(self.request.head)
        for block in self.body() if body is None else body:
            # A server that refuses may stop reading, and its reply is still wanted.
            with contextlib.suppress(ConnectionError):
                server.sendall(block)
        while (reply := Message(from_server)).words[1] == "100":
            pass
        self.request.status = int(reply.words[1])
        self._connection.was_refused = self.request.status in (400, 409, 412)
        if reply.headers.get("connection") == "close":
            self._connection.is_last = True
        has_body = self.request.method != "HEAD" and self.request.status not in (204, 304)
        return reply, reply.blocks(from_server) if has_body else iter(())

    def send(self, head, blocks=()):
        self._connection.client.sendall(head)
        for block in blocks:
            self.request.received += len(block)
            self._connection.client.sendall(block)

    def forward(self, body=None):
        reply, blocks = self.ask_server(body)
        self.send(reply.head, blocks)

    def answer(self, status, body=b"", headers=()):
        """In the server's stead."""
        for _ in self.body():
            pass
        self.request.status = status
        fields = {"Content-Length": len(body), **dict(headers)}
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n" + "".join(
            f"{name}: {value}\r\n" for name, value in fields.items()) + "\r\n"
        self.send(head.encode("latin-1"), [] if self.request.method == "HEAD" else [body])

    def reset(self):
        self._connection.client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                           struct.pack("ii", 1, 0))
        raise Hangup

    def hold(self):
        """Returns at the proxy's first release() since the request came."""
        self._released.wait()


class Connection:
    def __init__(self, proxy, client):
        self.proxy = proxy
        self.client = client
        self.from_client = client.makefile("rb")
        self.is_last = False
        self.was_refused = False
        self.has_ended = False
        self._server = self._from_server = None
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def to_server(self):
        """MinIO hangs up unannounced after some refusals, which would use up the next fault."""
        if self._server and self.was_refused:
            self._from_server.close()
            self._server.close()
            self._server = None
        if not self._server:
            self._server = socket.create_connection(("127.0.0.1", self.proxy.server_port))
            self._server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._from_server = self._server.makefile("rb")
        return self._server, self._from_server

    def serve(self):
        try:
            while not self.is_last:
                request = Request(self.from_client)
                if request.headers.get("expect") == "100-continue":
                    self.client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
                exchange = Exchange(self, request)
                self.proxy.admit(request)(exchange)
        except (Hangup, OSError):
            pass
        except Exception as failure:
            self.proxy.failures.append(failure)
        finally:
            ends = self.from_client, self.client, self._from_server, self._server
            for end in filter(None, ends):
                end.close()
            self.has_ended = True

    def cut(self):
        for end in filter(None, (self.client, self._server)):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def matcher(kind=None, *, where=None, own=False, **fields):
    """Picks requests by kind ("get head put copy delete list tags create part complete abort parts
    uploads bucket", or several), by a function, and by fields such as `key` and `method`.

    Those for Spate's own objects are left out unless `own`.
    """
    return lambda request: ((kind is None or request.kind in kind.split())
                            and (own or not request.is_spates_own)
                            and all(getattr(request, name) == fields[name] for name in fields)
                            and (where is None or where(request)))


class Rule:
    """`hits` are the requests that it has dealt with."""

    def __init__(self, fault, matches, skip, times):
        self.fault = fault
        self.hits = []
        self._matches = matches
        self._skip = skip
        self._times = math.inf if times is None else times

    def takes(self, request):
        if len(self.hits) >= self._times or not self._matches(request):
            return False
        self._skip -= 1
        if self._skip < 0:
            self.hits.append(request)
        return self._skip < 0

    def end(self):
        self._times = 0


class Proxy:
    """`log` holds every request, from the moment that its head has come."""

    def __init__(self, server_port, port):
        self.server_port = server_port
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        self.log = []
        self.failures = []
        self.connections = []
        self._rules = []
        self._lock = threading.Lock()
        self.released = threading.Event()
        self._listen()

    def inject(self, fault, kind=None, *, times=1, skip=0, **match):
        """Applies to `times` requests, or with None to all, after `skip`. The oldest rule wins.

        The other arguments are matcher()'s.
        """
        self._rules.append(Rule(fault, matcher(kind, **match), skip, times))
        return self._rules[-1]

    def requests(self, kind=None, **match):
        return list(filter(matcher(kind, **match), self.log))

    def admit(self, request):
        with self._lock:
            self.log.append(request)
            return next((rule.fault for rule in self._rules if rule.takes(request)),
                        Exchange.forward)

    def release(self):
        """Lets the requests that are stalled go on."""
        released, self.released = self.released, threading.Event()
        released.set()

    def heal(self):
        """Ends every rule and every stall."""
        with self._lock:
            self._rules = []
        self.release()

    def until_drained(self):
        """With its clients gone: returns when the server has dealt with all that they sent."""
        until(lambda: all(connection.has_ended for connection in self.connections),
              "the proxy's connections to end")

    def _listen(self):
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        with self._listener, contextlib.suppress(OSError):
            while True:
                self.connections.append(Connection(self, self._listener.accept()[0]))
                threading.Thread(target=self.connections[-1].serve, daemon=True).start()

    def _stop_listening(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        for connection in self.connections:
            connection.cut()

    @contextlib.contextmanager
    def away(self):
        """Connections are cut, and new ones refused."""
        self._stop_listening()
        yield
        self._listen()

    def close(self):
        """A fault or a hook that failed fails the test."""
        self._stop_listening()
        self.released.set()
        if self.failures:
            raise self.failures[0]
