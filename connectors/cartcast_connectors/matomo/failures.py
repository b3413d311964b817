"""Matomo's error replies, in any format, as a cause and a next step."""

import html
import re

import msgspec

from cartcast_connectors.matomo.visits import Reply

_MESSAGES = (
    r'<error message="([^"]*)"',
    r"\AError: (.*)",
    r'<title>Matomo &rsaquo; .*?<div class="content">\s*<h2>(.*?)</h2>',
)
_ADVICE = {
    "authenticate|token": "Create a new token under Personal > Security in Matomo.",
    "'view' access": "Check the site's id, and that the token's user may view that site.",
    "unexpected website|idSite'": "Check the site's id.",
    "deactivated": "Switch the visits log on in the site's settings.",
    "memory size": "Ask for fewer visits at once, or raise PHP's memory_limit.",
    "execution time": "Raise live_query_max_execution_time in Matomo's config.",
}


def error_in(body: str) -> str | None:
    """Matomo's own message, if the body is an error. Status 200 does not rule one out."""
    message = next((m[1] for form in _MESSAGES if (m := re.search(form, body, re.S))), None)
    if body.lstrip().startswith("{"):
        try:
            message = str(msgspec.json.decode(body, type=Reply).message or "")
        except msgspec.DecodeError:
            return None
    return " ".join(re.sub("<[^>]*>", " ", html.unescape(message)).split()) if message else None


def explain(message: str) -> str:
    """The message without anything shaped like a token, and what to do about it."""
    advice = (step for cause, step in _ADVICE.items() if re.search(cause, message, re.I))
    quoted = re.sub(r"(?<=token_auth=)[^&\s]+|\b[0-9a-f]{32}\b", "***", message)[:400]
    return f'"{quoted}" {next(advice, "Correct that and try again.")}'
