"""`load` of GA4 Parquet, store included, beside two ways of only flattening the same columns."""

from collections.abc import Iterator

import duckdb
import pandas as pd

from benchmarks.harness import Comparison, race, seconds
from benchmarks.support import shops
from cartcast_connectors.ga4.events import FIELDS, ITEM_FIELDS, PARAM_SLOTS, PARAMS

FILES = sorted(shops.EXPORT.glob("*.parquet"))
_ABSENT = ("device.browser", "collected_traffic_source")
_PRESENT = [field for field in FIELDS if not field.startswith(_ABSENT)]


def with_duckdb() -> None:
    def param(key: str) -> str:
        return f"list_filter(event_params, lambda p: p.key = '{key}')[1].value AS p_{key}"

    def text(key: str) -> str:
        return f"coalesce({', '.join(f'p_{key}.{slot}::VARCHAR' for slot in PARAM_SLOTS)})"

    columns = [f'{field} AS "{field}"' for field in _PRESENT] + [text(key) for key in PARAMS]
    columns += [f"list_transform(items, lambda i: i.{field})" for field in ITEM_FIELDS]
    source = f"SELECT *, {', '.join(map(param, PARAMS))} FROM read_parquet($files)"
    query = f"SELECT {', '.join(columns)} FROM ({source})"
    with duckdb.connect() as connection:
        connection.sql(query, params={"files": list(map(str, FILES))}).to_arrow_table()


def with_pandas() -> None:
    paths = [field.split(".") for field in _PRESENT]
    columns = [*dict.fromkeys(path[0] for path in paths), "event_params", "items"]
    for file in FILES:
        rows = []
        for event in pd.read_parquet(file, columns=columns).itertuples():
            row = {}
            for column, *steps in paths:
                value = getattr(event, column)
                for step in steps:
                    value = value and value[step]
                row[".".join([column, *steps])] = value
            for param in event.event_params:
                if param["key"] in PARAMS:
                    slots = (param["value"][slot] for slot in PARAM_SLOTS)
                    row[param["key"]] = next((slot for slot in slots if slot is not None), None)
            for field in ITEM_FIELDS:
                row[field] = [item[field] for item in event.items]
            rows.append(row)
        pd.DataFrame(rows)


def run() -> Iterator[Comparison]:
    ours, duck = race(lambda: shops.empty_shop().load(shops.EXPORT), with_duckdb)
    job = "`load` of 1.6M GA4 rows"
    yield Comparison(job, "DuckDB, only flattening", ours, duck, 1 / 1.25)
    yield Comparison(job, "row-wise pandas", ours, seconds(with_pandas), 25)
