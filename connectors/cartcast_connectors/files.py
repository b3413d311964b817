"""Finds the files under some paths and hands each to the reader that knows it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from cartcast_connectors import own_schema
from cartcast_connectors.batch import Batch, Locale
from cartcast_connectors.formats.saved_file import reading
from cartcast_connectors.ga4 import files as ga4
from cartcast_connectors.matomo import files as matomo
from cartcast_connectors.ua import files as ua
from cartcast_core.errors import InputError

_READERS = (ga4, matomo, ua, own_schema)
_NOTES = (".md", ".crc", ".ini", ".db")


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Files as named, and folders' files by name, without hidden ones, markers and notes."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name a file or a folder of files.")
        found = [path] if not path.is_dir() else _files_under(path)
        if not found:
            raise InputError(f"{path} holds no files to load. Check the path.")
        files += found
    return files


def _files_under(folder: Path) -> list[Path]:
    files = (
        file
        for file in folder.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        and file.suffix.lower() not in _NOTES
        and file.stem.upper() != "README"
    )
    # Later files win, and GA4's daily table is the better copy of an intraday one.
    return sorted(files, key=lambda file: ("intraday" not in file.name, file))


def read_file(path: Path, locale: Locale) -> Iterator[Batch]:
    with reading(path) as file:
        # BigQuery writes an empty file for a part of a table that has no rows.
        if file.head.strip() in ("", "[]"):
            return
        if file.head.startswith(("```", "//")):
            raise InputError("it starts with a code fence or a comment. Remove those lines.")
        for reader in _READERS:
            if reader.recognises(file):
                yield from reader.read(file, locale)
                return
        raise InputError(
            "it is not a GA4, Universal Analytics or Matomo export, nor a table with the columns "
            "visitor_id, time and kind. Move it away, or export it in one of those forms."
        )
