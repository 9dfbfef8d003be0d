"""Limits that uvicorn lacks. Without them, slow or endless requests could hold all memory and sockets."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from pehra.api.problems import MEDIA_TYPE, Problem

MAX_CONNECTIONS = 2048
MAX_HEAD_BYTES = 32 * 1024
ARRIVAL_S = 3.0
"""How long a request may take to arrive, from its first byte to its last."""


class BoundedConnection(HttpToolsProtocol):
    _arrival: asyncio.TimerHandle | None = None
    _head_bytes = 0
    """The size so far of the current request's line and headers. The routes limit its body."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, transport.close)
        if len(self.connections) > MAX_CONNECTIONS:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, f"{MAX_CONNECTIONS:,} connections are open already.")

    def data_received(self, data: bytes) -> None:
        if self._arrival is None:
            self._arrival, self._head_bytes = self.loop.call_later(ARRIVAL_S, self._too_slow), 0
        self._head_bytes += len(data)
        super().data_received(data)
        if self._arrival and self._head_bytes > MAX_HEAD_BYTES:
            detail = f"The address and headers are larger than {MAX_HEAD_BYTES:,} bytes."
            self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, detail)

    def on_body(self, body: bytes) -> None:
        self._head_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._arrival:
            self._arrival.cancel()
        self._arrival = None
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(HTTPStatus.BAD_REQUEST, "The request is not valid HTTP.")

    def _too_slow(self) -> None:
        self._refuse(HTTPStatus.REQUEST_TIMEOUT, f"The request took over {ARRIVAL_S:g} s to arrive.")

    def _refuse(self, status: HTTPStatus, detail: str) -> None:
        if self.transport.is_closing():
            return
        body = Problem(status, detail).document()
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[status] + head.encode() + body)
        self.transport.close()
