"""Text whose lines hold any number of cells, as a basket file's do."""

import csv
import io
import re

import polars as pl

from cartcast_connectors.formats.delimited import SEPARATORS
from cartcast_core.errors import InputError


def split_lines(text: str) -> tuple[pl.Series, str | None]:
    """Each line's cells, and the separator; None for white space."""
    text = re.sub(r"\r\n?", "\n", text).replace("\xa0", " ").strip("\ufeff\n")
    separator = _separator(text[:200_000])
    return _cells(_below_the_title(text, separator), separator), separator


def _separator(sample: str) -> str | None:
    """The mark that most lines hold; None where white space parts the items."""
    lines = [line.strip(" ") for line in sample.split("\n")]
    holding = {mark: sum(mark in line for line in lines) for mark in SEPARATORS}
    mark = max(holding, key=holding.__getitem__)
    only_spaces = sum(" " in line and mark not in line for line in lines)
    return mark if holding[mark] > max(only_spaces / 4, only_spaces > 1) else None


def _below_the_title(text: str, separator: str | None) -> str:
    """A title is a line or two of one cell each, set off by the file's only blank line."""
    padding = f"[ {re.escape(separator or '')}]*"
    title, *below = re.split(f"\n(?:{padding}\n)+", text, maxsplit=2)
    if len(below) != 1 or title.count("\n") > 1 or not re.search(r"[^\W\d]", title):
        return text
    cells = _cells(title, separator)
    items = _cells(below[0][:200_000].rpartition("\n")[0], separator).explode().replace("", None)
    is_basket = cells.explode().is_in(items.implode()).any()
    return text if is_basket or (separator and filled(cells).max() != 1) else below[0]


def _cells(text: str, separator: str | None) -> pl.Series:
    """Each line that is not blank or a comment, as a list of trimmed cells."""
    if '"' in text:
        reader = csv.reader(
            io.StringIO(text), delimiter=separator or " ", skipinitialspace=True, strict=True
        )
        try:
            lines = ["\x1f".join(row if separator else filter(None, row)) for row in reader]
        except csv.Error as error:
            raise InputError(
                f"line {reader.line_num} has a stray quote ({error}). Double each quote in a cell."
            ) from None
        rows = pl.Series(lines, dtype=pl.String).str.split("\x1f")
    else:
        whole = pl.Series([text]).str.split("\n").explode()
        rows = whole.str.split(separator) if separator else whole.str.extract_all(r"\S+")
    rows = rows.list.eval(pl.element().str.strip_chars())
    line = rows.list.join(" ").str.strip_chars()
    return rows.filter((line != "") & ~line.str.contains(r"^(# |#$|sep=|```)")).alias("cells")


def filled(rows: pl.Series) -> pl.Series:
    return rows.list.len() - rows.list.count_matches("")
