"""The models' inputs, named so that a merchant can read them."""

from cartcast_core.encoding import OWN_SLOTS
from cartcast_core.schema import FIELD_TABLE, KIND_TABLE

_TALLIES = {
    **{kind.name: kind.tally for kind in KIND_TABLE if kind.tally},
    "pages": "Page views",
    "page_changes": "Moves to another page",
    "hits": "Interactions",
    "seconds": "Time spent",
    "cart_value": "Value put in the cart",
    "spent": "Money spent",
    "different_pages": "Different pages",
    "product_repeats": "Repeated views of a product",
    "product_returns": "Returns to a product of an earlier visit",
    "viewed_value": "Value of the products viewed",
}
_SPANS = {
    "session": "in this session",
    "last_session": "in the previous session",
    "earlier": "in earlier sessions",
}
# Inputs of which there is no more or less.
CHOICES = {
    **{field.name: field.label for field in FIELD_TABLE if field.type == "text"},
    "section": "Section of the site",
    "landing_page": "Landing page",
    "product_id": "Product",
    **{
        f"{which}_session_{part}": f"{part.title()} of the {name} session"
        for which, name in (("last", "previous"), ("first", "first"))
        for part in ("source", "medium")
    },
    **dict.fromkeys(OWN_SLOTS, "The shop's own fields"),
    "hour_sin": "Time of day",
    "hour_cos": "Time of day",
    "weekday": "Day of the week",
    # Their least value stands for "never".
    "away": "A previous session, and how long ago",
    "days_away": "A previous session, and how long ago",
    "since_cart": "A cart, and how long ago",
    "since_purchase": "A purchase, and how long ago",
}
NAMES = {
    **{f"{s}_{t}": f"{what} {when}" for s, when in _SPANS.items() for t, what in _TALLIES.items()},
    **CHOICES,
    "pause": "Pause before the latest event",
    "earlier_sessions": "Earlier sessions",
    "earlier_purchases": "Purchases in earlier sessions",
    **{field.name: field.label for field in FIELD_TABLE if field.encoding == "number"},
    "page_depth": "Depth of the page in the site",
    "same_page": "Staying on the same page",
    "weekend": "Weekend",
}
# Of moments.KNOWN.
KNOWN_NAMES = {
    "pages": "Pages",
    "products": "Products viewed",
    "carts": "Cart additions",
    "checkouts": "Checkout steps",
    "seconds": "Time in session",
    "earlier_sessions": "Earlier sessions",
    "earlier_pages": "Earlier pages",
    "earlier_carts": "Earlier carts",
    "earlier_purchases": "Earlier purchases",
    **{name: CHOICES[name] for name in ("page", "device", "source", "medium")},
}


def readable(name: str) -> str:
    return NAMES.get(name) or name.replace("_", " ").capitalize()
