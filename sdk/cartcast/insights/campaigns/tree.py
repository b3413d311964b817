"""Grows the tree on all rows, and prunes each split that held-out rows do not bear out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from cartcast.insights.campaigns.counts import Counts
from cartcast.insights.campaigns.splits import Candidate, Splitter
from cartcast.stats import Ints

HELD_OUT = 0.5
# How many times likelier a split must make the held-out outcomes; more in a smaller node,
# and as much again for each split above it that has yet to prove itself.
_EVIDENCE = 30
# A split with no effect of its own may open the way to one that has. Look this far below it.
_LOOKAHEAD = 2
_NO_GAIN = 1e-12


@dataclass
class Node:
    """`tallies` is (no or yes, arm). `allowed` marks, for split attributes, the values let in."""

    tallies: Ints
    allowed: dict[int, Ints]
    split: Candidate | None = None
    children: list["Node"] = field(default_factory=list)

    def leaves(self) -> Iterator["Node"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


@dataclass(frozen=True)
class Grower:
    """The attribute `arm` is never split; other splits are judged within each of its values."""

    splitter: Splitter
    max_depth: int
    prune: bool
    arm: int | None = None

    def tallies(self, counts: Counts) -> dict[int, Ints]:
        others = (number for number in range(len(counts.attributes)) if number != self.arm)
        return {number: counts.by(number, self.arm) for number in others}

    def ranked(self, counts: Counts, tallies: dict[int, Ints], top: int) -> list[Candidate]:
        found: list[Candidate] = []
        for number, own in tallies.items():
            if counts.attributes[number].is_numeric:
                found += self.splitter.numeric(number, own[:2])
            else:
                found += self.splitter.categorical(number, own[:2], top)
        return sorted(found, key=lambda split: -round(split.gain, 12))[:top]

    def grow(self, counts: Counts) -> Node:
        return self._node(counts, {}, int(counts.tallies[:2].sum()), depth=0, unproven=0)

    def _node(
        self, counts: Counts, allowed: dict[int, Ints], all_rows: int, depth: int, unproven: int
    ) -> Node:
        totals = (
            counts.tallies[:2].sum(1)[:, None]
            if self.arm is None
            else counts.by(self.arm)[:2, :, 0]
        )
        leaf = Node(totals, allowed)
        if depth >= self.max_depth or not totals.all(0).any():
            return leaf
        tallies = self.tallies(counts)
        best = self.ranked(counts, tallies, 1)
        if not best:
            return leaf
        split = best[0]
        needed = (1 + unproven) * log(_EVIDENCE) + log(all_rows / totals.sum())
        holds = self._evidence(counts, tallies) > needed if self.prune else split.gain > _NO_GAIN
        unproven = 0 if holds else unproven + 1
        if unproven > _LOOKAHEAD:
            return leaf
        cell_branches = split.branches[counts.codes[split.attribute]]
        before = allowed.get(split.attribute, 1)
        children = [
            self._node(
                counts.only(cell_branches == branch),
                allowed | {split.attribute: before * (split.branches == branch)},
                all_rows,
                depth + 1,
                unproven,
            )
            for branch in range(split.branches.max() + 1)
        ]
        is_kept = holds or any(child.children for child in children)
        return Node(totals, allowed, split, children) if is_kept else leaf

    def _evidence(self, counts: Counts, tallies: dict[int, Ints]) -> float:
        """Repeat the search without the held-out rows, and see how well it foretells them.

        The result is the log of a likelihood ratio against the best single rate, which noise
        takes above log(x) with a chance below 1/x.
        """
        kept = {number: own[:2] - own[2:] for number, own in tallies.items()}
        fewer = replace(self.splitter, min_leaf=max(1, self.splitter.min_leaf // 2))
        best = replace(self, splitter=fewer).ranked(counts, kept, 1)
        if not best:
            return 0.0
        number, branches = best[0].attribute, best[0].branches
        learned, held = (_by_branch(part, branches) for part in (kept[number], tallies[number][2:]))
        overall = (learned.sum(1, keepdims=True) + 0.5) / (learned.sum((0, 1)) + 1)
        foretold = (learned + 2 * overall) / (learned.sum(0) + 2)
        single = np.maximum(held.sum(1, keepdims=True), 1) / np.maximum(held.sum((0, 1)), 1)
        return float((held * np.log(foretold / single)).sum())


def _by_branch(tallies: Ints, branches: Ints) -> Ints:
    parts: Sequence[Ints] = [tallies[:, branches == n].sum(1) for n in range(branches.max() + 1)]
    return np.stack(parts, 1)
