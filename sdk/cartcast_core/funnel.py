"""Funnel rules: which of a shop's own pages, events and goals count as which kind."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec

from cartcast_core.schema import KINDS, OWN_RECORD, Event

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

    A rule with `page` alone is about page views, not about other events on that page. `was` is
    the kind that the source gave.
    """

    kind: str
    page: str | tuple[str, ...] = ()
    name: str | tuple[str, ...] = ()
    category: str | tuple[str, ...] = ()
    action: str | tuple[str, ...] = ()
    goal: str | int | tuple[str | int, ...] = ()
    was: str | tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in self.__struct_fields__:
            if isinstance(patterns := getattr(self, field), list):
                msgspec.structs.force_setattr(self, field, tuple(patterns))
        if self.kind not in RULE_KINDS:
            raise ValueError(f"kind {self.kind!r} is not one of {', '.join(RULE_KINDS)}")
        if not any((self.page, self.name, self.category, self.action, self.goal, self.was)):
            raise ValueError("a rule needs page, name, category, action or goal")
        for page in _listed(self.page):
            if not page.startswith(("/", "*")):
                raise ValueError(f"page {page!r} must be a path that starts with / or *")

    def conditions(self) -> dict[str, str]:
        """The regex that each event field must match."""
        given = {
            "page": self.page,
            "name": self.name,
            "event_category": self.category,
            "event_action": self.action,
            "goal": self.goal,
            "kind": self.was,
        }
        patterns = {field: _listed(pattern) for field, pattern in given.items() if pattern}
        if list(patterns) == ["page"]:
            patterns["kind"] = ["page_view"]
        return {field: wildcard_regex(pattern) for field, pattern in patterns.items()}


def _listed(patterns: str | int | tuple[str | int, ...]) -> list[str]:
    listed = patterns if isinstance(patterns, tuple) else [patterns]
    return [str(pattern) for pattern in listed if pattern]


def _pages(*paths: str) -> tuple[str, ...]:
    """Each path under any prefix (a language, a sub-folder), with or without a final slash."""
    return tuple(f"*/{path}{end}" for path in paths for end in ("", "/"))


# Shopify, WooCommerce, Magento, Shopware, PrestaShop, OpenCart, OXID, Zen Cart and BigCommerce.
# The first match counts, so thank-you and cart pages precede the checkout patterns that cover them.
DEFAULT_RULES = (
    Rule(
        "page_view",
        page=(
            *("*/order-received*", "*/order-confirmation*", "*/thank*", "*/checkout/complete*"),
            *("*checkout/*success*", "*/checkout/finish*", "*main_page=checkout_success*"),
        ),
    ),
    Rule(
        "cart_view",
        page=(
            *_pages("cart", "basket", "warenkorb", "panier", "carrito", "cart.php"),
            "*/checkout/cart/*",
            *("*route=checkout/cart*", "*controller=cart", "*cl=basket", "*=shopping_cart"),
        ),
    ),
    Rule(
        "checkout",
        page=(
            *_pages("checkout", "kasse"),
            *("*/checkout/*", "*/checkouts/*", "*controller=order"),
            # Not under just any prefix: /account/order is a list of past orders.
            *("/order", "/en/order", "/commande", "/fr/commande", "/bestellung", "/de/bestellung"),
            *("*route=checkout/*", "*cl=user", "*cl=payment", "*cl=order", "*main_page=checkout_*"),
        ),
    ),
    # Matomo keeps no cart history, so our tag records each addition as this event.
    Rule("add_to_cart", category="cartcast", action="add_to_cart"),
    *(
        rule
        for kind, names in {
            "add_to_wishlist": ("add_to_wishlist",),
            "login": ("login", "sign_up"),
        }.items()
        for rule in (Rule(kind, name=names), Rule(kind, action=names))
    ),
)


def kind_of(event: Event, rules: Sequence[Rule]) -> str:
    """The kind that the first matching rule gives, or else the event's own."""
    if "session_end" in (event.kind, event.name):
        return event.kind
    if any(text and text.startswith(OWN_RECORD) for text in (event.name, event.event_action)):
        return event.kind
    for kind, conditions in _compiled(tuple(rules)):
        if all(
            (value := getattr(event, field)) is not None and regex.fullmatch(str(value))
            for field, regex in conditions
        ):
            return kind
    return event.kind


@lru_cache(maxsize=16)
def _compiled(rules: tuple[Rule, ...]) -> list[tuple[str, list[tuple[str, re.Pattern[str]]]]]:
    return [
        (rule.kind, [(name, re.compile(regex, re.I)) for name, regex in rule.conditions().items()])
        for rule in rules
    ]
