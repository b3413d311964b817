"""The model's input: one row of integers per event. Text becomes ids here and nowhere else."""

from collections.abc import Mapping, Sequence
from zlib import crc32

from cartcast_core.event import LIST_SEPARATOR, STAGES
from cartcast_core.pages import page_of

CONTEXT_FIELDS = ("category", "device", "browser", "source", "medium", "campaign", "country")
# Each has a vocabulary. Id 0 is no value, 1 a value not in it, and its entries count from 2.
VOCABULARIES = ("page", "section", *CONTEXT_FIELDS)
MISSING, UNKNOWN, FIRST_ID = 0, 1, 2

# `value` is in hundredths; each number is 0 where the event has none.
NUMBERS = {"value": 100, "visit_number": 1, "page_views": 1, "hits": 1, "duration_s": 1}
LARGEST_NUMBER = 10**12

# The columns that each text field gives.
TEXT_COLUMNS = {
    "page": ("page_hash", "page_depth", "page", "section"),
    **{field: (field,) for field in CONTEXT_FIELDS},
    "stages": ("stages",),
}
COLUMNS = (
    "time",
    "new_visitor",
    "new_session",
    "kind",
    *(column for columns in TEXT_COLUMNS.values() for column in columns),
    *NUMBERS,
)
COLUMN = {name: place for place, name in enumerate(COLUMNS)}


def terms(field: str, text: str) -> dict[str, str]:
    """What a field's value is looked up as, in each vocabulary that it feeds."""
    if field != "page":
        return {field: text.strip().lower()}
    page = page_of(text).lower().rstrip("/") or "/"
    return {"page": page, "section": "/".join(page.split("/")[:-1][:3]) or "/"}


class Encoder:
    def __init__(self, vocabularies: Mapping[str, Sequence[str]]) -> None:
        self._ids = {
            name: {term: number for number, term in enumerate(known, FIRST_ID)}
            for name, known in vocabularies.items()
            if known
        }

    def encode(self, field: str, text: str | None) -> tuple[int, ...]:
        """The values of the field's TEXT_COLUMNS. A field that training lacked counts as empty."""
        if text and field == "stages":
            reached = text.split(LIST_SEPARATOR)
            return (sum(1 << bit for bit, stage in enumerate(STAGES) if stage in reached),)
        if not text or text == "(not set)" or field not in self._ids:
            return (MISSING,) * len(TEXT_COLUMNS[field])
        found = terms(field, text)
        ids = tuple(self._ids.get(name, {}).get(term, UNKNOWN) for name, term in found.items())
        if field != "page":
            return ids
        return (crc32(found["page"].encode()) + 1, found["page"].rstrip("/").count("/"), *ids)
