"""The HTTP API. `docs/http.md` describes it."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

from flask import Flask, Response, g, request
from werkzeug.exceptions import HTTPException

from abo_core.errors import AboError, InputError, LiveError, NotPublishedError, QueueFullError
from abo_core.settings import Settings, load_settings
from abo_core.stores import StoreError
from abo_core.stores.base import until
from abo_serving.context import PATIENT_SECONDS, Context, as_json
from abo_serving.cors import allow_origins
from abo_serving.launch import ConsoleSetup
from abo_serving.limits import MAX_BODY_BYTES
from abo_serving.locality import is_local, is_loopback
from abo_serving.lookups import add_lookups
from abo_serving.metrics import METRICS_TYPE
from abo_serving.openapi import openapi_document
from abo_serving.problems import PROBLEM_TYPE, problem_body
from abo_serving.writes import add_writes

_PROBE_SECONDS = 0.5  # Kubernetes waits for one


def create_app(
    settings: Settings | None = None,
    scratch: Path | None = None,
    console: ConsoleSetup | None = None,
) -> Flask:
    """Processes that share a `scratch` folder share their copies of session indexes."""
    settings = settings or load_settings()
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False  # which would answer with a redirect in HTML
    context = app.extensions["abo"] = Context(settings, scratch or _own_folder(app))
    with suppress(AboError), until(time.monotonic() + PATIENT_SECONDS):
        if settings.sessions.enabled:
            context.retailers.shop(None).sessions.warm_up()
    with suppress(AboError), until(time.monotonic() + PATIENT_SECONDS):
        context.retailers.require_ready()  # connecting takes longer than a lookup may
    add_lookups(app, context)
    add_writes(app, context)
    if settings.serve.cors_origins:
        allow_origins(app, settings.serve.cors_origins)

    def is_operator() -> bool:
        """Say whether the request came by a way that the public does not have."""
        if request.environ.get("SERVER_PORT") == str(settings.serve.metrics_port):
            return True
        return is_loopback(settings.serve.host) and is_local(request.environ)

    @app.get("/healthz")
    def health() -> Response:
        return as_json({"status": "ok"})

    @app.get("/readyz")
    def readiness() -> Response:
        try:
            with until(time.monotonic() + _PROBE_SECONDS):
                context.retailers.require_ready()
        except NotPublishedError:
            if is_operator():
                raise
            raise NotPublishedError("nothing is published") from None
        return as_json({"status": "ok"})

    @app.get("/metrics")
    def prometheus() -> Response:
        with until(time.monotonic() + PATIENT_SECONDS):
            return Response(context.metrics.render(is_operator()), content_type=METRICS_TYPE)

    @app.get("/openapi.json")
    def openapi() -> Response:
        return as_json(openapi_document())

    @app.before_request
    def start_clock() -> None:
        g.started = time.perf_counter()

    @app.after_request
    def count(response: Response) -> Response:
        rule = request.url_rule
        seconds = time.perf_counter() - g.started
        context.metrics.count_request(rule.rule if rule else "other", response.status_code, seconds)
        return response

    @app.errorhandler(AboError)
    def refuse(error: AboError) -> Response:
        if isinstance(error, InputError):
            return _problem(400, str(error))
        detail = str(error)
        if isinstance(error, StoreError | LiveError):  # these name files and hosts
            app.logger.warning("%s", error)
            detail = (
                "the store cannot be read"
                if isinstance(error, StoreError)
                else "the live layer is down"
            )
        return _problem(
            429 if isinstance(error, QueueFullError) else 503, detail, [("Retry-After", "1")]
        )

    @app.errorhandler(HTTPException)  # Flask logs any other exception and brings it here as a 500
    def http_error(error: HTTPException) -> Response:
        return _problem(error.code or 500, error.description or error.name, error.get_headers())

    if console:
        from abo_serving.console import add_console

        add_console(app, context, console)
    return app


def _own_folder(app: Flask) -> Path:
    folder = app.extensions["abo.scratch"] = tempfile.TemporaryDirectory(prefix="abo-")
    return Path(folder.name)


def _problem(status: int, detail: str, headers: list[tuple[str, str]] | None = None) -> Response:
    return Response(problem_body(status, detail), status, headers, content_type=PROBLEM_TYPE)
