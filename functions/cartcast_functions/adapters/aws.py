"""Lambda: function URLs and API Gateway, payload versions 1 and 2."""

from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import Any

from cartcast_functions.app import App
from cartcast_functions.messages import Request, json_response


def make_handler(app: App) -> Callable[[Any, Any], dict[str, Any]]:
    def handler(event: Any, context: Any = None) -> dict[str, Any]:
        try:
            request = _request(event)
        except (AttributeError, KeyError, TypeError, ValueError):
            problem = "Expected an HTTP event with a method, a path and a text or base64 `body`."
            response = json_response(400, {"error": problem})
        else:
            response = app.handle(request)
        return {
            "statusCode": response.status,
            "headers": response.headers,
            "body": response.body.decode(),
            "isBase64Encoded": False,
        }

    return handler


def _request(event: Mapping[str, Any]) -> Request:
    if "httpMethod" in event:
        method, path = event["httpMethod"], event["path"]
    else:
        http = event["requestContext"]["http"]
        method, path = http["method"], event.get("rawPath") or http["path"]
    headers = {name.lower(): str(value) for name, value in (event.get("headers") or {}).items()}
    body = event.get("body") or ""
    content = b64decode(body) if event.get("isBase64Encoded") else body.encode(errors="replace")
    return Request(str(method).upper(), str(path), headers, content)
