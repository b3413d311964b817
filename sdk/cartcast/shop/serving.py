"""Serving the model: here, or packaged for a cloud."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cartcast.output import replacing
from cartcast.shop.folder import ShopFolder
from cartcast_core.errors import InputError
from cartcast_functions.settings import MODEL_FOLDER, SETTINGS_FILE, Settings

if TYPE_CHECKING:
    from cartcast_functions.app import App


class Package(msgspec.Struct, frozen=True):
    path: str
    cloud: str
    model: str
    bytes: int

    def __str__(self) -> str:
        return (
            f"Wrote {self.path} ({self.bytes / 1e6:.1f} MB): model {self.model} for {self.cloud}."
        )


class Serving(ShopFolder):
    def app(self, version: str | None = None) -> "App":
        """The function's HTTP app, with the live model or another version."""
        from cartcast_core.scorer import Scorer
        from cartcast_functions.app import App

        return App(Scorer(self.versions.read(version)), self._function_settings())

    def serve(self, *, port: int = 8080, version: str | None = None) -> None:
        """Answer on 127.0.0.1 with the function's own code, until interrupted."""
        from cartcast_functions.local import local_server

        server = local_server(self.app(version), port)
        print(f"Serving http://127.0.0.1:{server.port}/v1/score", file=sys.stderr, flush=True)
        server.serve_forever()

    def package(self, cloud: str, out: str | Path, *, version: str | None = None) -> Package:
        """Write the function's zip for `aws` or `gcp`. The same model gives the same bytes."""
        from cartcast_export.function_zip import write_zip

        if cloud not in ("aws", "gcp"):
            raise InputError(f"Cannot package for {cloud!r}. Choose aws or gcp.")
        bundle = self.versions.read(version)
        files = {f"{MODEL_FOLDER}/{name}": content for name, content in bundle.files().items()}
        files[SETTINGS_FILE] = msgspec.json.encode(self._function_settings())
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cartcast")
        with replacing(Path(out)) as draft:
            write_zip("aws" if cloud == "aws" else "gcp", files, draft, cache)
        return Package(str(out), cloud, bundle.info.version, Path(out).stat().st_size)

    def _function_settings(self) -> Settings:
        return Settings(origins=self.config.origins)
