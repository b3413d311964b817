"""The gain of a split, the slow and obvious way."""

from itertools import combinations
from math import log2


def two_way_splits(values):
    first, *others = values
    for size in range(len(others)):
        for rest in combinations(others, size):
            yield [[first, *rest], [value for value in others if value not in rest]]


def gain(tallies, groups, criterion="gini"):
    """`tallies` gives each value's (no, yes)."""

    def entropy(counts):
        return -sum(n / sum(counts) * log2(n / sum(counts)) for n in counts if n)

    def gini(counts):
        return 1 - sum((n / sum(counts)) ** 2 for n in counts)

    def total(values):
        return [sum(tallies[value][outcome] for value in values) for outcome in (0, 1)]

    impurity = gini if criterion == "gini" else entropy
    branches, whole = [total(group) for group in groups], total(tallies)
    less = impurity(whole) - sum(sum(part) / sum(whole) * impurity(part) for part in branches)
    return less / entropy([sum(part) for part in branches]) if criterion == "gain_ratio" else less
