"""Asking for recommendations, and serving them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

from abo.api.arguments import Id, Where, as_id, as_ids, as_names, settings_for
from abo_core.domain.names import DEFAULT_PLACEMENT

_MOST_SEARCHED = 1_000_000


def show(
    item_id: Id,
    *,
    placement: str = DEFAULT_PLACEMENT,
    limit: int | None = None,
    exclude: Iterable[Id] = (),
    fields: Sequence[str] = (),
    visitor_id: str | None = None,
    **where: Unpack[Where],
) -> dict[str, Any]:
    """A product's or family's live list, as `GET /v1/recommendations` gives it."""
    from abo_core.reader import only_result
    from abo_core.shop import open_shop

    with open_shop(settings_for(where)) as shop:
        answer = shop.reader.lookup(
            [as_id(item_id)],
            placement=placement,
            limit=limit,
            visitor=visitor_id,
            exclude=as_ids(exclude),
            fields=as_names(fields),
        )
    return only_result(answer)


def recommend_for_session(
    item_ids: Iterable[Id],
    *,
    limit: int | None = None,
    exclude: Iterable[Id] = (),
    fields: Sequence[str] = (),
    facets: Sequence[str] = (),
    **where: Unpack[Where],
) -> dict[str, Any]:
    """As `POST /v1/recommendations/session`. Each call loads the index; a server does so once."""
    from abo_core.shop import open_shop

    with open_shop(settings_for(where)) as shop:
        shop.sessions.warm_up(wait=None)
        return dict(
            shop.sessions.recommend(
                as_ids(item_ids),
                limit=limit,
                facets=as_names(facets),
                exclude=as_ids(exclude),
                fields=as_names(fields),
            )
        )


def serve(
    host: str | None = None,
    port: int | None = None,
    *,
    workers: int | None = None,
    metrics_port: int | None = None,
    console: bool = False,
    open_reads: bool | None = None,
    on_ready: Callable[[str], None] = lambda url: None,
    on_console: Callable[[str], None] = lambda link: None,
    **where: Unpack[Where],
) -> None:
    """Answer requests until stopped. `on_ready` gets the address, `on_console` a login link."""
    from abo_serving import server

    settings = settings_for(
        where,
        serve__host=host,
        serve__port=port,
        serve__workers=workers,
        serve__metrics_port=metrics_port,
        serve__open_reads=open_reads,
    )
    server.serve(settings, on_ready, "abo.workshop" if console else None, on_console)


def resembling(query: str, **where: Unpack[Where]) -> list[tuple[str, str]]:
    """A few ids and titles that hold these words, where the live run is quick to search."""
    from abo_core.catalog import Catalog
    from abo_core.files import is_remote
    from abo_core.storage.run_finder import live_run

    run = live_run(settings_for(where))
    if run is None or is_remote(run.folder) or run.manifest.counts.products > _MOST_SEARCHED:
        return []
    return Catalog(run).titled(query, 5)
