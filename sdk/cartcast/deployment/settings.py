"""The `[deployment]` table of shop.toml."""

import re
from typing import Annotated, Literal

import msgspec

# Google's service account ids leave room for no more.
LONGEST_NAME = 21
_NAME = f"[a-z0-9]([a-z0-9-]{{0,{LONGEST_NAME - 2}}}[a-z0-9])?"
# The periods that CloudWatch offers, up to a year.
LogDays = Literal[1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365]


class DeploymentSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """
    Attributes:
        url: The deployed function's address, without `/v1/...`.
        name: Cloud resources are called `cartcast-NAME`. By default, after the shop's folder.
        project: The Google Cloud project.
        max_instances: The cap on scale, and so on the bill.
        reserve_instances: Lambda's cap is a reservation, which a new account may be unable to make.
        history: The store behind the keyed route. With none, a deployed function has no such route.
        key_env: The environment variable that holds the keyed route's secret.
    """

    url: str | None = None
    name: str | None = None
    region: str | None = None
    project: str | None = None
    max_instances: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 5
    reserve_instances: bool = True
    log_days: LogDays = 30
    alarm_email: str | None = None
    history: Literal["dynamodb", "firestore"] | None = None
    history_days: Annotated[int, msgspec.Meta(ge=1, le=400)] = 30
    key_env: str = "CARTCAST_KEY"

    def __post_init__(self) -> None:
        if self.url is not None:
            msgspec.structs.force_setattr(self, "url", base_url(self.url))
        if self.name is not None and not re.fullmatch(_NAME, self.name):
            raise ValueError(
                f"name {self.name!r} must be up to {LONGEST_NAME} lower-case letters, digits and "
                "inner hyphens"
            )
        # The value is not quoted, in case it is the key itself.
        if not re.fullmatch("[A-Z_][A-Z0-9_]*", self.key_env):
            raise ValueError("key_env must name an environment variable, such as CARTCAST_KEY")
        # Filling and erasing must never reach another merchant's store by a default.
        place = "region" if self.history == "dynamodb" else "project"
        if self.history and not (self.name and getattr(self, place)):
            raise ValueError(f"history = {self.history!r} also needs `name` and `{place}`")


def base_url(url: str) -> str:
    """A function's address without a route. Visitors' events travel unencrypted only locally."""
    base = re.sub(r"(/v1(/(score|event|health|model))?)?/*$", "", url.strip())
    host = r"https://[a-z0-9.-]+|http://(127\.0\.0\.1|localhost)"
    if not re.fullmatch(rf"({host})(:\d+)?(/[\w.~%$-]+)*", base, re.I | re.A):
        raise ValueError(
            "the function's url must be like https://host/path, with no query or password "
            "(http:// only for 127.0.0.1 and localhost)"
        )
    return base
