"""`campaigns`: which reminder wins carts back, and from whom."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from cartcast.ingest.outputs import writable
from cartcast.insights.association import check_choice
from cartcast.insights.campaigns.columns import find_roles, read_results
from cartcast.insights.campaigns.counts import count_results
from cartcast.insights.campaigns.results import CampaignReport
from cartcast.insights.campaigns.splits import CRITERIA, Splitter
from cartcast.insights.campaigns.summary import summarise
from cartcast.insights.campaigns.tree import HELD_OUT, Grower
from cartcast_connectors.formats.delimited import as_frame
from cartcast_core.errors import InputError

_USUAL_LEAF = 20
_MOST_BRANCHES = 20
_MOST_DEPTH = 100


def campaigns(
    source: Any,
    *,
    outcome: str | None = None,
    campaign: str | None = None,
    control: str | None = None,
    count: str | None = None,
    ignore: Sequence[str] = (),
    header: bool | None = None,
    criterion: Literal["gini", "entropy", "gain_ratio"] = "gini",
    max_branches: int = 2,
    max_depth: int = 12,
    min_leaf: int | None = None,
    prune: bool = True,
    top: int = 10,
    seed: int = 0,
    drawing: str | Path | None = None,
) -> CampaignReport:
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
        max_branches: The most subsets that one split parts a categorical attribute into.
        min_leaf: The fewest rows in a branch. By default 20, or a twentieth of a small table.
        prune: Keep only the splits that held-out rows bear out.
        top: How many candidates for the first split to rank.
        seed: Chooses the held-out rows.
        drawing: An SVG, PNG or PDF file to draw the tree in.
    """

    check_choice("criterion", measure := criterion.replace("-", "_"), CRITERIA)
    _check_range("max_branches", max_branches, 2, _MOST_BRANCHES)
    _check_range("max_depth", max_depth, 1, _MOST_DEPTH)
    for option, value, least in (("min_leaf", min_leaf, 1), ("top", top, 1), ("seed", seed, 0)):
        _check_range(option, value, least, 10**9)
    is_path = isinstance(source, str | Path)
    table = read_results(Path(source).expanduser(), header=header) if is_path else as_frame(source)
    try:
        if table.is_empty():
            raise InputError("it holds no rows. Write one for each customer.")
        ignore = [ignore] if isinstance(ignore, str) else ignore
        roles = find_roles(table, outcome=outcome, campaign=campaign, count=count, ignore=ignore)
        counts = count_results(table, roles, held_out=HELD_OUT, seed=seed)
        min_leaf = min_leaf or max(1, min(_USUAL_LEAF, int(counts.tallies[:2].sum()) // 20))
        grower = Grower(Splitter(measure, max_branches, min_leaf), max_depth, prune)
        report = summarise(counts, roles, grower, control=control, top=top)
    except InputError as error:
        raise InputError(f"Cannot use {source if is_path else 'the frame'}: {error}") from None
    if drawing is not None:
        from cartcast.insights.campaigns.drawing import draw

        draw(report.tree, writable(drawing, source=source))
    return report


def _check_range(option: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"`{option}={value}` is out of range. Use {least} to {most:,}.")
