"""The one event schema, its kinds, and what makes two events the same."""

from datetime import datetime, timedelta
from typing import Annotated

import msgspec

# In funnel order, which breaks ties between events of one instant.
KINDS = (
    "session_start",
    "page_view",
    "search",
    "list_view",
    "list_click",
    "product_view",
    "add_to_cart",
    "remove_from_cart",
    "cart_view",
    "checkout",
    "shipping",
    "payment",
    "purchase",
    "other",
    "session_end",
)
RANK = {kind: rank for rank, kind in enumerate(KINDS)}

# GA4's recommended names, which the export, the Data API and the data layer all use.
GA4_KINDS = {
    "session_start": "session_start",
    "page_view": "page_view",
    "screen_view": "page_view",
    "search": "search",
    "view_search_results": "search",
    "view_item_list": "list_view",
    "select_item": "list_click",
    "view_item": "product_view",
    "add_to_cart": "add_to_cart",
    "remove_from_cart": "remove_from_cart",
    "view_cart": "cart_view",
    "begin_checkout": "checkout",
    "add_shipping_info": "shipping",
    "add_payment_info": "payment",
    "purchase": "purchase",
}

# A visitor's events are ordered by time, kind and then these fields. Two that agree in all of
# them are one event, sent twice.
TIE_BREAKERS = (
    "session_id",
    "page",
    "product_id",
    "order_id",
    "name",
    "event_category",
    "event_action",
    "goal",
)

# What cartcast itself records in a shop's analytics has names that start with this.
OWN_RECORD = "cartcast_"
PUSHED_EVENT = f"{OWN_RECORD}band"

SESSION_TIMEOUT = timedelta(minutes=30)
# A thank-you page is sent with its purchase, often just before it, and so gives it away.
PURCHASE_INSTANT = timedelta(seconds=2)

# The steps that a `session_end` event may list in `stages`, joined by LIST_SEPARATOR.
STAGES = ("product_view", "add_to_cart", "checkout")
LIST_SEPARATOR = "|"

Text = Annotated[str, msgspec.Meta(max_length=8192)]
Count = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Amount = Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]
# Up to the year 5138, which also refuses microseconds sent by mistake.
EpochMilliseconds = Annotated[float, msgspec.Meta(ge=0, le=1e14)]


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    """One row of the event table, as far as scoring reads it. Other fields are ignored."""

    time: Annotated[datetime, msgspec.Meta(tz=True)] | EpochMilliseconds
    kind: Text
    session_id: Text | int | None = None
    name: Text | None = None
    page: Text | None = None
    product_id: Text | int | None = None
    category: Text | None = None
    value: Amount | None = None
    order_id: Text | int | None = None
    visit_number: Count | None = None
    device: Text | None = None
    browser: Text | None = None
    source: Text | None = None
    medium: Text | None = None
    campaign: Text | None = None
    country: Text | None = None
    event_category: Text | None = None
    event_action: Text | None = None
    goal: Text | int | None = None
    page_views: Count | None = None
    hits: Count | None = None
    duration_s: Count | None = None
    stages: Text | None = None
