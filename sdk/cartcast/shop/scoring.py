"""Scoring stored events and live visits."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, overload

from cartcast.days import Day, day_start
from cartcast.output import Written, write_table
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers

if TYPE_CHECKING:
    import polars as pl

    from cartcast_core.scorer import Scorer


class Scoring(ShopFolder):
    @overload
    def score(
        self,
        out: None = None,
        *,
        every_event: bool = False,
        since: Day | None = None,
        version: str | None = None,
        dask: str | None = None,
    ) -> "pl.DataFrame": ...
    @overload
    def score(
        self,
        out: str | Path,
        *,
        every_event: bool = False,
        since: Day | None = None,
        version: str | None = None,
        dask: str | None = None,
    ) -> Written: ...
    def score(
        self,
        out: str | Path | None = None,
        *,
        every_event: bool = False,
        since: Day | None = None,
        version: str | None = None,
        dask: str | None = None,
    ) -> "pl.DataFrame | Written":
        """Scores, as a frame or written to a Parquet or CSV file.

        Args:
            every_event: A row for each event. Otherwise one for each visitor, likeliest first.
            since: Only events from this day on. Earlier ones still count as history.
            version: The model version, if not the live one.
            dask: The address of a Dask scheduler to score on.
        """
        import polars as pl

        from cartcast.model.audience import rank_visitors
        from cartcast.model.scoring import score_shard

        start = day_start(since, self.config.timezone) if since else None
        bundle = self.versions.read(version)
        score = partial(score_shard, bundle, start=start, every_event=every_event)
        parts = Workers(dask).map(score, self.shards(), "Scoring")
        if not every_event:
            parts = iter([rank_visitors(pl.concat(parts))])
        return pl.concat(parts) if out is None else write_table(parts, out)

    def scorer(self, version: str | None = None) -> "Scorer":
        """The live model, or another version: `scorer().score(events)` gives the HTTP reply."""
        from cartcast_core.scorer import Scorer

        return Scorer(self.versions.read(version))
