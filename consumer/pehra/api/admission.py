"""Checks that come before any route: who may ask, and how many requests may wait at once."""

import hmac
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from pehra.api.problems import Problem
from pehra.monitor.registry import MetricRegistry

MAX_REQUESTS = 1024


class Admission:
    """ASGI middleware for the paths under /v1. It also turns each `Problem` into its response."""

    def __init__(self, app: ASGIApp, token: SecretStr | None, metrics: MetricRegistry) -> None:
        self._app, self._token, self._metrics = app, token, metrics
        self._requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._requests += 1
        try:
            if scope.get("path", "").startswith("/v1/"):
                self._admit(Headers(scope=scope))
            with suppress(ClientDisconnect):
                await self._app(scope, receive, send)
        except Problem as problem:
            self._metrics.add("requests", "refused" if problem.status < 500 else "unavailable")
            await problem.response()(scope, receive, send)
        finally:
            self._requests -= 1

    def _admit(self, headers: Headers) -> None:
        if self._token and not _bears(headers, self._token):
            raise Problem(HTTPStatus.UNAUTHORIZED, "Send the header Authorization: Bearer, with api.token.")
        if not self._token and not _is_local(headers):
            raise Problem(HTTPStatus.FORBIDDEN, "Without api.token, Host and Origin must name this machine.")
        if self._requests > MAX_REQUESTS:
            raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, f"{MAX_REQUESTS:,} requests are waiting already.")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _bears(headers: Headers, token: SecretStr) -> bool:
    scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(
        given, token.get_secret_value().strip().encode()
    )


def _is_local(headers: Headers) -> bool:
    """A web page in a browser on this machine can reach loopback too, but it cannot forge these headers."""
    own = f"http://{headers.get('host', 'localhost')}"
    try:
        return is_loopback(urlsplit(own).hostname or "") and headers.get("origin", own) == own
    except ValueError:
        return False
