"""What each of an experiment's visitors did after their first exposure to it."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import polars as pl

from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.archive import archive_files, read_archived
from abo_core.storage.exposures import exposure_files, token_numbers
from abo_core.storage.parquet import read_table
from abo_core.storage.shoppers import USERS, Shoppers, hashed_ids
from abo_training.preparation.notes import own_rows
from abo_training.sources import Piece, read_events

_SCHEMA = pl.Schema(
    dict.fromkeys(("user", "session", "order", "token"), pl.UInt64())
    | {
        "item_id": pl.String(),
        "bought": pl.Boolean(),
        "time": pl.Datetime("us"),
        "lacks_zone": pl.Boolean(),
        "revenue": pl.Float64(),
    }
)
_EXPOSED = pl.Schema(
    {
        "token": pl.UInt64(),
        "variant": pl.String(),
        "visitor": pl.UInt64(),
        "first": pl.Datetime("us"),
        "last": pl.Datetime("us"),
        "answers": pl.UInt32(),
    }
)
_TIMED = pl.Schema({"variant": pl.String(), "ms": pl.Float64(), "len": pl.UInt32()})
_FILES_AT_ONCE = 200
_CLOCK_SLACK = pl.duration(seconds=5)
# A local time is up to this far behind UTC, or ahead of it. Counting what may have come just before
# a visitor's first lookup favours no variant, while leaving it out would lose real orders.
_FARTHEST_WEST, _FARTHEST_EAST = timedelta(hours=12), timedelta(hours=14)
_LAST_VISITS = timedelta(hours=2)  # after an experiment's last lookup, for visits under way


def read_exposures(home: Home, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a row for each visitor, and each variant's histogram of latency in milliseconds."""
    visitors, times, files = [_EXPOSED.to_frame()], [_TIMED.to_frame()], exposure_files(home, name)
    for start in range(0, len(files), _FILES_AT_ONCE):
        rows = pl.concat(map(read_table, files[start : start + _FILES_AT_ONCE]))
        spans = {"first": pl.min("time"), "last": pl.max("time"), "answers": pl.len()}
        visitors.append(rows.group_by("token", "variant", "visitor").agg(**spans))
        ms = (pl.col("seconds").cast(pl.Float64) * 1000).round_sig_figs(2)
        times.append(rows.group_by("variant", ms=ms).len())
    exposed = (
        pl.concat(visitors)
        .filter(
            ~pl.col("visitor").is_in(
                pl.Series(Shoppers.of(home).forgotten, dtype=pl.UInt64).implode()
            )
        )
        .sort("first")
        .group_by("token")
        .agg(pl.first("variant", "visitor", "first"), pl.max("last"), pl.sum("answers"))
    )
    return exposed, pl.concat(times).group_by("variant", "ms").sum().sort("ms")


def with_outcomes(
    exposed: pl.DataFrame, pieces: Sequence[Piece], settings: Settings, has_ended: bool
) -> pl.DataFrame:
    """Add `clicks`, `orders` and `revenue`. Events in `pieces` replace the archived purchases."""
    home, since = Home(settings.home, settings.retailer), exposed["first"].dt.offset_by("-2d").min()
    tables = [_SCHEMA.to_frame()]
    for rows in (
        *_archived(home, str(since)[:10], not pieces),
        *_from_pieces(pieces, home, settings),
    ):
        tables.append(rows.cast(_SCHEMA).select(_SCHEMA.names()))
    events, is_local = pl.concat(tables).unique(), pl.col("lacks_zone")
    is_plain_date = pl.col("time").dt.truncate("1d") == pl.col("time")
    latest = pl.col("time") + _if(is_plain_date, timedelta(days=1)) + _if(is_local, _FARTHEST_WEST)
    if has_ended:
        earliest = pl.col("time") - _if(is_local, _FARTHEST_EAST)
        events = events.filter(earliest - _LAST_VISITS <= pl.lit(exposed["last"]).max())
    quoting = events.join(exposed, on="token", how="semi").sort("time")
    # An id belongs to the visitor who has it, or else to the first whose token it quoted.
    links = pl.concat(
        [exposed.select(id="visitor", owner="token")]
        + [quoting.select(id=name, owner="token") for name in ("user", "session")]
    )
    links = links.drop_nulls().unique("id", keep="first")
    owners = (
        pl.col(name).replace_strict(
            links["id"], links["owner"], default=None, return_dtype=pl.UInt64
        )
        for name in ("user", "session")
    )
    is_quoted = pl.col("token").is_in(exposed["token"].implode()).fill_null(False)
    order = pl.coalesce("order", pl.col("time").hash())
    outcomes = (
        events.with_columns(
            quoted=is_quoted, token=pl.coalesce(pl.when(is_quoted).then("token"), *owners)
        )
        .join(exposed.select("token", "first"), on="token")
        .filter(pl.col("quoted") | (latest >= pl.col("first") - _CLOCK_SLACK))
        .with_columns(order=order)
        .filter(
            ~pl.col("bought") | pl.struct("token", "order", "item_id", "bought").is_first_distinct()
        )
        .group_by("token")
        .agg(
            clicks=(pl.col("quoted") & ~pl.col("bought")).sum(),
            orders=pl.col("order").filter("bought").n_unique(),
            revenue=pl.col("revenue").filter("bought").sum(),
        )
    )
    joined = exposed.join(outcomes, on="token", how="left")
    return joined.with_columns(pl.col("clicks", "orders", "revenue").fill_null(0))


def _if(condition: pl.Expr, span: timedelta) -> pl.Expr:
    return pl.when(condition).then(span).otherwise(timedelta(0))


def _outcome_events(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        bought=pl.col("event") == "purchase",
        time="timestamp",
        revenue=pl.col("quantity").fill_null(1) * pl.col("price").fill_null(0),
    ).filter(pl.col("bought") | pl.col("token").is_not_null())


def _archived(home: Home, first_day: str, with_purchases: bool) -> Iterator[pl.DataFrame]:
    for file in (path for path in archive_files(home) if path.parent.name >= first_day):
        rows = _outcome_events(read_archived(file)).filter(with_purchases | ~pl.col("bought"))
        yield rows.with_columns(
            user=pl.when("named").then(pl.col("shopper").xor(pl.lit(USERS, pl.UInt64)))
        )


def _from_pieces(pieces: Sequence[Piece], home: Home, settings: Settings) -> Iterator[pl.DataFrame]:
    key = Shoppers.of(home).key
    for batch in (
        batch for piece in pieces for batch in read_events(piece, settings.input, with_zones=True)
    ):
        rows, _ = own_rows(batch.rows, settings.retailer, share_nameless=False)
        rows = _outcome_events(rows.with_columns(token=token_numbers(rows["attribution_token"])))
        names = "user", "session", "order"
        yield rows.with_columns(hashed_ids(rows[f"{name}_id"], key).alias(name) for name in names)
