"""The session-start models on a shop's sessions, with a split in time."""

from benchmarks.studies import print_table, shop_and_test_day
from cartcast.baselines.start_scores import score_starts
from cartcast.baselines.starts import read_starts
from cartcast.days import day_start
from cartcast.evaluation.metrics import measure
from cartcast.events.coverage import read_coverage
from cartcast.workers import Workers


def main() -> None:
    shop, test_from = shop_and_test_day(__doc__)
    start = day_start(test_from, shop.config.timezone)
    shards = shop.shards()
    found = score_starts(read_starts(shards, read_coverage(shards, Workers()), Workers()), start)
    test, rows = found.sessions, []
    for name, threshold in found.thresholds.items():
        figures = measure(test["bought"], test[name], test["visitor_id"], threshold=threshold)
        others = (f"{figures[key].value:.3f}" for key in ("pr_auc", "f1"))
        rows.append([name, f"{figures['auc']:.3f}", *others, f"{figures['lift'].value:.1f}"])
    print(f"{test.height:,} sessions, {test['bought'].sum()} with a purchase\n")
    print_table(["model", "ROC-AUC", "PR-AUC", "F1", "top-5% lift"], rows)


if __name__ == "__main__":
    main()
