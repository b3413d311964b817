"""Commands that need no model: abandoned carts, campaign trees and association rules."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cartcast
from cartcast.cli.app import AsJson, ShopPath, TableOut, app, show
from cartcast.output import Written

if TYPE_CHECKING:
    import polars as pl

RULES_PRINTED = 20


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@app.command()
def carts(
    shop: ShopPath,
    out: TableOut,
    max_age_days: Annotated[float | None, _option("DAYS", "Leave out older carts.")] = None,
    until: Annotated[str | None, _option("DAY", "The carts as they stood when DAY began.")] = None,
    as_json: AsJson = False,
) -> None:
    """List abandoned carts, with the chance of an unprompted return."""
    show(cartcast.Shop(shop).carts(out, max_age_days=max_age_days, until=until), as_json)


@app.command()
def rules(
    source: Annotated[Path, typer.Argument(metavar="SHOP|FILE", help="A shop or a basket file.")],
    out: Annotated[Path | None, _option("FILE", "A .parquet or .csv file.")] = None,
    find: Annotated[str, _option("WHAT", "rules, itemsets, ordered or purchase.")] = "rules",
    min_support: Annotated[float | None, _option("S", "A share of baskets, such as 0.01.")] = None,
    min_confidence: Annotated[float | None, _option("C", "A share, such as 0.5.")] = None,
    max_length: Annotated[int | None, _option("N", "The most items in a rule.")] = None,
    over: Annotated[
        str | None, _option("ITEMS", "Shop: pages (default), products or categories.")
    ] = None,
    per: Annotated[str | None, _option("BASKET", "Shop: session (default) or visitor.")] = None,
    kind: Annotated[
        list[str] | None, _option("NAME", "Shop: only events of this kind. Repeatable.")
    ] = None,
    keep_funnel: Annotated[
        bool, typer.Option("--keep-funnel", help="Shop: keep cart and checkout pages.")
    ] = False,
    form: Annotated[
        str | None, _option("lines|pairs", "File: a basket, or an id and an item, a line.")
    ] = None,
    id_column: Annotated[str | None, _option("NAME", "File: the column of basket ids.")] = None,
    item_column: Annotated[str | None, _option("NAME", "File: the column of items.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find pages or products that go together, follow each other or lead to a purchase."""
    for_shops = {"over": over, "per": per, "kinds": kind, "keep_funnel": keep_funnel}
    found = cartcast.rules(
        source,
        out,
        find=find,
        min_support=min_support,
        min_confidence=min_confidence,
        max_length=max_length,
        form=form,
        id_column=id_column,
        item_column=item_column,
        **{name: value for name, value in for_shops.items() if value},
    )
    show(found if as_json or isinstance(found, Written) else _listing(found), as_json)


def _listing(table: "pl.DataFrame") -> str:
    if table.is_empty():
        return "Nothing reaches these thresholds. Lower --min-support or --min-confidence."
    lines = [_line(row) for row in table.head(RULES_PRINTED).iter_rows(named=True)]
    if table.height > RULES_PRINTED:
        lines.append(f"These are the first of {table.height:,}. --out FILE writes them all.")
    return "\n".join(lines)


def _line(row: dict[str, Any]) -> str:
    def items(column: str) -> str:
        return ", ".join(map(str, row[column]))

    if "itemset" in row:
        return f"{items('itemset')}: {row['count']:,} baskets (support {row['support']:.2%})"
    return (
        f"{items('antecedent')} -> {items('consequent')}: {row['count']:,} of "
        f"{row['antecedent_count']:,} (confidence {row['confidence']:.1%}, "
        f"support {row['support']:.2%}, lift {row['lift']:.2f})"
    )


@app.command()
def campaigns(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Results, as CSV or Parquet.")],
    outcome: Annotated[str | None, _option("COLUMN", "Whether the customer returned.")] = None,
    campaign: Annotated[str | None, _option("COLUMN", "Which campaign they got.")] = None,
    control: Annotated[str | None, _option("VALUE", "The campaign that sent no mail.")] = None,
    count: Annotated[str | None, _option("COLUMN", "Customers in an aggregated row.")] = None,
    ignore: Annotated[
        list[str] | None, _option("COLUMN", "Do not split by it. Repeatable.")
    ] = None,
    header: Annotated[bool | None, typer.Option(help="Whether the first row is a header.")] = None,
    criterion: Annotated[str, _option("NAME", "gini, entropy or gain_ratio.")] = "gini",
    max_branches: Annotated[int, _option("N", "The most subsets in one split.")] = 2,
    max_depth: Annotated[int, _option("N", "The most splits above a leaf.")] = 12,
    min_leaf: Annotated[int | None, _option("N", "The fewest rows in a branch.")] = None,
    prune: Annotated[bool, typer.Option(help="Check each split on held-out rows.")] = True,
    top: Annotated[int, _option("N", "How many candidate splits to rank.")] = 10,
    seed: Annotated[int, _option("N", "Chooses the held-out rows.")] = 0,
    drawing: Annotated[Path | None, _option("FILE", "Draw the tree as .svg, .png or .pdf.")] = None,
    as_json: AsJson = False,
) -> None:
    """Learn which reminder wins carts back, and from whom."""
    report = cartcast.campaigns(
        file,
        outcome=outcome,
        campaign=campaign,
        control=control,
        count=count,
        ignore=ignore or (),
        header=header,
        criterion=criterion,
        max_branches=max_branches,
        max_depth=max_depth,
        min_leaf=min_leaf,
        prune=prune,
        top=top,
        seed=seed,
        drawing=drawing,
    )
    show(report, as_json)
