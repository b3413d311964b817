"""The evidence that the score is good: comparing, explaining and reporting."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cartcast.days import Day, day_start, parse_day
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers

if TYPE_CHECKING:
    from cartcast.evidence.comparison import Comparison
    from cartcast.evidence.explanation import Overall, VisitorExplanation
    from cartcast.report.page import Report


class Evidence(ShopFolder):
    def compare(
        self,
        *,
        since: Day | None = None,
        models: str | Sequence[str] | None = None,
        dask: str | None = None,
    ) -> "Comparison":
        """Judge every model and a one-line rule on days that none of them has seen.

        A stored version is used if it ends before those days. The others are trained and dropped.

        Args:
            since: The first test day. By default the day after the live model's last, if enough
                buyers came since, and otherwise about a fortnight before the end.
            models: Only these, such as `default`, `lstm`, `paper` or `session-start`.
            dask: The address of a Dask scheduler to prepare and score the events on.
        """
        test_from = parse_day(since) if since else None
        from cartcast.evidence.comparing import compare_models

        return compare_models(self, test_from, models, Workers(dask))

    def explain(
        self,
        visitor_id: str | None = None,
        *,
        model: str | None = None,
        version: str | None = None,
        since: Day | None = None,
        out: str | Path | None = None,
    ) -> "Overall | VisitorExplanation":
        """Which events moved a visitor's score or, with no visitor, what drives all scores.

        Args:
            model: Whose SHAP values: `default`, `lightgbm` or `lightgbm-with-history`.
            version: The model version, if not the live one.
            since: SHAP values only for sessions from this day on.
            out: A Parquet or CSV file for every session's SHAP values.
        """
        start = day_start(since, self.config.timezone) if since else None
        from cartcast.evidence.explaining import explain_overall, explain_visitor

        if visitor_id is None:
            return explain_overall(self, model=model, version=version, start=start, out=out)
        return explain_visitor(
            self, str(visitor_id), model=model, version=version, start=start, out=out
        )

    def report(
        self,
        out: str | Path | None = None,
        *,
        since: Day | None = None,
        models: str | Sequence[str] | None = None,
        margin: float = 0.3,
        uplift: float = 0.1,
    ) -> "Report":
        """Write the evidence as one HTML page, by default `report.html` in the shop's folder.

        It shows the last comparison if that judged the live kind of model, nothing has changed
        since, and neither `since` nor `models` is given. Otherwise it runs `compare` with them.

        Args:
            margin: The share of an order's value that is profit, for the profit curve.
            uplift: The share by which a contact is assumed to raise a visitor's chance of buying.
        """
        test_from = parse_day(since) if since else None
        from cartcast.report.page import write_report

        path = self.path / "report.html" if out is None else Path(out)
        return write_report(self, path, test_from, models, margin=margin, uplift=uplift)
