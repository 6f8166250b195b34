"""An HTTP server on loopback that records the JSON bodies of POST requests."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve_http(handler_class):
    """Serve `handler_class` on a free loopback port, and yield the URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def start_webhook():
    """Yield the webhook's URL, and the list to which it appends each body."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with serve_http(Handler) as url:
        yield f"{url}/hook", bodies
