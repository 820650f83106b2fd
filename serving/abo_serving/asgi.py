"""The app that `abo serve` runs: lookups on the event loop, and all else by Flask in threads."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from a2wsgi import WSGIMiddleware
from flask import Flask

from abo_core.errors import WouldWaitError
from abo_core.stores.base import MAY_WAIT
from abo_serving.admission import MOST_WAITING
from abo_serving.connections import BODY_TOO_LARGE, Connections
from abo_serving.limits import MAX_BODY_BYTES
from abo_serving.lookups import ROUTES, Lookups
from abo_serving.messages import Request

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class AsgiApp:
    """A lookup is short and holds the GIL, so a thread takes it only if it has to wait."""

    def __init__(self, flask_app: Flask, connections: Connections) -> None:
        self._context, self._connections = flask_app.extensions["abo"], connections
        self._lookups, self._pool = Lookups(self._context), ThreadPoolExecutor(MOST_WAITING)
        self._rest: Any = WSGIMiddleware(flask_app, workers=8)  # type: ignore[arg-type]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        connection, headers, body = self._connections.of(scope), dict(scope["headers"]), b""
        if connection is None:  # the client has left
            return None
        connection.begin_body()
        if b"content-length" in headers or b"transfer-encoding" in headers:
            if (whole := await _read_body(int(headers.get(b"content-length", 0)), receive)) is None:
                return connection.refuse(413, BODY_TOO_LARGE)
            body = whole
        connection.begin_answer()
        try:
            route = ROUTES.get(scope["path"])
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
            token = MAY_WAIT.set(False)
            try:
                reply = self._lookups.reply(route, request)
            except WouldWaitError:
                reply = await asyncio.get_running_loop().run_in_executor(
                    self._pool, self._lookups.reply, route, request
                )
            finally:
                MAY_WAIT.reset(token)
            self._context.metrics.count_request(
                scope["path"], reply.status, time.monotonic() - request.arrived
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
