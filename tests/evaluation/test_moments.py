from datetime import timedelta

import polars as pl
import pytest

from cartcast.evaluation.moments import START, moments, shop_moments
from cartcast.events.coverage import read_coverage
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.workers import Workers
from tests.support import NOON, coverage, event, frame

DAY = 86_400
TEST_START = NOON + timedelta(days=21)


def judged(shop, *events, start=NOON, outages=(), end_s=3 * DAY):
    shop.load(frame(*events))
    return moments(
        shop.shards()[0].events(MODEL_FIELDS), {}, coverage(4, end_s, outages), start=start
    )


def test_each_moment_comes_once_and_none_from_the_thank_you_page(shop):
    rows = judged(
        shop,
        *(event(10 * n, page=f"/{n}") for n in range(4)),
        event(20, "product_view"),
        event(31, "add_to_cart"),
        event(32, "add_to_cart"),
        event(40, page="/fifth"),
        event(40.001, "purchase", value=30.0),
    )
    seconds = (pl.col("time") - NOON).dt.total_seconds()
    assert rows.select("moment", seconds, "pages", "products").rows() == [
        (START, 0, 1, 0),
        ("page 1", 0, 1, 0),
        ("page 3", 20, 3, 1),
        ("first cart", 31, 4, 1),
    ]
    assert rows["bought"].all() and (rows["revenue"] == 30).all()
    assert rows["rule"].is_sorted()


def test_open_sessions_outages_and_earlier_days_are_left_out(shop):
    rows = judged(
        shop,
        event(0, "add_to_cart", session_id="too early"),
        event(DAY, session_id="judged"),
        event(2 * DAY, session_id="outage"),
        event(3 * DAY, session_id="open"),
        start=NOON + timedelta(hours=1),
        outages=[(NOON.date() + timedelta(2), "purchase")],
    )
    facts = rows.select("session_id", "bought", "earlier_sessions", "earlier_carts").unique()
    assert facts.rows() == [("judged", False, 1, 1)]


def test_totals_give_the_session_start_alone_and_count_only_once_over(shop):
    rows = judged(
        shop,
        event(0, "session_start"),
        event(1800, "session_end", page_views=12),
        event(DAY, "session_start", session_id="next"),
    )
    assert rows.select("moment", "earlier_pages").rows() == [(START, 0), (START, 12)]


def test_scores_are_those_of_a_request_with_and_without_history(trained):
    shards, bundle, scorer = trained.shards(), trained.versions.read(), trained.scorer()
    whole = read_coverage(shards, Workers())
    rows = shop_moments(
        shards, {"p": bundle}, whole, Workers(), start=TEST_START, without_history={"q": bundle}
    )
    events = trained.events()
    returning = rows.filter(pl.col("earlier_sessions") > 0, moment="page 3").head(15)
    assert returning.height == 15
    for row in returning.to_dicts():
        known = events.filter(pl.col("time") <= row["time"], visitor_id=row["visitor_id"])
        alone = known.filter(session_id=row["session_id"])
        assert row["p"] == pytest.approx(scorer.score(known)["p_purchase"], abs=1e-5)
        assert row["q"] == pytest.approx(scorer.score(alone)["p_purchase"], abs=1e-5)
