"""One simulated shop gives the same sessions, paths and orders by every route."""

import json
from functools import partial

import polars as pl
import pytest

from cartcast.simulate.ga4_export import write_ga4_export
from cartcast.simulate.visits import simulate_events
from tests.connectors import matomo_stand_in as matomo
from tests.connectors.google_stand_ins import BigQuery, DataApi, Reporting, serving
from tests.connectors.ua_forms import nested_sessions, user_activity
from tests.support import configure

STEPS = ["product_view", "add_to_cart", "checkout", "purchase"]


@pytest.fixture(scope="module")
def history():
    return simulate_events(visitors=250, days=3)


def sessions(events, steps=STEPS):
    """Each session's visitor, first minute, steps reached, orders and revenue."""
    is_order = pl.col("kind") == "purchase"
    table = events.group_by("visitor_id", "session_id").agg(
        *((pl.col("kind") == step).any().alias(step) for step in steps),
        start=pl.min("time").dt.truncate("1m"),
        orders=is_order.sum(),
        revenue=pl.col("value").filter(is_order).sum().round(2),
    )
    return table.drop("session_id").sort("visitor_id", "start").rows()


def pulled(stand_in, shop, events, folder):
    with serving(stand_in(events)) as server:
        server.page_rows = 400
        configure(shop, server.toml())
        shop.load()


def ga4_export(shop, events, folder):
    write_ga4_export(events, folder)
    shop.load(folder)


def ua_export(shop, events, folder):
    nested_sessions(events).write_parquet(folder)
    shop.load(folder)


def ua_activity(shop, events, folder):
    folder.write_text(json.dumps(user_activity(events)))
    shop.load(folder)


@pytest.mark.parametrize(
    "route",
    [
        ga4_export,
        ua_export,
        ua_activity,
        pytest.param(partial(pulled, BigQuery), id="bigquery"),
        pytest.param(partial(pulled, DataApi), id="ga4_api"),
        pytest.param(partial(pulled, Reporting), id="ua_api"),
    ],
)
def test_google_routes(route, history, shop, tmp_path):
    route(shop, history, tmp_path / "saved")
    events = shop.events()
    assert sessions(events) == sessions(history)
    orders = history["order_id"].drop_nulls()
    assert len(orders) > 10
    assert sorted(events["order_id"].drop_nulls()) == sorted(orders)
    for kind in ("page_view", "product_view", "add_to_cart"):
        assert events.filter(kind=kind).height == history.filter(kind=kind).height


def test_matomo(history, shop, monkeypatch):
    monkeypatch.setenv("MATOMO_TOKEN", matomo.TOKEN)
    with matomo.serving(matomo.to_visits(history)) as server:
        configure(shop, server.toml() + matomo.FUNNEL_RULES)
        shop.load()
    ids = pl.col("visitor_id").map_elements(matomo.matomo_id, pl.String)
    assert sessions(shop.events()) == sessions(history.with_columns(ids))


def test_session_totals(history, shop, tmp_path):
    nested_sessions(history).drop("hits").write_parquet(tmp_path / "totals")
    shop.load(tmp_path / "totals")
    assert sessions(shop.events(), []) == sessions(history, [])


def test_two_routes_to_one_property_do_not_double_it(history, shop, tmp_path):
    pulled(DataApi, shop, history, None)
    ga4_export(shop, history, tmp_path / "saved")
    assert shop.events().filter(kind="page_view").height == history.filter(kind="page_view").height
