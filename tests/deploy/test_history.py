from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from cartcast.deploy.history import embedded_history, forget_visitors
from cartcast_core.errors import CartcastError, InputError
from cartcast_functions.settings import digest
from tests.functions.serving import (
    KEY,
    START_MS,
    VISITOR,
    ga4,
    keyed_app,
    moto_dynamodb,
    send,
    stored,
)
from tests.support import configure

DEPLOYED = '[deployment]\nname = "tea"\nregion = "eu-west-1"\nhistory = "dynamodb"'


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("CARTCAST_KEY", KEY)


def load_visit(shop):
    """A visit of an hour ago, and one of last year."""
    start = datetime.fromtimestamp(START_MS / 1000, UTC)
    rows = [
        (VISITOR, "0", start - timedelta(days=300), "page_view", "/tea"),
        (VISITOR, "1", start, "session_start", "/tea"),
        (VISITOR, "1", start, "page_view", "/tea"),
        (VISITOR, "1", start + timedelta(seconds=30), "add_to_cart", "/tea"),
    ]
    visit = pl.DataFrame(rows, ["visitor_id", "session_id", "time", "kind", "page"], orient="row")
    shop.load(visit)
    return visit[1:].to_dicts()


def test_a_filled_store_knows_a_returning_visitor(copied):
    visit = load_visit(copied)
    configure(copied, "[deployment]\nhistory_days = 1")
    assert [copied.fill_history().new_events for _ in range(2)] == [3, 0]
    back = {"time": START_MS + 3_000_000, "session_id": "2", "page": "/tea"}
    back |= {"source": "(direct)", "medium": "(none)"}
    back |= {"session_source": "(direct)", "session_medium": "(none)"}
    events = [*visit, back | {"kind": "session_start"}, back | {"kind": "page_view"}]
    reply = send(copied.app(), ga4(3000, ga_session_id="2"))
    assert reply == copied.scorer().score(events) | {"history": "ok"}


def test_filling_after_going_live_counts_no_event_twice(copied):
    app = copied.app()
    for second, name in [(1, "page_view"), (31, "add_to_cart"), (90, "begin_checkout")]:
        send(app, ga4(second, name))
    load_visit(copied)
    configure(copied, "[deployment]\nhistory_days = 1")
    copied.fill_history()
    kinds = [event.kind for event in stored(embedded_history(copied))]
    assert sorted(kinds) == ["add_to_cart", "checkout", "page_view", "session_start"]


def test_forgetting_leaves_no_byte_even_while_serving(copied):
    app = copied.app()
    for second in range(230):
        send(app, ga4(second, page_location="/a-page-of-their-own"))
        send(app, ga4(second, client_id=f"other {second % 9}"))

    def content():
        return b"".join(file.read_bytes() for file in copied.path.glob("history.sqlite*"))

    traces = [digest(VISITOR).encode(), b"/a-page-of-their-own"]
    assert all(trace in content() for trace in traces)
    assert "history.sqlite" in forget_visitors(copied, [VISITOR])
    assert not any(trace in content() for trace in traces)
    assert len(stored(embedded_history(copied), "other 0")) == 26
    assert send(app, ga4(300))["history"] == "ok"


def test_forgetting_creates_no_store(shop):
    assert "no server-side history" in forget_visitors(shop, [VISITOR])
    assert not list(shop.path.glob("history*"))


def test_the_deployed_store_is_filled_and_erased_from(copied, monkeypatch):
    load_visit(copied)
    configure(copied, DEPLOYED + "\nhistory_days = 1")
    with moto_dynamodb(monkeypatch) as history:
        assert "DynamoDB" in str(copied.fill_history())
        send(keyed_app(copied.scorer(), history), ga4(0, client_id="stays"))
        assert len(stored(history)) == 3
        assert "cartcast-tea" in forget_visitors(copied, [VISITOR])
        assert (len(stored(history)), len(stored(history, "stays"))) == (0, 1)


def test_forgetting_fails_loudly_if_the_deployed_store_does(shop, monkeypatch):
    configure(shop, DEPLOYED.replace("tea", "missing"))
    with moto_dynamodb(monkeypatch), pytest.raises(CartcastError, match="cartcast-missing"):
        forget_visitors(shop, [VISITOR])


def test_offers_may_not_look_back_further_than_history(copied):
    configure(copied, '[[offers]]\nname = "tea"\nper_days = 60')
    with pytest.raises(InputError, match="history_days"):
        copied.app()
