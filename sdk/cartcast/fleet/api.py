"""`load`, `train` and `status` for many shops. One shop's failure does not stop the rest."""

from collections.abc import Callable, Iterable
from pathlib import Path
from textwrap import indent
from typing import Any

import msgspec

from cartcast.shop import Shop
from cartcast_core.errors import CartcastError

Shops = Iterable[Shop | str | Path]


class Outcome(msgspec.Struct, frozen=True):
    """`result` is what the shop's own method gave, unless it failed with `error`."""

    shop: str
    result: Any = None
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.error is None and not getattr(self.result, "problems", None)


class Outcomes(msgspec.Struct, frozen=True):
    shops: list[Outcome]

    @property
    def failed(self) -> list[str]:
        """The shops that failed or, for `status`, have a problem."""
        return [outcome.shop for outcome in self.shops if not outcome.ok]

    def __str__(self) -> str:
        return "\n".join(
            f"{one.shop}:\n"
            + indent(f"FAILED: {one.error}" if one.error else str(one.result), "  ")
            for one in self.shops
        )


class Statuses(Outcomes, frozen=True):
    def __str__(self) -> str:
        rows = [("shop", "state", "data to", "model", "AUC", "score/rate", "drift")]
        rows += map(_status_row, self.shops)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        for one in self.shops:
            problems = [one.error] if one.error else one.result.problems
            lines += [f"{one.shop}: {problem}" for problem in problems]
            if one.result and one.result.notes:
                lines.append(f"{one.shop}, earlier: {'; '.join(one.result.notes)}")
        return "\n".join(lines)


def load(shops: Shops, **options: Any) -> Outcomes:
    """Pull each shop's new days from its source. Options are those of `Shop.load`."""
    return Outcomes(_for_each(shops, lambda shop: shop.load(**options)))


def train(shops: Shops, **options: Any) -> Outcomes:
    """Retrain each shop. Options are those of `Shop.train`."""
    return Outcomes(_for_each(shops, lambda shop: shop.train(**options)))


def status(shops: Shops) -> Statuses:
    """Each shop's `Shop.status`."""
    return Statuses(_for_each(shops, Shop.status))


def _for_each(shops: Shops | Shop | str | Path, job: Callable[[Shop], Any]) -> list[Outcome]:
    outcomes = []
    for shop in [shops] if isinstance(shops, Shop | str | Path) else shops:
        name = str(shop.path if isinstance(shop, Shop) else shop)
        try:
            outcomes.append(Outcome(name, job(shop if isinstance(shop, Shop) else Shop(shop))))
        except (CartcastError, OSError) as error:
            outcomes.append(Outcome(name, error=str(error)))
        except Exception as error:
            # Nobody has checked this error's text for secrets.
            problem = f"unexpected {type(error).__name__}. Run this shop alone to see where."
            outcomes.append(Outcome(name, error=problem))
    return outcomes


def _status_row(outcome: Outcome) -> tuple[str, str, str, str, str, str, str]:
    if (found := outcome.result) is None:
        return (outcome.shop, "FAILED", "-", "-", "-", "-", "-")
    return (
        outcome.shop,
        "ok" if outcome.ok else "PROBLEM",
        str(found.last_day),
        found.model or "-",
        f"{found.auc.value:.3f}" if found.auc else "-",
        f"{found.calibration.value:.2f}" if found.calibration else "-",
        "-" if found.drift is None else f"{found.drift:.2f}",
    )
