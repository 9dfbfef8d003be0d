"""The listening socket, and the event loop that serves it."""

import asyncio
import logging
import resource
import socket
from collections.abc import Coroutine
from contextlib import closing
from threading import Event
from typing import Any

import uvicorn
import uvloop
from starlette.types import ASGIApp

from pehra.api.admission import is_loopback
from pehra.api.app import application
from pehra.api.bridge import Bridge
from pehra.api.connection import MAX_CONNECTIONS, BoundedConnection
from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.monitor.monitor import Monitor
from pehra.service.manifest import with_secret
from pehra.settings.api import Api

_IDLE_S = 75  # Longer than a load balancer's usual 60 s, or it would reuse a connection that is closing.
_LAST_REQUESTS_S = 3
_SPARE_FILES = 512

log = logging.getLogger(__name__)


def bind(api: Api, or_any_port: bool = False) -> socket.socket:
    """A socket that is bound but does not listen yet, so callers try another replica until this is ready."""
    if not api.token and not is_loopback(api.host):
        raise PehraError(
            f"Anybody who reaches {api.host} could read decisions and teach the model. "
            "Set a token in PEHRA_API__TOKEN, or listen on 127.0.0.1."
        )
    listener = socket.socket(socket.AF_INET6 if ":" in api.host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    try:
        listener.bind((api.host, api.port))
    except OSError as error:
        listener.close()
        if or_any_port:
            return bind(api.model_copy(update={"port": 0}))
        raise PehraError(
            f"Cannot listen on {api.host}:{api.port}: {error.strerror}. Try another --port."
        ) from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def http_server(app: ASGIApp) -> uvicorn.Server:
    """The server logs no request, because a path or a header may hold an id or the token."""
    _allow_open_files(MAX_CONNECTIONS + _SPARE_FILES)
    config = uvicorn.Config(
        app,
        http=BoundedConnection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_S,
        timeout_graceful_shutdown=_LAST_REQUESTS_S,
    )
    return uvicorn.Server(config)


def serve(cluster: Cluster, monitor: Monitor, listener: socket.socket, stop: Event) -> None:
    """Returns, with its last requests answered, once `stop` is set."""
    settings = with_secret(cluster)
    with closing(Bridge(cluster)) as bridge:
        bridge.catch_up()
        server = http_server(application(settings, bridge, monitor.metrics))

        async def beat_forever() -> None:
            while True:
                server.should_exit |= stop.is_set()
                monitor.beat("serve", server.started and not server.should_exit)
                await asyncio.sleep(0.1)

        log.info("Serving at %s", url_of(listener))
        chores = (
            bridge.poll_forever(),
            bridge.report_overdue_forever(),
            bridge.follow_new_partitions_forever(),
        )
        uvloop.run(_until_one_ends(server.serve([listener]), beat_forever(), *chores))


async def _until_one_ends(*jobs: Coroutine[Any, Any, None]) -> None:
    ended, _ = await asyncio.wait(map(asyncio.create_task, jobs), return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()


def _allow_open_files(count: int) -> None:
    """At the usual limit of 1,024, callers could leave no socket for a connection to Kafka."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
