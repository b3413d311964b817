import json
import random
import re
from fractions import Fraction
from itertools import combinations

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cartcast
from cartcast import InputError
from cartcast.insights import itemsets
from tests.support import run_cli

VISITS = [[1, 2, 4, 5], [2, 3, 4], [1, 3], [2, 3, 4], [3, 4]]
BASKETS = st.lists(st.lists(st.integers(0, 6), max_size=7), min_size=1, max_size=20)
SHARES = st.fractions(Fraction(1, 20), 1, max_denominator=20)


def keyed(rules):
    return {(tuple(row[0]), tuple(row[1])): row[2:5] for row in rules.iter_rows()}


def subsets(items):
    return [part for n in range(1, len(items) + 1) for part in combinations(sorted(items), n)]


def brute_force(baskets, support, confidence, candidates):
    def share(items):
        return Fraction(sum(set(items) <= set(basket) for basket in baskets), len(baskets))

    return {
        (a, b): pytest.approx(
            tuple(map(float, (both, both / share(a), both / share(a) / share(b))))
        )
        for a, b, count in candidates
        if (both := Fraction(count, len(baskets))) >= support and both / share(a) >= confidence
    }


def test_the_five_visits_give_their_nine_rules():
    rules = keyed(cartcast.rules(VISITS, min_support=0.4, min_confidence=0.6))
    assert {rule: confidence for rule, (_, confidence, _) in rules.items()} == {
        ((2,), (3,)): 2 / 3,
        ((2,), (4,)): 1,
        ((4,), (2,)): 3 / 4,
        ((3,), (4,)): 3 / 4,
        ((4,), (3,)): 3 / 4,
        ((2,), (3, 4)): 2 / 3,
        ((3, 4), (2,)): 2 / 3,
        ((2, 4), (3,)): 2 / 3,
        ((2, 3), (4,)): 1,
    }


@given(BASKETS, SHARES, SHARES, st.sampled_from([None, 2, 3]))
def test_rules_equal_brute_force(baskets, support, confidence, longest):
    candidates = [
        (a, tuple(sorted({*whole} - {*a})), sum({*whole} <= {*basket} for basket in baskets))
        for whole in subsets(range(7))
        if len(whole) <= (longest or 7)
        for a in subsets(whole)[:-1]
    ]
    found = cartcast.rules(
        baskets, min_support=support, min_confidence=confidence, max_length=longest
    )
    assert keyed(found) == brute_force(baskets, support, confidence, candidates)


@given(BASKETS, SHARES, SHARES)
def test_ordered_rules_equal_brute_force(baskets, support, confidence):
    def follows(a, b, basket):
        return any(item == b and {*a} <= {*basket[:n]} for n, item in enumerate(basket))

    candidates = [
        (a, (b,), sum(follows(a, b, basket) for basket in baskets))
        for b in range(7)
        for a in subsets({*range(7)} - {b})
    ]
    found = cartcast.rules(
        baskets, find="ordered", max_length=7, min_support=support, min_confidence=confidence
    )
    assert keyed(found) == brute_force(baskets, support, confidence, candidates)


@pytest.mark.parametrize("count", [7, 14, 28, 55, 56, 57])
def test_a_threshold_met_exactly_is_met(count):
    baskets = [["a", "b"]] * count + [["a"]] * (100 - count)
    share = count / 100
    assert cartcast.rules(baskets, min_support=share, min_confidence=share).height == 2
    assert cartcast.rules(baskets, min_support=share, min_confidence=share + 1e-12).height == 1
    assert cartcast.rules(baskets, min_support=share + 1e-12, min_confidence=0).height == 0


def test_pairs_are_counted_across_blocks_of_items():
    baskets = [[n, n + 300] for n in range(300)] * 2
    found = cartcast.rules(baskets, find="itemsets", min_support=2 / 600)
    assert (found.height, set(found["count"])) == (900, {2})


@pytest.mark.parametrize("limit", ["MOST_ITEMSETS", "MOST_CANDIDATE_RULES"])
def test_an_explosion_is_refused_with_the_lowest_support_that_works(monkeypatch, limit):
    monkeypatch.setattr(itemsets, limit, 200)
    rng = random.Random(0)
    baskets = [rng.sample(range(60), rng.randint(1, 30)) for _ in range(500)]
    with pytest.raises(InputError, match="min_support=") as refusal:
        cartcast.rules(baskets, min_support=0.001)
    support = float(re.search(r"min_support=([\d.]+)", str(refusal.value))[1])
    assert cartcast.rules(baskets, find="itemsets", min_support=support).height
    with pytest.raises(InputError):
        cartcast.rules(baskets, min_support=support - 1 / 500)


@pytest.mark.parametrize(
    ("baskets", "options", "message"),
    [
        (VISITS, {"min_support": 40}, "write 0.01"),
        (VISITS, {"min_support": float("nan")}, "write 0.01"),
        (VISITS, {"min_confidence": 60}, "write 0.6"),
        (VISITS, {"find": "all"}, "not one of"),
        (VISITS, {"find": "purchase"}, "No basket holds"),
        (VISITS, {"over": "products"}, "Only a shop"),
        ([{1, 2}], {"find": "ordered"}, "no order"),
        (["tea cup"], {}, "lists of items"),
        ([], {}, "no baskets"),
        ([range(40)], {}, "max_length="),
    ],
)
def test_refusals(monkeypatch, baskets, options, message):
    monkeypatch.setattr(itemsets, "MOST_ITEMSETS", 1000)
    with pytest.raises(InputError, match=message):
        cartcast.rules(baskets, **options)


def test_the_command_writes_lists_to_parquet(tmp_path):
    file, out = tmp_path / "visits.txt", tmp_path / "rules.parquet"
    file.write_text("\n".join(" ".join(map(str, visit)) for visit in VISITS))
    thresholds = ("--min-support", 0.4, "--min-confidence", 0.6)
    assert (
        json.loads(run_cli("rules", file, *thresholds, "--out", out, "--json").stdout)["rows"] == 9
    )
    assert keyed(pl.read_parquet(out))[("2", "3"), ("4",)] == (0.4, 1, 1.25)
    assert "2, 3 -> 4: 2 of 2" in run_cli("rules", file, *thresholds).stdout
