"""What a function takes from shop.toml. It travels in the zip as settings.json."""

from hashlib import sha256
from typing import Literal

import msgspec

from cartcast_functions.offers import ExperimentSettings, Offer

SETTINGS_FILE = "settings.json"
MODEL_FOLDER = "model"


class HistorySettings(msgspec.Struct, frozen=True, kw_only=True):
    """
    Attributes:
        place: The DynamoDB table, the Firestore database or the SQLite file.
        days: How long an event counts.
        timeout_s: A store that is slower counts as down, since a tag manager is waiting.
    """

    store: Literal["dynamodb", "firestore", "sqlite"]
    place: str
    days: int
    region: str | None = None
    project: str | None = None
    timeout_s: float = 2.0


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The keyed route is on if there are both `history` and `key_hash`."""

    origins: tuple[str, ...] = ()
    currency: str | None = None
    offers: tuple[Offer, ...] = ()
    experiment: ExperimentSettings = ExperimentSettings()
    history: HistorySettings | None = None
    key_hash: str | None = None


def digest(text: str) -> str:
    """What stands for the secret key in a function, and for a visitor id in a store."""
    return sha256(text.encode(errors="replace")).hexdigest()
