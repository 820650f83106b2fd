"""The HTTP API. `docs/http.md` describes it."""

import tempfile
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from flask import Flask, Response, g, request
from pydantic_core import to_json
from werkzeug.exceptions import HTTPException, NotFound

from abo_core.errors import AboError, InputError, LiveError, QueueFullError
from abo_core.reader import Answer
from abo_core.settings import Settings
from abo_core.stores import Readable, StoreError, is_bigtable, open_store
from abo_core.stores.base import until
from abo_serving.keys import Keys
from abo_serving.limits import ARRIVED, IDS_PER_DEADLINE, MAX_BODY_BYTES
from abo_serving.metrics import METRICS_TYPE, Metrics
from abo_serving.openapi import openapi_document
from abo_serving.parameters import (
    Lookup,
    batch_lookup,
    named_retailer,
    session_lookup,
    single_lookup,
)
from abo_serving.problems import PROBLEM_TYPE, problem_body
from abo_serving.retailers import Retailers

if TYPE_CHECKING:
    from abo_serving.intake import Intake

_LIVE_IS_OFF = "this server has no live layer; set live.redis"
_PROBE_SECONDS = 0.5  # Kubernetes waits for one
_PATIENT_SECONDS = 5


def create_app(settings: Settings, scratch: Path | None = None) -> Flask:
    """Processes that share a `scratch` folder share their copies of session indexes."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False  # which would answer with a redirect in HTML
    store = _open(settings)
    retailers = Retailers(store, settings, scratch or _own_folder(app))
    keys, intake = Keys(store), _intake(settings)
    metrics = Metrics(store)
    with suppress(AboError), until(time.monotonic() + _PATIENT_SECONDS):
        if settings.sessions.enabled:
            retailers.shop(None).sessions.warm_up()
        retailers.require_ready()  # connecting takes longer than a lookup may

    def in_time(ids: int = 1) -> AbstractContextManager[None]:
        allowed = settings.serve.deadline_ms / 1000 * max(1, ids / IDS_PER_DEADLINE)
        return until(request.environ.get(ARRIVED, time.monotonic()) + allowed)

    def writer() -> tuple["Intake", str, bytes]:
        """With the retailer, and its key for hashing shoppers."""
        retailer = named_retailer(request.query_string) or settings.retailer
        with until(time.monotonic() + _PATIENT_SECONDS):
            access = keys.require(retailer, request.headers.get("Authorization", ""))
        if intake is None:
            raise NotFound(_LIVE_IS_OFF)
        return intake, retailer, bytes.fromhex(access.user_key)

    def look_up(lookup: Lookup) -> Answer:
        with in_time(len(lookup.ids)):
            answer = retailers.shop(lookup.retailer).reader.lookup(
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

    @app.post("/v1/recommendations/session")
    def session() -> Response:
        lookup, session_id = session_lookup(request.query_string, request.get_data())
        with in_time():
            shop, clicks = retailers.shop(lookup.retailer), lookup.ids
            if session_id is not None:
                if shop.live is None:
                    raise InputError(f"session_id: {_LIVE_IS_OFF}")
                user_key = keys.access(lookup.retailer or settings.retailer).user_key
                clicks = shop.live.session(session_id, bytes.fromhex(user_key)) + clicks
            answer = shop.sessions.recommend(
                clicks,
                limit=lookup.limit,
                exclude=lookup.exclude,
                fields=lookup.fields,
                facets=lookup.facets,
            )
        metrics.count_lookups("session", [answer])
        return _json(answer)

    @app.post("/v1/events")
    def events() -> tuple[Response, int]:
        own, retailer, user_key = writer()
        accepted = own.events(retailer, user_key, request.get_data())
        metrics.events.inc(accepted)
        return _json({"accepted": accepted}), 202

    @app.post("/v1/items")
    def items() -> tuple[Response, int]:
        own, retailer, _ = writer()
        return _json({"accepted": own.items(retailer, request.get_data())}), 202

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

    return app


def _own_folder(app: Flask) -> Path:
    folder = app.extensions["abo.scratch"] = tempfile.TemporaryDirectory(prefix="abo-")
    return Path(folder.name)


def _intake(settings: Settings) -> "Intake | None":
    if not settings.live.redis:
        return None
    from abo_serving.intake import Intake

    return Intake(settings.live)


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
