"""Replays each person's cart, to learn what it held whenever they went away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl

from cartcast.events.people import with_person
from cartcast.insights.shop_baskets import LISTED_ITEMS
from cartcast_connectors.batch import UTC_TIME
from cartcast_core.schema import LIST_SEPARATOR

_LIFETIME_US = timedelta(days=30) // timedelta(microseconds=1)
_HALF_A_CENT = 0.005

_ENOUGH_ADDITIONS = 20
# Lists sent with additions carry absurd quantities, so an estimate stops at this many usual prices.
_DEAREST = 10

_TIMES = ("left_at", "last_seen", "back_at", "bought_at")
_PAUSE = {
    **dict.fromkeys(("user_id", "visitor_id", "session_id", "products"), pl.String),
    "value": pl.Float64,
    **dict.fromkeys(
        ("value_is_estimate", "reached_checkout", "bought_before", "returning", "untouched"),
        pl.Boolean,
    ),
    **dict.fromkeys(_TIMES, pl.Int64),
}


class _Event(NamedTuple):
    person: int
    user_id: str | None
    visitor_id: str
    session_id: str
    time: int
    kind: str | None
    value: float | None
    products: list[str]
    is_estimate: bool
    at_checkout: bool


@dataclass
class _Cart:
    """`pieces` and `worth` are by product, with None for products that were not named."""

    last: _Event
    pieces: defaultdict[str | None, int] = field(default_factory=lambda: defaultdict(int))
    worth: dict[str | None, float] = field(default_factory=dict)
    total: float | None = None
    is_estimate: bool = False
    reached_checkout: bool = False

    def add(self, event: _Event) -> None:
        products: list[str | None] = [*event.products] or [None]
        for product in products:
            self.pieces[product] += 1
        if event.value is not None:
            self.total = (self.total or 0) + event.value
            if len(products) == 1:
                self.worth[products[0]] = self.worth.get(products[0], 0) + event.value
        self.is_estimate |= event.is_estimate

    def remove(self, event: _Event) -> None:
        products: list[str | None] = [*event.products] or [None]
        removed = 0.0
        for named in products:
            # Where one side names no product, take it to be the last one added.
            unnamed = None if named or not self.pieces else next(reversed(self.pieces))
            product = named if named in self.pieces else unnamed
            if product in self.pieces:
                value = abs(event.value) if event.value and len(products) == 1 else None
                removed += self._take(product, value)
        if self.total is not None and (removed or self.pieces.keys() & products):
            self.total -= abs(event.value or removed)
        if self.total is not None and self.total < _HALF_A_CENT and removed:
            self.pieces.clear()

    def _take(self, product: str | None, value: float | None) -> float:
        """Events carry no quantity, so the value left decides where it is known."""
        worth, pieces = self.worth.get(product), self.pieces[product]
        share = (worth or self.total or 0) / (pieces if worth else sum(self.pieces.values()))
        taken = value or share
        is_gone = worth - taken < _HALF_A_CENT if worth else pieces == 1
        if is_gone:
            del self.pieces[product]
            self.worth.pop(product, None)
        else:
            self.pieces[product] = max(1, pieces - 1)
            if worth:
                self.worth[product] = worth - taken
        return taken

    def restate(self, event: _Event) -> None:
        """A cart page, a checkout or a session's end tells what the whole cart holds."""
        if event.products and set(event.products) != self.pieces.keys():
            self.pieces.clear()
            self.worth.clear()
            self.total = None
        if not self.pieces:
            self.add(event)
        if event.value is not None:
            self.total, self.is_estimate = event.value, False
            if len(self.pieces) == 1:
                self.worth = dict.fromkeys(self.pieces, event.value)


def replay(events: pl.DataFrame) -> pl.DataFrame:
    """A row for each visit that ended with a cart: its contents, and what happened next.

    A person is a user id across devices, or else a visitor id. `back_at` is the start of their
    next visit and `bought_at` their next purchase.
    """
    rows = (
        with_person(_without_shown_lists(events))
        .with_columns(time=pl.col("time").dt.epoch("us"))
        .sort("person", "time", maintain_order=True)
        .select(_Event._fields)
    )
    people = groupby(map(_Event._make, rows.iter_rows()), attrgetter("person"))
    pauses = [pause for _, own in people for pause in _pauses(own)]
    return pl.DataFrame(pauses, _PAUSE, orient="row").with_columns(pl.col(_TIMES).cast(UTC_TIME))


def _without_shown_lists(events: pl.DataFrame) -> pl.DataFrame:
    """If the usual addition lists many items, which was added is unknown: take their mean price."""
    listed = pl.col("products").list.len()
    is_addition = pl.col("kind").eq_missing("add_to_cart")
    usual = listed.filter(is_addition).median().fill_null(0)
    sends_lists = (usual >= LISTED_ITEMS) & (is_addition.sum() >= _ENOUGH_ADDITIONS)
    is_list = sends_lists & is_addition & (listed > 1)
    price = pl.col("value") / listed
    ceiling = _DEAREST * price.filter(is_list).median()
    return events.with_columns(
        is_estimate=is_list,
        value=pl.when(is_list).then(price.clip(upper_bound=ceiling)).otherwise("value"),
        products=pl.when(is_list).then(pl.col("products").list.head(0)).otherwise("products"),
    )


def _pauses(events: Iterable[_Event]) -> Iterator[tuple[Any, ...]]:
    visits = [list(visit) for _, visit in groupby(events, attrgetter("visitor_id", "session_id"))]
    orders = [event.time for visit in visits for event in visit if event.kind == "purchase"]
    cart: _Cart | None = None
    closed_in = set()
    for number, visit in enumerate(visits, 1):
        start, end = visit[0], visit[-1]
        session = (start.visitor_id, start.session_id)
        for event in visit:
            if event.kind == "purchase":
                cart = None
            elif event.kind:
                cart = _after(event, cart, was_closed=session in closed_in)
            if cart is None and event.kind in ("purchase", "remove_from_cart"):
                closed_in.add(session)
        if cart is not None:
            yield (
                *(end.user_id, cart.last.visitor_id, cart.last.session_id),
                LIST_SEPARATOR.join(filter(None, cart.pieces)) or None,
                *(cart.total, cart.is_estimate, cart.reached_checkout),
                bool(orders) and orders[0] <= end.time,
                *(number > 1, cart.last.time < start.time, cart.last.time, end.time),
                visits[number][0].time if number < len(visits) else None,
                next((time for time in orders if time >= end.time), None),
            )


def _after(event: _Event, cart: _Cart | None, *, was_closed: bool) -> _Cart | None:
    if cart and event.time - cart.last.time > _LIFETIME_US:
        cart = None
    has_contents = bool(event.products or event.value)
    if event.kind == "remove_from_cart":
        if cart:
            cart.remove(event)
    elif event.kind == "add_to_cart":
        cart = cart or _Cart(event)
        cart.add(event)
    elif not has_contents and event.value == 0 and event.kind in ("cart_view", "session_end"):
        return None
    # A bare cart page may be empty, and a bare step does not bring back a cart just closed.
    elif cart or has_contents or not (was_closed or event.kind == "cart_view"):
        cart = cart or _Cart(event)
        cart.reached_checkout |= event.at_checkout
        if has_contents or not cart.pieces:
            cart.restate(event)
    if cart is None or not cart.pieces:
        return None
    cart.last = event
    return cart
