"""Training, the report and scoring on the usual shop, beside the first release."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import REPO, Comparison
from benchmarks.serving import request_body
from benchmarks.support import shops
from benchmarks.support.processes import run_python

RELEASE = "de23758"
_PACKAGES = ("sdk", "connectors", "export", "functions")
_TIMED = """
import sys, time, timeit
folder, export, body, wants_report, *paths = sys.argv[1:]
sys.path[:0] = paths
import cartcast
from cartcast_functions.messages import Request

def best(job, rounds=1, calls=1):
    print(min(timeit.repeat(job, repeat=rounds, number=calls)) / calls)

shop = cartcast.init(folder, timezone="UTC", currency="USD")
shop.load(export)
cpu = time.process_time()
best(shop.train)
print(time.process_time() - cpu)
best(lambda: shop.score(shop.path / "scores.parquet", every_event=True), rounds=3)
app, request = shop.app(), Request("POST", "/v1/score", {}, body.encode())
best(lambda: app.handle(request), rounds=5, calls=300)
if wants_report:
    best(shop.report)
"""


def _times(source: Path, body: str, *, report: bool) -> list[float]:
    paths = (source / package for package in _PACKAGES)
    arguments = (shops.scratch(), shops.EXPORT, body, "yes" * report, *paths)
    return list(map(float, run_python("-c", _TIMED, *arguments).printed))


def run() -> Iterator[Comparison]:
    archive = subprocess.check_output(["git", "archive", RELEASE, *_PACKAGES], cwd=REPO)
    subprocess.run(["tar", "x"], input=archive, cwd=(old := shops.scratch()), check=True)
    (shop := shops.empty_shop()).load(min(shops.EXPORT.iterdir()))
    body = request_body(shop.events().filter(kind="page_view"), 20, 8)
    train, cpu, score, request, report = _times(REPO, body, report=True)
    theirs = _times(old, body, report=False)
    yield Comparison("`train`", "0.1.0", train, theirs[0], 2)
    yield Comparison("its processor time", "0.1.0", cpu, theirs[1])
    yield Comparison("`report` after it", "0.1.0's `train`", report, theirs[0], 4)
    yield Comparison("`score --every-event`", "0.1.0", score, theirs[2], 1.5)
    yield Comparison("a request of 44 events", "0.1.0", request * 1e3, theirs[3] * 1e3, 1.5, "ms")
