"""Checking API keys. A revoked one stops working within a second."""

import time

from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from abo_core.access import Access, read_access
from abo_core.home import MAX_RETAILER_LENGTH
from abo_core.stores import Readable, StoreError

_CACHE_SECONDS = 1.0


class Keys:
    def __init__(self, store: Readable) -> None:
        self._store = store
        self._known: dict[str, tuple[Access, float]] = {}  # and when each expires

    def require(self, retailer: str, authorization: str) -> Access:
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() == "bearer" and (access := self.access(retailer)).admits(key.strip()):
            return access
        raise Unauthorized(
            "expected the header Authorization: Bearer KEY, with a key from abo keys create",
            www_authenticate=WWWAuthenticate("bearer"),
        )

    def access(self, retailer: str) -> Access:
        access, expires = self._known.get(retailer, (Access(), 0))
        if time.monotonic() >= expires and len(retailer) <= MAX_RETAILER_LENGTH:
            try:
                access = read_access(self._store, retailer)[1]
            except StoreError:
                if not expires:
                    raise
            if access.user_key:  # so made-up names cost no memory
                self._known[retailer] = access, time.monotonic() + _CACHE_SECONDS
        return access
