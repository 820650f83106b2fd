"""Sixty days of visits to the sample shop, with the dirt that real logs have."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from random import Random
from typing import NamedTuple

from abo.sample.products import POSTAGE, SampleProduct, Shelf

DAYS = 60
VISITS_PER_DAY = 195
CUSTOMERS = 2500
ANONYMOUS_SHARE = 0.3
DUPLICATE_SHARE = 0.005
FREE_POSTAGE_FROM = 75
BOT = "price-crawler"
BOT_DAYS = 3


class Event(NamedTuple):
    timestamp: datetime
    user_id: str | None
    session_id: str
    event: str
    item_id: str
    order_id: str | None = None
    quantity: int | None = None
    price: float | None = None


def simulate(rng: Random, shelves: dict[str, Shelf], end: date) -> list[Event]:
    favourites = [_pick_shelf(rng, shelves) for _ in range(CUSTOMERS)]
    bot_days = rng.sample(range(DAYS), BOT_DAYS)
    events: list[Event] = []
    for day in range(DAYS):
        midnight = datetime.combine(end - timedelta(days=DAYS - 1 - day), time())
        for number in range(day * VISITS_PER_DAY, (day + 1) * VISITS_PER_DAY):
            customer = int(CUSTOMERS * rng.random() ** 1.5)
            shelf = favourites[customer] if rng.random() < 0.4 else _pick_shelf(rng, shelves)
            user_id = None if rng.random() < ANONYMOUS_SHARE else f"customer-{customer:04}"
            start = midnight + timedelta(seconds=int(rng.triangular(6, 22, 19) * 3600))
            events += _Visit(rng, number, user_id, start).shop(shelf, shelves)
        if day in bot_days:
            events += _crawl(shelves, midnight)
    events += rng.sample(events, int(len(events) * DUPLICATE_SHARE))
    return sorted(events, key=lambda event: event.timestamp)


def _pick_shelf(rng: Random, shelves: dict[str, Shelf]) -> Shelf:
    return rng.choices(list(shelves.values()), [shelf.traffic for shelf in shelves.values()])[0]


def _crawl(shelves: dict[str, Shelf], start: datetime) -> Iterator[Event]:
    for shelf in shelves.values():
        for product, appeal in zip(shelf.products, shelf.appeal, strict=True):
            if appeal:
                start += timedelta(seconds=2)
                yield Event(start, BOT, f"crawl-{start:%m%d}", "view", product.item_id)


class _Visit:
    """Someone compares products on a shelf, may pick one, then looks at what goes with it."""

    def __init__(self, rng: Random, number: int, user_id: str | None, start: datetime) -> None:
        self._rng = rng
        self._number = number
        self._user_id = user_id
        self._now = start
        self._events: list[Event] = []
        self._cart: list[SampleProduct] = []

    def shop(self, shelf: Shelf, shelves: dict[str, Shelf]) -> list[Event]:
        chance = self._rng.random
        last = self._browse(shelf, None, stay=0.68)
        buying = chance() < 0.3 and self._add_to_cart(last)
        for rank, name in enumerate(shelf.goes_with, 1):
            if chance() < (0.7 if buying else 0.2) / rank:
                extra = self._browse(shelves[name], last, stay=0.3)
                if buying and chance() < 0.8:
                    self._add_to_cart(extra)
        if chance() < 0.04:
            self._browse(_pick_shelf(self._rng, shelves), None, stay=0.2)
        if buying and chance() < 0.75:
            self._check_out()
        return self._events

    def _browse(self, shelf: Shelf, last: SampleProduct | None, stay: float) -> SampleProduct:
        event = "search" if last is None and self._rng.random() < 0.25 else "view"
        while True:
            weights = [
                appeal * _affinity(product, last)
                for product, appeal in zip(shelf.products, shelf.appeal, strict=True)
            ]
            last = self._rng.choices(shelf.products, weights)[0]
            self._log(event, last)
            event = "view"
            if self._rng.random() > stay:
                return last

    def _add_to_cart(self, product: SampleProduct) -> bool:
        if product.available and product not in self._cart:
            self._cart.append(product)
            self._log("cart", product)
        return product.available

    def _check_out(self) -> None:
        self._wait()
        is_small = sum(product.price for product in self._cart) < FREE_POSTAGE_FROM
        for product in self._cart + [POSTAGE] * is_small:
            stocks_up = product is not POSTAGE and product.price < 10 and self._rng.random() < 0.3
            line = self._event("purchase", product)._replace(
                order_id=f"order-{self._number:05}", quantity=1 + stocks_up, price=product.price
            )
            self._events.append(line)

    def _log(self, event: str, product: SampleProduct) -> None:
        self._wait()
        self._events.append(self._event(event, product))

    def _wait(self) -> None:
        self._now += timedelta(seconds=self._rng.randrange(5, 120))

    def _event(self, event: str, product: SampleProduct) -> Event:
        return Event(self._now, self._user_id, f"visit-{self._number:05}", event, product.item_id)


def _affinity(product: SampleProduct, last: SampleProduct | None) -> float:
    """Return how much likelier a product is after `last`.

    People keep to their size, and to a creator or a brand that they like.
    """
    if last is None:
        return 1
    if product is last:
        return 0.1
    pull = 4 if product.size and product.size == last.size else 1
    return pull * (3 if (product.creator or product.brand) == (last.creator or last.brand) else 1)
