"""Web sites on loopback that a test makes up."""

import contextlib
import hashlib
import http.server
import threading
import time
from dataclasses import dataclass, field

from helpers import encoded, scene


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Site(contextlib.AbstractContextManager):
    """Paths to HTML, bytes, replies, or functions of the path that give one of those."""

    def __init__(self, tls=None):
        self.paths, self.log, self.agents = {}, [], set()
        self.headers = {}
        site = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                site.answer(self)

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http{'s' if tls else ''}://{self.host}"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, request):
        self.headers[request.path] = request.headers
        # The log as it is now: a slow answer must not land in one that a test has begun since.
        log, reply = self.log, self.paths.get(request.path, self.paths.get("*", Reply(status=404)))
        reply = reply(request.path) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body, headers, status = reply.body, dict(reply.headers), reply.status
        if isinstance(body, str):
            body, headers = body.encode(), {"Content-Type": "text/html; charset=utf-8", **headers}
        if isinstance(body, bytes):
            headers["ETag"] = f'"{hashlib.md5(body).hexdigest()}"'
            if status == 200 and request.headers["If-None-Match"] == headers["ETag"]:
                status, body = 304, b""
            body = [body]
        log.append((request.path, status, time.monotonic()))
        self.agents.add(request.headers["User-Agent"])
        with contextlib.suppress(OSError):
            request.send_response(status)
            for header in headers.items():
                request.send_header(*header)
            request.end_headers()
            for chunk in body:
                request.wfile.write(chunk)

    def pictures(self, *paths):
        for path in paths:
            self.paths[path] = encoded(scene(int.from_bytes(path.encode()) % 10**9), "JPEG")

    @property
    def asked(self):
        return [path for path, _, _ in self.log]

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def showing(*paths):
    return "".join(f'<img src="{path}">' for path in paths)
