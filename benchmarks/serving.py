"""A whole request, and a process's start, beside the same handler on eager torch."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator

import msgspec
import polars as pl

from benchmarks.harness import Comparison, race
from benchmarks.support import eager, shops
from benchmarks.support.processes import race_processes
from cartcast_functions.adapters.aws import make_handler
from cartcast_functions.app import App

CALLS = 300
_TAG_FIELDS = ("session_id", "time", "kind", "page", "visit_number", "device", "browser", "source")
_FIRST_ANSWER = """
import sys
from pathlib import Path
from cartcast_functions.app import App
from cartcast_functions.adapters.aws import make_handler
event = {"httpMethod": "POST", "path": "/v1/score", "body": sys.argv[2]}
assert make_handler(App.from_folder(Path(sys.argv[1])))(event, None)["statusCode"] == 200
"""
_ONLY_OPEN = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


def request_body(events: pl.DataFrame, current: int, each_earlier: int) -> str:
    """Real events, as a session of `current` events after three earlier ones."""
    rows = events.head(current + 3 * each_earlier).with_row_index()
    session = (pl.col("index") // each_earlier).clip(upper_bound=3)
    rows = rows.with_columns(
        session_id=session.cast(pl.String),
        time=pl.first("time") + pl.duration(days=session, seconds=20 * pl.col("index")),
    )
    body = {"visitor_id": "v", "events": rows.select(_TAG_FIELDS).to_dicts()}
    return msgspec.json.encode(body).decode()


@contextlib.contextmanager
def _logs_discarded() -> Iterator[None]:
    """Both handlers still write their log line."""
    stderr = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)


def run() -> Iterator[Comparison]:
    shop, fitted = shops.trained()
    folder = shops.scratch()
    zipfile.ZipFile(shop.package("gcp", shops.scratch() / "function.zip").path).extractall(folder)
    eager.save(fitted.module, folder)
    events = shop.shards()[0].events().filter(~pl.col("kind").is_in(["other", "purchase"]))

    handlers = [make_handler(app) for app in (App.from_folder(folder), eager.eager_app(folder))]
    for current, each_earlier, goal in ((20, 8, 3), (500, 500, None)):
        body = request_body(events, current, each_earlier)
        event = {"httpMethod": "POST", "path": "/v1/score", "body": body}
        calls = CALLS * 20 // current
        with _logs_discarded():
            ours, theirs = (json.loads(h(event, None)["body"])["p_purchase"] for h in handlers)
            assert abs(ours - theirs) < 1e-4
            times = race(
                *(lambda h=h, e=event, n=calls: [h(e, None) for _ in range(n)] for h in handlers),
                rounds=5,
            )
        job = f"a request of {current + 3 * each_earlier:,} events"
        yield Comparison(job, "eager torch", *(t * 1000 / calls for t in times), goal, "ms")

    body = request_body(events, 20, 8)
    ours, floor = race_processes(
        ["-c", _FIRST_ANSWER, folder, body], ["-c", _ONLY_OPEN, folder / "model" / "model.onnx"]
    )
    (torch,) = race_processes(["-m", "benchmarks.support.eager", folder, body], rounds=2)
    job = "process start to first answer"
    yield Comparison(job, "eager torch", ours.seconds, torch.seconds, 5)
    yield Comparison(job, "only opening the model", ours.seconds, floor.seconds, 1 / 1.5)
    yield Comparison("its peak memory", "eager torch", ours.megabytes, torch.megabytes, None, "MB")
    ours, numpy = race_processes(["-m", "cartcast", "--help"], ["-c", "import numpy"])
    yield Comparison("`cartcast --help`", "`import numpy`", ours.seconds, numpy.seconds, 1 / 2)
