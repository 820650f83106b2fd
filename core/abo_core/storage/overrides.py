"""Hidden products and the console's rules. They outlast publishes and rollbacks."""

from collections.abc import Collection

from abo_core.domain.names import check_ids
from abo_core.domain.rules import MAX_RULES, Rule
from abo_core.errors import InputError
from abo_core.storage.documents import Document
from abo_core.stores import Store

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

    def change(overrides: Overrides) -> None:
        overrides.hidden = overrides.hidden.difference(unhide).union(hide)
        if (
            len(overrides.hidden) > MAX_HIDDEN
            or sum(map(len, overrides.hidden)) > _MAX_HIDDEN_BYTES
        ):
            raise InputError(
                f"at most {MAX_HIDDEN:,} products, or 8 MB of ids, can be hidden; mark more as "
                "unavailable in the catalog"
            )

    return Overrides.update(store, retailer, change)


def change_rules(
    store: Store, retailer: str, add: Collection[Rule] = (), remove: Collection[Rule] = ()
) -> None:
    def change(overrides: Overrides) -> None:
        overrides.rules = (*(rule for rule in overrides.rules if rule not in (*add, *remove)), *add)
        if len(overrides.rules) > MAX_RULES:
            raise InputError(f"there can be at most {MAX_RULES:,} rules")

    Overrides.update(store, retailer, change)
