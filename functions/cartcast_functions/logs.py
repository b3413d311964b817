"""Structured logs: one JSON object a line, which both clouds index by field."""

import os
from collections.abc import Callable
from typing import Any

import msgspec

Log = Callable[[dict[str, Any]], object]


def no_log(fields: dict[str, Any]) -> None:
    pass


def log_to_stderr(fields: dict[str, Any]) -> None:
    """One unbuffered write, so that threads' lines never mix and a frozen function loses none."""
    os.write(2, msgspec.json.encode(fields) + b"\n")
