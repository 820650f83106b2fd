"""Homes and input in Cloud Storage."""

import gzip
from datetime import timedelta

import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.files import children, locate, replacing, write_file
from abo_core.live import archiving as archive
from abo_core.live.messages import Message, Queued
from abo_core.settings.home import Home
from abo_core.storage.archive import archive_files
from abo_core.storage.parquet import read_table, write_table
from tests.support.shops import all_lists, by_day, random_shop, visits_of


@pytest.mark.long
def test_a_home_with_daily_files_works_as_on_disk(bucket_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("abo_training.sources.formats.parquet.PART_ROWS", 300)
    monkeypatch.setattr("abo_core.storage.parquet.ROW_GROUP", 130)
    events, catalog = random_shop(3, days=3)
    first, second, third = by_day(events)
    bucket = locate(bucket_url)
    write_table(first, bucket / "events/1.parquet")
    write_file(bucket / "events/later/2.csv.gz", gzip.compress(second.write_csv().encode()))
    write_file(bucket / "events/_SUCCESS", b"")
    write_file(bucket / "catalog.jsonl", catalog.write_ndjson().encode())
    where = {"home": f"{bucket_url}/home", "store": "store.sqlite"}
    where["config"] = {"publish": {"keep_runs": 1}}
    abo.build(f"{bucket_url}/events", f"{bucket_url}/cat*.jsonl", **where)
    write_table(third, bucket / "events/3.parquet")
    for cached in (2, 3):
        built = abo.build(f"{bucket_url}/events/", f"{bucket_url}/catalog.jsonl", **where)
        assert built.summary.files_cached == cached
    assert [path.name for path in tmp_path.iterdir()] == ["store.sqlite"]
    assert len(children(bucket / "home/retailers/default/runs")) == 2

    abo.build(events, catalog, home="local")
    assert_frame_equal(all_lists(where["home"]), all_lists("local"), check_exact=True)
    item_id = catalog["item_id"][0]
    assert abo.show(item_id, **where)["items"] == abo.show(item_id, home="local")["items"]
    abo.export(f"{bucket_url}/lists.parquet", **where)
    assert_frame_equal(read_table(bucket / "lists.parquet"), abo.export(home="local"))


def test_publishing_needs_a_store_and_says_so_before_training(bucket_url):
    with pytest.raises(abo.InputError, match="give --store bigtable://"):
        abo.build(visits_of("a b"), home=bucket_url)
    assert children(locate(bucket_url)) == []


def test_missing_input_is_named(bucket_url, tmp_path):
    with pytest.raises(abo.InputError, match=f"{bucket_url}/events.csv: no events files found"):
        abo.train(f"{bucket_url}/events.csv", home=tmp_path)


def test_missing_settings_are_named(bucket_url):
    with pytest.raises(abo.InputError, match=f"{bucket_url}/abo.toml: not found"):
        abo.status(config=f"{bucket_url}/abo.toml")


def test_a_failed_write_leaves_the_old_file(bucket_url):
    path = locate(bucket_url) / "file"
    write_file(path, b"old")
    with pytest.raises(ZeroDivisionError), replacing(path) as file:
        file.write(b"half")
        file.write(bytes(1 // 0))
    assert path.read_bytes() == b"old"


def test_another_jobs_files_go_only_once_they_are_abandoned(bucket_url, monkeypatch):
    folder = locate(bucket_url) / "retailers/default"
    others = [folder / "runs/000001-x/products/part", folder / "stages/job/partitions"]
    for path in others:
        write_file(path, b"1")
    abo.train(visits_of("a b"), home=bucket_url)
    assert all(path.exists() for path in others)
    monkeypatch.setattr("abo_training.jobs.workspace._ABANDONED_AFTER", timedelta(0))
    abo.train(visits_of("a b"), home=bucket_url)
    assert not any(path.exists() for path in others)


def test_merging_the_archive_spares_what_a_build_has_listed(bucket_url, monkeypatch):
    home = Home(locate(f"{bucket_url}/home"), "default")
    for item_id in "ab":
        event = Queued(1, True, None, None, item_id, "view", 10**15, None, None)
        archive.append_to_archive(home, [Message(retailer="default", events=[event])])
    listed = archive_files(home)
    for _ in range(2):
        archive.merge_archive(home)
    (merged,) = archive_files(home)
    assert [read_table(file).height for file in (*listed, merged)] == [1, 1, 2]
    monkeypatch.setattr(archive, "_KEPT_SECONDS", -5)
    archive.merge_archive(home)
    assert children(merged.parent) == [merged]
