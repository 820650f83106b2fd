"""A few visitors cannot rewrite the lists of a busy shop, and no visitor can fill Redis."""

import random

import pytest

import abo
from tests.support.live import listed, views
from tests.support.shops import catalog_of, visits_of

ITEMS = [f"p{number:03}" for number in range(200)]


@pytest.fixture
def busy_shop(settings):
    """Each product has some 200 events, nearly all beside its nearest neighbours."""
    rng = random.Random(0)
    starts = [rng.randrange(200) for _ in range(20_000)]
    baskets = [[ITEMS[n], ITEMS[(n + 1 + int(rng.expovariate(0.6))) % 200]] for n in starts]
    catalog = catalog_of(**{item: {"category": "Toys"} for item in ITEMS})
    abo.build(
        visits_of(*baskets), catalog, home=settings.home, config={"learning": {"enabled": False}}
    )


def pages(client):
    return [list(listed(client, item)) for item in (*ITEMS, "unknown")]


@pytest.mark.parametrize("products", [15, 200])
def test_one_crawler_changes_no_page(busy_shop, client, post, products):
    before = pages(client)
    post(*views(" ".join(random.Random(1).sample(ITEMS, products))))
    assert pages(client) == before


def test_a_neighbour_rises_in_proportion_to_the_evidence(busy_shop, client, post):
    before = pages(client)
    post(*views(*["p000 p050 p100 p150"] * 12))
    assert [page[:4] for page in pages(client)[:-1]] == [page[:4] for page in before[:-1]]
    post(*views(*["p000 p050"] * 300, name="crowd"))
    assert "p050" in list(listed(client, "p000"))[:4]


@pytest.mark.parametrize(("products", "megabytes"), [(200, 0.5), (50, 4), (20, 6)])
def test_4000_events_of_crawlers_take_little_memory(post, redis, live, products, megabytes):
    rng = random.Random(2)
    for crawler in range(4000 // products):
        crawled = " ".join(f"sku-{n}" for n in rng.sample(range(2000), products))
        post(*views(crawled, name=f"crawler {crawler} "))
    keys = redis.keys(f"{live['name']}:{{*")
    assert sum(redis.memory_usage(key, samples=0) for key in keys) < megabytes * 1e6
