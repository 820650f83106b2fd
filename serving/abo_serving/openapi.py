"""The API as an OpenAPI document."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from abo_core.domain.attributes import STANDARD_ATTRIBUTES
from abo_core.domain.names import MAX_ID_BYTES
from abo_core.live.posted import PostedEvent, posted_item
from abo_recommend.query import OPTION_HINTS, Options
from abo_serving.intake import TrackRequest
from abo_serving.limits import MAX_BODY_BYTES, MAX_POSTED
from abo_serving.parameters import Asker, BatchRequest, Hiding, SessionRequest, Subject
from abo_serving.problems import PROBLEM_TYPE
from abo_serving.tracking import TRACK_PATH

Json = dict[str, Any]

_TEXT = {"type": "string"}
_ID = _TEXT | {"minLength": 1, "maxLength": MAX_ID_BYTES}
_PROBLEMS = {
    400: "A parameter is wrong.",
    401: "The API key is missing or wrong.",
    404: "The retailer is unknown, or the live layer is off.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes.",
    503: "Nothing is published yet, or the store cannot be read.",
}
_WRITE_PROBLEMS = {
    403: "The page's origin is not allowed.",
    429: "The queue is full, or the client has sent too much.",
    507: "The disk is full.",
}


@cache
def openapi_document() -> Json:
    return {
        "openapi": "3.1.0",
        "info": {"title": "abo", "description": "Product recommendations.", "version": "1"},
        "paths": _paths(),
        "security": [{}, {"key": []}],
        "components": {
            "schemas": _schemas(),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _paths() -> Json:
    recommendations = {
        "parameters": _parameters(*Subject.model_fields, *OPTION_HINTS, *Asker.model_fields),
        **_operation(
            "recommendations", "One list", _content("Recommendations"), 400, 401, 404, 503
        ),
    }
    batch = {
        "requestBody": {"required": True, "content": _content("BatchRequest")},
        **_operation("batch", "Lists from one generation", _content("Batch"), *_PROBLEMS),
    }
    session = {
        "requestBody": {"required": True, "content": _content("SessionRequest")},
        **_operation("session", "A list for a session", _content("Recommendations"), *_PROBLEMS),
    }
    return {
        "/v1/recommendations/session": {"post": session},
        "/v1/events": {"post": _write("events", "Event", "Stored, or queued for the workers")},
        TRACK_PATH: {"post": _track()},
        "/v1/widget.js": {"get": _operation("widget", "The widget", {"text/javascript": {}})},
        "/v1/items": {"post": _write("items", "Product", "Applied within a second")},
        "/v1/recommendations": {"get": recommendations},
        "/v1/recommendations/batch": {"post": batch},
        "/v1/hidden": _hidden(),
        "/healthz": {"get": _operation("health", "The process answers", _content("Ok"))},
        "/readyz": {"get": _operation("readiness", "Lookups work", _content("Ok"), 503)},
        "/metrics": {"get": _operation("metrics", "Prometheus metrics", {"text/plain": {}})},
        "/openapi.json": {"get": _operation("openapi", "This document", {"application/json": {}})},
    }


def _schemas() -> Json:
    attributes = {
        name: {"type": [{"number": "number", "flag": "boolean"}.get(kind, "string"), "null"]}
        for name, kind in STANDARD_ATTRIBUTES.items()
        if name != "item_id"
    }
    tested = {"variant": _TEXT, "attribution_token": _TEXT}
    listed = {
        "list_id": _TEXT | {"description": "What events quote, to say that they came from here."},
        "fallback": {
            "type": "boolean",
            "description": "These are not the product's or the user's own items.",
        },
        "items": _array(_reference("Item")),
    }
    return {
        "Item": _object(
            {"item_id": _ID, "score": {"type": "number"}, "source": _TEXT},
            attributes | {"reason": _TEXT, "because_of": _ID},
        ),
        "Recommendations": _object({"generation": _TEXT, **listed}, tested),
        "Batch": _object(
            {"generation": _TEXT, "results": _array(_object({"item_id": _ID, **listed}))}, tested
        ),
        "BatchRequest": BatchRequest.model_json_schema()
        | {"oneOf": [{"required": ["item_ids"]}, {"required": ["family_ids"]}]},
        "SessionRequest": SessionRequest.model_json_schema()
        | {
            "anyOf": [
                {"required": ["item_ids"]},
                {"required": ["session_id"]},
                {"required": ["user_id"]},
            ]
        },
        "Event": PostedEvent.model_json_schema(),
        "Product": posted_item().model_json_schema()
        | {"additionalProperties": {"description": "A declared attribute."}},
        "Hiding": Hiding.model_json_schema(),
        "HiddenCount": _object({"hidden": {"type": "integer"}}),
        "Hidden": _object({"item_ids": _array(_ID)}),
        "Accepted": _object({"accepted": {"type": "integer"}}),
        "Ok": _object({"status": _TEXT}),
        "Problem": _object(
            {"type": _TEXT, "title": _TEXT, "status": {"type": "integer"}, "detail": _TEXT}
        ),
    }


def _parameters(*names: str) -> list[Json]:
    schemas = Subject.model_json_schema()["properties"] | Asker.model_json_schema()["properties"]
    for name, hint in OPTION_HINTS.items():
        schemas[name] = TypeAdapter(hint).json_schema() | {"default": Options._field_defaults[name]}
    parameters = []
    for name in names:
        schema = {
            key: value
            for key, value in schemas[name].items()
            if key != "title" and value not in (None, "", ())
        }
        schema |= schema.pop("anyOf", [{}])[0]  # a query string has no null
        parameters.append(
            {
                "name": name,
                "in": "query",
                "description": schema.pop("description"),
                "schema": schema,
            }
        )
    return parameters


def _keyed() -> Json:
    return {"security": [{"key": []}], "parameters": _parameters("retailer")}


def _hidden() -> Json:
    change = _operation("hide", "Applied within two seconds", _content("HiddenCount"), *_PROBLEMS)
    return {
        "get": _operation("hidden", "The hidden products", _content("Hidden"), *_PROBLEMS)
        | _keyed(),
        "post": change
        | _keyed()
        | {"requestBody": {"required": True, "content": _content("Hiding")}},
    }


def _track() -> Json:
    body = TrackRequest.model_json_schema()
    body["properties"]["events"]["items"] = _reference("Event")
    operation = _write("track", "Event", "Stored, or queued for the workers")
    operation["requestBody"]["content"]["application/json"]["schema"] = body
    return operation


def _write(name: str, schema: str, summary: str) -> Json:
    many = _array(_reference(schema)) | {"maxItems": MAX_POSTED}
    body = {"oneOf": [_reference(schema), many, _object({name: many})]}
    operation = _operation(name, summary, _content("Accepted"), *_PROBLEMS, *_WRITE_PROBLEMS)
    operation["responses"]["202"] = operation["responses"].pop("200")
    return (
        operation
        | _keyed()
        | {
            "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
        }
    )


def _operation(name: str, summary: str, content: Json, *problems: int) -> Json:
    responses = {"200": {"description": summary, "content": content}}
    for status in problems:
        responses[str(status)] = {
            "description": (_PROBLEMS | _WRITE_PROBLEMS)[status],
            "content": _content("Problem", PROBLEM_TYPE),
        }
    return {"operationId": name, "summary": summary, "responses": responses}


def _content(schema: str, media_type: str = "application/json") -> Json:
    return {media_type: {"schema": _reference(schema)}}


def _reference(schema: str) -> Json:
    return {"$ref": f"#/components/schemas/{schema}"}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _object(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}
