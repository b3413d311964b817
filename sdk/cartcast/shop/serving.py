"""Serving the model: here, or packaged for a cloud."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cartcast.shop.folder import ShopFolder
from cartcast_functions.logs import Log, no_log

if TYPE_CHECKING:
    from cartcast.deployment.history import Filled
    from cartcast.deployment.packaging import Package
    from cartcast_functions.app import App


class Listening(msgspec.Struct, frozen=True):
    """`history` says whether the keyed route is on."""

    url: str
    port: int
    model: str
    history: bool

    def __str__(self) -> str:
        keyed = " and /v1/event" if self.history else ""
        return f"Serving {self.url}/v1/score{keyed} with model {self.model}. Ctrl-C stops it."


def _to_stderr(listening: Listening) -> None:
    print(listening, file=sys.stderr, flush=True)


class Serving(ShopFolder):
    def app(self, version: str | None = None, *, log: Log = no_log) -> "App":
        """The function's HTTP app, with the live model or another version.

        If the environment has the shop's secret key, the keyed route is on, with its history in
        the shop's folder.
        """
        from cartcast.deployment.history import embedded_history
        from cartcast.deployment.packaging import function_settings
        from cartcast_core.scorer import Scorer
        from cartcast_functions.app import App

        settings = function_settings(self, embedded_history(self))
        return App(Scorer(self.versions.read(version)), settings, log=log)

    def serve(
        self,
        *,
        port: int = 8080,
        version: str | None = None,
        announce: Callable[[Listening], object] = _to_stderr,
    ) -> None:
        """Answer on 127.0.0.1 with the function's own code, until interrupted.

        Args:
            port: 0 takes any free one.
            announce: Told the address once requests are accepted.
        """
        from cartcast_functions.local import HOST, background_log, local_server

        app = self.app(version, log=background_log())
        with local_server(app, port) as server:
            url, model = f"http://{HOST}:{server.port}", app.scorer.info.version
            announce(Listening(url, server.port, model, app.settings.history is not None))
            server.serve_forever()

    def package(
        self, cloud: str, out: str | Path, *, version: str | None = None, terraform: bool = False
    ) -> "Package":
        """Write the function's zip for `aws` or `gcp`, and its Terraform variables beside it.

        The same model and settings give the same bytes.

        Args:
            terraform: Also write there the module, and a main.tf if there is none.
        """
        from cartcast.deployment.packaging import package

        return package(self, cloud, Path(out).expanduser(), version=version, terraform=terraform)

    def fill_history(self, *, embedded: bool = False) -> "Filled":
        """Copy recent loaded events to the keyed route's store, so returning visitors are known.

        Args:
            embedded: Fill the store of `serve`, even if shop.toml names a deployed one.
        """
        from cartcast.deployment.history import fill_history

        # Under the lock, or it could put back a visitor who is being erased.
        with self.locked():
            return fill_history(self, embedded=embedded)
