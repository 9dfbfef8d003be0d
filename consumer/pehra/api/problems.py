"""Errors, as RFC 9457 problem documents."""

from http import HTTPStatus

import orjson
from starlette.responses import Response

from pehra.messages.incoming import Rejection
from pehra.messages.vocabulary import Cause

MEDIA_TYPE = "application/problem+json"

_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}
_STATUS_OF = {Cause.NOT_JSON: HTTPStatus.BAD_REQUEST, Cause.TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE}


class Problem(Exception):
    """The detail goes to the caller. Like a dead letter's reason, it never quotes what was sent."""

    def __init__(self, status: HTTPStatus, detail: str, cause: Cause | None = None) -> None:
        self.status, self.detail, self.cause = status, detail, cause

    @classmethod
    def of(cls, rejection: Rejection, where: str = "") -> "Problem":
        status = _STATUS_OF.get(rejection.cause, HTTPStatus.UNPROCESSABLE_ENTITY)
        return cls(status, where + rejection.reason, rejection.cause)

    def document(self) -> bytes:
        members = {"title": self.status.phrase, "status": self.status.value, "detail": self.detail}
        return orjson.dumps({"type": "about:blank"} | members | ({"cause": self.cause} if self.cause else {}))

    def response(self) -> Response:
        return Response(self.document(), self.status, _HEADERS.get(self.status), MEDIA_TYPE)
