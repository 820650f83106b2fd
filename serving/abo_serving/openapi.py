"""The API as an OpenAPI document."""

from typing import Any

from abo_core.domain.names import DEFAULT_PLACEMENT, FACETS, MAX_ID_BYTES, PLACEMENTS
from abo_core.live.posted import PostedEvent, PostedItem
from abo_core.reader import FIELDS
from abo_serving.limits import MAX_BATCH, MAX_BODY_BYTES, MAX_EXCLUDE, MAX_POSTED
from abo_serving.parameters import Hiding
from abo_serving.problems import PROBLEM_TYPE

Json = dict[str, Any]

_TEXT = {"type": "string"}
_ID = _TEXT | {"minLength": 1, "maxLength": MAX_ID_BYTES}
_OPTIONS: dict[str, Json] = {
    "placement": _TEXT | {"enum": PLACEMENTS, "default": DEFAULT_PLACEMENT},
    "limit": {"type": "integer", "minimum": 1, "description": "The whole list by default."},
    "exclude": {
        "type": "array",
        "items": _TEXT,
        "maxItems": MAX_EXCLUDE,
        "description": "Each value excludes itself and its comma-separated parts.",
    },
    "fields": {
        "type": "array",
        "items": _TEXT | {"enum": FIELDS},
        "description": "Attributes to add to each item.",
    },
    "visitor_id": _ID | {"description": "Enters the visitor into a running experiment."},
    "retailer": _TEXT | {"description": "The server's own by default."},
}
_PROBLEMS = {
    400: "A parameter is wrong.",
    401: "The API key is missing or wrong.",
    404: "The retailer is unknown, or the live layer is off.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes.",
    503: "Nothing is published yet, or the store cannot be read.",
}
_KEYED: Json = {
    "security": [{"key": []}],
    "parameters": [{"name": "retailer", "in": "query", "schema": _OPTIONS["retailer"]}],
}
_WRITE_PROBLEMS = {429: "The queue is full."}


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
    single = {
        "item_id": _ID | {"description": "Looked up as a product id, then as a family id."},
        "family_id": _ID | {"description": "In place of item_id: a family id only."},
    }
    recommendations = {
        "parameters": [
            {"name": name, "in": "query", "schema": schema}
            for name, schema in (single | _OPTIONS).items()
        ],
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
        "/v1/events": {"post": _write("events", "Event", "Queued for the workers")},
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
    ids = _array(_ID) | {"maxItems": MAX_BATCH}
    attributes = {
        name: {"type": ["number" if name == "price" else "string", "null"]} for name in FIELDS
    }
    session_options = {name: own for name, own in _OPTIONS.items() if name != "placement"}
    session_options["facets"] = _array(_TEXT | {"enum": FACETS}) | {
        "description": "Only products that share these with the newest one."
    }
    tested = {"variant": _TEXT, "attribution_token": _TEXT}
    listed = {
        "fallback": {"type": "boolean", "description": "These are not the product's own items."},
        "items": _array(_reference("Item")),
    }
    return {
        "Item": _object({"item_id": _ID, "score": {"type": "number"}, "source": _TEXT}, attributes),
        "Recommendations": _object({"generation": _TEXT, **listed}, tested),
        "Batch": _object(
            {"generation": _TEXT, "results": _array(_object({"item_id": _ID, **listed}))}, tested
        ),
        "BatchRequest": {
            **_object({}, {"item_ids": ids, "family_ids": ids, **_OPTIONS}),
            "oneOf": [{"required": ["item_ids"]}, {"required": ["family_ids"]}],
            "additionalProperties": False,
        },
        "SessionRequest": {
            **_object({}, {"item_ids": ids, "session_id": _ID, **session_options}),
            "anyOf": [{"required": ["item_ids"]}, {"required": ["session_id"]}],
            "additionalProperties": False,
        },
        "Event": PostedEvent.model_json_schema(),
        "Product": PostedItem.model_json_schema(),
        "Hiding": Hiding.model_json_schema(),
        "HiddenCount": _object({"hidden": {"type": "integer"}}),
        "Hidden": _object({"item_ids": _array(_ID)}),
        "Accepted": _object({"accepted": {"type": "integer"}}),
        "Ok": _object({"status": _TEXT}),
        "Problem": _object(
            {"type": _TEXT, "title": _TEXT, "status": {"type": "integer"}, "detail": _TEXT}
        ),
    }


def _hidden() -> Json:
    change = _operation("hide", "Applied within two seconds", _content("HiddenCount"), *_PROBLEMS)
    return {
        "get": _operation("hidden", "The hidden products", _content("Hidden"), *_PROBLEMS) | _KEYED,
        "post": change
        | _KEYED
        | {"requestBody": {"required": True, "content": _content("Hiding")}},
    }


def _write(name: str, schema: str, summary: str) -> Json:
    many = _array(_reference(schema)) | {"maxItems": MAX_POSTED}
    body = {"oneOf": [_reference(schema), many, _object({name: many})]}
    operation = _operation(name, summary, _content("Accepted"), *_PROBLEMS, *_WRITE_PROBLEMS)
    operation["responses"]["202"] = operation["responses"].pop("200")
    return (
        operation
        | _KEYED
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
