"""The endpoints: /metrics, /healthz and /readyz."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from threading import Thread

from prometheus_client import MetricsHandler

from pehra.errors import PehraError
from pehra.monitor.monitor import Beat, Monitor
from pehra.settings.metrics import Metrics

_READY_WITHIN_S = 10.0
_STUCK_AFTER_S = 300.0

log = logging.getLogger(__name__)


@contextmanager
def serving(monitor: Monitor, where: Metrics, usual_port: int) -> Iterator[str]:
    """Serve on a thread, and yield the address of the metrics page."""

    class Handler(MetricsHandler):
        registry = monitor.metrics.registry
        timeout = 10

        def do_GET(self) -> None:
            path, beats = self.path.partition("?")[0].rstrip("/"), monitor.beats.copy()
            if path in ("", "/metrics"):
                # The gauge is set here, because a service that hangs could not lower it itself.
                for service, beat in beats.items():
                    monitor.metrics.set("ready", _ready([beat]), service)
                super().do_GET()
            elif check := {"/healthz": _alive, "/readyz": _ready}.get(path):
                self._answer(HTTPStatus.OK if check(list(beats.values())) else HTTPStatus.SERVICE_UNAVAILABLE)
            else:  # a probe with a misspelt path must not pass
                self._answer(HTTPStatus.NOT_FOUND)

        def _answer(self, status: HTTPStatus) -> None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{status.phrase}\n".encode())

    # A second process on the same machine takes any free port, unless it was given one.
    with _listen(where.host, [usual_port, 0] if where.port is None else [where.port], Handler) as server:
        url = f"http://{where.host}:{server.server_port}/metrics"
        log.info("Metrics are at %s", url)
        Thread(target=server.serve_forever, args=[0.1], name="metrics", daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


def _listen(host: str, ports: list[int], handler: type[MetricsHandler]) -> ThreadingHTTPServer:
    try:
        return ThreadingHTTPServer((host, ports[0]), handler)
    except OSError as error:
        if ports[1:]:
            return _listen(host, ports[1:], handler)
        raise PehraError(
            f"Cannot serve metrics on {host}:{ports[0]}: {error.strerror}. Try another --metrics-port."
        ) from None


def _alive(beats: Sequence[Beat]) -> bool:
    return all(time.monotonic() - at_s < _STUCK_AFTER_S for at_s, _ in beats)


def _ready(beats: Sequence[Beat]) -> bool:
    return bool(beats) and all(ready and time.monotonic() - at_s < _READY_WITHIN_S for at_s, ready in beats)
