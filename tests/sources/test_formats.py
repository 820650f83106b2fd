import gzip
import json
import random
from datetime import datetime

import pandas as pd
import polars as pl
import pytest

from abo_core.settings import InputSettings
from abo_training.sources import open_source, read_catalog
from tests.support.exports import zipped
from tests.support.shops import CASES

pytestmark = pytest.mark.quick

CSV = "user_id,item_id,timestamp,event\nalice,007,2025-01-31 10:00:00,view\nbob,b,2025-02-01,cart\n"
JSON = (
    '{"user_id": "alice", "item_id": "007", "timestamp": "2025-01-31 10:00:00", "event": "view"}\n'
    '{"user_id": "bob", "item_id": "b", "timestamp": 1738368000, "event": "cart"}\n'
)
OBJECTS = list(map(json.loads, JSON.splitlines()))
HEADER, BODY = CSV.split("\n", 1)
ROWS = [
    ("alice", "007", datetime(2025, 1, 31, 10), "view"),
    ("bob", "b", datetime(2025, 2, 1), "cart"),
]


def quoted(separator):
    return "".join('"' + line.replace(",", f'"{separator}"') + '"\n' for line in CSV.splitlines())


AS_SAVED = {
    "clean.csv": CSV,
    "semicolons.csv": CSV.replace(",", ";"),
    "tabs.TXT": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "no-final-newline.csv": CSV.rstrip(),
    "header-spelling.csv": "User ID, itemId ,Timestamp (UTC),EVENT\n" + BODY,
    "title.csv": "sep=,\r\nExport of product events\r\n\r\nDate,2025-02-02\r\n" + CSV,
    "empty-rows.csv": CSV.replace("\n", "\n\n,,,\n  \n"),
    "padding.csv": CSV.replace(",", " , "),
    "quoted.csv": quoted(","),
    "quoted-and-padded.csv": quoted(", "),
    "rows-end-with-separator.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header-ends-with-separator.csv": HEADER + ",\n" + BODY,
    "wrapped-header.csv": CSV.replace("user_id", '"user\nid"'),
    "joined-files.csv": CSV + HEADER + "\n",
    "events.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "clean.jsonl": JSON,
    "json.log": JSON,
    "windows.ndjson": "\ufeff" + JSON.replace("\n", "\r\n\r\n"),
    "nan-and-mixed-types.jsonl": JSON.replace('"view"', '"view", "price": NaN, "x": {"y": 1}'),
    "events.jsonl.gz": gzip.compress(JSON.encode(), mtime=0),
    "events.gz": gzip.compress(JSON.encode(), mtime=0),
    "array.json": json.dumps(OBJECTS),
    "indented": "\ufeff\n" + json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"count": 2, "links": [{"href": "/"}], "data": {"rows": OBJECTS}}),
    "wrapped-and-indented.json": json.dumps({"events": OBJECTS}, indent=1),
    "export.zip": zipped(**{"x/events.csv": CSV, "__MACOSX/x/._events.csv": "x", "a.png": "x"}),
    "parts.zip": zipped(**{"1.csv": CSV.rsplit("bob", 1)[0], "2.json": json.dumps(OBJECTS[1:])}),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_people_save_it(events, save, name):
    batch = events(save(AS_SAVED[name], name))
    assert (batch.rows.select(HEADER.split(",")).rows(), batch.dropped) == (ROWS, {})


BROKEN = {
    "empty.csv": ("", "is empty"),
    "blank.csv": ("\ufeff\n \n", "is empty"),
    "blank.jsonl": ("\n", "is empty"),
    "no-header.csv": (BODY, "is the header missing?"),
    "no-time.csv": (
        "user_id,item_id,when\n",
        "timestamp; its columns are 'user_id', 'item_id', 'when'",
    ),
    "nobody.csv": ("item_id,timestamp\n", "no column user_id or session_id or order_id"),
    "short-row.csv": (CSV + "alice,c", "line 4 should have 4 fields but has 2"),
    "long-row.csv": (CSV + "alice,c,d,2025-02-01,view\n", "holds ',' needs quotes"),
    "open-quote.csv": (CSV.replace("view", '"view'), "quote that is never closed"),
    "utf-16.csv": (CSV.encode("utf-16"), "is not UTF-8"),
    "late-latin-1.csv": ((CSV + BODY * 2000 + "alice,é").encode("latin-1"), "is not UTF-8"),
    "cut.csv.gz": (gzip.compress((CSV + BODY * 9000).encode())[:-20], "cut off"),
    "cut.jsonl": (JSON + '{"user_id": "alice", "it', "line 3 is not one whole JSON object"),
    "cut.json": ('[{"user_id": "alice"}, {"user', "is not valid JSON"),
    "numbers.json": ("[1, 2]", "has no list of objects"),
    "mixed.json": ('[{"user_id": "alice"}, 2]', "entry 2 of its list is not an object"),
    "two-lists.json": ('{"a": [{"sku": 1}], "b": [{"sku": 2}]}', "has lists 'a' and 'b'"),
    "deep.json": ("[" * 100_000, "over 50 deep"),
    "error-page.csv": ("\n<!DOCTYPE html>\n<title>alice, log in</title>", "is a web page"),
    "cut.zip": (zipped(events=CSV)[:-30], "not a valid zip archive"),
    "nested.jsonl": (
        JSON.replace('"007"', '{"sku": 7}'),
        "column 'item_id' holds lists or objects",
    ),
    "cut.parquet": (b"PAR1" + bytes(100), "not a valid Parquet file"),
    "text.parquet": (CSV, "not a valid Parquet file"),
    "sheet.xlsx": (b"PK\x03\x04....", "not a valid .xlsx"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_its_name_and_the_cause(events, save, name):
    content, cause = BROKEN[name]
    path = save(content, name)
    message = events.error(path)
    assert message.startswith(f"{path}: ")
    assert cause in message
    assert "alice" not in message


@pytest.mark.parametrize("ending", ["", "\n", "\n\n,,,\n"])
def test_a_header_alone_has_no_rows(events, save, ending):
    assert events(save(HEADER + ending)).rows.is_empty()


def test_a_stray_quote_is_named_by_its_line(events):
    assert "line 22 has a quote" in events.error(CASES / "stray-quote/events.csv")


@pytest.mark.parametrize("seed", range(40))
def test_two_stray_quotes_never_lose_rows_silently(events, save, seed):
    rng = random.Random(seed)
    names = ["user_id", "item_id", "timestamp", *(f"note{n}" for n in range(rng.randint(1, 4)))]
    rng.shuffle(names)
    words = ["ok", "two words", "12", ""]
    values = [{"user_id": f"u{n}", "item_id": "mug", "timestamp": "2025-01-31"} for n in range(30)]
    rows = [[row.get(name, rng.choice(words)) for name in names] for row in values]
    opening, closing = sorted(rng.sample(range(30), 2))
    rows[opening][place := names.index("note0")] = '"Big mug'
    rows[closing][place] = rng.choice(['size 12"', '"quoted"'])
    separator = rng.choice(",;\t")
    path = save("".join(separator.join(row) + "\n" for row in [names, *rows]))
    assert f"line {opening + 2} has a quote" in events.error(path)


def test_cells_of_several_lines_are_no_stray_quotes(catalog, save):
    texts = ["Nice\nred, blue, green", "Sizes:\n1, 2, 3\n\n4, 5", "a,b\nc,d,e"]
    table = pl.DataFrame({"item_id": ["p1", "p2", "p3"], "title": "Mug", "description": texts})
    assert catalog(save(table.write_csv())).rows["item_id"].to_list() == ["p1", "p2", "p3"]


def test_quotes_in_text(catalog, save):
    path = save('item_id,title\r\na,24" screen\r\nb,"A ""big"", red\r\nmug"\r\n')
    assert catalog(path).rows["title"].to_list() == ['24" screen', 'A "big", red\nmug']


@pytest.mark.parametrize(
    ("name", "template"),
    [("a.csv", "item_id,title\na,%s\n"), ("a.jsonl", '{"item_id": "a", "title": "%s"}\n')],
)
def test_long_fields_are_read_and_endless_ones_refused(catalog, save, name, template):
    assert len(catalog(save(template % ("x" * 2_000_000), name)).rows["title"][0]) == 2_000_000
    assert "over 8 MB" in catalog.error(save(template % ("x" * 26_000_000), name))


@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet", "lazy", "to_arrow", "to_pandas"])
def test_every_row_comes_through_in_small_batches(tiny_batches, tmp_path, form):
    table = pl.DataFrame({"item_id": [f"{n:030}" for n in range(100)]})
    if write := getattr(table, f"write_{form}", None):
        write(source := tmp_path / f"catalog.{form}")
    else:
        source = getattr(table, form)()
    batches = [b.rows for b in read_catalog(open_source(source, "catalog")[0], InputSettings())]
    assert max(rows.height for rows in batches) <= 10
    assert pl.concat(batches).select("item_id").equals(table)


@pytest.mark.parametrize("oddity", ['  \nb,"x, y"', '# page 2\nb,"x, y"', 'b, "x, y"', 'b, "x"'])
def test_a_late_irregular_row_loses_and_repeats_nothing(tiny_batches, catalog, save, oddity):
    early = "".join(f'{n},"two\nlines"\n\n' for n in range(50))
    rows = catalog(save(f"item_id,title\n{early}{oddity}\nc,z\n")).rows
    assert rows["item_id"].to_list() == [*map(str, range(50)), "b", "c"]
    assert rows["title"][50] == oddity.split('"')[1]


def test_a_json_key_may_first_occur_on_the_last_line(tiny_batches, catalog, save):
    path = save('{"item_id": 1}\n' * 200 + '{"item_id": 2, "Brand": "Acme"}', "a.jsonl")
    assert catalog(path).rows["brand"][-1] == "Acme"


def test_a_named_pandas_index_is_a_column(catalog):
    table = pd.DataFrame({"sku": ["a"], "title": ["Mug"], "unused": [object()]}).set_index("sku")
    assert catalog(table).rows.select("item_id", "title").rows() == [("a", "Mug")]


@pytest.mark.parametrize("name", ["item_id", "timestamp", "event", "price", "user_id"])
def test_nested_columns_are_named(events, name):
    assert f"column {name!r} has type List" in events.error(events.table(**{name: [["x"]]}))
