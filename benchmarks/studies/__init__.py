"""The published studies, repeated on public data: `python -m benchmarks.studies.NAME --help`."""

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, for docs/published-methods.md."""
    for row in (headings, ["---", *["--:"] * (len(headings) - 1)], *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
