"""The routes that recommend, as plain functions that both the ASGI and the WSGI app call."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from abo_core.errors import InputError, WouldWaitError
from abo_core.storage.shopper_tokens import Identity
from abo_core.stores import StoreError
from abo_core.stores.base import before_waiting, until
from abo_recommend.answers import Answer
from abo_recommend.pipeline import recommend
from abo_recommend.plans import Context
from abo_recommend.query import Options, Query
from abo_serving.context import LIVE_IS_OFF, ServerContext
from abo_serving.keys import bearer, is_token
from abo_serving.launch import reads_are_open
from abo_serving.limits import IDS_PER_DEADLINE
from abo_serving.locality import is_local
from abo_serving.messages import JSON_TYPE, Reply, Request
from abo_serving.parameters import Lookup, batch_lookup, session_lookup, single_lookup
from abo_serving.problems import problem_of

_PRIVATE = ((b"Cache-Control", b"private, no-store"),)
_NOBODY = Identity()


class Route(NamedTuple):
    method: str
    read: Callable[[Request], Lookup]
    write: Callable[[Answer], bytes]


SINGLE_PATH = "/v1/recommendations"
ROUTES = {
    SINGLE_PATH: Route("GET", lambda request: single_lookup(request.query_string), Answer.as_json),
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
    def __init__(self, context: ServerContext) -> None:
        self._context, self._serve = context, context.settings.serve
        self._is_open = reads_are_open(self._serve)
        self._has_redis = bool(context.settings.live.redis)

    def reply(self, route: Route, request: Request) -> Reply:
        """Raises only `WouldWaitError`, and then has had no effect."""
        try:
            query, retailer, session_id = route.read(request)
            retailer = retailer or self._context.settings.retailer
            lists = 1 if query.is_session else len(query.ids)
            reads_redis = session_id is not None or (query.user_id and self._has_redis)
            if lists > IDS_PER_DEADLINE or reads_redis:
                before_waiting()
            allowed = self._serve.deadline_ms / 1000 * max(1, lists / IDS_PER_DEADLINE)
            with until(request.arrived + allowed):
                self._authorise(retailer, named := Identity(session_id, query.user_id), request)
                if session_id is not None:
                    posted, bought = self._posted(retailer, session_id)
                    query = query._replace(ids=[*posted, *query.ids], bought=bought)
                answer = self._context.retailers.recommender(retailer).answer(query)
                (answer.attribution_token,) = self._enrol(
                    retailer, [(query.visitor_id, request.arrived)], answer
                )
            self._context.metrics.count_lookups(answer)
            return _reply(route.write(answer), bool(query.visitor_id) or named != _NOBODY)
        except WouldWaitError:
            raise
        except Exception as error:
            return problem_of(error)

    def reply_together(self, requests: Sequence[Request]) -> list[Reply | None]:
        """Answer single lookups that differ only in their ids as batches, without waiting.

        A batch costs far less than its lookups do one by one. A request that cannot join one, for
        whatever reason, gets None and must go to `reply`.
        """
        replies: list[Reply | None] = [None] * len(requests)
        batches: dict[tuple[str, Options, bool, str], list[tuple[int, Query]]] = {}
        contexts: dict[str, Context] = {}
        for place, request in enumerate(requests):
            try:
                query, retailer, _ = single_lookup(request.query_string)
                if query.user_id is not None:
                    continue
                retailer = retailer or self._context.settings.retailer
                self._authorise(retailer, _NOBODY, request)
                if retailer not in contexts:
                    contexts[retailer] = self._context.retailers.recommender(retailer).context()
                variant = contexts[retailer].variant_of(query.visitor_id)
            except Exception:
                continue
            if query.ids:
                batches.setdefault(
                    (retailer, query.options, query.families_only, variant), []
                ).append((place, query))
        for (retailer, *_), members in batches.items():
            with suppress(Exception):
                batch = members[0][1]._replace(ids=[query.ids[0] for _, query in members])
                answer = recommend(contexts[retailer], batch)
                visits = [(query.visitor_id, requests[place].arrived) for place, query in members]
                bodies = answer.each_as_json(self._enrol(retailer, visits, answer))
                for (place, query), body in zip(members, bodies, strict=True):
                    replies[place] = _reply(body, bool(query.visitor_id))
                self._context.metrics.count_lookups(answer)
        return replies

    def _posted(self, retailer: str, session_id: str) -> tuple[list[str], list[str]]:
        if (signals := self._context.retailers.recommender(retailer).signals) is None:
            raise InputError(f"session_id: {LIVE_IS_OFF}")
        return signals.session(
            session_id, bytes.fromhex(self._context.keys.access(retailer).user_key)
        )

    def _authorise(self, retailer: str, named: Identity, request: Request) -> None:
        given = request.headers.get(b"authorization", b"").decode("latin-1")
        is_ours = given and (
            (credential := bearer(given)).startswith("abo_") or is_token(credential)
        )
        is_exempt = self._is_open and (self._serve.open_reads or is_local(request))
        if is_ours or named != _NOBODY or not is_exempt:
            self._context.keys.require_reader(retailer, given, named)

    def _enrol(
        self, retailer: str, visits: Sequence[tuple[str | None, float]], answer: Answer
    ) -> list[str]:
        """Record that the visitors, with when they asked, have seen the answer's variant.

        Return the token that stands for each.
        """
        key, experiment = b"", answer.context.generation.build.experiment
        if answer.variant:
            with suppress(StoreError):  # the answer is worth more than its record
                key = bytes.fromhex(self._context.keys.access(retailer).user_key)
        if not (key and experiment):
            return [""] * len(visits)
        tokens = experiment.tokens_of([visitor or "" for visitor, _ in visits], key)
        clock, now = time.time(), time.monotonic()
        exposures = [
            (visitor, token, answer.variant, clock, now - arrived)
            for (visitor, arrived), token in zip(visits, tokens, strict=True)
        ]
        self._context.exposures.add(retailer, experiment.name, key, *exposures)
        return tokens


def _reply(body: bytes, is_private: bool) -> Reply:
    return Reply(body, 200, JSON_TYPE, _PRIVATE if is_private else ())
