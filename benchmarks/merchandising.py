"""What rules, hidden products and an experiment cost a lookup, and the console's search."""

import random
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import polars as pl

import abo
from abo_core.settings import Settings
from abo_serving.app import create_app
from abo_serving.launch import ConsoleSetup
from benchmarks.common import TEN_MILLION, generated_shop, print_table, real_shop, scratch, timed
from benchmarks.lookups import running_server, send_at

_REQUESTS = 60_000


def some_rules(catalog: pl.DataFrame) -> list[dict[str, Any]]:
    """Of the largest categories and brands. Three hold on every page."""
    rng, ids = random.Random(0), catalog["item_id"]
    categories, brands = (
        catalog[name].drop_nulls().value_counts(sort=True)[name].head(40).to_list()
        if name in catalog
        else ["none"]
        for name in ("category", "brand")
    )

    def category() -> dict[str, Any]:
        return {"categories": [rng.choice(categories)]}

    rules: list[dict[str, Any]] = [{"action": "cap", "most": 3}]
    rules += [{"action": "block", "products": {"brands": [brands[-1]]}}]
    rules += [{"action": "block", "products": {"min_price_ratio": 10}}]
    for _ in range(25):
        rules.append(
            {"action": "pin", "products": {"item_ids": [rng.choice(ids)]}, "pages": category()}
        )
        rules.append({"action": "block", "products": category(), "pages": category()})
        rules.append({"action": "boost", "products": {"brands": [rng.choice(brands)]}})
        rules.append(
            {"action": "bury", "products": category() | {"same_brand": False}, "pages": category()}
        )
    return rules[:100]


def throughput(home: Path, viewed: list[str], ids: list[str]) -> list[float]:
    """Of one worker that always has requests waiting. The first round only warms it up."""
    settings = Settings.model_validate({"home": home, "serve": {"port": 0, "workers": 1}})
    rates = []
    with running_server(settings) as address:
        for pool in (viewed, viewed, ids):
            queries = (
                urlencode({"item_id": own, "visitor_id": random.getrandbits(60)})
                for own in random.choices(pool, k=_REQUESTS)
            )
            requests = [
                f"GET /v1/recommendations?{own} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
                for own in queries
            ]
            seconds, trial = timed(lambda own=requests: send_at(address, own, 10**9))
            assert not trial.failed
            rates.append(_REQUESTS / seconds)
    return rates[1:]


def search_ms(home: Path, titles: list[str]) -> list[float]:
    client = create_app(
        Settings(home=home), console=ConsoleSetup(workshop="abo.workshop", secret="s")
    ).test_client()
    client.get("/console/login?secret=s", follow_redirects=True)
    queries = [own[: random.randint(1, 20)] for own in random.sample(titles, 100)]
    return sorted(
        1000 * timed(lambda q=own: client.get("/console/search", query_string={"q": q}))[0]
        for own in queries
    )


def main() -> None:
    rows = [
        [
            "Lookups a second",
            "Plain",
            "With all",
            "Kept",
            "Kept, any id alike",
            "abo rerank, s",
            "Slowest search, ms",
        ]
    ]
    for files in filter(None, (real_shop("hm_fashion"), generated_shop(*TEN_MILLION))):
        catalog = pl.read_parquet(files.catalog or "")
        ids = catalog["item_id"].to_list()
        events = pl.read_parquet(files.events, columns=["item_id"])
        viewed = events["item_id"].sample(500_000, with_replacement=True, seed=0).to_list()
        with scratch() as home:
            abo.build(files.events, files.catalog, home=home)
            plain, start = throughput(home, viewed, ids), time.perf_counter()
            variants = {"a": {}, "b": {"weights": {"also_viewed": {"similar": 1, "together": 2}}}}
            abo.rerank(
                home=home,
                config={
                    "merchandising": some_rules(catalog),
                    "experiment": {"name": "x", "variants": variants},
                },
            )
            seconds = time.perf_counter() - start
            abo.hide(random.sample(ids, 10_000), home=home)
            ruled = throughput(home, viewed, ids)
            slowest = search_ms(home, catalog["title"].drop_nulls().to_list())[-1]
        rows.append(
            [
                files.name,
                f"{plain[0]:,.0f}",
                f"{ruled[0]:,.0f}",
                *(f"{ours / theirs:.0%}" for ours, theirs in zip(ruled, plain, strict=True)),
                f"{seconds:.0f}",
                f"{slowest:.0f}",
            ]
        )
    print_table("100 rules, 10,000 hidden products and an experiment", rows)
