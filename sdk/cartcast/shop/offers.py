"""Proof of the offers' profit, and bands for audiences."""

from pathlib import Path
from typing import TYPE_CHECKING

from cartcast.days import Day
from cartcast.shop.folder import ShopFolder

if TYPE_CHECKING:
    import polars as pl

    from cartcast.offers.pushing import Pushed
    from cartcast.offers.results import Experiment


class Offers(ShopFolder):
    def experiment(
        self, *, since: Day | None = None, until: Day | None = None, plan: bool = False
    ) -> "Experiment":
        """What the offers earned against the holdout or, before they start, what could show.

        Args:
            since: Count only visitors who first qualified on this day or later.
            until: Count only visitors who first qualified before this day.
            plan: Replay the offers' conditions even though some have started.
        """
        from cartcast.offers.experiment import run_experiment

        return run_experiment(self, since=since, until=until, plan=plan)

    def audience(self) -> "pl.DataFrame":
        """Each visitor's band for the days after their last visit, likeliest buyer first."""
        from cartcast.offers.audience import build_audience

        return build_audience(self)

    def push(self, out: str | Path | None = None, *, dry_run: bool = False) -> "Pushed":
        """Send GA4 the audience bands that have changed since the last push.

        Args:
            out: Write the audience to this CSV or Parquet file instead, and send nothing.
            dry_run: Say what would be sent. It needs no secret.
        """
        from cartcast.offers.pushing import push

        return push(self, out=out, dry_run=dry_run)
