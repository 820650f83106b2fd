"""Telling a request that was made on this machine from one that a proxy passed on."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

_PROXY_HEADERS = frozenset(
    f"HTTP_{name}"
    for name in (
        *("FORWARDED", "VIA", "X_REAL_IP", "X_CLIENT_IP", "TRUE_CLIENT_IP", "CF_CONNECTING_IP"),
        *(f"X_FORWARDED_{part}" for part in ("FOR", "HOST", "PORT", "PROTO", "SERVER")),
    )
)


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_local(environ: Mapping[str, Any]) -> bool:
    """Say whether a request came straight from a program on this machine, and was meant for it."""
    # nginx adds no header by default, but speaks HTTP/1.0 and asks for what that implies anyway.
    is_from_nginx = (
        environ.get("SERVER_PROTOCOL") == "HTTP/1.0" and environ.get("HTTP_CONNECTION") == "close"
    )
    return (
        is_loopback(environ.get("REMOTE_ADDR", ""))
        and _names_loopback(environ.get("HTTP_HOST", "localhost"))
        and environ.keys().isdisjoint(_PROXY_HEADERS)
        and not is_from_nginx
    )


@lru_cache(maxsize=64)
def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
