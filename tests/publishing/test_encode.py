import random

import polars as pl
import pytest

from abo_avalanche.encode import encode_cards, encode_rankings, text_slices
from abo_core.errors import InputError
from abo_core.storage.run import LIST_SCHEMA, PRODUCT_SCHEMA
from abo_core.store_pb2 import Card, Ranking

IDS = ["a", "靴/1,2", "a\0b", "x" * 127, "y" * 128, "é" * 512]


def in_pieces(frame):
    """As Polars may deliver a batch: several chunks that start inside their buffers."""
    return pl.concat([frame[3:50], frame[60:]], rechunk=False)


@pytest.mark.parametrize("with_sources", [True, False])
@pytest.mark.parametrize("lengths", [[0], [0, 1, 21, 31, 32, 100, 200]])
def test_rankings_equal_the_librarys(with_sources, lengths):
    rng = random.Random(1)
    rows = [
        {
            "others": rng.choices(range(len(IDS)), k=length),
            "scores": [rng.choice([0.0, -1.0, rng.random()]) for _ in range(length)],
            "sources": list(rng.randbytes(length)),
        }
        for length in rng.choices(lengths, k=200)
    ]
    lists = in_pieces(pl.DataFrame(rows, LIST_SCHEMA))
    expected = [
        Ranking(
            item_ids=[IDS[other] for other in row["others"]],
            scores=row["scores"],
            sources=bytes(row["sources"]) if with_sources else b"",
        ).SerializeToString()
        for row in lists.iter_rows(named=True)
    ]
    lists = lists if with_sources else lists.drop("sources")
    assert encode_rankings(lists, text_slices(pl.Series(["skipped", *IDS])[1:])) == expected


@pytest.mark.parametrize("share_null", [0, 0.3, 1])
def test_cards_equal_the_librarys(share_null):
    rng = random.Random(2)
    choices = {
        pl.String: [*IDS, "", "z" * 20_000],
        pl.Float64: [0.0, 19.99, -3.0],
        pl.Int32: [0, 1, 2**31 - 1],
        pl.Boolean: [True, False],
    }
    columns = {
        name: [None if rng.random() < share_null else rng.choice(choices[dtype]) for _ in range(99)]
        for name, dtype in PRODUCT_SCHEMA.items()
    }
    products = in_pieces(pl.DataFrame(columns, PRODUCT_SCHEMA))
    attributes = products.drop("item", "item_id").iter_rows(named=True)
    assert encode_cards(products) == [Card(**row).SerializeToString() for row in attributes]


@pytest.mark.parametrize("other", [-1, len(IDS)])
def test_a_number_outside_the_products_is_refused(other):
    lists = pl.DataFrame([{"others": [other], "scores": [1.0], "sources": [0]}], LIST_SCHEMA)
    with pytest.raises(InputError, match="a product that the run does not hold"):
        encode_rankings(lists, text_slices(pl.Series(IDS)))
