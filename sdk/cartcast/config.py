"""shop.toml: what it may say, and how it is read and first written."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec

from cartcast.deployment.settings import DeploymentSettings
from cartcast.offers.settings import PushSettings
from cartcast_core.errors import InputError
from cartcast_core.funnel import DEFAULT_RULES, Rule
from cartcast_export.tags.settings import TagSettings
from cartcast_functions.offers import ExperimentSettings, Offer, check_offers

FORMAT = 1

_ORIGIN = re.compile(r"\*|https?://(\*\.)?[a-z0-9.-]+(:\d+)?")


class Filters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Traffic that is no customer's. Entries are patterns with `*`, in any letter case."""

    bot_browsers: tuple[str, ...] = ("*bot", "*bot/*", "*spider*", "*crawler*")
    bot_sources: tuple[str, ...] = ()
    bot_events_per_session: int = 5000
    staff_visitor_ids: tuple[str, ...] = ()
    staff_user_ids: tuple[str, ...] = ()
    staff_pages: tuple[str, ...] = ()
    test_order_ids: tuple[str, ...] = ()


class ShopConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    timezone: str
    currency: str
    format: int = FORMAT
    origins: tuple[str, ...] = ()
    store: str | None = None
    source: dict[str, Any] | None = None
    default_funnel: bool = True
    funnel: tuple[Rule, ...] = ()
    filters: Filters = Filters()
    retention_days: Annotated[int, msgspec.Meta(ge=1, le=36_500)] | None = None
    deployment: DeploymentSettings = DeploymentSettings()
    tag: TagSettings = TagSettings()
    offers: tuple[Offer, ...] = ()
    experiment: ExperimentSettings = ExperimentSettings()
    push: PushSettings = PushSettings()

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"timezone {self.timezone!r} is unknown; use an IANA name such as Europe/Berlin"
            ) from None
        if not re.fullmatch("[A-Z]{3}", self.currency):
            raise InputError(f"currency {self.currency!r} is no ISO code such as EUR or USD")
        check_offers(self.offers)
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise InputError(
                    f"origin {origin!r} must be like https://shop.example, in lower case, "
                    "with no path or final slash"
                )

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The shop's own funnel rules, then the defaults."""
        return self.funnel + (DEFAULT_RULES if self.default_funnel else ())


def read_config(file: Path) -> ShopConfig:
    if not file.is_file():
        raise InputError(
            f"{file.parent} is not a shop: it has no shop.toml. Check the path, or create one "
            "with `cartcast init SHOP --timezone ZONE --currency CODE`."
        )
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig"))
        if settings.get("format", FORMAT) != FORMAT:
            raise InputError(f"format {settings['format']!r} needs a newer cartcast")
        return msgspec.convert(settings, ShopConfig)
    except ValueError as error:
        raise InputError(f"Cannot use {file}: {error}. Correct it and run again.") from None


def first_config(timezone: str, currency: str, origins: Sequence[str]) -> str:
    """The text of a new shop.toml."""
    config = ShopConfig(
        timezone, currency.upper(), origins=tuple(url.lower().rstrip("/") for url in origins)
    )
    return f"""\
format = {FORMAT}
timezone = "{config.timezone}"
currency = "{config.currency}"

# The sites whose pages may read scores, such as "https://shop.example".
origins = {json.dumps(config.origins)}

# Where `cartcast load` pulls from when it is given no files. Secrets stay in the environment.
# [source]
# type = "matomo"
# url = "https://matomo.example"
# site_id = 1
# token_env = "MATOMO_TOKEN"

# The shop's own pages, events and goals, as funnel steps. Changing a rule needs no new load.
# [[funnel]]
# kind = "checkout"
# page = "/order/address*"

# [filters]
# staff_pages = ["/admin*"]
# test_order_ids = ["TEST-*"]
"""
