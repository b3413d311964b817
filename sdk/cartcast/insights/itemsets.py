"""Frequent itemsets, by intersecting bitmaps of baskets (Eclat), the most frequent first.

That order makes a refusal cheap: when a limit is reached, every higher support is known to fit.
"""

import heapq
from array import array
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context
from itertools import count as counter
from math import ceil
from typing import Any

import numpy as np
from pyroaring import BitMap
from scipy.sparse import csr_array

from cartcast.insights.baskets import Baskets
from cartcast_core.errors import InputError

MOST_ITEMSETS = 200_000
# An itemset of k items can be cut into a rule in about 2**k ways.
MOST_CANDIDATE_RULES = 10_000_000
_ITEMS_AT_ONCE = 256

Itemset = tuple[int, ...]


def least_count(min_support: float, baskets: int) -> int:
    """The least count whose support reaches the threshold. 0.07 * 100 is more than 7 in floats."""
    near = max(1, ceil(min_support * baskets) - 1)
    return next(count for count in counter(near) if count / baskets >= min_support)


def frequent_itemsets(
    baskets: Baskets, min_count: int, max_length: int | None = None
) -> dict[Itemset, int]:
    """How many baskets hold each frequent itemset. Its items are in rising order."""
    found: dict[Itemset, int] = {}
    candidate_rules = 0
    for itemset, count in _most_frequent_first(baskets, min_count, max_length):
        found[tuple(sorted(itemset))] = count
        candidate_rules += 1 << len(itemset)
        if len(found) > MOST_ITEMSETS or candidate_rules > MOST_CANDIDATE_RULES:
            raise _explosion(count + 1, baskets.size)
    return found


def _explosion(fitting_count: int, baskets: int) -> InputError:
    problem = (
        f"This support gives over {MOST_ITEMSETS:,} itemsets or "
        f"{MOST_CANDIDATE_RULES:,} possible rules."
    )
    if fitting_count > baskets:
        return InputError(f"{problem} Too many items are in every basket: set `max_length=3`.")
    support = Context(3, ROUND_CEILING).divide(fitting_count, baskets)
    return InputError(f"{problem} Use `min_support={support:f}` or more, or set `max_length=`.")


def _most_frequent_first(
    baskets: Baskets, min_count: int, max_length: int | None
) -> Iterator[tuple[Itemset, int]]:
    singles = _Singles(baskets, min_count)
    # An entry is an itemset, its parent's baskets, and its siblings that came out before it.
    waiting: list[tuple[int, Itemset, Any, Any]] = [
        (-count, (item,), None, None) for item, count in singles.counts.items()
    ]
    heapq.heapify(waiting)
    seen_counts = list(singles.counts.values())
    while waiting:
        negative_count, itemset, parents, siblings = heapq.heappop(waiting)
        yield itemset, -negative_count
        if len(itemset) == max_length:
            continue
        last = itemset[-1]
        if parents is None:
            holders, extensions = singles.holders(last), singles.partners(last, min_count)
        else:
            holders = parents & singles.bitmaps[last]
            counts = map(holders.intersection_cardinality, siblings.values())
            extensions = list(zip(siblings, counts, strict=True))
            siblings[last] = holders
        children: dict[int, BitMap] = {}
        for item, count in extensions:
            if count >= min_count:
                heapq.heappush(waiting, (-count, (*itemset, item), holders, children))
                seen_counts.append(count)
        if len(seen_counts) > 1.2 * MOST_ITEMSETS:
            # The limit will be passed before any rarer itemset has its turn.
            seen_counts = sorted(seen_counts)[-MOST_ITEMSETS - 1 :]
            min_count = seen_counts[0] + 1


class _Singles:
    """The frequent items, most frequent first. One matrix product counts many pairs at once."""

    def __init__(self, baskets: Baskets, min_count: int) -> None:
        shape = (len(baskets.names), baskets.size)
        entries = (np.ones(len(baskets.item), bool), (baskets.item, baskets.basket))
        by_item = csr_array(entries, shape=shape)
        counts = np.diff(by_item.indptr)
        self._items = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
        self._by_item = by_item[self._items].astype(np.int32)
        self._by_basket = self._by_item.T.tocsr()
        self._ranks = {item: rank for rank, item in enumerate(self._items.tolist())}
        self.counts = {item: int(counts[item]) for item in self._ranks}
        self.bitmaps: dict[int, BitMap] = {}

    def holders(self, item: int) -> BitMap:
        rank = self._ranks[item]
        start, end = self._by_item.indptr[rank : rank + 2]
        numbers = array("I", self._by_item.indices[start:end].astype(np.uint32).tobytes())
        self.bitmaps[item] = BitMap(numbers, optimize=False)
        return self.bitmaps[item]

    def partners(self, item: int, min_count: int) -> list[tuple[int, int]]:
        """The more frequent items that are often with this one, and how often."""
        rank = self._ranks[item]
        row = rank % _ITEMS_AT_ONCE
        if row == 0:
            end = rank + _ITEMS_AT_ONCE
            self._pairs = self._by_item[rank:end] @ self._by_basket[:, :end]
        span = slice(*self._pairs.indptr[row : row + 2])
        ranks, counts = self._pairs.indices[span], self._pairs.data[span]
        keep = (ranks < rank) & (counts >= min_count)
        return list(zip(self._items[ranks[keep]].tolist(), counts[keep].tolist(), strict=True))
