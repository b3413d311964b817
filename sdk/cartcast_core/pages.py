"""A URL becomes a page: its path, without the parts that differ by visitor or hold their data."""

import re
from urllib.parse import unquote

# Query keys by which shop systems choose the page: OpenCart, PrestaShop, Zen Cart, OXID, WordPress.
ROUTING_KEYS = ("cl", "controller", "main_page", "page_id", "post_type", "route")
LONGEST_PAGE = 1000

_PARTS = re.compile(r"(?:[a-zA-Z][\w+.-]*://[^/?#]*)?([^?#]*)(?:\?([^#]*))?")
# Browsers escape spaces and accents, and Matomo does not. Other escapes carry meaning and stay.
_ESCAPED_LETTERS = re.compile(r"(?:%[89a-fA-F][0-9a-fA-F]|%20)+")


def page_of(url: str) -> str:
    """The page of a URL or path. The page of a page is itself."""
    path, query = _PARTS.findall(url)[0]
    page: str = path or "/"
    if routing := sorted(pair for pair in query.split("&") if pair.split("=")[0] in ROUTING_KEYS):
        page += "?" + "&".join(routing).replace("%2F", "/")
    if "%" in page:
        page = _ESCAPED_LETTERS.sub(lambda escaped: unquote(escaped[0]), page)
    return page[:LONGEST_PAGE]
