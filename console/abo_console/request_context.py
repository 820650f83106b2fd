"""What one request to the console works with."""

import hmac
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

from flask import g, redirect, request, url_for
from werkzeug import Response
from werkzeug.local import LocalProxy

from abo_core.errors import AboError
from abo_core.settings import Settings
from abo_core.storage import control
from abo_core.storage.overrides import Overrides
from abo_core.storage.run import Run
from abo_core.storage.run_finder import named_run
from abo_recommend.plans import Context
from abo_recommend.recommender import LOAD_WAIT_SECONDS, Recommender
from abo_serving.context import ServerContext
from abo_training.runs.explain import Explainer


@dataclass(frozen=True)
class Console:
    context: ServerContext
    secret: str


class RequestContext:
    """For someone who is logged in. It reads the store afresh, so shows a change at once."""

    def __init__(self, console: Console, retailer: str, cookie: str, is_operator: bool) -> None:
        self.server, self.retailer, self.is_operator = console.context, retailer, is_operator
        self.form_token = hmac.digest(cookie.encode(), b"form", "sha256").hex()

    @cached_property
    def settings(self) -> Settings:
        return self.server.settings.model_copy(update={"retailer": self.retailer})

    @cached_property
    def retailers(self) -> list[str]:
        return self.server.store.retailers() if self.is_operator else [self.retailer]

    @cached_property
    def status(self) -> control.Status:
        return control.status(self.server.store, self.retailer)

    @cached_property
    def recommender(self) -> Recommender:
        return self.server.retailers.recommender(self.retailer)

    @cached_property
    def live(self) -> Context:
        self.recommender.context()  # which also starts following the live layer
        return self.recommender.refresh(LOAD_WAIT_SECONDS)

    @cached_property
    def overrides(self) -> Overrides:
        return Overrides.read(self.server.store, self.retailer)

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
        return _explainer(self.run.folder)

    def link(self, page: str, /, **query: Any) -> str:
        if self.retailer != self.server.settings.retailer:
            query["retailer"] = self.retailer
        return url_for(f"console.{page}", **{name: value for name, value in query.items() if value})

    def back(self) -> Response:
        """Redirect to the console's page that the form was on."""
        place = request.form.get("back", "")
        is_ours = place.startswith("/console/") and place.isprintable()
        return redirect(place if is_ours else self.link("overview.home"), 303)


@lru_cache(maxsize=2)
def _explainer(run: Path) -> Explainer:
    return Explainer(Run(run))


current = cast(RequestContext, LocalProxy(lambda: g.get("current")))
