from collections.abc import Iterator

from cartcast_connectors.rows import Batch, Locale
from cartcast_connectors.saved_file import SavedFile


def recognises(file: SavedFile) -> bool:
    return False


def read(file: SavedFile, locale: Locale) -> Iterator[Batch]:
    raise NotImplementedError
