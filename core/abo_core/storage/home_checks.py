"""Catching a command that has the shop's store, but another home or retailer than it means."""

from abo_core.domain.names import DEFAULT_RETAILER
from abo_core.errors import InputError
from abo_core.files import children
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.access import Access
from abo_core.storage.control import read_control
from abo_core.storage.run import finished_runs
from abo_core.storage.shoppers import stored_key
from abo_core.stores import has_store, open_store


def require_own_home(settings: Settings) -> None:
    """Refuse a home that does not belong to the store's live generation.

    Otherwise a new key for hashing shoppers would be made, under which nobody is known.
    """
    if not has_store(settings):
        return
    home = Home(settings.home, settings.retailer)
    with open_store(settings) as store:
        live = read_control(store, home.retailer).live
        shared = Access.read(store, home.retailer).user_key
        if not live.id and home.retailer == DEFAULT_RETAILER:
            for name in store.retailers():
                if read_control(store, name).live.id:
                    raise InputError(f"choose a retailer with --retailer, such as {name!r}")
    if not (live.id and settings.store):
        return
    has_live_run = any(run.name == live.run.run_id for run in children(home.runs))
    key = stored_key(home)
    if not (has_live_run or (key and shared in ("", key.hex()))):
        raise InputError(
            f"{settings.home}: is not the home that this store's lists were built in; give --home"
        )


def require_known_retailer(settings: Settings) -> None:
    """Refuse a home that holds nothing of the retailer, or another key than its servers use."""
    require_own_home(settings)
    home, access = Home(settings.home, settings.retailer), Access()
    if has_store(settings):
        with open_store(settings) as store:
            access = Access.read(store, home.retailer)
    key = stored_key(home)
    if not (finished_runs(home.runs) or children(home.archive) or (key and access.keys)):
        raise InputError(
            f"{settings.home.absolute()}: holds nothing of retailer {home.retailer!r}; "
            "give the shop's --home and --retailer"
        )
    if access.user_key not in ("", (key or b"").hex()):
        raise other_key_error(home)


def other_key_error(home: Home) -> InputError:
    return InputError(
        f"{home.root.absolute()}: lacks the user.key that the shoppers of retailer "
        f"{home.retailer!r} are hashed with; give the shop's --home, or restore that file"
    )
