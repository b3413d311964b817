"""Which files a shop has loaded, so that no result is ever written over one."""

from collections.abc import Iterable
from hashlib import sha256
from os import fsencode
from pathlib import Path

import msgspec

from cartcast.output import write_bytes
from cartcast_core.formats import LOADED

FILE = "loaded.json"


class _Loaded(msgspec.Struct):
    """Hashes, since a file may be named after a visitor."""

    format: int
    paths: set[str]


def remember_loaded(folder: Path, files: Iterable[Path]) -> None:
    known = _read(folder)
    if new := set(map(_hash, files)) - known:
        loaded = _Loaded(LOADED.version, known | new)
        write_bytes(folder / FILE, msgspec.json.encode(loaded, order="deterministic"))


def was_loaded(folder: Path, file: Path) -> bool:
    return _hash(file) in _read(folder)


def _read(folder: Path) -> set[str]:
    return LOADED.read(folder / FILE, _Loaded).paths if (folder / FILE).exists() else set()


def _hash(file: Path) -> str:
    return sha256(fsencode(file.resolve())).hexdigest()[:16]
