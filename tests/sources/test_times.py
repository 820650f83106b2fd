from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

pytestmark = pytest.mark.quick

MOMENT = datetime(2025, 1, 31, 14, 30)
SECONDS = 1738333800
SPELLINGS = [
    "2025-01-31 14:30:00",
    "2025-01-31T14:30:00.000Z",
    "2025-01-31 14:30:00.000000 UTC",
    "2025-01-31T20:00:00+05:30",
    "2025-01-31 09:30:00 -0500",
    "2025-01-31 15:30:00+01",
    "2025/1/31 14:30",
    "20250131T143000Z",
    "2025年1月31日 14:30",
    "31.01.2025 14:30",
    "31/01/2025 2:30 PM",
    "31-Jan-25 14:30",
    "31/Jan/2025:14:30:00 +0000",
    "January 31st, 2025 at 2:30 p.m.",
    "Fri, 31 Jan 2025 14:30:00 GMT",
    "Fri Jan 31 2025 15:30:00 GMT+0100 (Central European Standard Time)",
    f"{SECONDS}.0",
    f"{SECONDS}000",
]


@pytest.mark.parametrize(
    "value",
    [
        *SPELLINGS,
        "1/31/2025 14:30",
        *(kind(SECONDS * 1000**power) for power in range(4) for kind in (int, float, str)),
        20250131143000,
        202501311430,
        "20250131143000000",
        "1/31/25 14:30",
        45688.6041667,
        MOMENT,
        datetime(2025, 1, 31, 23, 30, tzinfo=ZoneInfo("Asia/Tokyo")),
    ],
)
def test_one_moment_in_many_forms(events, value):
    assert events.column("timestamp", [value]) == [MOMENT]


def test_forms_may_be_mixed(events):
    assert set(events.column("timestamp", SPELLINGS)) == {MOMENT}


@pytest.mark.parametrize("value", ["2025-01-31", "31 January 2025", 20250131, date(2025, 1, 31)])
def test_a_date_is_its_midnight(events, value):
    assert events.column("timestamp", [value]) == [datetime(2025, 1, 31)]


def test_twelve_o_clock_and_decimals(events):
    times = events.column("timestamp", ["1/31/2025 12:00:00,25 AM", "1/31/2025 12:00 PM"])
    assert times == [datetime(2025, 1, 31, 0, 0, 0, 250_000), datetime(2025, 1, 31, 12)]


def test_an_ambiguous_column_asks_for_the_setting(events):
    message = events.error(events.table(timestamp=["01/02/2025"]))
    assert "'01/02/2025'" in message
    assert "input.date_order" in message
    for order, month in [("day_first", 2), ("month_first", 1)]:
        assert events.column("timestamp", ["01/02/2025"], date_order=order)[0].month == month


@pytest.mark.parametrize(("last", "month"), [("13/02/2025", 2), ("02/13/2025", 1)])
def test_the_last_batch_can_decide_the_order(events, tiny_batches, last, month):
    assert events.column("timestamp", ["01/02/2025"] * 20 + [last])[0].month == month


def test_contradicting_orders_are_refused(events):
    table = events.table(timestamp=["13/02/2025", "14/02/2025", "02/15/2025"])
    assert "'02/15/2025' is not day_first, as other rows show" in events.error(table)
    assert "as input.date_order says" in events.error(table, date_order="month_first")


@pytest.mark.parametrize(
    ("stray", "usual"),
    [
        ("9999-12-31T23:59:59-05:00", "2025-01-31T14:30:00Z"),
        ("12/31/9999", "31/01/2025 14:30"),
        (253402300799, SECONDS),
        (253402300799000, SECONDS * 1000),
        ("253402300000000000000", f"{SECONDS}000000000"),
    ],
)
def test_a_far_future_row_changes_no_other(events, stray, usual):
    first, second = events.column("timestamp", [stray, usual])
    assert (first.year, second) == (9999, MOMENT)


@pytest.mark.parametrize(
    "value", ["soon", "2025-02-30", "14:30", "13/13/13", "2025-01-31 25:00", "2025-01-31 9:00 EST"]
)
def test_what_is_no_time_is_shown(events, value):
    message = events.error(events.table(timestamp=["2025-01-31", value]))
    assert f"column 'timestamp': {value!r} is not a time" in message


@pytest.mark.parametrize(
    "values",
    [["", "NULL"], ["0000-00-00 00:00:00", None], [None, None], pl.Series([float("nan"), None])],
)
def test_missing_times_are_counted(events, values):
    assert events(events.table(timestamp=values)).dropped == {"no timestamp": 2}


@pytest.mark.parametrize("separator", "/.-")
def test_a_short_year_may_come_first_or_last(events, separator):
    days = [separator.join(day) for day in (("26", "12", "24"), ("25", "12", "24"))]
    message = events.error(events.table(timestamp=days))
    assert message.endswith('set input.date_order to "day_first" or "year_first"')
    assert events.column("timestamp", days, date_order="day_first")[0] == datetime(2024, 12, 26)
    assert events.column("timestamp", days, date_order="year_first")[0] == datetime(2026, 12, 24)


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m-%d-%y", "%y/%m/%d"])
def test_a_few_days_show_where_a_short_year_is(events, form):
    days = [datetime(2024, 12, day) for day in range(13, 18)]
    assert events.column("timestamp", [f"{day:{form}}" for day in days]) == days


def test_the_firsts_of_months_do_not_pass_for_days(events):
    months = [f"{year}/{month:02}/01" for year in range(19, 26) for month in (1, 6)]
    assert "input.date_order" in events.error(events.table(timestamp=months))


@pytest.mark.parametrize("value", [2026122412, "2026122412", "2026-12-24 12"])
def test_a_date_with_its_hour(events, value):
    assert events.column("timestamp", [value]) == [datetime(2026, 12, 24, 12)]


@pytest.mark.parametrize("value", [7, 261224, 202612, 24122026, 2612241200, 261224120000])
def test_other_digits_are_no_seconds_since_1970(events, value):
    assert f"'{value}' is not a time" in events.error(events.table(timestamp=[value]))
