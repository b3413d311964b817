"""Which session an order belongs to, and which purchase events are one order.

Both functions take one visitor's events in order. The store and a function both call them.
"""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from cartcast_core.schema import (
    BROWSING_KINDS,
    CART_KINDS,
    CHECKOUT_KINDS,
    PLACEHOLDER,
    SESSION_TIMEOUT,
)

# A thank-you page may load this long before it sends its order.
PAGE_LOAD = timedelta(seconds=10)
# A shop's server may report an order this long after the checkout, once the payment has cleared.
LATEST_REPORT = timedelta(days=1)

_PAGE_LOAD, _LATEST, _TIMEOUT = (
    span // timedelta(microseconds=1) for span in (PAGE_LOAD, LATEST_REPORT, SESSION_TIMEOUT)
)
_SHOWS_PROGRESS = {*BROWSING_KINDS, *CART_KINDS, *CHECKOUT_KINDS, "purchase"}
_PLACEHOLDER = re.compile(PLACEHOLDER, re.I)


def with_orders_at_home(events: Sequence[tuple[int, str, str]]) -> list[str]:
    """Each event's session, from its time in microseconds, kind and session.

    An order that opens a session belongs to the session before: the shop's server sent it, or the
    buyer came back from a payment provider. What follows the order goes with it.
    """
    homes: list[str] = []
    browsed_from: dict[str, int] = {}
    home, before, left_at, is_in_checkout = "", "", 0, False
    for row, (time, kind, session) in enumerate(events):
        opens = not row or session != events[row - 1][2]
        if opens:
            home, before, left_at = session, homes[-1] if row else "", events[row - 1][0]
        if kind != "purchase":
            browsed_from.setdefault(session, time)
        elif before and time - browsed_from.get(session, time) <= _PAGE_LOAD:
            is_soon = opens and time - left_at <= _TIMEOUT
            home = before if is_soon or (is_in_checkout and time - left_at <= _LATEST) else home
        if kind in _SHOWS_PROGRESS:
            is_in_checkout = kind in CHECKOUT_KINDS
        homes.append(home)
    return homes


def as_orders(purchases: Sequence[tuple[int, str, Any]]) -> list[list[int]]:
    """The places of each order's events, from each purchase's time, session and event.

    An order is its first event, and any further lines that were sent with it. An event that is in
    no order repeats one.
    """
    orders: list[list[int]] = []
    seen: set[object] = set()
    for place, (time, session, event) in enumerate(purchases):
        key = _key(session, event)
        first_time, first_session, first = purchases[orders[-1][0] if orders else place]
        follows = bool(orders) and first_session == session
        if follows and _is_marker(event):
            continue
        # Events of one instant are sorted by product, so a repeated line follows its twin.
        is_new_product = event.product_id not in (None, purchases[place - 1][2].product_id)
        is_line = follows and time == first_time and first.product_id and is_new_product
        if is_line and event.order_id == first.order_id:
            orders[-1].append(place)
        elif key is None or key not in seen:
            is_announced = follows and not orders[-1][1:] and _is_marker(first)
            is_announced = is_announced and time - first_time <= _PAGE_LOAD
            orders[-1].append(place) if is_announced else orders.append([place])
        seen.add(key)
    return orders


def order_value(lines: Sequence[Any]) -> float | None:
    priced = [line for line in lines if not _is_marker(line)] or lines
    values = [line.value for line in priced if line.value is not None]
    return round(sum(values), 6) if values else None


def _key(session: str, event: Any) -> object:
    """What a repeat has in common. Under a placeholder, that is the session and the amount."""
    if event.order_id in (None, "", "(not set)"):
        return None
    order = str(event.order_id)
    return (session, event.value) if _PLACEHOLDER.match(order) else order


def _is_marker(event: Any) -> bool:
    """A page, goal or event that a funnel rule calls a purchase. The order may be sent as well."""
    return not event.order_id and bool(
        event.name == "page_view" or event.goal or event.event_action
    )
