"""Errors as `application/problem+json` (RFC 9457)."""

import json
import logging
from http import HTTPStatus

from werkzeug.exceptions import HTTPException

from abo_core.errors import AboError, InputError, LiveError, QueueFullError
from abo_core.stores import StoreError
from abo_serving.messages import Headers, Reply

PROBLEM_TYPE = "application/problem+json"

log = logging.getLogger(__name__)


def problem(status: int, detail: str, headers: Headers = ()) -> Reply:
    title = HTTPStatus(status).phrase
    content = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    return Reply(json.dumps(content).encode(), status, PROBLEM_TYPE.encode(), headers)


def problem_of(error: Exception) -> Reply:
    if isinstance(error, HTTPException):
        headers = [
            (name.encode(), value.encode())
            for name, value in error.get_headers()
            if name != "Content-Type"
        ]
        return problem(error.code or 500, error.description or error.name, headers)
    if not isinstance(error, AboError):
        log.error("a request failed", exc_info=error)
        return problem(500, "the server failed; its log has the cause")
    if isinstance(error, InputError):
        return problem(400, str(error))
    detail = str(error)
    if isinstance(error, StoreError | LiveError):  # these name files and hosts
        log.warning("%s", error)
        detail = (
            "the store cannot be read"
            if isinstance(error, StoreError)
            else "the live layer is down"
        )
    return problem(
        429 if isinstance(error, QueueFullError) else 503, detail, [(b"Retry-After", b"1")]
    )
