import shutil
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import pytest

import cartcast
from cartcast import InputError, SourceError, TemporarySourceError
from cartcast.ingest.admission import Admission, Erased
from cartcast.ingest.loader import Loader
from cartcast.ingest.pull import pull
from cartcast.workers import Workers
from cartcast_core.errors import IncompleteDayError
from tests.support import REPO, configure, run_cli

DAYS = [date(2026, 3, 2) + timedelta(days=n) for n in range(4)]


class Till:
    """A third party's source, written against the public names alone."""

    settle_days = 1

    def __init__(self, settings=None, locale=None):
        self.identity = f"till {settings}"
        self.fetched, self.empty, self.failures = [], set(), {}

    def days(self):
        return reversed(DAYS)

    def fetch(self, day):
        self.fetched.append(day)
        if day not in self.empty:
            rows = {
                "visitor_id": "v",
                "time": datetime.combine(day, time(9), UTC),
                "kind": "search",
            }
            yield cartcast.make_batch("till", pl.DataFrame(rows), replaces="day")
        if self.failures.get(day):
            raise self.failures[day].pop(0)


@pytest.fixture
def till():
    return Till()


def run(shop, till, **options):
    """The days that one pull fetched."""
    till.fetched.clear()
    pull(
        Loader(shop.store, Workers(), Admission(shop.config, Erased())), till, shop.path, **options
    )
    return till.fetched


def stored_days(shop):
    return shop.events()["time"].dt.date().to_list()


def test_settled_days_are_pulled_once_even_if_empty(shop, till):
    till.empty = {DAYS[1]}
    assert shop.load(source=till).days_changed == 3
    assert till.fetched == DAYS
    assert shop.load(source=till).notes == ["Nothing new to pull."]
    assert till.fetched == DAYS


def test_a_day_is_read_again_until_it_is_read_after_settling(shop, till):
    now = datetime.combine(DAYS[3], time(13), UTC)
    assert run(shop, till, now=now) == DAYS
    assert run(shop, till, now=now) == DAYS[2:]
    assert run(shop, till, now=now + timedelta(days=9)) == DAYS[2:]
    assert run(shop, till, now=now + timedelta(days=9)) == []


def test_an_empty_reply_never_erases_a_day(shop, till):
    shop.load(source=till)
    till.empty = set(DAYS)
    assert run(shop, till, again=True) == DAYS
    assert stored_days(shop) == DAYS


def test_a_range_leaves_the_other_days_to_a_later_pull(shop, till):
    shop.load(source=till, since="2026-03-03", until=DAYS[3])
    assert stored_days(shop) == DAYS[1:3]
    assert run(shop, till) == [DAYS[0], DAYS[3]]


def test_another_source_or_a_lost_store_starts_anew(shop, till):
    shop.load(source=till)
    assert run(shop, Till("another")) == DAYS
    assert run(shop, till) == []
    shutil.rmtree(shop.path / "events")
    assert run(shop, till) == DAYS


def test_a_failure_keeps_earlier_days_and_none_of_its_own(shop, till):
    till.failures[DAYS[2]] = [SourceError("Refused.")]
    with pytest.raises(SourceError, match=r"2026-03-04: Refused\. The days before it are kept"):
        shop.load(source=till)
    assert till.fetched == DAYS[:3]
    assert stored_days(shop) == DAYS[:2]
    assert run(shop, till) == DAYS[2:]


def test_a_day_counts_as_done_only_after_its_commit(shop, till, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("cartcast.events.store.Store.commit", lambda *_, **__: 1 / 0)
        shop.load(source=till)
    assert not (shop.path / "pulls").exists()
    assert run(shop, till) == DAYS


@pytest.mark.parametrize(
    ("asked", "waits", "succeeds"),
    [([None, 20], [1, 20], True), ([None] * 5, [1, 3, 9, 27], False), ([3600], [], False)],
)
def test_temporary_failures_are_retried(shop, till, asked, waits, succeeds):
    till.failures[DAYS[3]] = [TemporarySourceError("Busy.", retry_after_s=s) for s in asked]
    slept = []
    try:
        run(shop, till, sleep=slept.append)
    except SourceError as error:
        assert "Busy. Run the command again later." in str(error)
    assert slept == waits
    assert stored_days(shop) == (DAYS if succeeds else DAYS[:3])


def test_an_incomplete_day_is_named_and_tried_again(shop, till):
    till.failures[DAYS[1]] = [IncompleteDayError("It is sampled.")]
    summary = shop.load(source=till)
    assert "2026-03-03 was left out and will be tried again: It is sampled." in str(summary)
    assert stored_days(shop) == [DAYS[0], *DAYS[2:]]
    assert run(shop, till) == [DAYS[1]]


def test_the_cost_is_told_before_any_fetch(shop, till):
    till.preview = lambda days: f"{len(days)} days, {len(till.fetched)} fetched"
    told = []
    shop.load(source=till, until=DAYS[1], announce=told.append)
    assert told == ["1 days, 0 fetched"]
    assert shop.load(source=till).notes == ["3 days, 1 fetched"]


def test_a_cost_over_the_cap_stops_the_pull(shop, till):
    def preview(days):
        raise SourceError("Too dear.")

    till.preview = preview
    with pytest.raises(SourceError, match="Too dear"):
        shop.load(source=till)
    assert till.fetched == []


@pytest.mark.parametrize("content", ["{", '{"format": 2}'])
def test_an_unusable_state_file_is_named(shop, till, content):
    shop.load(source=till, until=DAYS[1])
    next((shop.path / "pulls").iterdir()).write_text(content)
    with pytest.raises(InputError, match=r"Delete it|newer cartcast"):
        shop.load(source=till)


def test_a_registered_source_is_found_by_the_command(shop, tmp_path, monkeypatch):
    metadata = tmp_path / "till-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: till\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[cartcast.sources]\ntill = till:Till\n")
    (tmp_path / "till.py").write_text("from tests.ingest.test_pull import Till\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{REPO}")
    configure(shop, '[source]\ntype = "till"')
    result = run_cli("load", shop.path, "--from", DAYS[1], "--until", DAYS[3])
    assert result.returncode == 0, result.stderr
    assert stored_days(shop) == DAYS[1:3]


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ([], {}, r"name export files, or add \[source\]"),
        ([], {"source": "matomo"}, "str is not a source"),
        (["a.csv"], {"since": DAYS[0]}, "are for pulls"),
        ([], {"source": Till(), "since": DAYS[1], "until": DAYS[1]}, "No day is"),
        ([], {"source": Till(), "since": "soon"}, "not a day"),
        ([], {"source": Till(), "visitor": "v"}, "cannot give a single visitor"),
    ],
)
def test_unusable_arguments(shop, inputs, options, cause):
    with pytest.raises(InputError, match=cause):
        shop.load(*inputs, **options)
