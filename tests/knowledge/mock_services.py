"""A local stand-in for the public services. Any reply that is not read from a recording is synthetic."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

SILENCE = object()


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class MockServices(ThreadingHTTPServer):
    """`requests` holds the path and the parameters of each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes, self.requests, self.closing = {}, [], threading.Event()

    def on(self, path, *replies):
        """They are given in turn, and the last one again and again. A function is called with the parameters."""
        self.routes[path] = list(replies)

    def sent(self, name):
        return [params[name] for _, params in self.requests if name in params]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, posted = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        params = json.loads(posted) if posted else dict(parse_qsl(url.query, keep_blank_values=True))
        self.server.requests.append((url.path[1:], params))
        queue = self.server.routes.get(url.path[1:], [Reply({"error": f"the mock has no {url.path}"}, 418)])
        reply = queue.pop(0) if len(queue) > 1 else queue[0]
        if reply is SILENCE:
            self.server.closing.wait()
            return
        reply = reply(params) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *parts):
        pass
