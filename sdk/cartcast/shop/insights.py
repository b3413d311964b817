"""What the events say without a model: abandoned carts and association rules."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, overload

from cartcast.days import Day, day_start
from cartcast.output import Written, write_table
from cartcast.shop.folder import ShopFolder
from cartcast_core.errors import InputError

if TYPE_CHECKING:
    import polars as pl


class Insights(ShopFolder):
    @overload
    def carts(
        self, out: None = None, *, max_age_days: float | None = ..., until: Day | None = ...
    ) -> "pl.DataFrame": ...
    @overload
    def carts(
        self, out: str | Path, *, max_age_days: float | None = ..., until: Day | None = ...
    ) -> Written: ...
    def carts(
        self,
        out: str | Path | None = None,
        *,
        max_age_days: float | None = None,
        until: Day | None = None,
    ) -> "pl.DataFrame | Written":
        """Abandoned carts, one to a person, with the chance of a purchase within seven days.

        Args:
            out: A CSV or Parquet file to write, in place of returning a frame.
            max_age_days: Leave out carts that are older.
            until: The carts as they stood when this day began. By default, at the last event.
        """
        from cartcast.insights.carts import abandoned_carts, read_carts

        if max_age_days is not None and not max_age_days > 0:
            raise InputError(f"--max-age-days {max_age_days:g} leaves no cart. Use more than 0.")
        at = None if until is None else day_start(until, self.config.timezone)
        carts = abandoned_carts(read_carts(self.shards(), at), at=at, max_age_days=max_age_days)
        return carts if out is None else write_table([carts], out)

    def rules(
        self,
        out: str | Path | None = None,
        *,
        find: str = "rules",
        min_support: float | None = None,
        min_confidence: float | None = None,
        max_length: int | None = None,
        over: str = "pages",
        per: str = "session",
        kinds: Sequence[str] = (),
        keep_funnel: bool = False,
    ) -> "pl.DataFrame | Written":
        """Association rules, the highest lift first: as a frame, or written to `out`.

        Args:
            find: `rules`, `itemsets`, `ordered` (the antecedent was seen first) or `purchase`.
            min_support: The least share of baskets that hold all of a rule's items.
            min_confidence: The least share of an antecedent's baskets that hold the consequent.
            max_length: The most items in a rule, both sides together.
            over: `pages`, `products` or `categories`.
            per: A basket is a `session` or a `visitor`.
            kinds: Take items from these kinds of event only, such as `["purchase"]`.
            keep_funnel: Keep cart and checkout pages in `ordered` and `purchase` rules.
        """
        from cartcast.insights.association import Search, mine
        from cartcast.insights.shop_baskets import Recipe, shop_baskets

        search = Search.of(find, min_support, min_confidence, max_length)
        kinds = [kinds] if isinstance(kinds, str) else kinds
        recipe = Recipe(over, per, kinds, to_purchase=find == "purchase")
        keep_funnel |= find in ("rules", "itemsets")
        table = mine(shop_baskets(self.shards(), recipe, keep_funnel=keep_funnel), search)
        return table if out is None else write_table([table], out)
