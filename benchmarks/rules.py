"""From baskets in memory to rules, beside efficient-apriori, mlxtend, and pyfim (written in C)."""

import gzip
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

import cartcast
from benchmarks.harness import DATA, Comparison, race

CONFIDENCE = 0.5
SUPPORTS = {"bms-webview-1": 0.001, "retail": 0.002}

Baskets = list[tuple[str, ...]]


def read(name: str) -> Baskets:
    with gzip.open(DATA / "baskets" / f"{name}.txt.gz", "rt") as file:
        lines = [tuple(line.split()) for line in file if line.strip()]
    if name == "retail":
        return lines
    sessions = defaultdict(list)
    for session, item in lines:
        sessions[session].append(item)
    return list(map(tuple, sessions.values()))


def with_cartcast(baskets: Baskets, support: float) -> int:
    return len(cartcast.rules(baskets, min_support=support, min_confidence=CONFIDENCE))


def with_efficient_apriori(baskets: Baskets, support: float) -> int:
    from efficient_apriori import apriori

    return len(apriori(baskets, support, CONFIDENCE, max_length=100)[1])


def with_mlxtend(baskets: Baskets, support: float) -> int:
    """FP-growth on a dense table of the frequent items alone, which spares it the rare columns."""
    import pandas as pd
    from mlxtend.frequent_patterns import association_rules, fpgrowth

    counts = Counter(item for basket in baskets for item in basket)
    frequent = [item for item, count in counts.items() if count / len(baskets) >= support]
    columns = {item: column for column, item in enumerate(frequent)}
    marks = np.zeros((len(baskets), len(frequent)), bool)
    for row, basket in enumerate(baskets):
        marks[row, [columns[item] for item in basket if item in columns]] = True
    itemsets = fpgrowth(pd.DataFrame(marks, columns=frequent), support, use_colnames=True)
    metrics = ["support", "confidence", "lift"]
    return len(association_rules(itemsets, min_threshold=CONFIDENCE, return_metrics=metrics))


def with_pyfim(baskets: Baskets, support: float) -> int:
    """It finds only the rules with one item as their consequent."""
    from fim import arules

    return len(
        arules(baskets, supp=100 * support, conf=100 * CONFIDENCE, zmin=2, report="scl", mode="o")
    )


def run() -> Iterator[Comparison]:
    runners = (with_cartcast, with_efficient_apriori, with_mlxtend, with_pyfim)
    for runner in runners:
        runner([("a", "b")], 0.5)
    for name, support in SUPPORTS.items():
        baskets = read(name)
        ours, apriori, mlxtend, pyfim = race(
            *(partial(runner, baskets, support) for runner in runners), rounds=2
        )
        job = f"rules, {name}"
        yield Comparison(job, "efficient-apriori", ours, apriori, goal=8)
        yield Comparison(job, "mlxtend", ours, mlxtend, goal=8)
        yield Comparison(job, "pyfim (C), one-item consequents", ours, pyfim)
