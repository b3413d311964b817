"""Whether a file names a person: in its name, or in its content however that is saved or packed."""

import bz2
import gzip
import json
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterator
from html import escape
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import polars as pl
import pyarrow.parquet as pq

from cartcast_functions.settings import MODEL_FOLDER, SETTINGS_FILE

# A shorter id, such as 17, occurs by chance in pages, programs and binary files.
_TELLING = 8
_NO_DATA = (".html", ".htm", ".svg", ".js", ".tpl", ".tf", ".py", ".md", ".toml", ".tfvars.json")
_BYTES_AT_ONCE, _DEEPEST = 1 << 24, 6
_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# Avro, Arrow, ORC, 7-Zip, RAR, Zstandard and LZ4.
_OPAQUE = (
    b"Obj\x01",
    b"ARROW1",
    b"ORC\x00",
    b"7z\xbc\xaf",
    b"Rar!\x1a",
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
)


class UnreadableError(Exception):
    """The file is locked, damaged, or packed in a way that cartcast cannot undo."""


class Traces:
    def __init__(self, visitor_ids: Collection[str], user_ids: Collection[str]) -> None:
        ids = [*visitor_ids, *(user for user in user_ids if len(user) >= _TELLING)]
        self._patterns = {text: _whole(text) for one in ids for text in _spellings(one)}

    def are_in(self, file: Path, name: str) -> bool:
        try:
            with file.open("rb") as content:
                return any(
                    self._are_in(text, is_data) for text, is_data in _texts(content, name, 0)
                )
        except Exception as error:  # each archive's library has errors of its own
            raise UnreadableError from error

    def _are_in(self, content: bytes, is_data: bool) -> bool:
        # Without its zero bytes, UTF-16 reads as ASCII. A database sets no marks between values.
        is_binary, text = b"\0\0\0\0" in content, content.replace(b"\0", b"").lower()
        for spelling, pattern in self._patterns.items():
            is_telling = len(spelling) >= _TELLING
            is_sought = is_telling or (is_data and not is_binary)
            if is_sought and spelling in text and (is_binary or pattern.search(text)):
                return True
        return False


def _spellings(one: str) -> set[bytes]:
    texts = {one, quote(one, safe=""), json.dumps(one)[1:-1], escape(one), one.replace("/", "\\/")}
    codecs = ("utf-8", "cp1252", "utf-16-le", "utf-16-be")
    saved = {text.encode(codec, "replace") for text in texts for codec in codecs}
    return {content.replace(b"\0", b"").lower() for content in saved}


def _whole(text: bytes) -> re.Pattern[bytes]:
    """Not as part of a longer id. A long one may stand in a cookie, or in a file's name."""
    before, after = (
        (rb"[^\W_]", rb"[^\W_]") if len(text) >= _TELLING else (rb"[\w.-]", rb"[\w-]|\.\w")
    )
    return re.compile(rb"(?<!%b)%b(?!%b)" % (before, re.escape(text), after))


def _texts(content: IO[bytes], name: str, depth: int) -> Iterator[tuple[bytes, bool]]:
    """Names and content in parts, each with whether it may be a table or an export."""
    yield name.encode(errors="replace"), False
    head = content.read(512)
    content.seek(0)
    unpack = next((opener for mark, opener in _STREAMS.items() if head.startswith(mark)), None)
    if head.startswith(_OPAQUE) or depth > _DEEPEST:
        raise UnreadableError
    if unpack:
        yield from _texts(unpack(content), name, depth + 1)
    elif head.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(content)
        names = archive.namelist()
        is_function = SETTINGS_FILE in names and any(
            n.startswith(f"{MODEL_FOLDER}/") for n in names
        )
        for member in () if is_function else names:
            yield from _texts(archive.open(member), member, depth + 1)
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=content) as bundle:
            for entry in bundle:
                if entry.isfile() and (inner := bundle.extractfile(entry)):
                    yield from _texts(inner, entry.name, depth + 1)
    elif head.startswith(b"PAR1"):
        for batch in pq.ParquetFile(content).iter_batches(20_000):
            yield from (
                (text.encode(), True) for column in pl.DataFrame(batch) for text in _values(column)
            )
    else:
        tail = b""
        while chunk := content.read(_BYTES_AT_ONCE):
            yield tail + chunk, not name.lower().endswith(_NO_DATA)
            tail = chunk[-4096:]


def _values(column: pl.Series) -> Iterator[str]:
    if isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _values(field)
    elif column.dtype.is_nested():
        yield from _values(column.explode())
    elif column.dtype in (pl.String, pl.Categorical) or (
        column.dtype.is_integer() and "id" in column.name.lower()
    ):
        yield column.unique().cast(pl.String).str.join("\n").item()
