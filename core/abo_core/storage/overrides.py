"""Hidden products and the console's rules. They outlast publishes and rollbacks."""

from collections.abc import Collection

from abo_core.domain.names import check_ids
from abo_core.domain.rules import MAX_RULES, Rule
from abo_core.errors import InputError
from abo_core.settings import Settings
from abo_core.storage.documents import Document
from abo_core.stores import Store, has_store, open_store

MAX_HIDDEN = 200_000
_MAX_HIDDEN_BYTES = 8 << 20  # Bigtable advises 10 MB for a cell


class Overrides(Document):
    topic = "overrides"

    hidden: frozenset[str] = frozenset()  # of products, and of families where no product has the id
    rules: tuple[Rule, ...] = ()


def change_hidden(
    store: Store, retailer: str, hide: Collection[str] = (), unhide: Collection[str] = ()
) -> Overrides:
    check_ids(hide)
    check_ids(unhide)

    def change(own: Overrides) -> None:
        own.hidden = own.hidden.difference(unhide).union(hide)
        if len(own.hidden) > MAX_HIDDEN or sum(map(len, own.hidden)) > _MAX_HIDDEN_BYTES:
            raise InputError(
                f"at most {MAX_HIDDEN:,} products, or 8 MB of ids, can be hidden; mark more as "
                "unavailable in the catalog"
            )

    return Overrides.update(store, retailer, change)


def change_rules(
    store: Store, retailer: str, add: Collection[Rule] = (), remove: Collection[Rule] = ()
) -> None:
    def change(own: Overrides) -> None:
        own.rules = (*(rule for rule in own.rules if rule not in (*add, *remove)), *add)
        if len(own.rules) > MAX_RULES:
            raise InputError(f"there can be at most {MAX_RULES:,} rules")

    Overrides.update(store, retailer, change)


def with_stored_rules(settings: Settings) -> Settings:
    """With the console's rules that a run's lists depend on."""
    if not has_store(settings):
        return settings
    with open_store(settings) as store:
        stored = [own for own in Overrides.read(store, settings.retailer).rules if own.reorders]
    return settings.model_copy(update={"merchandising": (*settings.merchandising, *stored)})
