"""A reader's lease on the store's files, so that a load does not delete them under it.

It is SQLite's shared lock on an empty file, which works between threads and processes on every
system, and ends with its process. Readers never wait for writers, nor writers for readers.
"""

import sqlite3
import weakref
from contextlib import closing, suppress
from pathlib import Path

FILE = ".readers"


class Lease:
    """Held for as long as the object lives. A folder that cannot be written gives none."""

    def __init__(self, folder: Path) -> None:
        with suppress(sqlite3.Error):
            database = sqlite3.connect(folder / FILE, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, database.close)
            database.execute("BEGIN")
            database.execute("SELECT * FROM sqlite_master").fetchall()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A Dask worker gets none: the command that sent it the work holds the lease."""
        return object, ()


def is_leased(folder: Path) -> bool:
    if not (folder / FILE).exists():
        return False
    with closing(sqlite3.connect(folder / FILE, timeout=0, isolation_level=None)) as database:
        try:
            database.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            return True
    return False
