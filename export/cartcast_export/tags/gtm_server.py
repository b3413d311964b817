"""The variable template for a server container of Google Tag Manager."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from cartcast_core.arrivals import CLICK_IDS, UTM_KEYS
from cartcast_core.pages import MASK, ROUTING_KEYS

# With the items, the country and the shop's own fields, all that leaves the container.
# `user_data`, `user_id` and `ip_override` never do.
EVENT_KEYS = (
    *("client_id", "event_name", "event_id", "ga_session_id", "ga_session_number"),
    *("page_location", "page_referrer", "user_agent", "transaction_id", "value", "currency"),
    *("x-ga-page_id", "x-ga-request_count"),
)
ITEM_KEYS = ("item_id", "item_name", "item_category", "price", "quantity")

_INFO = {
    "type": "MACRO",
    "id": "cvt_temp_public_id",
    "version": 1,
    "securityGroups": [],
    "displayName": "cartcast score",
    "description": "Adds the event to the visitor's history, and gives the chance of a purchase.",
    "containerContexts": ["SERVER"],
}
_OUTPUTS = {
    "p_purchase": "Chance of a purchase in this visit",
    "band": "Band: high, medium, low or bought",
    "offer_action": "The offer to show",
    "offer_record": "The event name that records the offer",
    "reply": "The whole reply, as an object",
}
_PARAMETERS = [
    {
        "type": "TEXT",
        "name": "key",
        "displayName": "Secret key",
        "help": "The key that was in the environment when the function was packaged.",
        "simpleValueType": True,
        "valueValidators": [{"type": "NON_EMPTY"}],
    },
    {
        "type": "SELECT",
        "name": "output",
        "displayName": "Value",
        "selectItems": [{"value": name, "displayValue": text} for name, text in _OUTPUTS.items()],
        "simpleValueType": True,
        "defaultValue": "p_purchase",
    },
    {
        "type": "CHECKBOX",
        "name": "requireConsentSignal",
        "checkboxText": "Also skip events that carry no consent signal",
        "simpleValueType": True,
        "defaultValue": False,
    },
]


def gtm_server_template(endpoint: str, fields: Mapping[str, str], *, timeout_ms: int = 3000) -> str:
    """The text of a .tpl file. It holds no secret: the key is entered in Tag Manager."""
    url = f"{endpoint}/v1/event"
    settings = {
        "url": url,
        "timeoutMs": timeout_ms,
        "eventKeys": EVENT_KEYS,
        "itemKeys": ITEM_KEYS,
        "mask": MASK,
        "queryKeys": (*ROUTING_KEYS, *UTM_KEYS),
        "clickIds": list(CLICK_IDS),
        "fields": fields,
        "fieldNames": list(fields),
    }
    code = (files("cartcast_export.tags") / "gtm_server.js").read_text("utf-8")
    readable = [*EVENT_KEYS, "items", "x-ga-gcs", "event_location", *fields.values()]
    permissions = [
        _permission("send_http", allowedUrls="specific", urls=[url]),
        _permission("read_event_data", eventDataAccess="specific", keyPatterns=readable),
        _permission("logging", environments="debug"),
    ]
    sections = {
        "INFO": json.dumps(_INFO, indent=2),
        "TEMPLATE_PARAMETERS": json.dumps(_PARAMETERS, indent=2),
        "SANDBOXED_JS_FOR_SERVER": code.replace("__SETTINGS__", json.dumps(settings)).rstrip(),
        "SERVER_PERMISSIONS": json.dumps(permissions, indent=2),
        "TESTS": "scenarios: []",
        "NOTES": "Written by `cartcast tag --for gtm-server`.",
    }
    return "\n\n".join(f"___{name}___\n\n{text}\n" for name, text in sections.items())


def _permission(name: str, **settings: str | list[str]) -> dict[str, Any]:
    param = [{"key": key, "value": _value(value)} for key, value in settings.items()]
    key = {"publicId": name, "versionId": "1"}
    return {"instance": {"key": key, "param": param}, "isRequired": True}


def _value(value: str | list[str]) -> dict[str, Any]:
    if isinstance(value, str):
        return {"type": 1, "string": value}
    return {"type": 2, "listItem": [_value(item) for item in value]}
