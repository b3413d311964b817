from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from cartcast.events.coverage import outages
from cartcast.events.sessions import STEPS


def funnel(orders):
    days = [date(2026, 1, 1) + timedelta(days=n) for n in range(len(orders))]
    return pl.DataFrame({"day": days}).with_columns(
        *(pl.lit(20).alias(step) for step in STEPS[:-1]), sessions=100, purchase=pl.Series(orders)
    )


@pytest.mark.parametrize("orders_a_day", [0, 0.1, 0.5, 2, 15])
def test_chance_alone_is_hardly_ever_an_outage(orders_a_day):
    rng = np.random.default_rng(0)
    flagged = [outages(funnel(rng.poisson(orders_a_day, 120))).height > 0 for _ in range(40)]
    assert sum(flagged) <= 1


def test_a_small_shops_weeks_without_orders_are_an_outage():
    orders = np.tile([2, 1, 0, 3], 20)
    orders[41:55] = 0
    found = outages(funnel(orders))
    assert (found["day"].min(), found.height) == (date(2026, 2, 11), 14)
    assert set(found["kind"]) == {"purchase"}
