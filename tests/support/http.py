"""`pehra serve` on a thread of the test's own process, and a plain HTTP client."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Event
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pehra.api import server
from pehra.monitor.monitor import Monitor
from tests.support.wait import wait_until


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


def request(url, body=None, timeout_s=30, **headers):
    """A GET, or with a body a POST. Dicts and lists go as JSON."""
    _, address, path, *_ = urlsplit(url)
    with closing(HTTPConnection(address, timeout=timeout_s)) as connection:
        data = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        read = json.load if "json" in response.headers["content-type"] else lambda file: file.read().decode()
        return Reply(response.status, read(response), response.headers)


@contextmanager
def replica(cluster):
    """Yields its address."""
    monitor, stop = Monitor(cluster.settings), Event()
    with server.bind(cluster.settings.api) as listener, ThreadPoolExecutor() as threads:
        url, running = server.url_of(listener), threads.submit(server.serve, cluster, monitor, listener, stop)
        try:
            wait_until(
                lambda: running.done() or monitor.metrics.value("ready", service="serve"), "the server"
            )
            yield url
        finally:
            stop.set()
            running.result()
