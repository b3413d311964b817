"""Live purchase scores for online shops.

    shop = cartcast.init("my-shop", timezone="Europe/Berlin", currency="EUR")
    shop.load("ga4-export/")
    shop.train()
    shop.scorer().score(events)

`__init__.pyi` lists the public names. Each loads on first use, so that importing stays quick.
"""

import re
from importlib import import_module
from pathlib import Path

import cartcast_core  # noqa: F401  (switches onnxruntime's telemetry off)

__version__ = "0.2.0"

_STUB = Path(__file__).with_suffix(".pyi").read_text()
_HOMES = {name: home for home, name in re.findall(r"^from (\S+) import (\w+)", _STUB, re.M)}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'cartcast' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
