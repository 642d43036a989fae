import http.server
import threading

import pytest
import requests


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """No test may reach for a real address, or go through a proxy."""
    send = requests.Session.send

    def send_to_loopback(session, request, **options):
        if not request.url.startswith("http://127.0.0.1:"):
            pytest.fail(f"tried to download {request.url}")
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", send_to_loopback)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:]
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.files[name])))
        self.end_headers()
        self.wfile.write(self.server.files[name][: self.server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Serves `files` on loopback, each only up to `cut_at`."""
    with http.server.HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.cut_at = {}, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
