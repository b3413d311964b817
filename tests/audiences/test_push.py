import json
import logging
import os
import sqlite3
import subprocess
import sys
import threading
import traceback
from contextlib import closing
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import polars as pl
import pytest

from cartcast import InputError, SourceError
from cartcast.audiences.ledger import FILE, forget_visitors
from cartcast.audiences.push import AT_ONCE
from cartcast.simulate.ga4_export import write_ga4_export
from cartcast_connectors.batch import EVENT_SCHEMA
from cartcast_export.measurement_protocol import check_property
from tests.support import configure, event, frame, run_cli

SECRET = "s3cr3t-Value"


class Collect(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with self.server.lock:
            status = self.server.status(len(self.server.received))
            if status != 429:
                self.server.received.append(body)
            self.server.query = parse_qs(urlsplit(self.path).query)
        if status is None:
            self.server.stalled.set()
            self.server.released.wait(30)
            return
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Ga4(ThreadingHTTPServer):
    """`status` gives the answer from the number of requests so far; None never answers."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Collect)
        self.received, self.status = [], lambda _: 204
        self.lock = threading.Lock()
        self.stalled, self.released = threading.Event(), threading.Event()

    def bands(self):
        return [(r["client_id"], r["events"][0]["params"]["band"]) for r in self.received]


@pytest.fixture
def ga4():
    with Ga4() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def pushing(copied, ga4, monkeypatch):
    monkeypatch.setenv("GA4_API_SECRET", SECRET)
    configure(
        copied,
        f"""[push]
measurement_id = "G-TEST1"
endpoint = "http://127.0.0.1:{ga4.server_port}/mp/collect"
bands = ["high"]
timeout_s = 20
max_data_age_days = 36500""",
    )
    return copied


def edit(shop, old, new):
    file = shop.path / "shop.toml"
    file.write_text(file.read_text().replace(old, new))


def high(shop):
    return sorted(shop.audience().filter(band="high").select("visitor_id", "band").rows())


def test_audience_bands_are_about_the_days_after_the_visit(trained, simulated):
    audience = trained.audience()
    week_ago = simulated["time"].max() - timedelta(days=7)
    buyers = set(simulated.filter(pl.col("time") > week_ago, kind="purchase")["visitor_id"])
    assert set(audience.filter(band="bought")["visitor_id"]) == buyers
    assert audience.height == simulated["visitor_id"].n_unique()
    assert audience["band"].unique(maintain_order=True).to_list()[::4] == ["high", "bought"]
    assert audience.filter(pl.col("last_seen") < week_ago)["band"].unique().to_list() == ["lapsed"]
    ranked = audience.filter(pl.col("band").is_in(["high", "medium", "low"]))
    assert ranked["p_purchase_7d"].is_sorted(descending=True)
    assert (ranked["band"] == "high").mean() == pytest.approx(0.05, abs=0.005)


def test_a_band_is_sent_once_and_the_secret_goes_nowhere_else(pushing, ga4, caplog):
    with caplog.at_level(logging.DEBUG):
        first, second = pushing.push(), pushing.push()
    assert sorted(ga4.bands()) == high(pushing)
    assert (first.sent, second.sent, second.unchanged) == (len(ga4.received), 0, first.sent)
    assert ga4.received[0]["user_properties"] == {"cartcast_band": {"value": "high"}}
    assert ga4.query == {"measurement_id": ["G-TEST1"], "api_secret": [SECRET]}
    assert "HTTP connection" in caplog.text
    assert SECRET not in caplog.text + repr(first)
    ledger = (pushing.path / FILE).read_bytes()
    assert not any(text.encode() in ledger for text in (SECRET, *dict(ga4.bands())))


def test_an_old_band_is_replaced(pushing, ga4):
    pushing.push()
    buyer, *others = dict(ga4.bands())
    ga4.received.clear()
    pushing.load(frame(event(40 * 86_400, "purchase", visitor_id=buyer)))
    assert (pushing.push().sent, pushing.push().sent) == (1 + len(others), 0)
    assert dict(ga4.bands()) == {buyer: "bought", **dict.fromkeys(others, "lapsed")}


@pytest.mark.parametrize(
    ("status", "message"), [(429, "HTTP 429"), (503, "may have arrived"), (None, "did not answer")]
)
def test_after_a_failure_each_band_still_arrives_once(pushing, ga4, status, message):
    edit(pushing, "timeout_s = 20", "timeout_s = 20" if status else "timeout_s = 1")
    ga4.status = lambda count: 204 if count < 10 else status
    with pytest.raises(SourceError, match=message) as raised:
        pushing.push()
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    edit(pushing, "timeout_s = 1\n", "timeout_s = 20\n")
    ga4.status = lambda _: 204
    assert pushing.push().sent > 0
    assert sorted(ga4.bands()) == high(pushing)


def test_a_refused_connection_loses_nothing(pushing, ga4):
    ga4.shutdown()
    ga4.server_close()
    with pytest.raises(SourceError, match="could not be reached") as raised:
        pushing.push()
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert pushing.push(dry_run=True).sent == len(high(pushing))


def test_a_killed_push_repeats_nothing(pushing, ga4):
    ga4.status = lambda count: 204 if count < 10 else None
    command = [sys.executable, "-m", "cartcast", "push", str(pushing.path)]
    with subprocess.Popen(command) as process:
        assert ga4.stalled.wait(60)
        process.kill()
    ga4.status = lambda _: 204
    assert pushing.push().sent == len(high(pushing)) - 2 * AT_ONCE
    assert len(set(ga4.bands())) == len(ga4.bands())


def test_a_file_and_a_dry_run_send_nothing_and_need_no_secret(pushing, ga4, tmp_path):
    out, env = tmp_path / "audience.csv", {**os.environ, "GA4_API_SECRET": ""}
    done = run_cli("push", pushing.path, "--out", out, "--dry-run", "--json", env=env)
    assert json.loads(done.stdout)["sent"] == len(high(pushing))
    written = pl.read_csv(out, infer_schema=False)
    assert written["visitor_id"].equals(pushing.audience()["visitor_id"])
    assert pushing.push(out).sent == 0
    assert not ga4.received
    assert not (pushing.path / FILE).exists()


def test_the_pushed_event_does_not_come_back_as_a_visit(pushing, ga4, tmp_path):
    pushing.push()
    events, audience = pushing.events(), pushing.audience()
    later = events["time"].max() + timedelta(hours=3)
    returned = [
        {"visitor_id": r["client_id"], "time": later, "kind": "other", **r["events"][0]}
        for r in ga4.received
    ]
    write_ga4_export(pl.from_dicts(returned, schema=EVENT_SCHEMA), tmp_path / "export")
    assert pushing.load(tmp_path / "export").rows_read == len(returned)
    assert pushing.events().equals(events)
    assert pushing.audience().equals(audience)


def test_a_forgotten_visitor_leaves_no_trace(pushing, ga4):
    forget_visitors(pushing.path, ["1.2"])
    assert not (pushing.path / FILE).exists()
    pushing.push()

    def hashes():
        with closing(sqlite3.connect(pushing.path / FILE)) as database:
            return {row[0] for row in database.execute("SELECT visitor FROM sent")}

    before = hashes()
    forget_visitors(pushing.path, [ga4.received[0]["client_id"]])
    (gone,) = before - hashes()
    assert gone not in (pushing.path / FILE).read_bytes()


def test_ids_that_are_not_ga4s_are_left_out(pushing, ga4):
    edit(pushing, '["high"]', '["bought"]')
    pushing.load(frame(event(40 * 86_400, "purchase", visitor_id="0123456789abcdef")))
    assert (pushing.push().not_ga4_ids, ga4.received) == (1, [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('measurement_id = "G-TEST1"', "", "set measurement_id"),
        ("G-TEST1", SECRET, "web stream's id"),
        ("[push]", '[push]\napi_secret_env = "UNSET_SECRET"', "variable UNSET_SECRET"),
        ("[push]", f'[push]\napi_secret_env = "{SECRET}"', "not hold the secret"),
        ("/mp/collect", f"/mp/collect?api_secret={SECRET}", "no query"),
        ("[push]", '[push]\nuser_property = "ga_band"', "would drop"),
        ("max_data_age_days = 36500", "", "out of date"),
    ],
)
def test_mistakes_stop_the_push_before_it_sends(pushing, ga4, old, new, message):
    edit(pushing, old, new)
    with pytest.raises(InputError, match=message) as raised:
        pushing.push()
    assert SECRET not in str(raised.value)
    assert not ga4.received


def test_a_damaged_or_newer_ledger_stops_the_push(pushing, ga4):
    with closing(sqlite3.connect(pushing.path / FILE)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
        pushing.push()
    (pushing.path / FILE).write_text("not a database" * 20)
    with pytest.raises(InputError, match="damaged"):
        pushing.push()
    assert not ga4.received


@pytest.mark.parametrize("name", ["b" * 25, "user_id", "Google_band", "first_visit_time", "1st"])
def test_a_property_that_ga4_would_drop_is_refused(name):
    check_property("b" * 24)
    with pytest.raises(InputError, match="GA4 would drop"):
        check_property(name)
