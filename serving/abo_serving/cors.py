"""Letting the shop's own pages make lookups. Writes and the console stay closed to them."""

from collections.abc import Collection

from flask import Flask, Response, request


def allow_origins(app: Flask, origins: Collection[str]) -> None:
    allowed = {own.strip().rstrip("/").lower() for own in origins}

    @app.after_request
    def add_headers(response: Response) -> Response:
        if request.path.startswith("/v1/recommendations"):
            response.vary.add("Origin")
            if request.origin and ("*" in allowed or request.origin in allowed):
                response.access_control_allow_origin = request.origin
                if request.method == "OPTIONS":
                    response.headers["Access-Control-Allow-Headers"] = "Authorization, Content-Type"
                    response.access_control_max_age = 7200
        return response
