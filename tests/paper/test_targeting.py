import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.support.targeting_baselines import with_baselines
from cartcast.paper.targeting import target_by_chance, target_top

SESSIONS = pl.DataFrame(
    {
        "bought": [True, False, True, False],
        "revenue": [90.0, None, 30.0, 0.0],
        "sure": [1.0, 1.0, 0.0, 0.0],
        "tied": [0.9, 0.5, 0.5, 0.1],
        "nobody": [0.0] * 4,
    }
)


def test_the_break_even_cost_is_where_the_profit_is_nothing():
    sure, nobody = target_by_chance(SESSIONS, ["sure", "nobody"]).values()
    assert (sure.true_positives, sure.false_positives, sure.break_even_cost) == (1, 1, 45)
    assert sure.profit([0, 45, 50]).tolist() == [90, 0, -10]
    assert (nobody.targeted, nobody.break_even_cost) == (0, 0)


def test_sessions_are_targeted_with_their_chance():
    found = target_by_chance(SESSIONS, ["tied"])["tied"]
    assert (found.true_positives, found.false_positives) == pytest.approx((1.4, 0.6), abs=0.12)
    assert found.spread["true_positives"] == pytest.approx((0.09 + 0.25) ** 0.5, abs=0.1)


def test_ties_share_the_last_places():
    found = target_top(SESSIONS, ["tied"], count=2)["tied"]
    assert (found.true_positives, found.false_positives, found.revenue) == (1.5, 0.5, 105)


@given(st.lists(st.integers(0, 3), min_size=4, max_size=4), st.integers(0, 6))
def test_equal_numbers_are_equal(scores, count):
    sessions = SESSIONS.with_columns(score=pl.Series(scores))
    found = target_top(sessions, ["score"], count=count)["score"]
    assert found.targeted == pytest.approx(min(count, 4))


def test_the_statistical_method_is_the_share_of_earlier_sessions_with_noise():
    past = pl.DataFrame({"earlier_sessions": [0, 4] * 500, "earlier_purchases": [0, 2] * 500})
    chance = with_baselines(past)["statistical"].to_numpy()
    assert (chance[::2].min(), chance[::2].max()) == pytest.approx((0, 0.1), abs=0.005)
    assert (chance[1::2].min(), chance[1::2].max()) == pytest.approx((0.4, 0.6), abs=0.005)


def test_the_random_method_targets_about_half_in_every_draw():
    past = pl.DataFrame({"earlier_sessions": [0] * 1000, "earlier_purchases": 0, "revenue": 0})
    found = target_by_chance(with_baselines(past.with_columns(bought=False)), ["random"])["random"]
    assert found.targeted == pytest.approx(500, abs=30)
    assert found.spread["false_positives"] < 20
