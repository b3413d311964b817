"""The protocol that an analytics service implements, so that `load` can pull from it."""

from collections.abc import Iterable, Mapping
from datetime import date
from importlib.metadata import entry_points
from typing import Any, Protocol

from cartcast_connectors.rows import Batch, Locale
from cartcast_core.errors import InputError


class Source(Protocol):
    """Pass an instance to `Shop.load`, or register the class under the entry point group
    `cartcast.sources`. It is then built as `cls(settings, locale)` from `[source]` in shop.toml.

    Raise `TemporarySourceError` for a failure worth retrying and `SourceError` for any other.
    """

    # For how many days after its end a day can still change, and so is read again.
    settle_days: int

    def days(self) -> Iterable[date]:
        """The source's own days that may hold events. Calling this proves access."""

    def fetch(self, day: date) -> Iterable[Batch]:
        """All of one day. Nothing of it is stored unless the iteration ends without an error."""


def open_source(settings: Mapping[str, Any], locale: Locale) -> Source:
    """The source that a `[source]` table describes."""
    known = entry_points(group="cartcast.sources")
    options = dict(settings)
    name = options.pop("type", None)
    if not isinstance(name, str) or name not in known.names:
        raise InputError(
            f"[source] in shop.toml has type {name!r}; use one of {', '.join(sorted(known.names))}."
        )
    source: Source = known[name].load()(options, locale)
    return source
