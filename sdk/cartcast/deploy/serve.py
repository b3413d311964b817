"""`serve`: the function's own app on this machine."""

import sys
from collections.abc import Callable

from cartcast.deploy.history import embedded_history
from cartcast.deploy.package import function_settings
from cartcast.folder import ShopFolder
from cartcast.output import Result
from cartcast_core.scorer import Scorer
from cartcast_functions.adapters.local import HOST, background_log, local_server
from cartcast_functions.app import App
from cartcast_functions.logs import Log


class Listening(Result, frozen=True):
    """`history` says whether the keyed route is on."""

    url: str
    port: int
    model: str
    history: bool

    def __str__(self) -> str:
        keyed = " and /v1/event" if self.history else ""
        return f"Serving {self.url}/v1/score{keyed} with model {self.model}. Ctrl-C stops it."


def local_app(shop: ShopFolder, version: str | None, log: Log) -> App:
    settings = function_settings(shop, embedded_history(shop))
    return App(Scorer(shop.versions.read(version)), settings, log=log)


def serve(
    shop: ShopFolder, port: int, version: str | None, announce: Callable[[Listening], object] | None
) -> None:
    app = local_app(shop, version, background_log())
    with local_server(app, port) as server:
        url, model = f"http://{HOST}:{server.port}", app.scorer.info.version
        listening = Listening(url, server.port, model, app.settings.history is not None)
        announce(listening) if announce else print(listening, file=sys.stderr, flush=True)
        server.serve_forever()
