"""Baati and Mohsil's study, on the UCI table "Online Shoppers Purchasing Intention"."""

import argparse

import cartcast
from benchmarks.studies import print_table
from cartcast.evaluation.compare_table import HEADINGS

# What is known when a session starts. The study takes each as a category.
COLUMNS = (
    *("SpecialDay", "Month", "OperatingSystems", "Browser"),
    *("Region", "TrafficType", "VisitorType", "Weekend"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="online_shoppers_intention.csv")
    parser.add_argument("--splits", type=int, default=100)
    args = parser.parse_args()
    found = cartcast.compare(
        args.file, target="Revenue", columns=COLUMNS, categorical=COLUMNS, splits=args.splits
    )
    print_table(
        ["model", *HEADINGS.values()],
        (
            [name, *(f"{means[key]:.3f} ± {found.spread[name][key]:.3f}" for key in HEADINGS)]
            for name, means in found.models.items()
        ),
    )


if __name__ == "__main__":
    main()
