"""What people kept of Universal Analytics: BigQuery tables and saved API replies."""

from collections.abc import Iterator

from cartcast_connectors.rows import Batch, Locale
from cartcast_connectors.saved_file import SavedFile
from cartcast_connectors.tables import column_key, read_table
from cartcast_connectors.ua import totals


def recognises(file: SavedFile) -> bool:
    return "fullvisitorid" in column_key(" ".join(file.columns) or file.head[:10_000])


def read(file: SavedFile, locale: Locale) -> Iterator[Batch]:
    yield totals.to_batch(read_table(file), locale)
