"""The model's input: one row of integers per event. Text becomes ids here and nowhere else."""

from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from cartcast_core.errors import InputError
from cartcast_core.pages import page_of
from cartcast_core.schema import FIELD_TABLE, KINDS, LIST_SEPARATOR, RANK, STAGES

WORD_FIELDS = tuple(field.name for field in FIELD_TABLE if field.encoding == "word")
# Id 0 is no value, 1 a value not in the vocabulary, and its entries count from 2.
VOCABULARIES = ("page", "section", *WORD_FIELDS)
MISSING, UNKNOWN, FIRST_ID = 0, 1, 2

_NUMBER_FIELDS = [field for field in FIELD_TABLE if field.encoding in ("number", "total")]
# What each is multiplied by. It is 0 where the event has none.
NUMBERS = {field.name: 100 if field.type == "money" else 1 for field in _NUMBER_FIELDS}
_SCALES = np.array(list(NUMBERS.values()))
_IS_TOTAL = np.array([field.encoding == "total" for field in _NUMBER_FIELDS])
_LARGEST_NUMBER = 10**12

# The columns that each text field gives.
TEXT_COLUMNS = {
    "page": ("page_hash", "page_depth", "page", "section"),
    **{field: (field,) for field in WORD_FIELDS},
    "stages": ("stages",),
}
# The inputs of a model that is trained today.
COLUMNS = (
    *("time", "new_visitor", "new_session", "kind"),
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
    """By default for a model that is trained today. A stored one brings its own arguments."""

    def __init__(
        self,
        vocabularies: Mapping[str, Sequence[str]],
        kind_ids: Mapping[str, int] = RANK,
        stages: Sequence[str] = STAGES,
        inputs: Sequence[str] = COLUMNS,
        *,
        history: bool = True,
    ) -> None:
        if unknown := [name for name in inputs if name not in COLUMN]:
            raise InputError(f"The model reads {unknown[0]}, from a newer cartcast. Upgrade it.")
        self._places = np.array([COLUMN[name] for name in inputs])
        self._kind_ids = np.array([kind_ids.get(kind, -1) for kind in KINDS])
        self._stages, self._history = stages, history
        self._ids = {
            name: {term: number for number, term in enumerate(known, FIRST_ID)}
            for name, known in vocabularies.items()
            if known
        }

    def encode(self, field: str, text: str | None) -> tuple[int, ...]:
        """The values of the field's TEXT_COLUMNS. A field that training lacked counts as empty."""
        if text and field == "stages":
            reached = text.split(LIST_SEPARATOR)
            return (sum(1 << bit for bit, step in enumerate(self._stages) if step in reached),)
        if not text or text == "(not set)" or field not in self._ids:
            return (MISSING,) * len(TEXT_COLUMNS[field])
        if field != "page":
            return (self._ids[field].get(terms(field, text)[field], UNKNOWN),)
        page, section = terms(field, text).values()
        ids = (
            self._ids["page"].get(page, UNKNOWN),
            self._ids.get("section", {}).get(section, UNKNOWN),
        )
        return (crc32(page.encode()) + 1, page.rstrip("/").count("/"), *ids)

    def rows(self, leading: NDArray[np.int64], numbers: NDArray[Any]) -> NDArray[np.int64]:
        """The graph's input.

        Args:
            leading: COLUMNS up to the numbers, with each kind's RANK.
            numbers: The fields in NUMBERS, with NaN for no value.
        """
        kind = leading[:, COLUMN["kind"]]
        counts = ~_IS_TOTAL | (kind == RANK["session_end"])[:, None]
        whole = np.fmin(np.fmax(numbers * _SCALES, 0), _LARGEST_NUMBER).round() * counts
        rows = np.concatenate([leading, whole.astype(np.int64)], axis=1)
        rows[:, COLUMN["kind"]] = self._kind_ids[kind]
        if not self._history:
            rows[:, COLUMN["new_visitor"]] = rows[:, COLUMN["new_session"]]
            rows[:, COLUMN["visit_number"]] = 0
        return rows.take(self._places, axis=1)
