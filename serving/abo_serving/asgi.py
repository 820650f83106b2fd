"""The app that `abo serve` runs: lookups on the event loop, and all else by Flask in threads."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from a2wsgi import WSGIMiddleware
from flask import Flask

from abo_core.errors import WouldWaitError
from abo_core.stores.base import MAY_WAIT
from abo_serving.admission import MOST_WAITING
from abo_serving.connections import BODY_TOO_LARGE, Connections
from abo_serving.limits import MAX_BODY_BYTES
from abo_serving.lookups import SINGLE_PATH, Lookups
from abo_serving.messages import Handler, Reply, Request

T = TypeVar("T")
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class AsgiApp:
    """A lookup is short and holds the GIL, so a thread takes it only if it has to wait."""

    def __init__(self, flask_app: Flask, connections: Connections) -> None:
        self._context, self._connections = flask_app.extensions["abo"], connections
        self._lookups, self._pool = Lookups(self._context), ThreadPoolExecutor(MOST_WAITING)
        self._handlers: dict[str, Handler] = flask_app.extensions["abo.handlers"]
        self._rest: Any = WSGIMiddleware(flask_app, workers=8)  # type: ignore[arg-type]
        self._loop = asyncio.get_event_loop()
        # The single lookups that have arrived in this turn of the event loop.
        self._gathered: list[tuple[Request, asyncio.Future[Reply | None]]] = []

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        connection, headers, body = self._connections.of(scope), dict(scope["headers"]), b""
        if connection is None:  # the client has left
            return None
        if b"content-length" in headers or b"transfer-encoding" in headers:
            connection.begin_body()
            if (whole := await _read_body(int(headers.get(b"content-length", 0)), receive)) is None:
                return connection.refuse(413, BODY_TOO_LARGE)
            body = whole
        if b"x-forwarded-for" in headers:  # a proxy may add a header of its own after the client's
            hops = (value for name, value in scope["headers"] if name == b"x-forwarded-for")
            headers[b"x-forwarded-for"] = b",".join(hops)
        connection.begin_answer()
        try:
            route = self._handlers.get(scope["path"])
            if route is None or route.method != scope["method"]:
                return await self._pass_on(scope, body, send)
            request = Request(
                scope["query_string"],
                body,
                headers,
                scope["client"][0],
                scope["http_version"],
                time.monotonic(),
            )
            # `reply_together` would decline a personal lookup, so it need not wait for that.
            may_join = scope["path"] == SINGLE_PATH and b"user_id=" not in request.query_string
            reply = (may_join and await self._gather(request)) or await self._reply(
                scope["path"], request
            )
            reply_headers = [
                (b"Content-Type", reply.content_type),
                (b"Content-Length", b"%d" % len(reply.body)),
                *reply.headers,
                *self._context.cors.headers(headers.get(b"origin")),
            ]
            await send(
                {"type": "http.response.start", "status": reply.status, "headers": reply_headers}
            )
            return await send({"type": "http.response.body", "body": reply.body})
        finally:
            connection.end_answer()

    def _gather(self, request: Request) -> "asyncio.Future[Reply | None]":
        if not self._gathered:
            self._loop.call_soon(self._reply_to_gathered)
        self._gathered.append((request, reply := self._loop.create_future()))
        return reply

    def _reply_to_gathered(self) -> None:
        gathered, self._gathered = self._gathered, []
        replies = _without_waiting(
            self._lookups.reply_together, [request for request, _ in gathered]
        )
        now, seconds = time.monotonic(), []
        for (request, future), reply in zip(gathered, replies, strict=True):
            if not future.cancelled():
                future.set_result(reply)
            if reply:
                seconds.append(now - request.arrived)
        self._context.metrics.count_requests(SINGLE_PATH, 200, *seconds)

    async def _reply(self, path: str, request: Request) -> Reply:
        try:
            reply = _without_waiting(self._handlers[path].reply, request)
        except WouldWaitError:
            reply = await self._loop.run_in_executor(
                self._pool, self._handlers[path].reply, request
            )
        self._context.metrics.count_requests(path, reply.status, time.monotonic() - request.arrived)
        return reply

    async def _pass_on(self, scope: Message, body: bytes, send: Send) -> None:
        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        headers = [
            pair
            for pair in scope["headers"]
            if pair[0] not in (b"content-length", b"transfer-encoding")
        ]
        await self._rest(
            scope | {"headers": [*headers, (b"content-length", b"%d" % len(body))]}, replay, send
        )


def _without_waiting(work: Callable[..., T], *arguments: Any) -> T:
    token = MAY_WAIT.set(False)
    try:
        return work(*arguments)
    finally:
        MAY_WAIT.reset(token)


async def _read_body(announced: int, receive: Receive) -> bytes | None:
    """Return None for a body that is too large, or that was cut off with its connection."""
    body = bytearray()
    while max(announced, len(body)) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if message["type"] != "http.request":
            break
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return bytes(body)
    return None
