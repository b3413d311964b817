"""Helpers that several test modules share."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

REPO = Path(__file__).parents[1]
SHARED = REPO.parent / "shared"
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "cartcast", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def event(seconds, kind="page_view", **fields):
    """An event of visitor `v` in session `s`, some seconds after NOON."""
    time = NOON + timedelta(seconds=seconds)
    return {"visitor_id": "v", "session_id": "s", "time": time, "kind": kind, **fields}


def frame(*events):
    return pl.from_dicts(events, infer_schema_length=None)


def configure(shop, toml):
    """Add to shop.toml."""
    with (shop.path / "shop.toml").open("a") as file:
        file.write(f"\n{toml}\n")
