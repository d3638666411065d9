"""What a Proxy can do to a request. Each fault is a function of an Exchange."""

from support.proxy import Hangup


def reply(status, body=b"", headers=()):
    """The server never sees the request."""
    return lambda exchange: exchange.answer(status, body, headers)


def error(status, code, message="Injected by the test"):
    body = ('<?xml version="1.0" encoding="UTF-8"?>\n'
            f"<Error><Code>{code}</Code><Message>{message}</Message></Error>")
    return reply(status, body.encode(), {"Content-Type": "application/xml"})


internal_error = error(500, "InternalError")
slow_down = error(503, "SlowDown")
error_inside_200 = error(200, "InternalError")
bare_404 = reply(404)
web_page = reply(200, b"<html><body>Back soon</body></html>", {
    "Content-Type": "text/html", "ETag": '"6955b900-23"',
    "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"})


def page(keys, end):
    """A listing's page that no server would give."""
    entries = "".join(f"<Contents><Key>{key}</Key><LastModified>2026-01-01T00:00:00Z</LastModified>"
                      "<ETag>0</ETag><Size>0</Size></Contents>" for key in keys)
    return reply(200, f"<ListBucketResult>{entries}{end}".encode())


def reset(exchange):
    """The server never sees the request."""
    exchange.reset()


def lost_reply(exchange):
    """The server acts, and the client is not told."""
    for _ in exchange.ask_server()[1]:
        pass
    exchange.reset()


def stall(exchange):
    """The server sees nothing until the proxy's release()."""
    exchange.hold()
    exchange.forward()


def stalled_reply(exchange):
    """The server acts, and the client is not told until the proxy's release()."""
    head, blocks = exchange.ask_server()
    exchange.hold()
    exchange.send(head.head, blocks)


def interrupted(blocks, offset, action):
    """Calls `action` when `offset` bytes have been taken, if there are more."""
    for block in blocks:
        if 0 <= offset < len(block):
            yield block[:offset]
            action()
            yield block[offset:]
        else:
            yield block
        offset -= len(block)


def hang_up():
    raise Hangup


def before(hook):
    """Calls `hook()` before the server sees the request."""
    def fault(exchange):
        hook()
        exchange.forward()
    return fault


def after(hook):
    """Calls `hook()` when the server has begun its reply, and before the client sees any."""
    def fault(exchange):
        head, blocks = exchange.ask_server()
        hook()
        exchange.send(head.head, blocks)
    return fault


def amid_reply(hook):
    """Calls `hook()` halfway through the reply's body, or early in one of unknown length."""
    def fault(exchange):
        head, blocks = exchange.ask_server()
        exchange.send(head.head, interrupted(blocks, head.length // 2, hook))
    return fault


def amid_request(hook):
    """Calls `hook()` halfway through the request's body."""
    return lambda exchange: exchange.forward(
        interrupted(exchange.body(), exchange.request.length // 2, hook))


cut_reply = amid_reply(hang_up)
cut_request = amid_request(hang_up)


def stall_amid_reply(exchange):
    amid_reply(exchange.hold)(exchange)


def short_pages(bucket):
    """Listings of `bucket` begin with an empty page, as after many deletes, and then go by one."""
    def fault(exchange):
        query = exchange.request.query
        keys = [key for key in bucket.all_keys() if key.startswith(query.get("prefix", ""))]
        number = int(query.get("continuation-token", 0))
        goes_on = str(number < len(keys)).lower()
        page(keys[:number][-1:], f"<IsTruncated>{goes_on}</IsTruncated><NextContinuationToken>"
             f"{number + 1}</NextContinuationToken></ListBucketResult>")(exchange)
    return fault


def corrupt_request(exchange):
    """One bit of the body changes."""
    body = bytearray().join(exchange.body())
    if body:
        body[len(body) // 2] ^= 1
    exchange.forward([body])
