"""Errors as `application/problem+json` (RFC 9457)."""

import json
from http import HTTPStatus

PROBLEM_TYPE = "application/problem+json"


def problem_body(status: int, detail: str) -> bytes:
    title = HTTPStatus(status).phrase
    problem = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    return json.dumps(problem).encode()
