import random
from datetime import timedelta

import polars as pl
import pytest

from tests.support import event, frame


def test_every_table_of_visitors_has_the_same_bands(trained):
    scores, audience = trained.score(), trained.audience()
    assert dict(scores["visitor_id", "band"].rows()) == dict(audience["visitor_id", "band"].rows())
    away = scores["time"].max() - scores.filter(band="high")["time"]
    assert len(away) and away.max() <= timedelta(days=7)


@pytest.mark.parametrize("days_to_return", [2, 20])
def test_the_chances_add_up_to_those_who_then_buy(copied, days_to_return):
    rng, events, end = random.Random(0), [], 28 * 86_400
    for visitor in map(str, range(8000)):
        events.append(event(came := rng.uniform(0, end), visitor_id=visitor))
        back = came + 3600 + 86_400 * rng.expovariate(1 / days_to_return)
        if rng.random() < 0.3 and back < end + 7 * 86_400:
            events.append(event(back - 60, "checkout", visitor_id=visitor, session_id="back"))
            events.append(event(back, "purchase", visitor_id=visitor, session_id="back"))
    events, is_past = frame(*events), pl.col("time") <= event(end)["time"]
    copied.unload(yes=True)
    copied.load(events.filter(is_past))
    bought = events.filter(~is_past, kind="purchase").height
    assert copied.audience()["p_purchase_7d"].sum() == pytest.approx(bought, rel=0.15)


def test_a_persons_browsers_share_a_band_and_one_chance(copied, simulated):
    end = simulated["time"].max()
    rows = [("old", "zoe", 20, "search"), ("new", "zoe", 1, "add_to_cart")]
    rows += [("phone", "max", 1, "add_to_cart"), ("laptop", "max", 2, "purchase")]
    copied.load(
        frame(
            *(
                {"visitor_id": v, "user_id": u, "time": end - timedelta(days), "kind": kind}
                for v, u, days, kind in rows
            )
        )
    )
    people = {v: rest for v, *rest in copied.audience().drop_nulls("user_id")[:, :3].rows()}
    assert people["phone"] == people["laptop"] == ["bought", 0]
    assert people["old"][0] == people["new"][0] != "lapsed"
    assert people["old"][1] == 0 < people["new"][1]
