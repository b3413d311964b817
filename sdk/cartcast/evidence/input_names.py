"""The models' inputs, named so that a merchant can read them."""

_TALLIES = {
    "product_view": "Products viewed",
    "add_to_cart": "Additions to the cart",
    "checkout": "Checkout steps",
    "purchase": "Purchases",
    "search": "Searches",
    "list_click": "Clicks in product lists",
    "remove_from_cart": "Removals from the cart",
    "payment": "Payment steps",
    "pages": "Page views",
    "page_changes": "Moves to another page",
    "hits": "Interactions",
    "seconds": "Time spent",
    "cart_value": "Value put in the cart",
    "spent": "Money spent",
}
_SPANS = {
    "session": "in this session",
    "last_session": "in the previous session",
    "earlier": "in earlier sessions",
}
# Inputs of which there is no more or less.
CHOICES = {
    "kind": "Kind of the latest event",
    "page": "Current page",
    "section": "Section of the site",
    "landing_page": "Landing page",
    "category": "Product category",
    "device": "Device",
    "browser": "Browser",
    "source": "Traffic source",
    "medium": "Traffic medium",
    "campaign": "Campaign",
    "country": "Country",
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
    "earlier_page_views": "Page views in earlier sessions",
    "earlier_purchases": "Purchases in earlier sessions",
    "visit_number": "Visit number",
    "value": "Price in the latest event",
    "page_depth": "Depth of the page in the site",
    "same_page": "Staying on the same page",
    "weekend": "Weekend",
}
# Of moments.FACTS.
FACT_NAMES = {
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
