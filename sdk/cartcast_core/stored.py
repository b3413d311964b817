"""Reads the JSON files that a shop keeps, each of which states its `format`."""

from pathlib import Path
from typing import TypeVar

import msgspec

from cartcast_core.errors import InputError

T = TypeVar("T")


class _Header(msgspec.Struct):
    format: int


def read_stored(file: Path, layout: type[T], *, format: int, remedy: str) -> T:
    """`remedy` is what to tell the user if the file is damaged."""
    try:
        content = file.read_bytes()
        if (found := msgspec.json.decode(content, type=_Header).format) != format:
            raise InputError(f"{file} has format {found}, from a newer cartcast. Upgrade cartcast.")
        return msgspec.json.decode(content, type=layout)
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise InputError(f"{file} is damaged ({error}). {remedy}") from None
