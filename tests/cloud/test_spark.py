"""The Spark engine: inside this process, through spark-submit, and on a stand-in for its JVM."""

import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abo
from abo_core.files import locate
from abo_training.engines.base import concatenate, select
from abo_training.engines.spark import SparkEngine
from abo_training.engines.spark.stored import WHOLE, Stages
from tests.support.servers import wait_until
from tests.support.services import spark_submit
from tests.support.shops import all_lists, by_day, random_shop, visits_of
from tests.support.spark import InlineContext, Preempted

RERANKED = {"learning": {"reranker": True}}
MOST_BROADCAST = "abo_training.engines.spark.engine.MOST_BROADCAST_BYTES"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A shop's files, and the lists that the local engine makes of them, and their folder."""
    folder = tmp_path_factory.mktemp("shop")
    events, catalog = random_shop(7, products=150, visits=1300, days=6)
    (folder / "events").mkdir()
    for number, day in enumerate(by_day(events)):
        day.write_csv(folder / f"events/{number}.csv")
    catalog.write_parquet(folder / "catalog.parquet")
    built = abo.train(events, catalog, home=folder / "local", config=RERANKED)
    assert "with the reranker" in built.summary.ranking["also_viewed"]
    return folder / "events", folder / "catalog.parquet", all_lists(folder / "local"), folder


@pytest.mark.parametrize(("partitions", "broadcast_bytes"), [(1, 0), (3, 20_000)])
def test_a_whole_training_resumes_and_gives_the_local_lists(
    shop, tmp_path, monkeypatch, partitions, broadcast_bytes
):
    monkeypatch.setattr(MOST_BROADCAST, broadcast_bytes)  # so that only some tables are broadcast
    monkeypatch.setattr("pyspark.SparkFiles.getRootDirectory", lambda: str(tmp_path / "executor"))

    def train(context):
        monkeypatch.setattr(
            "abo_training.engines.spark.spark_context", lambda _: nullcontext(context)
        )
        config = RERANKED | {"engine": {"name": "spark", "partitions": partitions}}
        abo.train(*shop[:2], home=tmp_path, config=config)

    with pytest.raises(Preempted):
        train(InlineContext(most_jobs=30))
    finished = {file.stem for file in tmp_path.glob("retailers/default/stages/*/*.arrow")}
    with (
        patch.object(Stages, "read", autospec=True, side_effect=Stages.read) as read,
        patch.object(Stages, "write", autospec=True, side_effect=Stages.write) as write,
    ):
        train(InlineContext())
    used, redone = (
        {c.args[1] for c in spy.mock_calls if c.args[2] == WHOLE} for spy in (read, write)
    )
    assert len(finished & used - redone) >= 5
    assert_frame_equal(all_lists(tmp_path), shop[2], check_exact=True)
    assert list(tmp_path.glob("retailers/default/stages/*")) == []
    ours, local = (
        abo.export(users=shop[0], run="newest", home=home).sort("user_id", "rank")
        for home in (tmp_path, shop[3] / "local")
    )
    assert (ours["source"] != "popular").any()
    assert_frame_equal(ours, local, check_exact=True)


@pytest.mark.slow
def test_a_whole_training_runs_on_one_core(shop, java, tmp_path):
    words = f"--events={shop[0]}", f"--catalog={shop[1]}", f"--home={tmp_path}", "--engine=spark"
    (tmp_path / "abo.toml").write_text(
        'learning.reranker = true\nengine.spark."spark.master" = "local[1]"'
    )
    subprocess.run([sys.executable, "-m", "abo", "train", *words], cwd=tmp_path, check=True)
    assert_frame_equal(all_lists(tmp_path), shop[2], check_exact=True)


@pytest.mark.slow
def test_a_killed_job_resumes_on_spark_3(shop, spark3, tmp_path):
    def stages():
        return list(tmp_path.glob("h/retailers/default/stages/*/*.arrow"))

    (tmp_path / "abo.toml").write_text("learning.reranker = true\nengine.partitions = 3")
    words = "build", f"--events={shop[0]}", f"--catalog={shop[1]}", "--home=h"
    program = Path(abo.__file__).with_name("__main__.py")
    command, variables = spark_submit(spark3 / "pyspark", "local[2]")
    job = {"args": [*command, program, *words, "--engine=spark"], "cwd": tmp_path}
    path = os.pathsep.join(filter(None, [str(spark3), os.environ.get("PYTHONPATH")]))
    job["env"] = os.environ | variables | {"PYSPARK_PYTHON": sys.executable, "PYTHONPATH": path}
    with subprocess.Popen(**job, start_new_session=True) as first:
        try:
            wait_until(lambda: first.poll() is not None or len(stages()) >= 28, 600)
        finally:
            os.killpg(first.pid, signal.SIGKILL)
    log = subprocess.run(**job, check=True, capture_output=True, text=True, timeout=900).stderr
    assert "Running Spark version 3.5" in log
    assert 0 < log.count("Starting job") < 120  # a whole build takes about 140
    assert_frame_equal(all_lists(tmp_path / "h"), shop[2], check_exact=True)
    assert stages() == []


def test_a_table_is_broadcast_from_cloud_storage(bucket_url, tmp_path, monkeypatch):
    monkeypatch.setattr("pyspark.SparkFiles.getRootDirectory", lambda: str(tmp_path))
    engine = SparkEngine(InlineContext(), 3, locate(f"{bucket_url}/stages"))
    fetched = engine.fetch_widely(
        engine.apply(own_and_next, engine.positions(), to="n"),
        "n",
        own_and_next,
        engine.positions(),
    )
    assert engine.gather(shape, fetched).rows() == [(6, 1)] * 3


class TestEngine:
    @pytest.fixture
    def start(self, spark, tmp_path):
        return lambda partitions=3: SparkEngine(spark, partitions, tmp_path / "stages")

    def test_bad_input_is_one_line_from_any_executor(self, spark, tmp_path):
        path = tmp_path / "events.csv"
        path.write_text("user_id,item_id,timestamp\nu,a,2025-01-01\nu,b,soon\n")
        with pytest.raises(abo.InputError, match=r"^\S+: column 'timestamp': 'soon' is not a time"):
            abo.train([visits_of("a b"), path], home=tmp_path, engine="spark")
        assert list(tmp_path.glob("retailers/default/stages/*")) == []

    def test_types_and_empty_partitions_survive_a_shuffle(self, start):
        rows = pl.DataFrame(
            {"key": [[0, 3], [3], []], "big": [2**64 - 1, 0, 1], "text": ["é" * 99, None, ""]},
            schema_overrides={"big": pl.UInt64},
        ).with_columns(blank=pl.lit(None, pl.String))
        engine = start(4)
        table, _ = engine.load(as_it_is, [rows], rows.clear(), to="key")
        assert engine.gather(shape, table).rows() == [(1, 4), (0, 4), (0, 4), (2, 4)]
        assert_frame_equal(engine.collect(table), rows[[0, 0, 1]], check_row_order=False)

    def test_one_partition_needs_no_key(self, start, tmp_path):
        engine = start(1)
        rows = engine.apply(numbers, engine.positions(), to="absent", calls=tmp_path)
        assert engine.collect(rows)["n"].to_list() == list(range(10))

    @pytest.mark.parametrize(("most_bytes", "rows"), [(0, 2), (10_000, 10)])
    def test_only_a_small_table_is_broadcast(self, start, tmp_path, monkeypatch, most_bytes, rows):
        monkeypatch.setattr(MOST_BROADCAST, most_bytes)
        engine = start()
        table = engine.apply(numbers, engine.positions(), to="n", calls=tmp_path)
        table = engine.apply(pl.DataFrame.unique, table)
        fetched = engine.fetch_widely(table, "n", own_and_next, engine.positions())
        assert engine.gather(shape, fetched)["column_0"].to_list() == [rows] * 3
        assert engine.collect(fetched)["n"].unique().len() == max(rows, 4)
        assert (len(engine.broadcast), len(engine.shuffled)) == ((1, 1) if most_bytes else (0, 3))

    def test_a_failed_job_keeps_its_finished_stages_and_partitions(self, start, tmp_path):
        def job(engine, factor):
            rows = engine.apply(numbers, engine.positions(), to="n", calls=tmp_path)
            rows = engine.apply(select, rows, to="n", columns=["n"])
            return engine.gather(multiplied, rows, factor=factor, broken=tmp_path / "broken")

        (tmp_path / "broken").touch()
        with pytest.raises(abo.AboError, match="Spark failed: MemoryError: pre-empted; the same"):
            job(start(3), 2)
        (tmp_path / "broken").unlink()
        assert job(start(5), 2)["n"].sum() == 3 * 90
        assert job(start(5), 3)["n"].sum() == 3 * 135
        assert len(list(tmp_path.glob("call-*"))) == 3

    def test_stages_that_nothing_needs_are_removed(self, start, tmp_path):
        engine = start()
        rows = engine.apply(numbers, engine.positions(), to="n", calls=tmp_path)
        for _ in range(4):
            rows = engine.apply(concatenate, rows, to="n")
        assert engine.collect(rows).height == 30
        assert sum(path.is_dir() for path in (tmp_path / "stages").iterdir()) == 1

    def test_a_home_that_executors_cannot_see_is_explained(self, start, tmp_path):
        engine = start()
        (tmp_path / "stages/partitions").unlink()
        with pytest.raises(abo.InputError, match="executors cannot see this folder"):
            engine.collect(engine.positions())


def as_it_is(piece):
    yield piece, None


def shape(rows):
    return pl.DataFrame([rows.shape], orient="row")


def numbers(position, calls):
    (calls / f"call-{os.urandom(8).hex()}").touch()
    return pl.DataFrame({"n": range(10)})


def own_and_next(position):
    return pl.DataFrame({"n": [position.item(), position.item() + 1]})


def multiplied(rows, factor, broken):
    if broken.exists():
        raise MemoryError("pre-empted")
    return rows * factor
