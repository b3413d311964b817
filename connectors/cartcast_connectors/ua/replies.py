"""Replies of `reports:batchGet` become tables."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import polars as pl

from cartcast_connectors.ua.activity import CLIENT_ID
from cartcast_core.errors import InputError
from cartcast_core.schema import SESSION

NAMED_IDS = {"clientId": "visitor_id", "sessionId": "session_id"}

_NO_VISITORS = (
    "it is a Universal Analytics report of totals, which holds no single visitors. "
    "Only reports with a client id and a session id among their dimensions can be loaded."
)


class _Row(msgspec.Struct):
    metrics: list[dict[str, Any]]
    dimensions: list[str] = []


class _Data(msgspec.Struct, rename="camel"):
    rows: list[_Row] = []
    row_count: int = 0
    samples_read_counts: list[int] = []


class _Metrics(msgspec.Struct, rename="camel"):
    metric_header_entries: list[dict[str, str]]


class _Header(msgspec.Struct, rename="camel"):
    metric_header: _Metrics
    dimensions: list[str] = []


class Page(msgspec.Struct, rename="camel"):
    column_header: _Header
    data: _Data
    next_page_token: str | None = None


class BatchGetReply(msgspec.Struct):
    reports: list[Page]


@dataclass(frozen=True)
class UaReport:
    """`loss` says why `table` is not all that was tracked."""

    table: pl.DataFrame
    loss: str | None


def join_pages(pages: Iterable[Page]) -> list[UaReport]:
    """Pages with the same columns are one report. Columns lose their `ga:`."""
    by_columns = defaultdict(list)
    for page in pages:
        header = page.column_header
        metrics = [entry.get("name", "") for entry in header.metric_header.metric_header_entries]
        by_columns[_bare(header.dimensions), _bare(metrics)].append(page)
    return [_report(*columns, same) for columns, same in by_columns.items()]


def _bare(names: list[str]) -> tuple[str, ...]:
    return tuple(name.removeprefix("ga:").strip() for name in names)


def _report(dimensions: tuple[str, ...], metrics: tuple[str, ...], pages: list[Page]) -> UaReport:
    rows = [
        (*row.dimensions, *(str(value) for one in row.metrics for value in one.get("values", ())))
        for page in pages
        for row in page.data.rows
    ]
    names = [*dimensions, *metrics]
    # A second date range adds its values after those of the first.
    if any(len(row) != len(names) for row in rows):
        raise InputError("a report's rows do not match its header. Load reports of one date range.")
    table = pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
    table = table.cast(dict.fromkeys(metrics, pl.Float64)).unique(maintain_order=True)
    whole = table.filter(*(pl.col(name) != "(other)" for name in dimensions), True)
    loss = None
    if any(page.data.samples_read_counts for page in pages):
        loss = "is sampled"
    elif whole.height < table.height:
        loss = "has rows merged into (other)"
    elif table.height < (promised := max(page.data.row_count for page in pages)):
        loss = f"has {table.height:,} of its {promised:,} rows"
    return UaReport(whole, loss)


def guess_ids(tables: list[pl.DataFrame]) -> dict[str, str]:
    """Which custom dimensions hold the visitor and the session, where their values settle it."""
    table = max(tables, key=lambda table: ("dateHourMinute" in table, table.height))
    ids = [
        name
        for name in table.columns
        if re.fullmatch(r"dimension\d+", name) and _share(table[name], r"^\S*\d\S{5,}$") > 0.5
    ]
    names = {name: field for name, field in NAMED_IDS.items() if name in table}
    lacking = [field for field in SESSION if field not in names.values()]
    if "visitor_id" in lacking and not ids:
        raise InputError(_NO_VISITORS)
    clients = [name for name in ids if _share(table[name], rf"^(GA\d\.\d\.)?{CLIENT_ID}$") > 0.5]
    if "visitor_id" not in lacking:
        ids = [name for name in ids if name not in clients]
    elif len(clients) == 1:
        ids = [*clients, *(name for name in ids if name not in clients)]
    elif len(ids) == 2 and table[ids[0]].n_unique() != table[ids[1]].n_unique():
        ids.sort(key=lambda name: table[name].n_unique())
        # Each session has one visitor.
        ids = ids if table.select(ids).n_unique() == table[ids[1]].n_unique() else []
    elif len(lacking) == 2:
        ids = []
    if lacking and len(ids) != len(lacking):
        raise InputError(
            "it is not clear which dimensions hold the visitor and the session. "
            "In each columnHeader, rename them to ga:clientId and ga:sessionId."
        )
    return dict(zip(ids, lacking, strict=False))


def _share(values: pl.Series, pattern: str) -> float:
    known = values.filter(values != "(not set)")
    return int(known.str.contains(pattern).sum()) / max(len(known), 1)
