"""The `embedding` model beyond the contract: clusters, scores, errors and fleets."""

import numpy as np
import polars as pl
import pytest

import abo
from tests.support.shops import exported, visits_of

EVENTS = visits_of("0 1")


def catalog_with(matrix, **columns):
    ids = [str(number) for number in range(len(matrix))]
    return pl.DataFrame({"item_id": ids, "embedding": matrix, **columns})


def lists_of(catalog, home, partitions=1, **settings):
    config = {"models": {"embedding": settings}, "engine": {"partitions": partitions}}
    abo.train(EVENTS, catalog, home=home, config=config)
    return exported(home, model="embedding")


def test_clusters_find_most_neighbours_on_any_number_of_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr("abo_training.models.embedding.model.CLUSTER_SIZE", 20)
    matrix = np.random.default_rng(0).normal(size=(600, 5))
    matrix[500:] = matrix[500]  # a placeholder image
    catalog = catalog_with(matrix, available=np.arange(600) % 5 > 0)
    one, many = (lists_of(catalog, tmp_path / str(n), n, probes=4, candidates=5) for n in (1, 3))
    assert one == many
    assert len(one) == 600
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    cosines = np.where(
        catalog["available"].to_numpy() & ~np.eye(600, dtype=bool), unit @ unit.T, -1
    )
    fifth = np.sort(cosines)[:, -5] - 1e-6
    reached = [cosines[int(i), int(j)] >= fifth[int(i)] for i in one for j in one[i]]
    assert 0.9 < sum(reached) / 3000 < 1


@pytest.mark.parametrize("angles", [[0, 0.1, 0.2, 0.4], [0, 1, 2, 3]])
def test_scores_tell_close_cosines_and_negative_ones_apart(tmp_path, angles):
    catalog = catalog_with(np.column_stack([np.cos(angles), np.sin(angles)]))
    scores = lists_of(catalog, tmp_path)["0"]
    assert scores["1"] > 2 * scores["2"] > 3 * scores["3"] > 0
    for file in tmp_path.rglob("*.parquet"):
        assert "embedding" not in pl.read_parquet_schema(file)


def test_vectors_of_different_lengths_are_refused():
    catalog = catalog_with([[1, 2], [1, 2, 3], [2, 1]]).rename({"embedding": "clip"})
    config = {"input": {"catalog_columns": {"embedding": "clip"}}}
    with pytest.raises(abo.InputError, match=r"'clip': product '1' .* length 3, but '0' .* of 2"):
        abo.check(catalog=catalog, config=config)


def test_each_retailer_of_a_fleet_keeps_its_own_vectors(tmp_path):
    vectors = {"a": [[1, 0], [0, 1], [1, 0.1]], "b": [[1, 0, 0], [1, 0, 0.1], [0, 1, 0]]}
    catalogs = [pl.DataFrame({"item_id": ["plain"], "retailer": ["a"]})]
    catalogs += [catalog_with(np.array(rows), retailer=name) for name, rows in vectors.items()]
    events = pl.concat(EVENTS.with_columns(retailer=pl.lit(name)) for name in vectors)
    abo.build(events, catalogs, home=tmp_path)
    assert list(exported(tmp_path, model="embedding", retailer="a")["0"]) == ["2", "1"]
    assert list(exported(tmp_path, model="embedding", retailer="b")["0"]) == ["1", "2"]


def test_a_catalog_without_rows_is_not_said_to_lack_a_column(tmp_path):
    (path := tmp_path / "catalog.csv").write_text("item_id,material\n")
    with pytest.raises(abo.InputError, match="the catalog has no products"):
        abo.train(EVENTS, path, home=tmp_path, config={"input": {"attributes": ["material"]}})
