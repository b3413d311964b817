"""Cloud Functions, through functions-framework, which hands over a Flask request."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from cartcast_functions.app import App
from cartcast_functions.messages import MAX_BODY_BYTES, Request

if TYPE_CHECKING:
    from werkzeug import Request as WebRequest

Reply = tuple[bytes, int, dict[str, str]]


def make_handler(app: App) -> Callable[["WebRequest"], Reply]:
    def handler(request: "WebRequest") -> Reply:
        headers = {name.lower(): value for name, value in request.headers.items()}
        # Reading stops just past the limit, so an endless body costs no memory. One that breaks
        # off, with whichever error the web server has for that, is refused as unfinished JSON.
        body = bytearray()
        with suppress(Exception):
            while len(body) <= MAX_BODY_BYTES and (chunk := request.stream.read(1 << 16)):
                body += chunk
        response = app.handle(Request(request.method, request.path, headers, bytes(body)))
        return response.body, response.status, response.headers

    return handler
