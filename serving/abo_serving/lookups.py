"""The routes that recommend."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flask import Flask, Response, g, request

from abo_core.errors import InputError
from abo_core.reader import Answer, only_result
from abo_core.shop import Shop
from abo_core.stores import StoreError
from abo_core.stores.base import until
from abo_serving.context import LIVE_IS_OFF, Context, as_json
from abo_serving.keys import bearer, is_token
from abo_serving.launch import reads_are_open
from abo_serving.limits import ARRIVED, IDS_PER_DEADLINE
from abo_serving.locality import is_local
from abo_serving.parameters import Lookup, batch_lookup, session_lookup, single_lookup


def add_lookups(app: Flask, context: Context) -> None:
    settings, keys, metrics = context.settings, context.keys, context.metrics
    is_open = reads_are_open(settings.serve)

    def respond(
        lookup: Lookup,
        lists: int,
        work: Callable[[Shop], dict[str, Any]],
        session_id: str | None = None,
    ) -> Response:
        environ, retailer = request.environ, lookup.retailer or settings.retailer
        allowed = settings.serve.deadline_ms / 1000 * max(1, lists / IDS_PER_DEADLINE)
        with until(environ.get(ARRIVED, time.monotonic()) + allowed):
            is_exempt = is_open and (settings.serve.open_reads or is_local(environ))
            credential = bearer(given := environ.get("HTTP_AUTHORIZATION", ""))
            is_ours = credential.startswith("abo_") or is_token(credential)
            if is_ours or session_id is not None or not is_exempt:
                keys.require_reader(retailer, given, session_id)
            answer = work(shop := context.retailers.shop(retailer))
            if lookup.visitor and "variant" in answer:
                enrol(shop, retailer, lookup.visitor, answer)
        response = as_json(answer)
        if lookup.visitor or session_id is not None:
            response.headers["Cache-Control"] = "private, no-store"
        return response

    def enrol(shop: Shop, retailer: str, visitor: str, answer: dict[str, Any]) -> None:
        with suppress(StoreError):  # the answer is worth more than its record
            live = shop.reader.generations.live()
            key = bytes.fromhex(keys.access(retailer).user_key)
            if (
                key
                and (experiment := live.ranking.experiment)
                and str(live.id) == answer["generation"]
            ):
                token = answer["attribution_token"] = experiment.token_of(visitor, key)
                exposure = (
                    visitor,
                    token,
                    answer["variant"],
                    time.time(),
                    time.perf_counter() - g.started,
                )
                context.exposures.add(retailer, experiment.name, key, exposure)

    def look_up(shop: Shop, lookup: Lookup) -> Answer:
        answer = shop.reader.lookup(
            lookup.ids,
            placement=lookup.placement,
            limit=lookup.limit,
            exclude=lookup.exclude,
            fields=lookup.fields,
            family=lookup.family,
            visitor=lookup.visitor,
        )
        metrics.count_lookups(lookup.placement, answer["results"])
        return answer

    @app.get("/v1/recommendations")
    def recommendations() -> Response:
        lookup = single_lookup(request.query_string)
        return respond(lookup, 1, lambda shop: only_result(look_up(shop, lookup)))

    @app.post("/v1/recommendations/batch")
    def batch() -> Response:
        lookup = batch_lookup(request.query_string, request.get_data())
        return respond(lookup, len(lookup.ids), lambda shop: dict(look_up(shop, lookup)))

    @app.post("/v1/recommendations/session")
    def session() -> Response:
        lookup, session_id = session_lookup(request.query_string, request.get_data())

        def recommend(shop: Shop) -> dict[str, Any]:
            clicks = lookup.ids
            if session_id is not None:
                if shop.live is None:
                    raise InputError(f"session_id: {LIVE_IS_OFF}")
                user_key = keys.access(lookup.retailer or settings.retailer).user_key
                clicks = shop.live.session(session_id, bytes.fromhex(user_key)) + clicks
            answer = shop.sessions.recommend(
                clicks,
                limit=lookup.limit,
                exclude=lookup.exclude,
                fields=lookup.fields,
                facets=lookup.facets,
                visitor=lookup.visitor,
            )
            metrics.count_lookups("session", [answer])
            return dict(answer)

        return respond(lookup, 1, recommend, session_id)
