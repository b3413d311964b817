"""Sends a visitor's band to GA4 as a user property."""

import logging
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import requests
from urllib3.exceptions import ConnectTimeoutError, ProxyError

from cartcast_core.errors import InputError
from cartcast_core.schema import PUSHED_EVENT

# Two numbers from Google's script, a server container's text and number, or a UUID.
CLIENT_ID = r"^([!-~]{1,200}\.[0-9]{1,20}|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$"

_RESERVED = (
    "(?i:ga|google|firebase)_.*|user_id|first_(open|visit)_time|first_open_after_install"
    "|last_deep_link_referrer"
)

# urllib3 logs each URL, and Google wants the secret in it.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(lambda record: "api_secret=" not in record.getMessage())


def band_payload(client_id: str, user_property: str, band: str) -> dict[str, Any]:
    """It has no session id and no engagement time, so that it extends no visit."""
    return {
        "client_id": client_id,
        "user_properties": {user_property: {"value": band}},
        "events": [{"name": PUSHED_EVENT, "params": {"band": band}}],
    }


def check_property(name: str) -> None:
    """Refuse a name that GA4 would answer with a 2xx and then drop."""
    if re.fullmatch(_RESERVED, name) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,23}", name):
        raise InputError(
            f"GA4 would drop the user property {name!r}. Use up to 24 letters, digits and _, "
            "starting with a letter, and no name or prefix that Google reserves."
        )


@dataclass(frozen=True)
class Failure:
    """`reason` follows the endpoint's address in a sentence, and never holds the secret."""

    reason: str
    may_have_arrived: bool


class Collector:
    """One web stream's collection endpoint. It never retries: GA4 would count both copies."""

    def __init__(self, endpoint: str, measurement_id: str, secret: str, timeout_s: float) -> None:
        self._endpoint, self._timeout_s = endpoint, timeout_s
        self._session = requests.Session()
        self._session.params = {"measurement_id": measurement_id, "api_secret": secret}
        self._session.headers["content-type"] = "application/json"

    def send(self, payload: Mapping[str, Any]) -> Failure | None:
        try:
            status = self._session.post(
                self._endpoint,
                msgspec.json.encode(payload),
                timeout=self._timeout_s,
                allow_redirects=False,
            ).status_code
        except requests.RequestException as error:
            if _never_connected(error):
                return Failure(f"could not be reached ({type(error).__name__})", False)
            return Failure(f"did not answer ({type(error).__name__})", True)
        # A gateway can fail after it has passed the request on.
        return None if status < 300 else Failure(f"answered HTTP {status}", status >= 500)

    def close(self) -> None:
        self._session.close()


def _never_connected(error: requests.RequestException) -> bool:
    reason = getattr(next(iter(error.args), None), "reason", None)
    # To urllib3, a refused connection and an unknown host are kinds of ConnectTimeoutError.
    return (
        isinstance(error, requests.exceptions.InvalidURL)
        or isinstance(reason, ConnectTimeoutError | ProxyError)
        or any(isinstance(a, ssl.SSLCertVerificationError) for a in getattr(reason, "args", ()))
    )
