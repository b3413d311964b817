"""One GA4 event, as server-side Google Tag Manager has it, becomes a row of the event table."""

import re
from hashlib import blake2b
from typing import Annotated
from urllib.parse import parse_qsl

import msgspec

from cartcast_core.arrivals import LONGEST_WORD, arrival_of, channel_of, host_of
from cartcast_core.browsers import BROWSERS
from cartcast_core.pages import masked, page_of
from cartcast_core.schema import (
    BASKET_KINDS,
    GA4_KINDS,
    MOST_OWN_FIELDS,
    Amount,
    Count,
    EpochMilliseconds,
    Event,
    Text,
)
from cartcast_functions.history.records import Record

MOST_ITEMS = 1000
_NO_VALUE = (None, "", "(not set)")

Scalar = Text | int | None
Filled = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]


class Ga4Item(msgspec.Struct):
    item_id: Scalar = None
    item_name: Scalar = None
    item_category: Scalar = None
    price: Amount | Text | None = None
    quantity: Amount | Text | None = None


class Ga4Event(msgspec.Struct):
    """Other keys, `user_data` among them, are skipped unread.

    Amounts may be any text: shops send "19,99" and "", and the event still counts.
    """

    client_id: Filled
    event_name: Filled
    time: EpochMilliseconds | None = None
    ga_session_id: Scalar = None
    ga_session_number: Count | None = None
    page_location: Text | None = None
    page_referrer: Text | None = None
    user_agent: Text | None = None
    country: Text | None = None
    fields: (
        Annotated[dict[Filled, Text | float], msgspec.Meta(max_length=MOST_OWN_FIELDS)] | None
    ) = None
    transaction_id: Scalar = None
    value: Amount | Text | None = None
    currency: Text | None = None
    items: Annotated[list[Ga4Item], msgspec.Meta(max_length=MOST_ITEMS)] | None = None
    event_id: Text | float | None = None
    page_id: Scalar = msgspec.field(default=None, name="x-ga-page_id")
    request_count: Scalar = msgspec.field(default=None, name="x-ga-request_count")
    consent: Text | None = msgspec.field(default=None, name="x-ga-gcs")

    def lacks_consent(self) -> bool:
        """`x-ga-gcs` is G1, then a digit each for ads and analytics."""
        return (self.consent or "")[3:4] == "0"


def to_record(sent: Ga4Event, now_ms: float, currency: str | None) -> Record:
    """The event as the GA4 export would give it, before funnel rules."""
    time_ms = now_ms if sent.time is None else sent.time
    kind = GA4_KINDS.get(sent.event_name, "other")
    item = sent.items[0] if sent.items and len(sent.items) == 1 else Ga4Item()
    is_foreign = currency and sent.currency and sent.currency.upper() != currency
    source, medium = _channel(sent.page_location or "", sent.page_referrer or "")
    agent = sent.user_agent or ""
    event = Event(
        time=time_ms,
        kind=kind,
        name=_short(masked(sent.event_name)),
        session_id=_short(sent.ga_session_id),
        visit_number=sent.ga_session_number,
        page=page_of(sent.page_location) if sent.page_location else None,
        product_id=_short(item.item_id) or _short(item.item_name),
        category=_short(item.item_category),
        value=None if is_foreign else _value(sent, kind),
        order_id=_short(sent.transaction_id) if kind == "purchase" else None,
        device=_device(agent),
        browser=next((name for name, sign in BROWSERS.items() if re.search(sign, agent)), None),
        source=_short(source and masked(source)),
        medium=_short(medium and masked(medium)),
        country=_short(sent.country),
        fields={name: masked(str(one))[:LONGEST_WORD] for name, one in (sent.fields or {}).items()}
        or None,
    )
    if kind == "page_view" and sent.page_location:
        arrival = arrival_of(sent.page_location, sent.page_referrer)
        event.session_source, event.session_medium, event.session_campaign = arrival
    timeless = msgspec.json.encode(msgspec.structs.replace(sent, time=None))
    is_numbered = sent.event_id not in _NO_VALUE or (
        sent.page_id not in _NO_VALUE and sent.request_count not in _NO_VALUE
    )
    return Record(time_ms, event, blake2b(timeless, digest_size=8).digest(), is_numbered)


def _short(value: Scalar) -> str | None:
    return None if value in _NO_VALUE else str(value)[:LONGEST_WORD]


def _number(value: float | str | None) -> float | None:
    try:
        number: float | None = msgspec.convert(value, Amount | None, strict=False)
    except msgspec.ValidationError:
        return None
    return number


def _value(sent: Ga4Event, kind: str) -> float | None:
    if (value := _number(sent.value)) is not None:
        return value
    items = sent.items or []
    # Several items on anything but a cart or an order are a list being shown.
    if len(items) > 1 and kind not in BASKET_KINDS:
        return None
    total = sum((_number(item.price) or 0) * (_number(item.quantity) or 1) for item in items)
    return _number(round(total, 6)) if total > 0 else None


def _device(agent: str) -> str | None:
    if "iPad" in agent or ("Android" in agent and "Mobi" not in agent):
        return "tablet"
    return "mobile" if "Mobi" in agent else "desktop" if agent else None


def _channel(location: str, referrer: str) -> tuple[str | None, str | None]:
    """Source and medium, or None for a step within the shop, which says nothing of them."""
    query = dict(parse_qsl(location.partition("#")[0].partition("?")[2]))
    if query.keys() & {"gclid", "gbraid", "wbraid"}:
        return "google", "cpc"
    if "utm_source" in query:
        return query["utm_source"], query.get("utm_medium")
    here, before = host_of(location), host_of(referrer)
    return (None, None) if here == before else channel_of(referrer, None)
