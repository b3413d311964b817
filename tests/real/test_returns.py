"""Lists that were made from earlier events only, against the week that followed."""

from datetime import timedelta

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from cartcast.audiences.ranking import rank_visitors
from cartcast.workers import Workers


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("ga4_shop", ["2021-01-06", "2021-01-09", "2021-01-13"]),
        ("ua_shop", ["2016-09-17", "2016-09-24"]),
    ],
)
def test_the_chances_add_up_to_the_buyers_and_rank_them(request, name, days):
    shop = request.getfixturevalue(name)
    orders = shop.events().filter(kind="purchase")

    def with_outcome(table, chance, day):
        week = pl.col("time").is_between(shop.start_of(day), shop.start_of(day) + timedelta(7))
        buyers = orders.filter(week)["visitor_id"].implode()
        return table.select(chance=chance, bought=pl.col("visitor_id").is_in(buyers))

    lists = {
        "p_purchase_7d": lambda day: rank_visitors(
            shop.versions.read(), shop.shards(day), Workers()
        ),
        "p_return": lambda day: shop.carts(until=day),
    }
    for chance, make in lists.items():
        rows = pl.concat(with_outcome(make(day), chance, day) for day in days)
        expected, bought = rows.sum().row(0)
        auc = roc_auc_score(rows["bought"], rows["chance"])
        print(f"{name}, {chance}: {expected:.0f} expected, {bought} bought, AUC {auc:.2f}")
        assert expected == pytest.approx(bought, rel=0.25)
        assert auc > 0.75
