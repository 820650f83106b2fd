"""Who is logged in. The store holds this, so a login and a logout count on every server."""

import secrets
import time

from pydantic import BaseModel

from abo_core.storage.access import secret_hash
from abo_core.storage.documents import Document
from abo_core.stores import Store

LOGIN_SECONDS = 12 * 3600
_MOST_PER_KEY = 50  # a further login ends the oldest
_ALL_RETAILERS = ""  # one record, since the printed link opens every retailer


class Login(BaseModel):
    retailer: str
    key_hash: str  # of the key or the link's secret that it was opened with
    expires: float


class Logins(Document):
    topic = "logins"

    logins: dict[str, Login] = {}  # by the hash of their cookie, oldest first


def log_in(store: Store, retailer: str, key: str) -> str:
    """Log in, and return the cookie's value, which is random and reveals nothing."""
    cookie, now = secrets.token_urlsafe(32), time.time()
    new = Login(retailer=retailer, key_hash=secret_hash(key), expires=now + LOGIN_SECONDS)

    def add(record: Logins) -> None:
        logins = {name: login for name, login in record.logins.items() if login.expires > now}
        logins[secret_hash(cookie)] = new
        same_key = [name for name, login in logins.items() if login.key_hash == new.key_hash]
        for name in same_key[:-_MOST_PER_KEY]:
            del logins[name]
        record.logins = logins

    Logins.update(store, _ALL_RETAILERS, add)
    return cookie


def find_login(store: Store, cookie: str) -> Login | None:
    login = Logins.read(store, _ALL_RETAILERS).logins.get(secret_hash(cookie)) if cookie else None
    return login if login and login.expires > time.time() else None


def log_out(store: Store, cookie: str) -> None:
    def remove(record: Logins) -> None:
        record.logins.pop(secret_hash(cookie), None)

    Logins.update(store, _ALL_RETAILERS, remove)
