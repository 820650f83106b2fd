"""Taking forgotten users out of Redis."""

from abo_core.home import Home
from abo_core.live.connection import connect
from abo_core.live.state import LiveState
from abo_core.settings import Settings
from abo_core.shoppers import forgotten_shoppers


def forget_in_redis(settings: Settings) -> None:
    with connect(settings.live, timeout=30) as redis:
        shoppers = forgotten_shoppers(Home(settings.home, settings.retailer))
        LiveState(redis, settings.live, settings.retailer).forget(shoppers)
