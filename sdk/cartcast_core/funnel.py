"""Funnel rules: which of a shop's own pages, events and goals count as which kind."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from cartcast_core.event import KINDS, Event

RULE_KINDS = tuple(kind for kind in KINDS if kind not in ("session_start", "session_end"))


def wildcard_regex(patterns: str | Iterable[str]) -> str:
    """Patterns with `*` as one regex that Python, polars and JavaScript read alike.

    It is meant to be matched without regard to letter case.
    """
    patterns = [patterns] if isinstance(patterns, str) else patterns
    escaped = (re.sub(r"[\\.+?()\[\]{}|^$]", r"\\\g<0>", pattern) for pattern in patterns)
    return "^(?:" + "|".join(escaped).replace("*", ".*") + ")$"


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Gives `kind` to events that match every condition. A list matches if any entry does.

    A rule with `page` alone is about page views, not about other events on that page.
    """

    kind: str
    page: str | tuple[str, ...] = ()
    name: str | tuple[str, ...] = ()
    category: str | tuple[str, ...] = ()
    action: str | tuple[str, ...] = ()
    goal: str | tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in RULE_KINDS:
            raise ValueError(f"kind {self.kind!r} is not one of {', '.join(RULE_KINDS)}")
        if not any((self.page, self.name, self.category, self.action, self.goal)):
            raise ValueError("a rule needs page, name, category, action or goal")

    def conditions(self) -> dict[str, str]:
        """The regex that each event field must match."""
        given = {
            "page": self.page,
            "name": self.name,
            "event_category": self.category,
            "event_action": self.action,
            "goal": self.goal,
        }
        patterns = {field: pattern for field, pattern in given.items() if pattern}
        if list(patterns) == ["page"]:
            patterns["kind"] = "page_view"
        return {field: wildcard_regex(pattern) for field, pattern in patterns.items()}


def _pages(*paths: str) -> tuple[str, ...]:
    """Each path under any prefix (a language, a sub-folder), with or without a final slash."""
    return tuple(f"*/{path}{end}" for path in paths for end in ("", "/"))


# Shopify, WooCommerce, Magento, Shopware, PrestaShop, OpenCart, OXID and Zen Cart. The first
# match counts, so thank-you and cart pages come before the checkout patterns that cover them.
DEFAULT_RULES = (
    Rule(
        "page_view",
        page=(
            *("*/order-received*", "*/thank_you*", "*/thank-you*"),
            *("*checkout/*success*", "*/checkout/finish*", "*main_page=checkout_success*"),
        ),
    ),
    Rule(
        "cart_view",
        page=(
            *_pages("cart", "basket", "warenkorb", "panier", "carrito"),
            *("*route=checkout/cart*", "*controller=cart", "*cl=basket", "*=shopping_cart"),
        ),
    ),
    Rule(
        "checkout",
        page=(
            *_pages("checkout", "kasse"),
            *("*/checkout/*", "*/checkouts/*", "/order", "*controller=order"),
            *("*route=checkout/*", "*cl=payment", "*cl=order", "*main_page=checkout_*"),
        ),
    ),
    # Matomo keeps no cart history, so our tag records each addition as this event.
    Rule("add_to_cart", category="cartcast", action="add_to_cart"),
)


def kind_of(event: Event, rules: Sequence[Rule]) -> str:
    """The kind that the first matching rule gives, or else the event's own."""
    for rule in rules:
        if all(
            (value := getattr(event, field)) is not None and re.match(regex, str(value), re.I)
            for field, regex in rule.conditions().items()
        ):
            return rule.kind
    return event.kind
