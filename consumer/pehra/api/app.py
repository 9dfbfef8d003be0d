"""The API's routes: score a payment, add labels, and explain a payment."""

import time
from http import HTTPStatus

import msgspec
import numpy as np
import orjson
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from pehra.api.admission import Admission
from pehra.api.bridge import Bridge
from pehra.api.openapi import EXAMPLE_PAYMENT, describe
from pehra.api.problems import Problem
from pehra.messages.incoming import Parser
from pehra.messages.layout import laid_out
from pehra.messages.questions import NOT_KEPT
from pehra.messages.vocabulary import MAX_MESSAGE_BYTES, Cause
from pehra.monitor.registry import MetricRegistry
from pehra.settings import Settings

MAX_LABELS_BYTES = 256 * 1024
MAX_LABELS = 1000
_JSON = "application/json"


class _AnyText(PathConvertor):
    """An id may hold a line break, which Starlette's own `path` does not match."""

    regex = "(?s:.*)"


register_url_convertor("text", _AnyText())


def application(settings: Settings, bridge: Bridge, metrics: MetricRegistry) -> FastAPI:
    """The routes take raw bytes, so that the pipeline's own parser is the only judge of a message."""
    routes, description = Routes(settings, bridge, metrics), describe(settings)
    app = FastAPIOffline(title="Pehra", redoc_url=None, redirect_slashes=False)
    app.openapi = lambda: description  # type: ignore[method-assign]
    app.add_route("/v1/score", routes.score, ["POST"])
    app.add_route("/v1/labels", routes.labels, ["POST"])
    app.add_route("/v1/payments/{id:text}", routes.payment, ["GET"])
    app.exception_handler(HTTPException)(_no_such_route)
    app.add_middleware(Admission, settings.api.token, metrics)
    return app


class Routes:
    def __init__(self, settings: Settings, bridge: Bridge, metrics: MetricRegistry) -> None:
        self._api, self._bridge, self._metrics = settings.api, bridge, metrics
        self._parser = Parser(settings)
        # The parser's kernels compile on first use, which would take the first request past its deadline.
        self._parser.payments([orjson.dumps(laid_out(EXAMPLE_PAYMENT, settings.input.columns))], [0])

    async def score(self, request: Request) -> Response:
        began_s = time.monotonic()
        body = await _body(request, MAX_MESSAGE_BYTES)
        payments, rejections = self._parser.payments([body], [0])
        if rejections:
            raise Problem.of(rejections[0])
        if not payments.ids:
            raise Problem(HTTPStatus.UNPROCESSABLE_ENTITY, "the settings under [input] skip this message")
        left_s = began_s + self._api.deadline_ms / 1000 - time.monotonic()
        score = await self._bridge.score(payments, body, left_s)
        self._metrics.add("requests", "scored" if score else "timed_out")
        self._metrics.histograms["request_seconds"].observe(np.array([time.monotonic() - began_s]))
        return Response(score or self._fallback(payments.ids[0]), media_type=_JSON)

    def _fallback(self, id: str) -> bytes:
        return orjson.dumps({"id": id, "action": self._api.fallback, "score": None, "timed_out": True})

    async def labels(self, request: Request) -> Response:
        """All labels are accepted or none, so that a caller can mend the request and send it again."""
        labels = _split(await _body(request, MAX_LABELS_BYTES))
        _, rejections = self._parser.labels(labels)
        if rejections:
            raise Problem.of(rejections[0], f"label {rejections[0].index + 1}: " if len(labels) > 1 else "")
        await self._bridge.label(labels)
        self._metrics.add("requests", "labelled")
        return Response(orjson.dumps({"accepted": len(labels)}), HTTPStatus.ACCEPTED, media_type=_JSON)

    async def payment(self, request: Request) -> Response:
        if not (explanation := await self._bridge.explain(request.path_params["id"].strip())):
            raise Problem(HTTPStatus.NOT_FOUND, NOT_KEPT)
        self._metrics.add("requests", "explained")
        return Response(msgspec.json.encode(explanation), media_type=_JSON)


async def _body(request: Request, most_bytes: int) -> bytes:
    """A body that is too large is refused as soon as its header or its bytes show that."""
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= most_bytes:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                break
        else:
            return bytes(body)
    detail = f"the body is larger than {most_bytes:,} bytes"
    raise Problem(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail, Cause.TOO_LARGE)


def _split(body: bytes) -> list[bytes]:
    """The members of a JSON list, each as it was written. Any other body is one message."""
    try:
        members = msgspec.json.decode(body, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return [body]
    if len(members) > MAX_LABELS:
        detail = f"the list has more than {MAX_LABELS:,} labels"
        raise Problem(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail, Cause.TOO_LARGE)
    return list(map(bytes, members))


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    response = Problem(HTTPStatus(error.status_code), "The page /docs lists what is served.").response()
    response.headers.update(error.headers or {})
    return response
