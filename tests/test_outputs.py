"""An output replaces only an earlier output."""

import polars as pl
import pytest

import abo
from abo.sample import write_sample_shop
from tests.support.shops import random_shop, visits_of

WRITERS = {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}


@pytest.mark.parametrize("kind", WRITERS)
def test_an_export_spares_other_files(tmp_path, kind):
    events, out = tmp_path / f"events.{kind}", tmp_path / f"lists.{kind}"
    getattr(visits_of("a b"), WRITERS[kind])(events)
    before = events.read_bytes()
    abo.build(events, home=tmp_path)
    with pytest.raises(abo.InputError, match="exists and is not an earlier export"):
        abo.export(events, home=tmp_path)
    assert events.read_bytes() == before

    out.touch()
    for fields in (["title"], []):
        abo.export(out, fields=fields, home=tmp_path)
    getattr(abo.export(home=tmp_path).with_columns(note=pl.lit("mine")), WRITERS[kind])(out)
    with pytest.raises(abo.InputError, match="--force"):
        abo.export(out, home=tmp_path)
    abo.export(events, force=True, home=tmp_path)
    assert events.read_bytes() != before


def test_a_report_tuned_settings_and_the_sample_shop_spare_other_files(tmp_path):
    events, project = tmp_path / "events.csv", tmp_path / "pyproject.toml"
    random_shop(1)[0].write_csv(events)
    project.write_text('[project]\nname = "shop"\n')
    before = events.read_bytes(), project.read_bytes()
    evaluation = abo.evaluate(events, home=tmp_path)
    for write in (
        lambda: evaluation.write_report(events),
        lambda: abo.tune(events, out=project, trials=1, home=tmp_path),
        lambda: write_sample_shop(tmp_path),
    ):
        with pytest.raises(abo.InputError, match="exists and is not"):
            write()
    assert (events.read_bytes(), project.read_bytes()) == before
    for _ in range(2):
        evaluation.write_report(tmp_path / "report.html")
