"""A seeded shop of any size, with the skew of a real one.

    python benchmarks/generate.py FOLDER --events 10_000_000 --products 500_000

Products lie on a line: a family within a neighbourhood within a category. A visit starts at one
product and draws the rest by popularity from stretches of the line around it. Ids are shuffled, so
their order gives nothing away.
"""

import argparse
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

FIRST_DAY = date(2025, 3, 3)
WEEKDAY_TRAFFIC = (1.05, 1.0, 1.0, 0.95, 0.9, 0.95, 1.15)
DAY_MS = 86_400_000

VOCABULARY = 50_000
TOPIC_WORDS = 60
DEPARTMENTS = 12
CATEGORIES_PER_AISLE = 8
PRODUCTS_PER_CATEGORY = 250
FAMILIES_PER_NEIGHBOURHOOD = 20
COLOURS = ("black", "white", "navy", "grey", "red", "green", "beige", "pink", "brown", "yellow")
SIZES = ("S", "M", "L", "XL")

# Where a visit's next view comes from, seen from its first.
SCOPES = {"family": 0.08, "neighbourhood": 0.58, "complement": 0.12, "category": 0.15, "shop": 0.07}
EVENT_TYPES = ("view", "search", "cart", "purchase")
VIEW, SEARCH, CART, PURCHASE = range(len(EVENT_TYPES))
LONGEST_VISIT = 400
BOTS = 3
BOT_SHARE = 0.01


@dataclass(frozen=True)
class Shop:
    """Arrays with an entry for each product on the line."""

    catalog: pl.DataFrame
    stretches: Ints  # [scope, start or end, product]
    popularity: Floats
    phase: Floats
    launch_day: Floats

    def demand(self, day: int) -> Floats:
        age = day - self.launch_day
        drift = np.exp(0.7 * np.sin(self.phase + day / 9))
        novelty = 1 + 3 * np.exp(-np.abs(age) / 5)
        return np.where(age >= 0, self.popularity * drift * novelty, 0)


def generate(folder: Path, events: int, products: int, seed: int = 0, days: int = 42) -> None:
    """Write catalog.parquet and events/YYYY-MM-DD.parquet, replacing those of an earlier call."""
    rng = np.random.default_rng(seed)
    shop = _make_shop(rng, products, days)
    daily = Path(folder) / "events"
    daily.mkdir(parents=True, exist_ok=True)
    for earlier in daily.glob("????-??-??.parquet"):
        earlier.unlink()
    shop.catalog.sort("item_id").write_parquet(daily.parent / "catalog.parquet")
    traffic = np.resize(WEEKDAY_TRAFFIC, days)
    for day, count in enumerate(rng.multinomial(events, traffic / traffic.sum())):
        if count:
            rows = _make_day(rng, shop, day, int(count), users=max(10, events // 12))
            rows.write_parquet(daily / f"{FIRST_DAY + timedelta(day)}.parquet")


def _zipf(rng: Generator, choices: int, size: int, flat: float = 1) -> Ints:
    """Draw numbers below `choices`, each with a chance of about 1 / (number + flat)."""
    return (flat * (1 + choices / flat) ** rng.random(size) - flat).astype(np.int64)


def _runs(lengths: Ints) -> tuple[Ints, Ints]:
    """Return each element's run and its position in that run, for runs laid end to end."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def _stretch(groups: Ints, wanted: Ints) -> Ints:
    return np.stack([np.searchsorted(groups, wanted), np.searchsorted(groups, wanted, "right")])


def _make_shop(rng: Generator, products: int, days: int) -> Shop:
    categories = max(2 * DEPARTMENTS, products // PRODUCTS_PER_CATEGORY)
    shuffled = rng.permutation(categories)
    category = shuffled[_zipf(rng, categories, products, flat=categories / 40)]
    is_clothing = _department(category, categories) % 6 == 0
    members = np.where(is_clothing, rng.choice([1, 2, 4, 4, 8, 12], products), 1)
    families = int(np.searchsorted(np.cumsum(members), products)) + 1
    members[families - 1] -= members[:families].sum() - products
    by_category = np.argsort(category[:families], kind="stable")
    category, members = category[by_category], members[by_category]

    _, place = _runs(np.bincount(category))
    neighbourhood = np.cumsum(place % FAMILIES_PER_NEIGHBOURHOOD == 0) - 1
    count = int(neighbourhood[-1]) + 1
    complement = (np.arange(count) + rng.integers(1, 60, count)) % count

    family, variant = _runs(members)
    near = neighbourhood[family]
    stretches = {
        "family": _stretch(family, family),
        "neighbourhood": _stretch(near, near),
        "complement": _stretch(near, complement[near]),
        "category": _stretch(category[family], category[family]),
        "shop": np.broadcast_to([[0], [products]], (2, products)),
    }
    popularity = (
        1 / (rng.permutation(families) + 10.0) * rng.lognormal(0, 0.7, count)[neighbourhood]
    )
    is_new = (rng.random(families) < 0.08) & (np.arange(families) > 0)
    catalog = _describe_families(rng, category, neighbourhood, categories)[family]
    return Shop(
        _add_variants(rng, catalog, family, variant, members[family] > 1),
        np.stack([stretches[scope] for scope in SCOPES]),
        popularity[family] * rng.lognormal(0, 0.5, products) / np.sqrt(members[family]),
        rng.uniform(0, 2 * np.pi, families)[family],
        np.where(is_new, rng.integers(1, days + 1, families), -np.inf)[family],
    )


def _department(category: Ints, categories: int) -> Ints:
    return category * DEPARTMENTS // categories


def _make_words(rng: Generator) -> pl.Series:
    """Return pronounceable words, the short ones first, as those are the common ones."""
    onsets = [*"bcdfghklmnprstvw", "br", "ch", "cl", "fl", "gr", "sh", "st", "tr"]
    syllables = ["".join(parts) for parts in product(onsets, "aeiou", ["", "", "n", "r", "l", "s"])]
    drawn = rng.choice([*syllables, *[""] * 300], (4 * VOCABULARY, 3))
    words = pl.DataFrame(drawn).select(pl.concat_str(pl.all())).to_series()
    words = words.filter(words != "").unique(maintain_order=True).head(VOCABULARY)
    return pl.Series(sorted(words, key=len))


def _describe_families(
    rng: Generator, category: Ints, neighbourhood: Ints, categories: int
) -> pl.DataFrame:
    families = len(category)
    words = _make_words(rng)
    names = words.str.to_titlecase()
    topics = rng.integers(300, VOCABULARY, (categories, TOPIC_WORDS))
    themes = rng.integers(3000, VOCABULARY, (neighbourhood[-1] + 1, 4))

    def sentences(shortest: int, longest: int, topical: float) -> pl.Series:
        parts = []
        for some in np.array_split(np.arange(families), families // 100_000 + 1):
            lengths = rng.integers(shortest, longest + 1, len(some))
            owner = np.repeat(some, lengths)
            size, kind = len(owner), rng.random(len(owner))
            chosen = np.select(
                [kind < topical / 3, kind < topical],
                [
                    themes[neighbourhood[owner], rng.integers(0, themes.shape[1], size)],
                    topics[category[owner], _zipf(rng, TOPIC_WORDS, size)],
                ],
                _zipf(rng, VOCABULARY, size, flat=2),
            )
            lists = pa.LargeListArray.from_arrays(
                np.append(0, np.cumsum(lengths)), words.gather(chosen).to_arrow()
            )
            parts.append(pl.Series(lists).list.join(" "))
        return pl.concat(parts)

    def name(number: Ints) -> pl.Series:
        return names.gather(number * 7919 % VOCABULARY)

    department = _department(category, categories)
    aisle = category // CATEGORIES_PER_AISLE
    local_brand = 1000 + aisle * 37 + _zipf(rng, 60, families)
    brand = np.where(rng.random(families) < 0.4, _zipf(rng, 1000, families), local_brand)
    creator = neighbourhood * 5 + _zipf(rng, 12, families)
    price = rng.lognormal(3.2, 0.8, categories)[category] * rng.lognormal(0, 0.4, families)
    is_media = pl.Series(department % 6 == 1)
    return pl.select(
        title=sentences(4, 10, topical=0.7).str.to_titlecase(),
        description=sentences(10, 40, topical=0.35) + ".",
        category=name(department + 1) + " > " + name(aisle + 20) + " > " + name(category + 5000),
        brand=pl.when(~is_media).then(name(brand)),
        creator=pl.when(is_media).then(name(creator % 499) + " " + name(creator // 3)),
        publisher=pl.when(is_media).then(name(_zipf(rng, 800, families) + 9000) + " Press"),
        price=pl.Series(np.floor(price) + 0.99).round(2),
        adult=pl.Series(category == categories - 1),
    )


def _add_variants(
    rng: Generator, catalog: pl.DataFrame, family: Ints, variant: Ints, varies: NDArray[np.bool_]
) -> pl.DataFrame:
    in_family = pl.when(pl.Series(varies))
    colour = (family + variant // len(SIZES)) % len(COLOURS)
    return catalog.select(
        pl.format("p{}", pl.Series(rng.permutation(len(family)) + 10_000_000)).alias("item_id"),
        pl.all(),
        family_id=in_family.then(pl.format("f{}", pl.Series(family))),
        colour=in_family.then(pl.Series(COLOURS).gather(colour)),
        size=in_family.then(pl.Series(SIZES).gather(variant % len(SIZES))),
        available=pl.Series(rng.random(len(family)) > 0.05),
    )


def _visit_lengths(rng: Generator, events: int) -> Ints:
    lengths = np.minimum(1 + 6 * rng.pareto(2.5, events), LONGEST_VISIT).astype(np.int64)
    lengths = lengths[: np.searchsorted(np.cumsum(lengths), events) + 1]
    lengths[-1] -= lengths.sum() - events
    return lengths


def _browse(rng: Generator, shop: Shop, day: int, visit: Ints, place: Ints) -> Ints:
    total = np.append(0, np.cumsum(shop.demand(day)))

    def draw(low: Floats, high: Floats) -> Ints:
        return np.searchsorted(total[:-1], rng.uniform(low, high), "right") - 1

    visits = int(visit[-1]) + 1
    first = draw(np.zeros(visits), np.full(visits, total[-1]))[visit]
    scope = rng.choice(len(SCOPES), len(visit), p=list(SCOPES.values()))
    low, high = total[shop.stretches[scope, :, first]].T
    return np.where((place > 0) & (high > low), draw(low, high), first)


def _act(rng: Generator, lengths: Ints, visit: Ints, place: Ints) -> tuple[Ints, Ints]:
    """Return each row's event type, and the row that first showed its product."""
    interest = rng.random(len(lengths))
    wanted = np.minimum(rng.geometric(0.5, len(lengths)), lengths // 3)
    carts, purchases = wanted * (interest < 0.3), wanted * (interest < 0.17)
    looks = (lengths - carts - purchases)[visit]
    event = np.select(
        [place >= looks + carts[visit], place >= looks, rng.random(len(visit)) < 0.06],
        [PURCHASE, CART, SEARCH],
        VIEW,
    )
    row = np.arange(len(visit))
    earlier = row - place + (rng.random(len(row)) * place).astype(np.int64)
    origin = np.select(
        [event == PURCHASE, event == CART, rng.random(len(row)) < 0.12],
        [row - carts[visit], row - carts[visit], earlier],
        row,
    )
    while (origin != (further := origin[origin])).any():
        origin = further
    return event, origin


def _times_of_day(rng: Generator, lengths: Ints, visit: Ints, place: Ints) -> Ints:
    clock = np.cumsum(rng.integers(2_000, 90_000, len(visit)))
    elapsed = clock - clock[np.arange(len(visit)) - place]
    duration = elapsed[np.cumsum(lengths) - 1]
    start = (rng.beta(3, 2, len(lengths)) * (DAY_MS - duration)).astype(np.int64)
    return np.asarray(start[visit] + elapsed)


def _make_day(rng: Generator, shop: Shop, day: int, events: int, users: int) -> pl.DataFrame:
    crawled = int(events * BOT_SHARE)
    lengths = _visit_lengths(rng, events - crawled)
    visit, place = _runs(lengths)
    event, origin = _act(rng, lengths, visit, place)
    user = _zipf(rng, users, len(lengths), flat=users / 30)
    is_known = rng.random(len(lengths)) < 0.7
    visit_name = pl.format(f"{day:02}-{{}}", pl.Series(visit))
    is_purchase = pl.when(pl.Series(event == PURCHASE))
    people = pl.select(
        user_id=pl.when(pl.Series(is_known[visit])).then(pl.format("u{}", pl.Series(user[visit]))),
        session_id="s" + visit_name,
        order_id=is_purchase.then("o" + visit_name),
        product=pl.Series(_browse(rng, shop, day, visit, place)[origin]),
        ms=pl.Series(_times_of_day(rng, lengths, visit, place)),
        event=pl.Series(EVENT_TYPES).gather(event),
        quantity=is_purchase.then(pl.Series(rng.geometric(0.85, len(visit)))),
    )
    bot = pl.Series(rng.integers(0, BOTS, crawled) + users).cast(pl.String)
    bots = pl.DataFrame(
        {
            "user_id": "u" + bot,
            "session_id": f"s{day:02}-0" + bot,
            "product": rng.choice(np.flatnonzero(shop.launch_day <= day), crawled),
            "ms": rng.integers(0, DAY_MS, crawled),
        }
    ).with_columns(event=pl.lit("view"))
    rows = pl.concat([people, bots], how="diagonal").sort("ms", maintain_order=True)
    midnight = pl.lit(FIRST_DAY + timedelta(day)).cast(pl.Datetime("us"))
    return rows.select(
        "user_id",
        "session_id",
        "order_id",
        item_id=shop.catalog["item_id"].gather(rows["product"]),
        timestamp=midnight + pl.duration(milliseconds="ms", time_unit="us"),
        event="event",
        quantity="quantity",
        price=pl.when(event="purchase").then(shop.catalog["price"].gather(rows["product"])),
    )


def _positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a large seeded shop for benchmarks.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=_positive, default=1_000_000)
    parser.add_argument("--products", type=_positive, default=50_000)
    parser.add_argument("--days", type=_positive, default=42)
    parser.add_argument("--seed", type=int, default=0)
    generate(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
