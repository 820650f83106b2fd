"""The HTTP API. `docs/http.md` describes it."""

import time
from contextlib import suppress

from flask import Flask, Response, g, request
from pydantic_core import to_json
from werkzeug.exceptions import HTTPException

from abo_core.errors import AboError, InputError
from abo_core.reader import Answer
from abo_core.settings import Settings
from abo_core.stores import Readable, StoreError, is_bigtable, open_store
from abo_core.stores.base import until
from abo_serving.limits import ARRIVED, IDS_PER_DEADLINE, MAX_BODY_BYTES
from abo_serving.metrics import METRICS_TYPE, Metrics
from abo_serving.openapi import openapi_document
from abo_serving.parameters import Lookup, batch_lookup, single_lookup
from abo_serving.problems import PROBLEM_TYPE, problem_body
from abo_serving.retailers import Retailers

_PROBE_SECONDS = 0.5  # Kubernetes waits for one
_PATIENT_SECONDS = 5


def create_app(settings: Settings) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False  # which would answer with a redirect in HTML
    store = _open(settings)
    retailers = Retailers(store, settings.retailer)
    metrics = Metrics(store)
    with suppress(AboError), until(time.monotonic() + _PATIENT_SECONDS):
        retailers.require_ready()  # connecting takes longer than a lookup may

    def look_up(lookup: Lookup) -> Answer:
        allowed = settings.serve.deadline_ms / 1000 * max(1, len(lookup.ids) / IDS_PER_DEADLINE)
        with until(request.environ.get(ARRIVED, time.monotonic()) + allowed):
            answer = retailers.reader(lookup.retailer).lookup(
                lookup.ids,
                placement=lookup.placement,
                limit=lookup.limit,
                exclude=lookup.exclude,
                fields=lookup.fields,
                family=lookup.family,
            )
        metrics.count_lookups(lookup.placement, answer["results"])
        return answer

    @app.get("/v1/recommendations")
    def recommendations() -> Response:
        answer = look_up(single_lookup(request.query_string))
        (only,) = answer["results"]
        return _json(
            {
                "generation": answer["generation"],
                "fallback": only["fallback"],
                "items": only["items"],
            }
        )

    @app.post("/v1/recommendations/batch")
    def batch() -> Response:
        return _json(look_up(batch_lookup(request.query_string, request.get_data())))

    @app.get("/healthz")
    def health() -> Response:
        return _json({"status": "ok"})

    @app.get("/readyz")
    def readiness() -> Response:
        with until(time.monotonic() + _PROBE_SECONDS):
            retailers.require_ready()
        return _json({"status": "ok"})

    @app.get("/metrics")
    def prometheus() -> Response:
        with until(time.monotonic() + _PATIENT_SECONDS):
            return Response(metrics.render(), content_type=METRICS_TYPE)

    @app.get("/openapi.json")
    def openapi() -> Response:
        return _json(openapi_document())

    @app.before_request
    def start_clock() -> None:
        g.started = time.perf_counter()

    @app.after_request
    def count(response: Response) -> Response:
        rule = request.url_rule
        seconds = time.perf_counter() - g.started
        metrics.count_request(rule.rule if rule else "other", response.status_code, seconds)
        return response

    @app.errorhandler(AboError)
    def refuse(error: AboError) -> Response:
        if isinstance(error, InputError):
            return _problem(400, str(error))
        detail = str(error)
        if isinstance(error, StoreError):  # its message names files, which are not for clients
            app.logger.warning("%s", error)
            detail = "the store cannot be read"
        return _problem(503, detail, [("Retry-After", "1")])

    @app.errorhandler(HTTPException)  # Flask logs any other exception and brings it here as a 500
    def http_error(error: HTTPException) -> Response:
        return _problem(error.code or 500, error.description or error.name, error.get_headers())

    return app


def _open(settings: Settings) -> Readable:
    store = open_store(settings, serving=True)
    if not is_bigtable(settings):
        return store
    from abo_serving.cache import CachedStore

    return CachedStore(store, settings.serve.cache_mb)


def _json(content: object) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), content_type="application/json")


def _problem(status: int, detail: str, headers: list[tuple[str, str]] | None = None) -> Response:
    return Response(problem_body(status, detail), status, headers, content_type=PROBLEM_TYPE)
