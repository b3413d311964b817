"""Progress, shown only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    if not sys.stderr.isatty():
        return iter(items)
    from rich import console, progress

    terminal = console.Console(stderr=True)
    return iter(progress.track(items, label, total, console=terminal, transient=True))
