"""Nothing that is stored reaches a kernel unchecked. The tests run with bounds checks on."""

import os
import random

import numba
import numpy as np
import pytest

import abo
from abo_core.settings import Settings
from abo_core.storage.codec import TABLE, list_kind
from abo_core.storage.run_finder import live_run
from abo_core.stores import KeyPrefix, open_store
from abo_recommend.bundles import DamageError, mapped_arrays
from abo_recommend.entries import packed
from abo_recommend.generation import Generation
from abo_recommend.pipeline import recommend
from abo_recommend.plans import as_built
from abo_recommend.query import Options, Query
from abo_recommend.table import building
from abo_recommend.table.layout import DTYPES
from abo_recommend.table.validation import checked_table
from tests.support.runs import Reader, numbered, publish_run
from tests.support.shops import random_shop

P = numbered(40)


def test_bounds_are_checked():
    assert numba.config.BOUNDSCHECK == int(os.environ["NUMBA_BOUNDSCHECK"]) == 1


def test_a_table_with_any_bytes_changed_is_refused_or_harmless(tmp_path):
    abo.build(*random_shop(2), home=tmp_path, config={"learning": {"enabled": False}})
    run = live_run(Settings(home=tmp_path))
    sound = Generation.from_run(run, tmp_path / "sound")
    source, rng, refused = building.TableSource.of_run(run), random.Random(0), 0
    arrays = mapped_arrays(source.arrays(), tmp_path / "arrays", DTYPES)
    options = Options(
        limit=100, filter="category != viewed.category OR price > 9", fields=("title", "price")
    )
    for _ in range(1500):
        name = rng.choice([name for name in arrays if not name.endswith("_ids")])
        changed = arrays[name][: -1 if rng.random() < 0.1 else None].copy()
        changed.view(np.uint8)[rng.randrange(changed.nbytes)] = rng.choice([0, 1, 127, 255])
        changed.flags.writeable = False
        try:
            sound.table = checked_table(source.info, arrays | {name: changed})
        except DamageError:
            refused += 1
            continue
        ids = [*run.item_ids.sample(5, seed=refused), "f1", "unknown"]
        recommend(as_built(sound), Query(ids, options), store_is_down=True).as_batch_json()
    assert 200 < refused < 1400


def test_a_changed_piece_is_noticed(tmp_path):
    generation = int(publish_run(settings := Settings(home=tmp_path), "a"))
    with open_store(settings) as store:
        (piece,) = store.read(
            prefix := KeyPrefix("default", generation, TABLE), ["text#0"]
        ).values()
        store.write(prefix, [("text#0", piece[:4] + b"\0\0\0\0" + piece[8:])])
        with pytest.raises(DamageError, match="is damaged, as its text"):
            Reader(store).lookup([P[0]])


def test_a_row_may_hold_any_numbers(tmp_path):
    generation = int(publish_run(settings := Settings(home=tmp_path), "a"))
    row = packed([-1, 40, 2**31 - 1, 7, 8, 9], [9, 8, 7, np.nan, -1, np.inf], 255)
    with open_store(settings) as store:
        store.write(
            KeyPrefix("default", generation, list_kind("bought_together")),
            [(P[2], row), (P[3], b"x")],
        )
        reader = Reader(store)
        (result,) = reader.lookup([P[2]], placement="bought_together")["results"]
        assert [item["item_id"] for item in result["items"]] == [P[9]]
        assert reader.lookup([P[3]], placement="bought_together")["results"][0]["fallback"]


def test_a_catalog_too_large_to_map_its_cards_reads_them_from_the_store(
    tmp_path, monkeypatch, open_shop
):
    monkeypatch.setattr(building, "MOST_MAPPED_CARDS", 10)
    publish_run(Settings(home=tmp_path), "a")
    (shop := open_shop(tmp_path)).post({"item_id": P[2], "price": 1})
    items = shop.get(P[0], fields="title,price", limit=2).json["items"]
    assert [(item["title"], item["price"]) for item in items] == [
        (f"a {P[1]}", 1.5),
        (f"a {P[2]}", 1),
    ]
