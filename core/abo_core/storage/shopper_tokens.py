"""Tokens that a shop's server signs, so that a browser may ask about one shopper and no other.

A token is a JWT. Its HS256 secret is the hash of a secret key, which both sides can work out.
"""

import time
from datetime import timedelta

import jwt

from abo_core.errors import InputError
from abo_core.storage.access import Access, secret_hash

LONGEST_LIFETIME = timedelta(days=7)
_CLOCK_SLACK_SECONDS = 60


class TokenError(Exception):
    """The token is not valid, and the message says why."""


def sign_token(key: str, session_id: str, lifetime: timedelta) -> str:
    if not timedelta(0) < lifetime <= LONGEST_LIFETIME:
        raise InputError(f"a token lasts at most {LONGEST_LIFETIME.days} days")
    claims = {"sid": session_id, "exp": int(time.time() + lifetime.total_seconds())}
    return jwt.encode(claims, secret_hash(key), "HS256")


def session_of(token: str, access: Access) -> str:
    """Return the session id that one of the retailer's secret keys signed the token for."""
    for key_hash in access.keys:
        if not access.admits_hash(key_hash, "write"):  # anyone may hold a public key
            continue
        try:
            claims = jwt.decode(
                token, key_hash, ["HS256"], {"require": ["exp", "sid"], "verify_iat": False}
            )
        except jwt.InvalidSignatureError:
            continue
        except jwt.InvalidTokenError as error:
            raise TokenError(str(error)) from None
        latest = time.time() + LONGEST_LIFETIME.total_seconds() + _CLOCK_SLACK_SECONDS
        if int(claims["exp"]) > latest:
            raise TokenError(f"it lasts over {LONGEST_LIFETIME.days} days; exp is in seconds")
        return str(claims["sid"])
    raise TokenError("it is not signed with a write key of this retailer")
