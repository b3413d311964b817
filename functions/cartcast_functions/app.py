"""The one HTTP app behind Lambda, Cloud Functions and `cartcast serve`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from cartcast_core.bundle import read_bundle
from cartcast_core.event import Event, Text
from cartcast_core.scorer import Scorer
from cartcast_core.timeline import in_order
from cartcast_functions.messages import (
    MAX_BODY_BYTES,
    RefusalError,
    Request,
    Response,
    decode,
    json_response,
)
from cartcast_functions.settings import MODEL_FOLDER, SETTINGS_FILE, Settings

MAX_EVENTS = 5000


class ScoreRequest(msgspec.Struct):
    events: list[Event]
    visitor_id: Text | int | None = None


_SCORE_REQUEST = msgspec.json.Decoder(ScoreRequest, strict=False)


class App:
    def __init__(self, scorer: Scorer, settings: Settings) -> None:
        self.scorer = scorer
        patterns = (".+" if o == "*" else re.escape(o) for o in settings.origins)
        self._origins = re.compile("|".join(patterns).replace(r"\*", "[a-z0-9.-]+") or "(?!)")
        self._routes: dict[str, tuple[str, Callable[[Request], Any]]] = {
            "score": ("POST", self._score),
            "health": ("GET", self._health),
            "model": ("GET", self._model),
        }

    @classmethod
    def from_folder(cls, folder: Path) -> "App":
        """The app of an unpacked function zip."""
        settings = msgspec.json.decode((folder / SETTINGS_FILE).read_bytes(), type=Settings)
        return cls(Scorer(read_bundle(folder / MODEL_FOLDER)), settings)

    def handle(self, request: Request) -> Response:
        try:
            response = self._route(request)
        except RefusalError as refusal:
            response = json_response(refusal.status, {"error": str(refusal)})
        response.headers["vary"] = "origin"
        origin = request.headers.get("origin", "")
        if origin.isascii() and origin.isprintable() and self._origins.fullmatch(origin):
            response.headers["access-control-allow-origin"] = origin
        return response

    def _route(self, request: Request) -> Response:
        # A gateway's stage or a function's name may stand before the route.
        _, versioned, name = request.path.rstrip("/").rpartition("/v1/")
        if not versioned or name not in self._routes:
            routes = (f"{method} /v1/{name}" for name, (method, _) in self._routes.items())
            raise RefusalError(404, f"No such path. Use {', '.join(routes)}.")
        method, answer = self._routes[name]
        if request.method == "OPTIONS":
            preflight = {
                "access-control-allow-methods": method,
                "access-control-allow-headers": "content-type",
                "access-control-max-age": "7200",
            }
            return Response(204, preflight, b"")
        if request.method != method:
            response = json_response(405, {"error": f"Use the method {method} for /v1/{name}."})
            response.headers["allow"] = f"{method}, OPTIONS"
            return response
        return json_response(200, answer(request))

    def _score(self, request: Request) -> dict[str, Any]:
        events = decode(_SCORE_REQUEST, request.body).events
        if not events:
            raise RefusalError(400, "`events` is empty. Send the visitor's events so far.")
        if len(events) > MAX_EVENTS:
            raise RefusalError(413, f"`events` has over {MAX_EVENTS:,} entries. Send the latest.")
        return self.scorer.reply(in_order(events))

    def _health(self, _: Request) -> dict[str, Any]:
        return {"status": "ok", "model": self.scorer.info.version}

    def _model(self, _: Request) -> dict[str, Any]:
        """Anyone can ask, so this says nothing of the shop's traffic or sales."""
        info = self.scorer.info
        return {
            "model": info.version,
            "type": info.model,
            "calibrated": info.calibrated,
            "last_day": info.last_day,
            "kinds": info.kinds,
            "limits": {"events": MAX_EVENTS, "body_bytes": MAX_BODY_BYTES},
        }
