import json
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cartcast.simulate.visits import simulate_events
from cartcast_connectors.ua.money import in_units
from cartcast_core.errors import InputError
from tests.connectors.google_stand_ins import Reporting
from tests.connectors.test_file_readers import as_bigquery_writes, read
from tests.connectors.ua_forms import nested_sessions, user_activity
from tests.support import NOON

EVENTS = simulate_events(visitors=80, days=2)
ORDERS = EVENTS.filter(kind="purchase")
START = int(NOON.timestamp())
IDS = ["dimension2", "dimension8"]


def test_totals_are_known_only_when_the_session_is_over(tmp_path):
    rows = read(
        tmp_path / "a.csv",
        "fullVisitorId,visitStartTime,channelGrouping,totals.timeOnSite,totals.pageviews,"
        f"totals.transactions,totals.transactionRevenue\n007,{START},Direct,60,4,2,50000000\n",
    )
    end = NOON + timedelta(minutes=31)
    assert rows.select("visitor_id", "time", "kind", "page_views", "value", "medium").rows() == [
        ("007", NOON, "session_start", None, None, "Direct"),
        ("007", end, "purchase", None, 25, "Direct"),
        ("007", end, "purchase", None, 25, "Direct"),
        ("007", end, "session_end", 4, None, "Direct"),
    ]
    assert rows["order_id"].drop_nulls().n_unique() == 2


@given(st.lists(st.integers(1, 20_000), min_size=1), st.sampled_from([("USD", 1), ("IDR", 16_000)]))
def test_micros_are_told_from_units(dollars, currency):
    code, rate = currency
    amounts = pl.Series("revenue", dollars, pl.Float64) * rate
    for saved in (amounts, amounts * 1e6):
        assert in_units(saved, code).to_list() == pytest.approx(amounts.to_list())


def test_revenue_that_could_be_either_is_refused_until_named():
    with pytest.raises(InputError, match="revenue_units or revenue_micros"):
        in_units(pl.Series("revenue", [2e6]), "UGX")
    assert in_units(pl.Series("revenue_units", [2e6]), "UGX")[0] == 2e6


@pytest.mark.parametrize("dropped", [[], ["hits"]])
def test_json_and_parquet_sessions_read_alike(tmp_path, dropped):
    sessions = nested_sessions(EVENTS).drop(dropped)
    sessions.write_parquet(tmp_path / "parquet")
    lines = "\n".join(json.dumps(as_bigquery_writes(row)) for row in sessions.to_dicts())
    rows = read(tmp_path / "json", lines)
    assert rows.equals(read(tmp_path / "parquet"))
    assert rows.filter(kind="purchase")["value"].sum() == ORDERS["value"].sum() > 0
    assert "advert" not in rows["product_id"]


def test_records_as_json_text_in_a_csv(tmp_path):
    sessions = nested_sessions(EVENTS).drop("hits")
    sessions.write_parquet(tmp_path / "parquet")
    records = pl.col("totals", "device", "trafficSource").struct.json_encode()
    csv = sessions.with_columns(records).write_csv()
    assert read(tmp_path / "csv", csv).equals(read(tmp_path / "parquet"))


def test_a_user_activity_reply_needs_its_visitor_named(tmp_path):
    visitor, reply = next(iter(user_activity(EVENTS).items()))
    with pytest.raises(InputError, match="whose it is"):
        read(tmp_path / "reply.json", json.dumps(reply))
    by_name = read(tmp_path / f"user_{visitor}.json", json.dumps(reply))
    assert set(by_name["visitor_id"]) == {visitor}
    wrapped = {"clientId": visitor, "response": reply}
    assert read(tmp_path / "reply.json", json.dumps(wrapped)).equals(by_name)


def saved(*reports):
    with Reporting(EVENTS) as service:
        return json.dumps([service.page(*report) for report in reports])


def test_saved_reports_with_untimed_purchases_lose_their_pages(tmp_path):
    replies = saved(
        ([*IDS, "dateHourMinute", "pagePath"], ["pageviews"]),
        ([*IDS, "shoppingStage"], ["sessions"]),
        (IDS, ["transactions", "transactionRevenue"]),
        (["dimension8", "browser"], ["sessions"]),
    )
    rows = read(tmp_path / "replies.json", replies)
    purchases = rows.filter(kind="purchase", name="session_end")
    fields = ["visitor_id", "session_id", "value", "browser"]
    assert sorted(purchases.select(fields).rows()) == sorted(ORDERS.select(fields).rows())
    assert rows["page"].count() == 0
    assert "product_view|add_to_cart|checkout" in rows["stages"]


@pytest.mark.parametrize(
    ("dimensions", "message"),
    [
        (["date", "browser"], "no single visitors"),
        (["dimension8", "dateHourMinute"], "which dimensions"),
        ([*IDS, "shoppingStage"], "sessions have no time"),
    ],
)
def test_saved_reports_that_give_no_events(tmp_path, dimensions, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "reply.json", saved((dimensions, ["sessions"])))
