"""Live purchase scores for online shops.

    shop = cartcast.init("my-shop", timezone="Europe/Berlin", currency="EUR")
    shop.load("ga4-export/")
    shop.train()
    shop.scorer().score(events)

Names load on first use, so that importing cartcast stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import cartcast_core  # noqa: F401  (switches onnxruntime's telemetry off)

if TYPE_CHECKING:
    from cartcast.demonstration import demo as demo
    from cartcast.evidence.flat_table import compare as compare
    from cartcast.fleet.api import load as load
    from cartcast.fleet.api import status as status
    from cartcast.fleet.api import train as train
    from cartcast.insights.api import campaigns as campaigns
    from cartcast.insights.api import rules as rules
    from cartcast.shop import Shop as Shop
    from cartcast.shop import init as init
    from cartcast_connectors.rows import Batch as Batch
    from cartcast_connectors.rows import Locale as Locale
    from cartcast_connectors.rows import make_batch as make_batch
    from cartcast_connectors.source import Source as Source
    from cartcast_core.errors import CartcastError as CartcastError
    from cartcast_core.errors import IncompleteDayError as IncompleteDayError
    from cartcast_core.errors import InputError as InputError
    from cartcast_core.errors import NotEnoughDataError as NotEnoughDataError
    from cartcast_core.errors import SourceError as SourceError
    from cartcast_core.errors import TemporarySourceError as TemporarySourceError
    from cartcast_core.event import Event as Event

_HOMES = {
    "cartcast.demonstration": ("demo",),
    "cartcast.evidence.flat_table": ("compare",),
    "cartcast.fleet.api": ("load", "status", "train"),
    "cartcast.insights.api": ("campaigns", "rules"),
    "cartcast.shop": ("Shop", "init"),
    "cartcast_connectors.rows": ("Batch", "Locale", "make_batch"),
    "cartcast_connectors.source": ("Source",),
    "cartcast_core.errors": (
        "CartcastError",
        "IncompleteDayError",
        "InputError",
        "NotEnoughDataError",
        "SourceError",
        "TemporarySourceError",
    ),
    "cartcast_core.event": ("Event",),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'cartcast' has no attribute {name!r}")
