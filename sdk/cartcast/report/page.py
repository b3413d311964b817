"""`report`: gathers the evidence and fills the page."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import msgspec

from cartcast.evidence.comparison import COLUMNS, Comparison, Verdict, kept, live_model
from cartcast.evidence.explanation import DIRECTIONS
from cartcast.evidence.moments import RULE_IN_WORDS
from cartcast.evidence.verdict import HEADLINES
from cartcast.insights.highlights import highlights
from cartcast.output import replacing
from cartcast.report import SIMULATED_MARKER
from cartcast.report.charts import draw_charts
from cartcast.report.profit import NOMINAL_ORDER_VALUE, audiences
from cartcast.report.traffic import read_traffic
from cartcast.workers import Workers
from cartcast_core.errors import InputError, NotEnoughDataError

if TYPE_CHECKING:
    from cartcast.shop.folder import ShopFolder


class Report(msgspec.Struct, frozen=True):
    path: str
    verdict: Verdict

    def __str__(self) -> str:
        return f"Wrote {self.path}. {self.verdict.headline}"


def write_report(
    shop: "ShopFolder",
    path: Path,
    test_from: date | None,
    models: str | Sequence[str] | None,
    *,
    margin: float,
    uplift: float,
) -> Report:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the report to {path}: end the name with .html.")
    for name, share in (("margin", margin), ("uplift", uplift)):
        if not 0 < share <= 1:
            raise InputError(f"The {name} {share:g} is no share above 0 and up to 1. 30% is 0.3.")
    with replacing(path) as draft:
        draft.touch()  # so that a place that cannot be written fails before any training
        traffic, currency = read_traffic(shop.shards(), Workers()), shop.config.currency
        evidence = _comparison(shop, test_from, models)
        verdict = evidence if isinstance(evidence, Verdict) else evidence.verdict
        page = _template().render(
            name=shop.path.name,
            is_simulated=(shop.path / SIMULATED_MARKER).exists(),
            currency=currency,
            traffic=traffic,
            verdict=verdict,
            found=highlights(shop),
            **(
                {} if isinstance(evidence, Verdict) else _tested(evidence, currency, margin, uplift)
            ),
        )
        draft.write_text(page, "utf-8")
    return Report(str(path), verdict)


def _comparison(
    shop: "ShopFolder", test_from: date | None, models: str | Sequence[str] | None
) -> Comparison | Verdict:
    """Or the verdict that the shop is too small for one."""
    last = kept(shop) if test_from is None and models is None else None
    if last and last.close_up.model == live_model(shop):
        return last
    from cartcast.evidence.comparing import compare_models

    try:
        return compare_models(shop, test_from, models, Workers())
    except NotEnoughDataError as error:
        if test_from:
            raise
        return Verdict("untested", HEADLINES["untested"], [str(error)])


def _tested(comparison: Comparison, currency: str, margin: float, uplift: float) -> dict[str, Any]:
    detail = comparison.close_up
    moment = next(moment for moment in comparison.moments if moment.name == detail.moment)
    groups = audiences(detail, moment, margin=margin, uplift=uplift)
    return {
        "comparison": comparison,
        "detail": detail,
        "moment": moment,
        "audiences": groups,
        "margin": margin,
        "uplift": uplift,
        "charts": draw_charts(detail, comparison.moments, groups, currency),
    }


def _template() -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["as"] = format
    pages.globals.update(
        COLUMNS=COLUMNS,
        DIRECTIONS=DIRECTIONS,
        NOMINAL_ORDER_VALUE=NOMINAL_ORDER_VALUE,
        RULE_IN_WORDS=RULE_IN_WORDS,
    )
    return pages.get_template("page.html")
