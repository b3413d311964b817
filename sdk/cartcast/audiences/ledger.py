"""The band that each visitor was last sent, under a keyed hash of their id."""

import hmac
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cartcast_core.errors import InputError
from cartcast_core.formats import LEDGER

FILE = "pushed.sqlite"

_CREATE = f"""
BEGIN;
CREATE TABLE hashing (key BLOB NOT NULL);
INSERT INTO hashing VALUES (x'{{key}}');
CREATE TABLE sent (
    visitor BLOB, destination TEXT, band TEXT NOT NULL, PRIMARY KEY (visitor, destination)
) WITHOUT ROWID;
PRAGMA user_version = {LEDGER.version};
COMMIT;
"""


class Ledger:
    """Each change is on disk when its method returns."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._key: bytes = database.execute("SELECT key FROM hashing").fetchone()[0]

    def bands(self, destination: str, visitor_ids: Iterable[str]) -> list[str | None]:
        query = "SELECT visitor, band FROM sent WHERE destination = ?"
        sent = dict(self._database.execute(query, [destination]))
        return [sent.get(self._hash(visitor_id)) for visitor_id in visitor_ids]

    def write(self, destination: str, bands: Iterable[tuple[str, str | None]]) -> None:
        """Set each visitor's band, or with None remove it."""
        with self._database as database:
            for visitor_id, band in bands:
                row = (self._hash(visitor_id), destination)
                database.execute("DELETE FROM sent WHERE visitor = ? AND destination = ?", row)
                if band:
                    database.execute("INSERT INTO sent VALUES (?, ?, ?)", (*row, band))

    def forget(self, visitor_ids: Iterable[str]) -> None:
        with self._database as database:
            hashes = ([self._hash(visitor_id)] for visitor_id in visitor_ids)
            database.executemany("DELETE FROM sent WHERE visitor = ?", hashes)
        # Splitting a page can leave a copy of a row that secure_delete does not know of.
        self._database.execute("VACUUM")

    def _hash(self, visitor_id: str) -> bytes:
        return hmac.digest(self._key, visitor_id.encode(), "sha256")[:16]


@contextmanager
def open_ledger(shop: Path, *, create: bool) -> Iterator[Ledger]:
    """The shop's ledger. If it has none and none is to be created, an empty one in memory."""
    file = shop / FILE
    try:
        with closing(sqlite3.connect(file if create or file.exists() else ":memory:")) as database:
            database.execute("PRAGMA secure_delete = ON")
            found = database.execute("PRAGMA user_version").fetchone()[0]
            if not found:
                database.executescript(_CREATE.format(key=secrets.token_hex(32)))
            LEDGER.check(found or LEDGER.version, file)
            yield Ledger(database)
    except sqlite3.Error as error:
        raise InputError(f"Cannot use {file} ({error}). {LEDGER.remedy}") from None


def forget_visitors(shop: Path, visitor_ids: Iterable[str]) -> None:
    """Hold the shop's lock."""
    with open_ledger(shop, create=False) as ledger:
        ledger.forget(visitor_ids)
