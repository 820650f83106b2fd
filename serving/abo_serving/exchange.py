"""One client's HTTP as bytes in and bytes out, around gunicorn's parser. It never waits."""

import io
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import quote_from_bytes
from wsgiref.types import WSGIApplication

from gunicorn.http import wsgi
from gunicorn.http.body import ChunkedReader
from gunicorn.http.errors import LimitRequestHeaders, ParseException
from gunicorn.http.message import Request
from gunicorn.http.unreader import IterUnreader

from abo_serving.limits import ARRIVED, MAX_BODY_BYTES, MAX_HEAD_BYTES
from abo_serving.problems import PROBLEM_TYPE, problem_body

_BLANK_LINE = b"\r\n\r\n"
_PIECE_BYTES = 4096  # the chunk parser copies what is left of a piece after every chunk
_BODY_TOO_LARGE = f"the body is over {MAX_BODY_BYTES:,} bytes"


class _IncompleteError(Exception):
    """The rest of the request has not arrived."""


class _RefusedError(Exception):
    """Holds the status and the detail."""


class Outbox(bytearray):
    """Stands in for the socket that gunicorn writes to."""

    send = sendall = bytearray.extend


class Exchange:
    def __init__(self, app: WSGIApplication, config: Any, client: Any, server: Any) -> None:
        self.inbox = bytearray()
        self.outbox = Outbox()
        self.finished = False  # nothing follows what is in the outbox
        self._app = app
        self._config = config
        self._client = client
        self._server = server
        self._head: tuple[Any, dict[str, Any]] | None = None  # gunicorn's response, the environ

    @property
    def mid_request(self) -> bool:
        return bool(self.inbox or self._head)

    def answer_next(self, keep_alive: bool, arrived: float) -> bool:
        """Answer one request, and say whether there was a whole one."""
        try:
            response, environ = self._head = self._head or self._take_head()
            environ["wsgi.input"] = io.BytesIO(self._take_body(response.req, environ))
        except _IncompleteError:
            return False
        except _RefusedError as error:
            self.refuse(*error.args)
        except LimitRequestHeaders:
            self.refuse(431, "too many headers, or one that is too long")
        except (ParseException, OSError, ValueError) as error:  # bad chunks may be OSErrors
            self.refuse(400, f"not valid HTTP: {error!s:.100}")
        else:
            self._head, environ[ARRIVED] = None, arrived
            if not keep_alive:
                response.force_close()
            self._run_app(response, environ)
        return True

    def refuse(self, status: int, detail: str) -> None:
        body = problem_body(status, detail)
        self.outbox += (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\n"
            f"Content-Type: {PROBLEM_TYPE}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body
        self.finished = True

    def _run_app(self, response: Any, environ: dict[str, Any]) -> None:
        chunks = self._app(environ, response.start_response)
        try:
            for chunk in chunks:
                response.write(chunk)
            response.close()
        finally:
            if hasattr(chunks, "close"):
                chunks.close()
        self.finished = response.should_close()

    def _take_head(self) -> tuple[Any, dict[str, Any]]:
        if self.inbox.startswith(b"\r\n"):  # some clients send one after a body
            del self.inbox[:2]
        end = self.inbox.find(_BLANK_LINE, 0, MAX_HEAD_BYTES)
        if end < 0:
            if len(self.inbox) < MAX_HEAD_BYTES:
                raise _IncompleteError
            status = 431 if b"\r\n" in self.inbox[:MAX_HEAD_BYTES] else 414
            raise _RefusedError(status, f"the URL and headers are over {MAX_HEAD_BYTES:,} bytes")
        head = self._take(end + len(_BLANK_LINE))
        if not head.isascii():  # curl sends an id in another script as it was typed
            line, newline, headers = head.partition(b"\r\n")
            head = quote_from_bytes(line, safe=bytes(range(128))).encode() + newline + headers
        request = Request(self._config, IterUnreader([head]), self._client)
        # This also answers `Expect: 100-continue`.
        response, environ = wsgi.create(
            request, self.outbox, self._client, self._server, self._config
        )
        return response, environ

    def _take_body(self, request: Any, environ: dict[str, Any]) -> bytes:
        if isinstance(request.body.reader, ChunkedReader):
            return self._take_chunks(request)
        length = int(environ.get("CONTENT_LENGTH", 0))
        if length > MAX_BODY_BYTES:
            raise _RefusedError(413, _BODY_TOO_LARGE)
        if len(self.inbox) < length:
            raise _IncompleteError
        return self._take(length)

    def _take_chunks(self, request: Any) -> bytes:
        """The chunks' framing counts towards the limit."""

        taken = 0

        def arrived() -> Iterator[bytes]:
            nonlocal taken
            # Each try parses from the start, so try only once the end may be there.
            available = min(len(self.inbox), MAX_BODY_BYTES) if _BLANK_LINE in self.inbox else 0
            while taken < available:
                piece = bytes(self.inbox[taken : taken + _PIECE_BYTES])
                taken += len(piece)
                yield piece
            if len(self.inbox) > MAX_BODY_BYTES:
                raise _RefusedError(413, _BODY_TOO_LARGE)
            raise _IncompleteError

        source = IterUnreader(arrived())
        body: bytes = ChunkedReader(request, source).read(MAX_BODY_BYTES)
        del self.inbox[: taken - len(source.buf.getvalue())]  # it reads ahead
        return body

    def _take(self, size: int) -> bytes:
        taken = bytes(self.inbox[:size])
        del self.inbox[:size]
        return taken
