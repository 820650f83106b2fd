import os
import pickle

import pytest

from abo_training.sources import open_source

pytestmark = pytest.mark.quick

CSV = "item_id\na\n"


def found(source, root):
    return [piece.path.relative_to(root).as_posix() for piece in open_source(source, "catalog")]


@pytest.mark.parametrize("pattern", ["", "*", "**/*.csv"])
def test_folders_and_globs_give_data_files_by_name(save, tmp_path, pattern):
    for name in ("b.csv", "a/2.csv", "a/1.csv", "_SUCCESS", ".b.csv", "_tmp/c.csv", "README.md"):
        save(CSV, name)
    assert found(tmp_path / pattern, tmp_path) == ["a/1.csv", "a/2.csv", "b.csv"]


def test_an_existing_path_is_no_glob(catalog, tmp_path):
    catalog.table(item_id=["wrong"]).write_parquet(tmp_path / "day1.parquet")
    catalog.table(item_id=["right"]).write_parquet(tmp_path / "day[1].parquet")
    assert catalog(tmp_path / "day[1].parquet").rows["item_id"].to_list() == ["right"]


def test_a_file_is_read_once_however_it_is_reached(save, tmp_path):
    path = save(CSV)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert found([path, tmp_path], tmp_path) == ["shop.csv"]


def test_pieces_survive_pickling(catalog, save):
    table = catalog.table(item_id=["a", "b"])
    source = [save(CSV), table, table.lazy(), table.to_arrow(), table.to_pandas()]
    pieces = pickle.loads(pickle.dumps(open_source(source, "catalog")))
    assert [piece.estimated_rows for piece in pieces] == [2] * 5
    assert (pieces[1].name, pieces[1].path) == ("catalog table 2", None)


def test_rows_of_a_large_file_are_estimated(save):
    [piece] = open_source(save(CSV + "abcdefg\n" * 50_000), "catalog")
    assert piece.estimated_rows == pytest.approx(50_000, rel=0.01)


def test_nothing_to_read(events, tmp_path):
    assert events.error(tmp_path / "x.csv").endswith("x.csv: no such file or folder")
    assert events.error(tmp_path) == f"{tmp_path}: no events files found"
    assert "no events files found" in events.error(tmp_path / "*.csv")
    assert events.error([]) == "no events given"
    assert events.error("") == "the path of the events is empty"
    assert "not dict" in events.error({"item_id": ["a"]})
    os.mkfifo(tmp_path / "pipe")
    assert "is a pipe" in events.error(tmp_path / "pipe")
