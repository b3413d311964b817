"""The `[push]` table of shop.toml."""

import re
from typing import Annotated, Literal

import msgspec

Band = Literal["high", "medium", "low", "bought"]

# The secret travels in the URL, so plain HTTP is for this machine only.
_ENDPOINT = r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost))(:\d{1,5})?(/[\w./-]*)?"


class PushSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    measurement_id: str | None = None
    api_secret_env: str = "GA4_API_SECRET"
    user_property: str = "cartcast_band"
    bands: tuple[Band, ...] = ("high", "medium", "low", "bought")
    endpoint: str = "https://www.google-analytics.com/mp/collect"
    timeout_s: Annotated[float, msgspec.Meta(gt=0, le=600)] = 20.0
    max_data_age_days: Annotated[int, msgspec.Meta(ge=1, le=36_500)] = 7

    def __post_init__(self) -> None:
        # No message repeats a value, which may be a secret pasted in the wrong place.
        if self.measurement_id is not None and not re.fullmatch("G-[A-Z0-9]+", self.measurement_id):
            raise ValueError("measurement_id must be a web stream's id, such as G-AB12CD34EF")
        if not re.fullmatch("[A-Z_][A-Z0-9_]*", self.api_secret_env):
            raise ValueError(
                "api_secret_env must name an environment variable in capitals, not hold the secret"
            )
        if not re.fullmatch(_ENDPOINT, self.endpoint):
            raise ValueError("endpoint must be an https:// address with no query")
