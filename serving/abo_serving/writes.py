"""The routes that take a key which may write."""

import time
from typing import TYPE_CHECKING

from flask import Flask, Response, request
from werkzeug.exceptions import NotFound

from abo_core.settings import Settings
from abo_core.storage.overrides import Overrides, change_hidden
from abo_core.stores.base import until
from abo_serving.context import LIVE_IS_OFF, PATIENT_SECONDS, Context, as_json
from abo_serving.parameters import Hiding, named_retailer, parse_body

if TYPE_CHECKING:
    from abo_serving.intake import Intake


def add_writes(app: Flask, context: Context) -> None:
    taker = _intake(context.settings)

    def writer() -> tuple[str, bytes]:
        """The retailer, and its key for hashing shoppers."""
        retailer = named_retailer(request.query_string) or context.settings.retailer
        with until(time.monotonic() + PATIENT_SECONDS):
            access = context.keys.require(
                retailer, request.headers.get("Authorization", ""), "write"
            )
        return retailer, bytes.fromhex(access.user_key)

    def intake() -> "Intake":
        if taker is None:
            raise NotFound(LIVE_IS_OFF)
        return taker

    @app.post("/v1/events")
    def events() -> tuple[Response, int]:
        retailer, user_key = writer()
        accepted = intake().events(retailer, user_key, request.get_data())
        context.metrics.events.inc(accepted)
        return as_json({"accepted": accepted}), 202

    @app.post("/v1/items")
    def items() -> tuple[Response, int]:
        retailer, _ = writer()
        return as_json({"accepted": intake().items(retailer, request.get_data())}), 202

    @app.get("/v1/hidden")
    def hidden() -> Response:
        retailer, _ = writer()
        with until(time.monotonic() + PATIENT_SECONDS):
            return as_json({"item_ids": sorted(Overrides.read(context.store, retailer).hidden)})

    @app.post("/v1/hidden")
    def hide() -> Response:
        (retailer, _), asked = writer(), parse_body(Hiding, request.get_data())
        with until(time.monotonic() + PATIENT_SECONDS):
            now = change_hidden(context.writable, retailer, asked.hide, asked.unhide)
        return as_json({"hidden": len(now.hidden)})


def _intake(settings: Settings) -> "Intake | None":
    if not settings.live.redis:
        return None
    from abo_serving.intake import Intake

    return Intake(settings.live)
