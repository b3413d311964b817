"""`cartcast.rules` and `cartcast.campaigns`, which need no shop."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cartcast.insights.association import Search, check_choice, mine
from cartcast.insights.baskets import Baskets, from_lists
from cartcast.output import Written, write_table
from cartcast.shop import Shop
from cartcast_core.errors import InputError

if TYPE_CHECKING:
    from cartcast.insights.campaigns.results import CampaignReport

_USUAL_LEAF = 20
_MOST_BRANCHES = 20
_MOST_DEPTH = 100


def rules(
    source: Any,
    out: str | Path | None = None,
    *,
    find: str = "rules",
    min_support: float | None = None,
    min_confidence: float | None = None,
    max_length: int | None = None,
    form: str | None = None,
    id_column: str | None = None,
    item_column: str | None = None,
    **shop_options: Any,
) -> pl.DataFrame | Written:
    """Association rules, the highest lift first: as a frame, or written to `out`.

    `Shop.rules` explains `find`, the thresholds and `shop_options`.

    Args:
        source: A shop or its folder, a basket file, a frame, or baskets as lists of items.
        form: Whether a file has one basket a line (`lines`) or an id and an item (`pairs`).
        id_column: The column that names the basket, if its name is not a usual one.
        item_column: The column that names the item.
    """
    search = Search.of(find, min_support, min_confidence, max_length)
    if isinstance(source, str | Path):
        source = Path(source).expanduser()
        source = Shop(source) if source.is_dir() else source
    if isinstance(source, Shop):
        if form or id_column or item_column:
            raise InputError("--form, --id-column and --item-column are for files. Leave them out.")
        return source.rules(out, **vars(search), **shop_options)
    if shop_options:
        raise InputError(
            f"Only a shop may take the option {', '.join(shop_options)}. Leave it out."
        )
    table = mine(_baskets(source, form, (id_column, item_column)), search)
    return table if out is None else write_table([table], out)


def _baskets(source: Any, form: str | None, columns: tuple[str | None, str | None]) -> Baskets:
    if not isinstance(source, Path) and not hasattr(source, "columns"):
        return from_lists(source.values() if isinstance(source, dict) else source)
    from cartcast.insights.basket_files import FORMS, from_frame, read_baskets

    if form is not None:
        check_choice("form", form, FORMS)
    if isinstance(source, Path):
        return read_baskets(source, form, columns)
    try:
        return from_frame(_frame(source), form, columns)
    except InputError as error:
        raise InputError(f"Cannot read the frame: {error}") from None


def _frame(source: Any) -> pl.DataFrame:
    if not hasattr(source, "columns"):
        raise InputError(f"Cannot read a {type(source).__name__}. Pass a path or a data frame.")
    return source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)


def campaigns(
    source: Any,
    *,
    outcome: str | None = None,
    campaign: str | None = None,
    control: str | None = None,
    count: str | None = None,
    ignore: Sequence[str] = (),
    header: bool | None = None,
    criterion: str = "gini",
    max_branches: int = 2,
    max_depth: int = 12,
    min_leaf: int | None = None,
    prune: bool = True,
    top: int = 10,
    seed: int = 0,
    drawing: str | Path | None = None,
) -> "CampaignReport":
    """A decision tree over campaign results, its rules, and the best campaign per segment.

    Columns go by name or by number from 1. Those not given are found from names and values.

    Args:
        source: A CSV or Parquet file, or a polars or pandas frame.
        outcome: The column that says whether a customer returned.
        campaign: The column that says which campaign they got.
        control: The campaign value of those who got no mail.
        count: For aggregated rows, the column with the number of customers.
        ignore: Columns not to split by.
        header: Whether a file's first row names its columns.
        criterion: `gini`, `entropy` or `gain_ratio`.
        max_branches: The most subsets that one split parts a categorical attribute into.
        min_leaf: The fewest rows in a branch. By default 20, or a twentieth of a small table.
        prune: Keep only the splits that held-out rows bear out.
        top: How many candidates for the first split to rank.
        seed: Chooses the held-out rows.
        drawing: An SVG, PNG or PDF file to draw the tree in.
    """
    from cartcast.insights.campaigns.columns import find_roles, read_results
    from cartcast.insights.campaigns.counts import count_results
    from cartcast.insights.campaigns.splits import CRITERIA, Splitter
    from cartcast.insights.campaigns.summary import summarise
    from cartcast.insights.campaigns.tree import HELD_OUT, Grower

    criterion = criterion.replace("-", "_")
    check_choice("criterion", criterion, CRITERIA)
    _check_range("max-branches", max_branches, 2, _MOST_BRANCHES)
    _check_range("max-depth", max_depth, 1, _MOST_DEPTH)
    for option, value, least in (("min-leaf", min_leaf, 1), ("top", top, 1), ("seed", seed, 0)):
        _check_range(option, value, least, 10**9)
    is_path = isinstance(source, str | Path)
    table = read_results(Path(source).expanduser(), header=header) if is_path else _frame(source)
    try:
        if table.is_empty():
            raise InputError("it holds no rows. Write one for each customer.")
        ignore = [ignore] if isinstance(ignore, str) else ignore
        roles = find_roles(table, outcome=outcome, campaign=campaign, count=count, ignore=ignore)
        counts = count_results(table, roles, held_out=HELD_OUT, seed=seed)
        min_leaf = min_leaf or max(1, min(_USUAL_LEAF, int(counts.tallies[:2].sum()) // 20))
        grower = Grower(Splitter(criterion, max_branches, min_leaf), max_depth, prune)
        report = summarise(counts, roles, grower, control=control, top=top)
    except InputError as error:
        raise InputError(f"Cannot use {source if is_path else 'the frame'}: {error}") from None
    if drawing is not None:
        from cartcast.insights.campaigns.drawing import draw

        draw(report.tree, Path(drawing))
    return report


def _check_range(option: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"--{option} {value} is out of range. Use {least} to {most:,}.")
