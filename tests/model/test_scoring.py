from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import cartcast
from cartcast.events.reading import to_events
from cartcast.model.scoring import score_events
from cartcast.simulate.ga4_export import write_ga4_export
from cartcast_connectors.own_schema import to_batch
from cartcast_core.bundle import CHANCES
from cartcast_core.schema import KINDS
from tests.support import NOON, event, frame

PATH_COLUMNS = list(CHANCES[3:])

# Few distinct values, so that ties, repeats and interleaved sessions are common.
histories = st.lists(
    st.builds(
        event,
        st.sampled_from([0, 1, 1, 2, 30, 1700, 4000, 4000, 90_000]),
        st.sampled_from([kind for kind in KINDS if kind != "session_end"]),
        session_id=st.sampled_from(["a", "b", None]),
        page=st.sampled_from([None, "/", "/delivery", "/blog", "/never-seen"]),
        order_id=st.sampled_from([None, "1", "2"]),
        device=st.just("mobile"),
        value=st.just(12.5),
    ),
    min_size=1,
    max_size=25,
)


@pytest.fixture(scope="module")
def scorer(trained):
    return trained.scorer()


@pytest.fixture(scope="module")
def scores(trained):
    return trained.score(every_event=True)


def batch_scores(shop, scorer, events):
    rows = to_batch(frame(*events), shop.locale).rows.with_columns(connector=pl.lit("events"))
    return score_events(scorer, to_events(rows, shop.config)[0])


@given(events=histories)
def test_live_equals_batch(trained, scorer, events):
    last = batch_scores(trained, scorer, events).row(-1, named=True)
    reply = scorer.score(events)
    live = [reply["p_purchase"], reply["p_leave"], reply["p_purchase_7d"], *reply["paths"].values()]
    assert live == pytest.approx([last[name] for name in CHANCES], abs=1e-5)
    assert reply["band"] == last["band"]


@given(events=histories, random=st.randoms())
def test_order_and_repeats_change_nothing(scorer, events, random):
    jumbled = random.sample(events * 2, 2 * len(events))
    assert scorer.score(jumbled) == scorer.score(events)


@given(events=histories, seconds=st.sampled_from([0, 1, 30, 1700, 4000]))
def test_later_events_change_no_earlier_score(trained, scorer, events, seconds):
    cut = NOON + timedelta(seconds=seconds)
    events = [event(0), *events]
    whole = batch_scores(trained, scorer, events).filter(pl.col("time") <= cut)
    early = batch_scores(trained, scorer, [e for e in events if e["time"] <= cut])
    assert_frame_equal(early, whole, abs_tol=1e-5)


def test_cutting_the_export_files_changes_no_earlier_score(copied, simulated, tmp_path):
    # Alternate events move to a second tab, so that sessions interleave.
    is_second_tab = pl.col("visitor_id").str.ends_with("7") & (pl.int_range(pl.len()) % 2 == 0)
    events = simulated.with_columns(
        session_id=pl.when(is_second_tab).then(pl.lit("1")).otherwise("session_id")
    )

    def scored(name, rows):
        shop = cartcast.init(tmp_path / name, timezone="UTC", currency="EUR")
        (shop.path / "models").symlink_to(copied.path / "models")
        write_ga4_export(rows, tmp_path / f"{name}-export")
        shop.load(tmp_path / f"{name}-export")
        return shop.score(every_event=True)

    whole = scored("whole", events)
    for number in (5, 100):
        cut = events.filter(kind="purchase")["time"].sort()[number] - timedelta(microseconds=1)
        is_early = pl.col("time") <= cut
        early = scored(f"cut{number}", events.filter(is_early)).filter(is_early)
        assert_frame_equal(early, whole.filter(is_early), abs_tol=1e-5)


def test_there_is_a_row_for_each_event(trained, scores):
    key = ["visitor_id", "session_id", "time", "kind"]
    assert scores.select(key).equals(trained.events().select(key))


def test_scores_are_consistent_chances(scores):
    chances = scores.select(CHANCES).to_numpy()
    assert ((chances >= 0) & (chances <= 1)).all()
    assert np.allclose(scores.select(PATH_COLUMNS).to_numpy().sum(1), 1, atol=1e-5)
    assert (scores["p_purchase_7d"] >= scores["p_purchase"]).all()
    in_cart = scores.filter(kind="add_to_cart")
    assert in_cart["p_path_product"].max() == in_cart["p_path_visit"].max() == 0


def test_bands_hold_their_shares(scores):
    shares = dict(scores["band"].value_counts(normalize=True).rows())
    assert 0.02 < shares["high"] < 0.1
    assert 0.08 < shares["medium"] < 0.25
    assert set(scores.filter(kind="purchase")["band"]) == {"bought"}


def test_the_planted_behaviour_is_learned(scorer):
    def after(page):
        return scorer.score([event(0, page="/"), event(30, page=page)])

    assert after("/delivery")["p_purchase"] > 1.5 * after("/blog")["p_purchase"]
    assert after("/delivery")["p_leave"] < after("/blog")["p_leave"]


def test_an_ignored_event_repeats_the_score_before_it(scorer):
    visit = [event(0, page="/"), event(9, "add_to_cart")]
    ignored = [event(20, "other", name="scroll"), event(21, "remove_from_cart"), event(22, "new")]
    assert scorer.score(visit + ignored) == scorer.score(visit)


def test_since_keeps_earlier_events_as_history(trained, scores):
    late = trained.score(every_event=True, since="2026-03-23")
    assert_frame_equal(late, scores.filter(pl.col("time") >= late["time"].min()), abs_tol=1e-5)
    assert late["time"].min().day == 23


def test_the_audience_has_each_visitor_once_and_fresh_buyers_last(trained, simulated):
    audience = trained.score()
    assert audience["visitor_id"].sort().equals(simulated["visitor_id"].unique().sort())
    assert audience["p_purchase_7d"].is_sorted(descending=True)
    is_fresh = pl.col("last_purchase") > pl.max("time") - timedelta(days=7)
    assert audience.with_row_index().filter(is_fresh)["index"].min() > audience.height * 0.9


def test_the_audience_finds_next_weeks_buyers(trained, simulated, shop):
    cut = NOON + timedelta(days=21)
    shop.load(simulated.filter(pl.col("time") < cut))
    (shop.path / "models").symlink_to(trained.path / "models")
    audience = shop.score()
    buyers = simulated.filter(pl.col("time") >= cut, kind="purchase")["visitor_id"]
    buys = audience["visitor_id"].is_in(buyers.implode())
    assert roc_auc_score(buys, audience["p_purchase_7d"]) > 0.8


def test_frames_score_like_dicts(trained, scorer):
    events = trained.events().filter(pl.col("visitor_id") == pl.first("visitor_id"))
    assert scorer.score(events) == scorer.score(events.to_dicts())
    assert scorer.score(events.to_pandas()) == scorer.score(events)


@pytest.mark.parametrize("events", [[], [{"kind": "page_view"}], [event(0, value=float("nan"))]])
def test_unusable_events_are_refused(scorer, events):
    with pytest.raises(cartcast.InputError):
        scorer.score(events)
