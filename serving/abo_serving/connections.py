"""Limits on clients that gunicorn's ASGI worker lacks: on their time, their bytes and their number.

Each connection's protocol and transport are wrapped, through asyncio's public interfaces alone.
"""

import asyncio
import re
import resource
import socket
import time
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import quote_from_bytes

from abo_serving.limits import MAX_BODY_BYTES, MAX_CONNECTIONS, MAX_HEAD_BYTES, REQUEST_SECONDS
from abo_serving.problems import problem

BODY_TOO_LARGE = f"the body is over {MAX_BODY_BYTES:,} bytes"
_TICK_SECONDS = 0.25
_LINGER_SECONDS = 1.0  # for bytes that a client may already have sent
_SPARE_FILES = 256  # for the store, mapped tables, metrics and logs
_PLAIN_REFUSAL = re.compile(
    rb"HTTP/1.1 ([45]\d\d) [^\r]*\r\nContent-Type: text/plain\r"
)  # gunicorn's
_PARSER_PROBLEMS = {414: "the URL is too long", 431: "too many headers, or one that is too long"}


class _State(Enum):
    IDLE = auto()
    HEAD = auto()  # a request's line and headers are arriving
    BODY = auto()
    ANSWERING = auto()
    CLOSING = auto()


IDLE, HEAD, BODY, ANSWERING, CLOSING = _State


class Connections:
    def __init__(self) -> None:
        self.open: dict[tuple[object, ...], Connection] = {}  # by the client's address and our port
        self.unsent: list[tuple[asyncio.Transport, bytes]] = []
        self.capacity, self.is_draining = _make_room_for_connections(), False

    def of(self, scope: Mapping[str, Any]) -> "Connection | None":
        return self.open.get((*scope["client"], scope["server"][1]))

    def flush(self) -> None:
        """Send a turn's answers together, as system calls between them would cool the caches."""
        unsent, self.unsent = self.unsent, []
        for transport, data in unsent:
            if not transport.is_closing():
                transport.write(data)

    def guard(self, loop: asyncio.AbstractEventLoop) -> None:
        """Wrap the protocols of the servers that will be made on this loop."""
        create_server, self.loop = loop.create_server, loop

        async def guarded(factory: Callable[[], asyncio.Protocol], **options: Any) -> _Server:
            def wrapped() -> Connection:
                return Connection(self, factory())

            server = await create_server(wrapped, backlog=2048, **options)
            return _Server(self, server, options["sock"], wrapped)

        loop.create_server = guarded  # type: ignore[assignment,method-assign]
        loop.call_soon(self._tick, loop)

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        now = time.monotonic()
        for connection in list(self.open.values()):
            connection.check(now)
        loop.call_later(_TICK_SECONDS, self._tick, loop)


class _Server:
    """Before it closes, it takes the clients whom the kernel has already told yes."""

    def __init__(
        self,
        connections: Connections,
        server: asyncio.AbstractServer,
        listener: socket.socket,
        factory: Callable[[], asyncio.Protocol],
    ) -> None:
        self._connections, self._server, self._listener, self._factory = (
            connections,
            server,
            listener,
            factory,
        )
        self._accepting: list[asyncio.Task[Any]] = []

    def close(self) -> None:
        loop, self._connections.is_draining = asyncio.get_running_loop(), True
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                break
            self._accepting.append(
                loop.create_task(loop.connect_accepted_socket(self._factory, client))
            )
        self._server.close()

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._accepting, return_exceptions=True)


class Connection(asyncio.Protocol):
    """The socket's protocol, and the transport of gunicorn's protocol."""

    def __init__(self, connections: Connections, inner: asyncio.Protocol) -> None:
        self._connections, self._inner = connections, inner
        self._transport = asyncio.Transport()  # until the connection is made
        self._state, self._since = IDLE, time.monotonic()
        self._head, self._is_half_closed = b"", False  # what has arrived of the request
        self._blocked_since: float | None = None  # when the client stopped taking its answer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, others = cast(asyncio.Transport, transport), self._connections.open
        client, server = (
            transport.get_extra_info(name) or ("", 0) for name in ("peername", "sockname")
        )
        self._key = (*client[:2], server[1])
        if len(others) >= self._connections.capacity:
            longest_waiting = min(
                others.values(), key=lambda other: (other._state is ANSWERING, other._since)
            )
            others.pop(longest_waiting._key)._transport.abort()
        others[self._key], self.get_extra_info = self, transport.get_extra_info
        self._inner.connection_made(cast(asyncio.Transport, self))

    def connection_lost(self, error: Exception | None) -> None:
        self._state = CLOSING
        if self._connections.open.get(self._key) is self:
            del self._connections.open[self._key]
        self._inner.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        if self._state is IDLE:
            if not (data := data.lstrip(b"\r\n")):  # some clients send a line break after a body
                return
            self._state, self._since, self._head = HEAD, time.monotonic(), b""
        if self._state is HEAD:
            if not data.isascii() and b"\n" not in self._head:  # curl sends an id as it was typed
                line, newline, rest = data.partition(b"\n")
                data = quote_from_bytes(line, safe=bytes(range(128))).encode() + newline + rest
            head = self._head = self._head + data
            if len(head) >= MAX_HEAD_BYTES and head.find(b"\r\n\r\n", 0, MAX_HEAD_BYTES) < 0:
                status = 431 if b"\r\n" in head[:MAX_HEAD_BYTES] else 414
                self.refuse(status, f"the URL and headers are over {MAX_HEAD_BYTES:,} bytes")
        if self._state is not CLOSING:
            self._inner.data_received(data)

    def eof_received(self) -> bool:
        """A client that has only finished sending still gets its answer."""
        self._is_half_closed = True
        return self._state in (BODY, ANSWERING) or (
            self._state is HEAD and b"\r\n\r\n" in self._head
        )

    def pause_writing(self) -> None:
        self._blocked_since = time.monotonic()
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._blocked_since = None
        self._inner.resume_writing()

    def begin_body(self) -> None:
        if self._state is IDLE:  # it was pipelined, so arrived during the last answer
            self._since = time.monotonic()
        if self._state is not CLOSING:
            self._state = BODY

    def begin_answer(self) -> None:
        if self._state is not CLOSING:
            self._state = ANSWERING

    def end_answer(self) -> None:
        if self._state is not CLOSING:
            self._state, self._since, self._head = IDLE, time.monotonic(), b""

    def write(self, data: bytes) -> None:
        if self._state is CLOSING:
            return
        if refusal := _PLAIN_REFUSAL.match(data):
            self.refuse(status := int(refusal[1]), _PARSER_PROBLEMS.get(status, "not valid HTTP"))
            return
        connections = self._connections
        if not connections.unsent:
            connections.loop.call_soon(connections.flush)
        connections.unsent.append((self._transport, data))

    def writelines(self, parts: Iterable[bytes]) -> None:
        self.write(b"".join(parts))

    def write_eof(self) -> None:
        """`close` follows, and does this."""

    def close(self) -> None:
        """Closing with bytes unread would reset the connection and could destroy the answer."""
        if self._state is not CLOSING and not self._transport.is_closing():
            self._state, self._since = CLOSING, time.monotonic()
            self._connections.flush()
            if not self._transport.is_closing():
                self._transport.resume_reading()
                self._transport.write_eof()

    def refuse(self, status: int, detail: str) -> None:
        if self._state is not CLOSING and not self._transport.is_closing():
            reply = problem(status, detail)
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\n"
                f"Content-Type: {reply.content_type.decode()}\r\nContent-Length: {len(reply.body)}"
            )
            self.write(head.encode() + b"\r\n\r\n" + reply.body)
            self.close()

    def check(self, now: float) -> None:
        waited, is_sending = now - self._since, self._transport.get_write_buffer_size() > 0
        is_last = self._connections.is_draining or self._is_half_closed
        is_over = self._state is CLOSING or (self._state is IDLE and is_last)
        if is_sending and (self._state is not ANSWERING or self._blocked_since):
            if now - (self._blocked_since or self._since) > REQUEST_SECONDS:
                self._transport.abort()
        elif self._state in (HEAD, BODY):
            if waited > REQUEST_SECONDS:
                self.refuse(408, f"the request took over {REQUEST_SECONDS} seconds to arrive")
        elif is_over and waited > _LINGER_SECONDS:
            self._transport.close()


def _make_room_for_connections() -> int:
    """Raise the limit on open files if that is allowed, and say how many connections fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + _SPARE_FILES
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(1, allowed - _SPARE_FILES)
