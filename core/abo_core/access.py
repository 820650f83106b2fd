"""A retailer's API keys, stored as hashes."""

import hashlib
import secrets
from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import BaseModel

from abo_core.codec import STORE_FORMAT, require_format
from abo_core.errors import InputError
from abo_core.stores import Readable, Store
from abo_core.stores.base import record_name


class ApiKey(BaseModel):
    name: str
    created_at: datetime


class Access(BaseModel):
    format: int = STORE_FORMAT
    user_key: str = ""  # hexadecimal: a server hashes shoppers' ids as training does
    keys: dict[str, ApiKey] = {}  # by their hash

    def admits(self, key: str) -> bool:
        return _hash(key) in self.keys


def read_access(store: Readable, retailer: str) -> tuple[int, Access]:
    revision, content = store.read_record(record_name("access", retailer)) or (0, b"{}")
    access = Access.model_validate_json(content)
    require_format("the API keys", access.format)
    return revision, access


def create_key(store: Store, retailer: str, name: str, user_key: bytes) -> str:
    key = f"abo_{secrets.token_urlsafe(32)}"

    def add(access: Access) -> None:
        if any(own.name == name for own in access.keys.values()):
            raise InputError(f"there is a key named {name!r} already")
        access.user_key = user_key.hex()
        access.keys[_hash(key)] = ApiKey(name=name, created_at=datetime.now(UTC))

    _update(store, retailer, add)
    return key


def revoke_key(store: Store, retailer: str, name: str) -> None:
    def remove(access: Access) -> None:
        kept = {hashed: own for hashed, own in access.keys.items() if own.name != name}
        if kept == access.keys:
            raise InputError(f"there is no key named {name!r}")
        access.keys = kept

    _update(store, retailer, remove)


def _update(store: Store, retailer: str, change: Callable[[Access], None]) -> None:
    while True:
        revision, access = read_access(store, retailer)
        change(access)
        content = access.model_dump_json().encode()
        if store.swap_record(record_name("access", retailer), revision + 1, content):
            return


def _hash(key: str) -> str:
    """Keys are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
