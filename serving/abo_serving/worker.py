"""A gunicorn worker that serves all its connections from one thread.

A lookup is short and holds the GIL, so threads add only the cost of handing requests over. And in
gunicorn's own sync and gthread workers, a client that sends half a request holds up a thread. Here
the app is called only once a request is whole, and its answer is sent as the client takes it.

Only Bigtable or Redis makes the app wait. With gunicorn's `threads` above 1, a pool calls it.
"""

import gc
import os
import resource
import selectors
import signal
import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from gunicorn.workers.base import Worker

from abo_serving.exchange import Exchange
from abo_serving.limits import KEEP_ALIVE_SECONDS, REQUEST_SECONDS

_TICK_SECONDS = 0.25
_LINGER_SECONDS = 1.0  # for bytes that a client may already have sent
_MAX_CONNECTIONS = 4096
_SPARE_FILES = 64  # for the store, metrics and logs


@dataclass(eq=False, slots=True)
class _Connection:
    socket: socket.socket
    exchange: Exchange
    since: float  # when its present wait began
    events: int = selectors.EVENT_READ  # none while a thread of the pool has it


class LoopWorker(Worker):  # type: ignore[misc]
    alive: bool

    def init_signals(self) -> None:
        super().init_signals()
        signal.signal(signal.SIGINT, self.handle_exit)  # Ctrl-C is graceful too

    def run(self) -> None:
        gc.freeze()  # or each full collection would stall lookups to scan every imported module
        self._connections: set[_Connection] = set()
        self._capacity = _make_room_for_connections()
        self._selector = selectors.DefaultSelector()
        self._next_tick = 0.0
        self._pool = ThreadPoolExecutor(self.cfg.threads) if self.cfg.threads > 1 else None
        self._answered: SimpleQueue[tuple[_Connection, Future[bool]]] = SimpleQueue()
        self._bell, self._ringer = socket.socketpair()
        self._selector.register(self._bell, selectors.EVENT_READ)
        for listener in self.sockets:
            listener.setblocking(False)
            self._selector.register(listener, selectors.EVENT_READ)
        while self.alive and self.ppid == os.getppid():
            self._turn()

        self.alive = False
        for listener in self.sockets:
            while self._accept(listener):  # the kernel has already told these clients yes
                pass
            self._selector.unregister(listener)
            listener.close()
        while self._connections:
            self._turn()

    def _turn(self) -> None:
        for key, _ in self._selector.select(_TICK_SECONDS):
            if key.fileobj is self._bell:
                for _ in self._bell.recv(1 << 16):
                    self._serve(*self._answered.get())
            elif key.data is None:
                self._accept(key.fileobj)  # type: ignore[arg-type]
            else:
                self._serve(key.data)
        now = time.monotonic()
        if now >= self._next_tick:
            self._next_tick = now + _TICK_SECONDS
            self.notify()
            for connection in [each for each in self._connections if self._overdue(each, now)]:
                self._expire(connection)

    def _accept(self, listener: socket.socket) -> bool:
        try:
            client, address = listener.accept()
        except OSError:  # another worker took it, or the client gave up
            return False
        if len(self._connections) >= self._capacity:
            self._close(min(self._connections, key=lambda each: (not each.events, each.since)))
        client.setblocking(False)
        exchange = Exchange(self.wsgi, self.cfg, address, listener.getsockname())
        connection = _Connection(client, exchange, time.monotonic())
        self._connections.add(connection)
        self._selector.register(client, connection.events, connection)
        return True

    def _serve(self, connection: _Connection, answered: Future[bool] | None = None) -> None:
        if connection not in self._connections:
            return
        try:
            if answered:
                self._go_on(connection, answered.result())
            elif connection.events == selectors.EVENT_WRITE or self._receive(connection):
                self._answer(connection)
        except BlockingIOError:
            pass
        except Exception as error:
            if not isinstance(error, OSError):  # which is the client leaving
                self.log.exception("Error handling a request")
            self._close(connection)

    def _receive(self, connection: _Connection) -> bool:
        exchange = connection.exchange
        data = connection.socket.recv(1 << 16)
        if not data:
            self._close(connection)
        if not data or exchange.finished:
            return False
        if not exchange.mid_request:
            connection.since = time.monotonic()
        exchange.inbox += data
        return True

    def _answer(self, connection: _Connection) -> None:
        """At most one request a turn, so that a client who pipelines waits like the others."""
        exchange = connection.exchange
        if exchange.outbox or exchange.finished:
            self._send(connection)
        elif self._pool is None:
            self._go_on(connection, exchange.answer_next(self.alive, time.monotonic()))
        else:
            self._await(connection, 0)
            answer = self._pool.submit(exchange.answer_next, self.alive, time.monotonic())
            answer.add_done_callback(lambda done: self._hand_back(connection, done))

    def _hand_back(self, connection: _Connection, answered: Future[bool]) -> None:
        self._answered.put((connection, answered))
        self._ringer.send(b".")

    def _go_on(self, connection: _Connection, was_whole: bool) -> None:
        if was_whole or connection.exchange.outbox:
            connection.since = time.monotonic()
            self._send(connection)
        else:
            self._await(connection, selectors.EVENT_READ)

    def _send(self, connection: _Connection) -> None:
        exchange = connection.exchange
        with suppress(BlockingIOError):
            del exchange.outbox[: connection.socket.send(exchange.outbox)]
        if exchange.finished and not exchange.outbox:
            # Closing with bytes unread would reset the connection and could destroy the answer.
            connection.socket.shutdown(socket.SHUT_WR)
            exchange.inbox.clear()
            connection.since = time.monotonic()
        busy = exchange.outbox or exchange.inbox
        self._await(connection, selectors.EVENT_WRITE if busy else selectors.EVENT_READ)

    def _await(self, connection: _Connection, events: int) -> None:
        if connection.events != events:
            if connection.events:
                self._selector.unregister(connection.socket)
            if events:
                self._selector.register(connection.socket, events, connection)
            connection.events = events

    def _overdue(self, connection: _Connection, now: float) -> bool:
        exchange, waited = connection.exchange, now - connection.since
        if not connection.events:
            return False
        if exchange.outbox or (exchange.mid_request and not exchange.finished):
            return waited > REQUEST_SECONDS
        staying = self.alive and not exchange.finished
        return waited > (KEEP_ALIVE_SECONDS if staying else _LINGER_SECONDS)

    def _expire(self, connection: _Connection) -> None:
        exchange = connection.exchange
        if not exchange.outbox and not exchange.finished:
            if exchange.mid_request:
                exchange.refuse(408, f"the request took over {REQUEST_SECONDS} seconds to arrive")
                self._await(connection, selectors.EVENT_WRITE)
                connection.since = time.monotonic()
                return
            with suppress(OSError):
                if connection.socket.recv(1, socket.MSG_PEEK):  # a request came just in time
                    return
        self._close(connection)

    def _close(self, connection: _Connection) -> None:
        self._connections.remove(connection)
        self._await(connection, 0)
        connection.socket.close()


def _make_room_for_connections() -> int:
    """Raise the limit on open files if that is allowed, and say how many connections fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_CONNECTIONS + _SPARE_FILES
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(1, allowed - _SPARE_FILES)
