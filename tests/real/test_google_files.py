"""Google's own sample exports and recorded replies."""

import polars as pl
import pytest

import cartcast
from cartcast_connectors.batch import Locale
from cartcast_connectors.files import read_file
from cartcast_core.errors import InputError
from tests.support import SHARED

DATA = SHARED / "data"
FORMS = DATA / "ga-export-forms"


def loaded(folder, path):
    shop = cartcast.init(folder, timezone="UTC", currency="USD")
    return shop.load(path), shop.events()


def sessions(events):
    return events.select("visitor_id", "session_id").n_unique()


def test_flat_ua_sessions(tmp_path):
    _, events = loaded(tmp_path, DATA / "ua-shop-sessions")
    orders = events.filter(kind="purchase")
    assert (sessions(events), events["visitor_id"].n_unique()) == (392_892, 308_130)
    assert sessions(orders) == 5277
    assert 10 < orders["value"].median() < 100


def test_nested_ua_sessions(tmp_path):
    file = FORMS / "ga_sessions_20170801.parquet"
    _, events = loaded(tmp_path / "hits", file)
    orders = events.filter(kind="purchase")
    assert (sessions(events), sessions(orders), orders.height) == (2556, 43, 45)
    # Each hit is a page view or one `event`.
    rows = pl.concat(batch.rows for batch in read_file(file, Locale("UTC", "USD")))
    assert ((rows["kind"] == "page_view") | (rows["name"] == "event")).sum() == 13_233
    assert orders["value"].sum() == pytest.approx(8902)

    pl.read_parquet(file).drop("hits").write_parquet(tmp_path / "totals.parquet")
    orders = loaded(tmp_path / "totals", tmp_path / "totals.parquet")[1].filter(kind="purchase")
    assert (orders.height, orders["value"].sum()) == (45, pytest.approx(8890))


def test_a_ga4_day_in_each_form(tmp_path):
    file = FORMS / "events_20201225.parquet"
    pl.read_parquet(file).write_ndjson(tmp_path / "day.json")
    _, events = loaded(tmp_path / "a", file)
    assert events.equals(loaded(tmp_path / "b", DATA / "ga4-shop" / file.name)[1])
    assert events.equals(loaded(tmp_path / "c", tmp_path / "day.json")[1])
    assert loaded(tmp_path / "d", FORMS / "ga4_console_download.json")[0].rows_read == 20


def test_recorded_aggregates_are_refused_with_the_reason(shop):
    replies = list((DATA / "ga-api-replies").glob("*.json"))
    assert len(replies) == 7
    for reply in replies:
        with pytest.raises(InputError, match="no single visitors"):
            shop.load(reply)
