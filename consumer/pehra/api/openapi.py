"""The OpenAPI description, in which payments and labels have the deployment's own layout."""

from collections.abc import Collection, Mapping
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from pehra.api.problems import MEDIA_TYPE
from pehra.messages.events import CHANNELS, KINDS
from pehra.messages.fields import REQUIRED
from pehra.messages.layout import laid_out
from pehra.messages.outgoing import ScoreMessage
from pehra.messages.questions import NOT_KEPT, Explanation
from pehra.messages.vocabulary import MAX_TEXT_LENGTH
from pehra.settings import Settings

Schema = dict[str, Any]

EXAMPLE_PAYMENT = {
    "id": "T1",
    "time": "2026-10-20T02:14:09+05:30",
    "payer": "a@okbank",
    "payee": "b@ybl",
    "amount": 99,
}
_LABEL = {"id": "T1", "fraud": True, "source": "chargeback"}
_TIME = {"type": "string", "format": "date-time"}
_PROBLEMS = {
    HTTPStatus.BAD_REQUEST: "The body is not JSON.",
    HTTPStatus.UNAUTHORIZED: "The token is missing or wrong.",
    HTTPStatus.FORBIDDEN: "There is no token, and the request names another host or comes from a web page.",
    HTTPStatus.REQUEST_TIMEOUT: "The request arrived too slowly.",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "The body is too large.",
    HTTPStatus.UNPROCESSABLE_ENTITY: "A field is missing or wrong. `detail` names it.",
    HTTPStatus.SERVICE_UNAVAILABLE: "Pehra is overloaded, or a part of it is down. Try again.",
}


class Fallback(msgspec.Struct):
    """No score came before the deadline. A retry gets the real score."""

    id: str
    action: str
    score: None
    timed_out: bool


class Accepted(msgspec.Struct):
    accepted: int


class ProblemDocument(msgspec.Struct):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    cause: str = ""


def describe(settings: Settings) -> Schema:
    (score, fallback, accepted, explanation, problem), schemas = msgspec.json.schema_components(
        [ScoreMessage, Fallback, Accepted, Explanation, ProblemDocument],
        ref_template="#/components/schemas/{name}",
    )
    problems = {
        str(status.value): _content(about, problem, MEDIA_TYPE) for status, about in _PROBLEMS.items()
    }
    payment, label, layout = _payment(settings), _label(settings), settings.input
    labels = {"anyOf": [label, {"type": "array", "items": label}]}
    scoring = {
        "summary": "Score a payment",
        "requestBody": _body(
            "A payment, as on its topic.", payment, laid_out(EXAMPLE_PAYMENT, layout.columns)
        ),
        "responses": {"200": _content("Its score, or the fallback.", {"anyOf": [score, fallback]})}
        | problems,
    }
    labelling = {
        "summary": "Say which payments were fraud",
        "requestBody": _body("A label, or a list of them.", labels, laid_out(_LABEL, layout.label_columns)),
        "responses": {"202": _content("Kafka has the labels.", accepted)} | problems,
    }
    explaining = {
        "summary": "Explain a payment's score and action",
        "parameters": [{"name": "id", "in": "path", "required": True, "schema": _text("The payment's id.")}],
        "responses": {
            "200": _content("What `pehra explain --json` prints.", explanation),
            "404": _content(NOT_KEPT, problem, MEDIA_TYPE),
        }
        | problems,
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Pehra", "version": version("pehra")},
        "paths": {
            "/v1/score": {"post": scoring},
            "/v1/labels": {"post": labelling},
            "/v1/payments/{id}": {"get": explaining},
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if settings.api.token else [],
    }


def _payment(settings: Settings) -> Schema:
    fields = {
        "id": _text("A retry with the same id, payer and payee gets the same score."),
        "time": _TIME,
        "payer": _text("An address. It is stored only as a hash."),
        "payee": _text("An address. It is stored only as a hash."),
        "amount": {"type": "number", "minimum": 0, "description": f"In {settings.input.amount_unit}."},
        "device": _text("It is stored only as a hash."),
        "kind": {"enum": KINDS},
        "channel": {"enum": CHANNELS},
        "mcc": _text("The merchant code."),
        "outcome": _text("Such as failed, for a payment that did not go through."),
        **{name: {"type": "number"} for name in settings.signals.numeric},
        **{name: _text("A category.") for name in settings.signals.categorical},
    }
    return _message(fields, REQUIRED, settings.input.columns)


def _label(settings: Settings) -> Schema:
    fields = {
        "id": _text("The payment's id."),
        "fraud": {"type": "boolean", "description": "Required, unless there is an outcome."},
        "outcome": _text("Such as failed, for a payment that did not go through."),
        "time": _TIME,
        "source": _text("Who says so, such as chargeback or analyst."),
    }
    return _message(fields, ["id"], settings.input.label_columns)


def _message(fields: Mapping[str, Schema], required: Collection[str], columns: Mapping[str, str]) -> Schema:
    def nested(tree: dict[str, Any], needed: dict[str, Any]) -> Schema:
        """The leaves of both trees are the names of fields."""
        properties = {
            key: fields[inner] if isinstance(inner, str) else nested(inner, needed.get(key, {}))
            for key, inner in tree.items()
        }
        return {"type": "object", "properties": properties, "required": list(needed)}

    trees = (laid_out({name: name for name in names}, columns) for names in (fields, required))
    return nested(*trees)


def _text(about: str) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": MAX_TEXT_LENGTH, "description": about}


def _content(about: str, schema: Schema, media_type: str = "application/json") -> Schema:
    return {"description": about, "content": {media_type: {"schema": schema}}}


def _body(about: str, schema: Schema, example: Mapping[str, Any]) -> Schema:
    content = {"application/json": {"schema": schema, "example": example}}
    return {"description": about, "required": True, "content": content}
