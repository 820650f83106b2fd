"""What one request to the console works with."""

import hmac
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from flask import g, redirect, request, url_for
from werkzeug import Response
from werkzeug.local import LocalProxy

from abo_core.errors import AboError
from abo_core.settings import Settings
from abo_core.shop import Shop
from abo_core.snapshot import Snapshot
from abo_core.storage import control
from abo_core.storage.overrides import Overrides
from abo_core.storage.run import Run
from abo_core.storage.run_finder import named_run
from abo_serving.console.workshop import Explainer, Workshop
from abo_serving.context import Context


@dataclass(frozen=True)
class Console:
    context: Context
    workshop: Workshop
    secret: str


class Desk:
    """Of someone who is logged in. It reads the store afresh, so shows a change at once."""

    def __init__(self, console: Console, retailer: str, cookie: str, is_operator: bool) -> None:
        self.context, self.workshop = console.context, console.workshop
        self.retailer, self.is_operator = retailer, is_operator
        self.form_token = hmac.digest(cookie.encode(), b"form", "sha256").hex()

    @cached_property
    def settings(self) -> Settings:
        return self.context.settings.model_copy(update={"retailer": self.retailer})

    @cached_property
    def retailers(self) -> list[str]:
        return self.context.store.retailers() if self.is_operator else [self.retailer]

    @cached_property
    def status(self) -> control.Status:
        return control.status(self.context.store, self.retailer)

    @cached_property
    def shop(self) -> Shop:
        shop = self.context.retailers.shop(self.retailer)
        shop.reader.generations.live(fresh=True)
        shop.reader.merchandiser.overrides.get(fresh=True)
        return shop

    @cached_property
    def overrides(self) -> Overrides:
        return self.shop.reader.merchandiser.overrides.get()

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.retailer, self.shop.reader.generations.live(), self.context.store)

    @cached_property
    def run(self) -> Run:
        if self.status.live is None:
            raise control.not_published(self.retailer)
        try:
            return named_run(self.settings, self.status.live.run_id)
        except AboError:
            raise AboError(
                "the live run is not in this server's home, which the console reads"
            ) from None

    @property
    def explainer(self) -> Explainer:
        return self.workshop.explainer(self.run.folder)

    def link(self, page: str, /, **query: Any) -> str:
        if self.retailer != self.context.settings.retailer:
            query["retailer"] = self.retailer
        return url_for(f"console.{page}", **{name: own for name, own in query.items() if own})

    def back(self) -> Response:
        """To the console's page that the form was on."""
        place = request.form.get("back", "")
        is_ours = place.startswith("/console/") and place.isprintable()
        return redirect(place if is_ours else self.link("overview.home"), 303)


desk = cast(Desk, LocalProxy(lambda: g.get("desk")))
