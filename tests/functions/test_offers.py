import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cartcast_core.schema import KINDS, Event
from cartcast_core.timeline import in_order
from cartcast_functions.offers import (
    ExperimentSettings,
    Offer,
    check_offers,
    choose_offer,
    is_held_out,
)

DAY_S = 86_400
SCORES = {"p_purchase": 0.3, "p_leave": 0.4, "band": "high"}
ANY_STAGE = ("visit", "product", "cart", "checkout")


def choose(offers, *steps, visitor="v", seen=None, **experiment):
    """A step is a kind, 10 s after the step before, or (kind, seconds after it, session)."""
    events, seconds, session = [], 0, "s"
    for step in steps or ["page_view"]:
        kind, gap, session = (step, 10, session) if isinstance(step, str) else step
        seconds += gap
        events.append(Event(time=seconds * 1000, kind=kind, session_id=session))
    settings = ExperimentSettings(**{"holdout": 0, **experiment})
    return choose_offer(offers, settings, visitor, in_order(events), SCORES, seen)


def test_each_arm_has_a_record_and_only_one_an_action():
    offer = Offer(name="a" * 23, action="show_banner")
    shadow = msgspec.structs.replace(offer, mode="shadow")
    replies = [choose([offer]), choose([offer], holdout=0.999), choose([shadow])]
    assert [(r["arm"], r["action"], r["record"]) for r in replies] == [
        ("offer", "show_banner", f"cartcast_offer_{offer.name}"),
        ("holdout", None, f"cartcast_holdout_{offer.name}"),
        ("shadow", None, f"cartcast_shadow_{offer.name}"),
    ]
    assert len(replies[1]["record"]) == 40


@pytest.mark.parametrize(
    ("met", "unmet"),
    [
        ({"min_p_purchase": 0.3}, {"min_p_purchase": 0.31}),
        ({"max_p_purchase": 0.3}, {"max_p_purchase": 0.29}),
        ({"min_p_leave": 0.4}, {"min_p_leave": 0.41}),
        ({"max_p_leave": 0.4}, {"max_p_leave": 0.39}),
        ({"bands": ("high",)}, {"bands": ("low", "medium")}),
        ({"stages": ("product",)}, {"stages": ("visit", "cart")}),
        ({"max_page_views": 2}, {"max_page_views": 1}),
        ({"mode": "live"}, {"mode": "off"}),
    ],
)
def test_each_condition(met, unmet):
    steps = ["page_view", "product_view", "page_view"]
    assert choose([Offer(name="a", **met)], *steps)
    assert not choose([Offer(name="a", **unmet)], *steps)


@pytest.mark.parametrize("visitor", [None, "", "(not set)"])
def test_no_visitor_id_no_offer(visitor):
    assert choose([Offer(name="a")], visitor=visitor) is None


@pytest.mark.parametrize(
    ("steps", "is_offered"),
    [
        (["checkout", "shipping", "page_view"], False),
        (["payment", "product_view"], False),
        (["payment", ("page_view", 300, "back from the bank")], False),
        (["payment", ("page_view", DAY_S, "next day")], True),
        (["purchase", "page_view"], False),
        (["purchase", ("page_view", 6 * DAY_S, "later")], False),
        (["purchase", ("page_view", 8 * DAY_S, "much later")], True),
        (["checkout"], True),
    ],
)
def test_nothing_during_payment_or_after_a_purchase(steps, is_offered):
    assert bool(choose([Offer(name="a", stages=ANY_STAGE)], *steps)) == is_offered


def test_the_buying_session_gets_nothing_even_with_no_quiet_days():
    assert not choose([Offer(name="a")], "purchase", "page_view", days_after_purchase=0)


def test_by_default_the_checkout_is_left_alone_until_the_visitor_leaves_it():
    offers = [Offer(name="a")]
    assert not choose(offers, "checkout", "page_view")
    assert not choose(offers, "checkout", "page_view", "list_view")
    assert not choose(offers, "checkout", ("page_view", 200, "back from the bank"))
    assert choose(offers, "checkout", "page_view", "product_view")


def test_frequency_cap():
    offers, step = [Offer(name="a", max_times=2, per_days=3)], ("page_view", 4 * DAY_S, "s")
    assert choose(offers, step, seen={"a": [0, 2000 * DAY_S]})
    assert not choose(offers, step, seen={"a": [1500 * DAY_S, 2000 * DAY_S]})


def test_two_steps():
    offers = [
        Offer(name="rescue", after="welcome", stages=("cart",)),
        Offer(name="welcome", max_page_views=1),
    ]
    assert choose(offers, "page_view", "add_to_cart")["name"] == "welcome"
    seen = {"welcome": [10_000]}
    assert choose(offers, "page_view", "add_to_cart", seen=seen) is None
    assert choose(offers, "page_view", ("add_to_cart", 60, "s"), seen=seen)["name"] == "rescue"


def test_an_offer_in_shadow_never_delays_a_live_one():
    offers = [Offer(name="trial", mode="shadow"), Offer(name="real")]
    assert choose(offers)["name"] == "real"
    assert choose(offers, seen={"trial": [9000]})["name"] == "real"


def test_the_holdout_is_even_salted_and_nested():
    def held(**settings):
        experiment = ExperimentSettings(**settings)
        return {n for n in range(4000) if is_held_out(f"{n}.1700000000", experiment)}

    assert len(held()) == pytest.approx(2000, abs=100)
    assert len(held() & held(salt="spring")) == pytest.approx(1000, abs=100)
    assert len(held(holdout=0.1)) == pytest.approx(400, abs=60)
    assert held(holdout=0.1) < held()


@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=6), st.booleans())
def test_the_arm_never_decides_who_qualifies(kinds, was_welcomed):
    offers = [Offer(name="welcome", max_page_views=1), Offer(name="rescue", stages=("cart",))]
    seen = {"welcome": [0]} if was_welcomed else {}
    shown, held = (choose(offers, *kinds, seen=seen, holdout=share) for share in (0, 0.999))
    assert (shown and shown["name"]) == (held and held["name"])


@pytest.mark.parametrize(
    ("offers", "message"),
    [
        ([{"name": "Ten percent"}], "lower-case"),
        ([{"name": "a" * 24}], "up to 23"),
        ([{"name": "a", "discount": 10}], "discount"),
        ([{"name": "a", "stages": ["payment"]}], "stages"),
        ([{"name": "a", "bands": ["bought"]}], "bands"),
        ([{"name": "a", "min_p_leave": 0.5, "max_p_leave": 0.4}], "minimum"),
        ([{"name": "a"}, {"name": "a"}], "two offers"),
        ([{"name": "a", "after": "b"}], "comes after"),
    ],
)
def test_mistakes_are_named(offers, message):
    with pytest.raises(ValueError, match=message):
        check_offers(msgspec.convert(offers, list[Offer]))
