"""The routes that recommend, as plain functions that both the ASGI and the WSGI app call."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from abo_core.errors import InputError, WouldWaitError
from abo_core.stores import StoreError
from abo_core.stores.base import DEADLINE, before_waiting
from abo_recommend.answers import Answer
from abo_serving.context import LIVE_IS_OFF, Context
from abo_serving.keys import bearer, is_token
from abo_serving.launch import reads_are_open
from abo_serving.limits import IDS_PER_DEADLINE
from abo_serving.locality import is_local
from abo_serving.messages import JSON_TYPE, Reply, Request
from abo_serving.parameters import Lookup, batch_lookup, session_lookup, single_lookup
from abo_serving.problems import problem_of

_PRIVATE = ((b"Cache-Control", b"private, no-store"),)


class Route(NamedTuple):
    method: str
    read: Callable[[Request], Lookup]
    write: Callable[[Answer], bytes]


ROUTES = {
    "/v1/recommendations": Route(
        "GET", lambda request: single_lookup(request.query_string), Answer.as_json
    ),
    "/v1/recommendations/batch": Route(
        "POST",
        lambda request: batch_lookup(request.query_string, request.body),
        Answer.as_batch_json,
    ),
    "/v1/recommendations/session": Route(
        "POST", lambda request: session_lookup(request.query_string, request.body), Answer.as_json
    ),
}


class Lookups:
    def __init__(self, context: Context) -> None:
        self._context, self._serve = context, context.settings.serve
        self._is_open = reads_are_open(self._serve)

    def reply(self, route: Route, request: Request) -> Reply:
        """Raises only `WouldWaitError`, and then has had no effect."""
        try:
            lookup = route.read(request)
            body = route.write(self._answer(lookup, request))
        except WouldWaitError:
            raise
        except Exception as error:
            return problem_of(error)
        is_private = lookup.query.visitor_id or lookup.session_id is not None
        return Reply(body, 200, JSON_TYPE, _PRIVATE if is_private else ())

    def _answer(self, lookup: Lookup, request: Request) -> Answer:
        context, (query, retailer, session_id) = self._context, lookup
        retailer, lists = (
            retailer or context.settings.retailer,
            1 if query.is_session else len(query.ids),
        )
        if lists > IDS_PER_DEADLINE or session_id is not None:
            before_waiting()
        token = DEADLINE.set(
            request.arrived + self._serve.deadline_ms / 1000 * max(1, lists / IDS_PER_DEADLINE)
        )
        try:
            self._authorise(retailer, session_id, request)
            recommender = context.retailers.recommender(retailer)
            if session_id is not None:
                if recommender.signals is None:
                    raise InputError(f"session_id: {LIVE_IS_OFF}")
                user_key = bytes.fromhex(context.keys.access(retailer).user_key)
                query = query._replace(
                    ids=[*recommender.signals.session(session_id, user_key), *query.ids]
                )
            answer = recommender.answer(query)
            if answer.variant and query.visitor_id:
                self._enrol(retailer, query.visitor_id, answer, request)
        finally:
            DEADLINE.reset(token)
        context.metrics.count_lookups(answer)
        return answer

    def _authorise(self, retailer: str, session_id: str | None, request: Request) -> None:
        given = request.headers.get(b"authorization", b"").decode("latin-1")
        is_ours = given and (
            (credential := bearer(given)).startswith("abo_") or is_token(credential)
        )
        is_exempt = self._is_open and (self._serve.open_reads or is_local(request))
        if is_ours or session_id is not None or not is_exempt:
            self._context.keys.require_reader(retailer, given, session_id)

    def _enrol(self, retailer: str, visitor: str, answer: Answer, request: Request) -> None:
        with suppress(StoreError):  # the answer is worth more than its record
            key = bytes.fromhex(self._context.keys.access(retailer).user_key)
            if key and (experiment := answer.context.generation.build.experiment):
                token = answer.attribution_token = experiment.token_of(visitor, key)
                exposure = (
                    visitor,
                    token,
                    answer.variant,
                    time.time(),
                    time.monotonic() - request.arrived,
                )
                self._context.exposures.add(retailer, experiment.name, key, exposure)
