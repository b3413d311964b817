"""A shop's own fields, such as a loyalty tier. An event holds them as one JSON object."""

import math
from typing import Any

import msgspec

# A larger number is known by its size alone, or points and amounts would all be rare values.
_LARGEST_EXACT = 10
_OBJECT = msgspec.json.Decoder(dict[str, Any])


def own_values(fields: str | dict[str, Any] | None) -> dict[str, Any]:
    """Those that have a value. Text that is no JSON object has none."""
    try:
        values = _OBJECT.decode(fields) if isinstance(fields, str) else fields or {}
    except (msgspec.DecodeError, RecursionError):
        return {}
    return {name: value for name, value in values.items() if value not in (None, "", "(not set)")}


def own_term(value: Any) -> str:
    """What a value is looked up as, whether it came as text, a number or a truth value."""
    text = str(value).strip().lower()
    try:
        number = float(text)
    except ValueError:
        return text
    is_exact = not _LARGEST_EXACT < number < math.inf
    return f"{number:.2g}" if is_exact else f"from {2 ** int(math.log2(number))}"
