"""People who sign in at the checkout are tracked into a real Matomo on its default settings."""

from datetime import UTC, datetime

import polars as pl
import pytest

from cartcast.evaluation.metrics import measure
from cartcast.events.sessions import before_purchase
from tests.real.login_shop import AT_CHECKOUT, DAYS, START, simulate
from tests.real.matomo_server import running_matomo
from tests.support import configure

SESSION = ["visitor_id", "session_id"]


@pytest.fixture(scope="module")
def matomo():
    with running_matomo() as server:
        yield server


@pytest.fixture
def pulled(matomo, shop, monkeypatch):
    def pull(**options):
        hits, visits = simulate(**options)
        matomo.track(site := matomo.add_site(), hits)
        monkeypatch.setenv("MATOMO_TOKEN", matomo.view_token(site))
        configure(shop, f'[source]\ntype = "matomo"\nurl = "{matomo.url}"\nsite_id = {site}')
        shop.load(until=datetime.fromtimestamp(START + DAYS * 86_400, UTC).date())
        return pl.DataFrame(visits)

    return pull


def with_scores(shop, visits):
    """Each true visit, with what its person had done, and its scores at two steps."""
    scores = shop.score(every_event=True).filter(before_purchase())
    start = pl.col("time").min().dt.epoch("s")
    at = {
        kind: pl.col("p_purchase").filter(pl.col("kind") == kind).first()
        for kind in ("page_view", "checkout")
    }
    sessions = scores.group_by(SESSION).agg(start=start, **at).unique("start", keep="none")
    past = (
        pl.when(pl.col("buys").cum_sum().shift().over("person") > 0)
        .then(pl.lit("buyer"))
        .when(pl.col("person").is_first_distinct())
        .then(pl.lit("new"))
        .otherwise(pl.lit("browser"))
    )
    left_cart = (pl.col("cart") & ~pl.col("buys")).shift(fill_value=False).over("person")
    return visits.with_columns(past=past, left_cart=left_cart).join(sessions, on="start")


def test_a_login_tells_the_model_nothing(shop, pulled):
    visits = pulled()
    checkup = shop.check()
    assert checkup.funnel["sessions"].sum() == visits.height
    assert checkup.funnel["add_to_cart"].sum() == visits["cart"].sum()
    assert [oddity.topic for oddity in checkup.oddities] == ["logins"]

    shop.train(until="2025-03-24")
    scored = with_scores(shop, visits)
    levels = scored.group_by("past").agg(pl.mean("page_view", "checkout"))
    print(levels)
    assert levels["page_view"].to_list() == pytest.approx([0.14] * 3, abs=0.04)
    assert levels["checkout"].to_list() == pytest.approx([AT_CHECKOUT] * 3, abs=0.1)
    unseen = scored.filter(pl.col("start") >= START + 21 * 86_400)
    auc = measure(unseen["buys"], unseen["page_view"])["auc"]
    print(auc)
    assert auc.value == pytest.approx(0.5, abs=0.1)
    assert unseen["page_view"].std() < 0.04

    carts = shop.carts().with_columns(pl.col("left_at").dt.epoch("s")).sort("left_at")
    listed = carts.join_asof(
        visits.sort("start").select("cookie", "person", "start"),
        left_on="left_at",
        right_on="start",
        by_left="visitor_id",
        by_right="cookie",
        check_sortedness=False,
    )
    last_order = visits.filter("buys").group_by("person").agg(ordered=pl.max("start"))
    assert listed["person"].drop_nulls().is_unique().all() and listed.height > 100
    assert (
        listed.join(last_order, on="person").filter(pl.col("ordered") >= pl.col("start")).is_empty()
    )


def test_a_true_effect_of_history_is_still_learnt(shop, pulled):
    visits = pulled(logins=False, after_a_cart=0.5, otherwise=0.08)
    shop.train(until="2025-03-24")
    unseen = with_scores(shop, visits).filter(pl.col("start") >= START + 21 * 86_400)
    levels = dict(unseen.group_by("left_cart").agg(pl.mean("page_view")).rows())
    print(levels)
    assert levels == pytest.approx({True: 0.5, False: 0.08}, rel=0.4)


def test_a_shop_without_cookies_is_told_so(shop, pulled):
    pulled(people=119, logins=False, cookies=False)
    assert [oddity.topic for oddity in shop.check().oddities] == ["cookieless"]
    assert shop.carts()["p_return"].count() == 0
