"""HTTP servers on loopback, and a guard that keeps a test from reaching anything else."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, *, send_only=None):
        """`body` is bytes or a JSON value. With `send_only`, the connection drops after that many bytes."""
        kind = "application/octet-stream"
        if not isinstance(body, bytes):
            body, kind = json.dumps(body).encode(), "application/json"
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:send_only])

    def reply_range(self, content, headers=None, **options):
        if not (asked := self.headers.get("Range")):
            return self.reply(200, content, headers, **options)
        first, last = asked.removeprefix("bytes=").split("-")
        part = content[int(first) : int(last) + 1 if last else None]
        where = {"Content-Range": f"bytes {first}-{int(first) + len(part) - 1}/{len(content)}"}
        return self.reply(206, part, (headers or {}) | where, **options)


@contextmanager
def serving(handler, state):
    """Yield `state`, which handlers find as `server.state`, with the server's address as its `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.state, state.url = state, f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield state
        finally:
            server.shutdown()
            thread.join()


def loopback_only(resolve=socket.getaddrinfo):
    """A replacement for `socket.getaddrinfo`."""

    def guarded(host, *arguments, **options):
        assert host == "127.0.0.1", f"a test may not contact {host}"
        return resolve(host, *arguments, **options)

    return guarded
