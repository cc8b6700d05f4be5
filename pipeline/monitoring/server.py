"""The worker's HTTP endpoints, served on threads of their own."""

import contextlib
import shutil
import socket
import socketserver
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs

import msgspec
from prometheus_client.exposition import choose_encoder

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.monitoring.live import Request, live_page
from priorflow.pipeline.monitoring.monitor import STUCK_AFTER_SECONDS, Monitor
from priorflow.pipeline.monitoring.page import STATIC, chart_library, html

_SCRIPTS = "".join(f'<script src="{name}.js"></script>' for name in ("plotly", "page", "live"))


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, monitor: Monitor, host: str, port: int) -> None:
        self.monitor = monitor
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    @property
    def port(self) -> int:
        return self.server_address[1]

    def close(self) -> None:
        self.shutdown()
        self.server_close()


def serve(monitor: Monitor, host: str, port: int) -> Server:
    try:
        server = Server(monitor, host, port)
    except (OSError, OverflowError) as error:
        raise PriorflowError(
            f"cannot serve HTTP on {host}:{port} ({error}); choose another --http-port or --http-host"
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    return server


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a client may leave at any moment
            super().handle()

    def do_GET(self) -> None:
        monitor = self.server.monitor
        path, _, query = self.path.partition("?")
        match path:
            case "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._send(encode(monitor.registry), content_type)
            case "/healthz":
                self._probe(monitor.healthy, f"stuck: no progress for {STUCK_AFTER_SECONDS} s")
            case "/readyz":
                self._probe(monitor.ready, "not ready")
            case "/":
                self._send(html(_SCRIPTS, "script-src 'self'; connect-src 'self'"), "text/html; charset=utf-8")
            case "/page.json":
                asked = parse_qs(query, keep_blank_values=True)
                request = Request(asked.get("stream", [""])[0], asked.get("find", [""])[0], asked.get("class"))
                self._send(msgspec.json.encode(live_page(monitor, request)), "application/json")
            case "/page.js" | "/live.js":
                self._send_script(STATIC / path[1:])
            case "/plotly.js":
                self._send_script(chart_library())
            case _:
                self._send(b"not found; try /, /metrics, /healthz or /readyz\n", status=HTTPStatus.NOT_FOUND)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Probes and scrapes would flood the worker's log."""

    def _probe(self, passed: bool, failure: str) -> None:
        if passed:
            self._send(b"ok\n")
        else:
            self._send(f"{failure}\n".encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)

    def _send(self, body: bytes, content_type: str = "text/plain", status: HTTPStatus = HTTPStatus.OK) -> None:
        if self._start(status, content_type, len(body)):
            self.wfile.write(body)

    def _send_script(self, path: Path) -> None:
        if self._start(HTTPStatus.OK, "text/javascript; charset=utf-8", path.stat().st_size):
            with path.open("rb") as script:
                shutil.copyfileobj(script, self.wfile)

    def _start(self, status: HTTPStatus, content_type: str, length: int) -> bool:
        """Send the headers. Return whether a body is wanted."""
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        return self.command == "GET"
