"""Logging in, and refusing forms from other sites.

The cookie holds the key itself, so servers share no session state and a revoked key ends its login.
"""

import hmac
from urllib.parse import quote, unquote

from flask import Blueprint, g, redirect, render_template, request, url_for
from werkzeug import Response
from werkzeug.exceptions import Forbidden

from abo_serving.console.desk import Console, Desk

_COOKIE, _SECONDS = "abo_console", 12 * 3600


def add_login(pages: Blueprint, console: Console) -> None:
    context = console.context

    def is_secret(key: str) -> bool:
        return _same(key, console.secret)

    def admits(retailer: str, key: str) -> bool:
        return is_secret(key) or context.keys.access(retailer).admits(key, "console")

    def usual_retailer(key: str) -> str:
        own, known = context.settings.retailer, context.store.retailers() if is_secret(key) else []
        return known[0] if known and own not in known else own

    def logged_in(retailer: str, key: str) -> Response:
        response = redirect(url_for("console.overview.home"), 303)
        is_tls = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        value = f"{quote(retailer, safe='')}/{key}"
        response.set_cookie(
            _COOKIE, value, _SECONDS, path="/console", secure=is_tls, httponly=True, samesite="Lax"
        )
        return response

    @pages.before_request
    def guard() -> Response | tuple[str, int] | None:
        if request.method == "POST" and request.headers.get("Sec-Fetch-Site", "none") not in (
            "same-origin",
            "none",
        ):
            raise Forbidden("This form came from another site.")
        if request.endpoint in ("console.static", "console.login"):
            return None
        own, _, key = request.cookies.get(_COOKIE, "").partition("/")
        retailer = request.args.get("retailer") or unquote(own)
        if not (key and admits(retailer, key)):
            if request.method == "GET":
                return redirect(url_for("console.login"))
            return render_template("login.html", problem="Log in first."), 401
        g.desk = Desk(console, retailer, key, is_secret(key))
        if request.method == "POST" and not _same(request.form.get("token", ""), g.desk.form_token):
            raise Forbidden("This form is out of date. Go back, reload the page and try again.")
        return None

    @pages.route("/login", methods=["GET", "POST"])
    def login() -> Response | tuple[str, int]:
        if is_secret(key := request.args.get("secret", "")):
            return logged_in(usual_retailer(key), key)
        if request.method == "GET":
            return render_template("login.html", problem=key and "This link is out of date."), 200
        key = request.form.get("key", "").strip()
        if admits(retailer := request.form.get("retailer") or usual_retailer(key), key):
            return logged_in(retailer, key)
        return render_template(
            "login.html", problem="That is no console key of this retailer."
        ), 401

    @pages.post("/logout")
    def logout() -> Response:
        response = redirect(url_for("console.login"), 303)
        response.delete_cookie(_COOKIE, "/console")
        return response


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
