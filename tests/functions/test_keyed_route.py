import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from cartcast_functions.history.keeper import Keeper
from cartcast_functions.offers import ExperimentSettings, Offer
from cartcast_functions.settings import HistorySettings
from tests.functions.serving import (
    KEY,
    ORIGIN,
    START_MS,
    VISITOR,
    ask,
    ga4,
    keyed_app,
    send,
    stored,
)

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Version/18.0 Mobile/15E Safari/604"
TEA = {"item_id": "t1", "item_category": "tea", "price": "4.5", "quantity": 2}
OFFER = {"offers": (Offer(name="tea"),), "experiment": ExperimentSettings(holdout=0)}


@pytest.fixture
def keyed(scorer, embedded):
    return keyed_app(scorer, embedded, currency="EUR")


def test_events_sent_singly_score_as_the_event_table_does(keyed, scorer):
    sent = {"user_agent": IPHONE, "ga_session_number": "2", "page_referrer": ORIGIN}
    send(keyed, ga4(0, **sent | {"page_referrer": "https://www.google.de/"}))
    send(keyed, ga4(9, "add_to_cart", items=[TEA], **sent))
    reply = send(keyed, ga4(20, page_location=f"{ORIGIN}/checkout?email=a@b.example", **sent))

    same = {"session_id": "1", "visit_number": 2, "device": "mobile", "browser": "Safari"}
    same |= {"source": "google", "medium": "organic", "page": "/tea", "time": START_MS}
    same |= {"session_source": "google", "session_medium": "organic"}
    table = [
        same | {"kind": "session_start"},
        same | {"kind": "page_view"},
        same | {"kind": "add_to_cart", "time": START_MS + 9000, "category": "tea", "value": 9},
        same | {"kind": "checkout", "time": START_MS + 20_000, "page": "/checkout"},
    ]
    assert reply == scorer.score(table) | {"history": "ok"}
    assert send(keyed, ga4(30, "purchase", transaction_id=7))["band"] == "bought"
    assert send(keyed, ga4(3000, ga_session_id=2))["band"] != "bought"


def test_a_copy_gets_the_same_reply_even_after_later_events(keyed, embedded):
    timeless = ga4(0, time=None)
    first = send(keyed, timeless)
    send(keyed, ga4(1, "add_to_cart", time=None))
    assert send(keyed, timeless) == first
    assert [event.name for event in stored(embedded)] == ["page_view", "add_to_cart"]


def test_without_numbering_only_a_quick_repeat_is_a_copy(keyed, embedded):
    for second in (0, 2, 60):
        send(keyed, ga4(second, **{"x-ga-page_id": None, "x-ga-request_count": None}))
    assert [event.time - START_MS for event in stored(embedded)] == [0, 60_000]


def test_an_event_that_the_model_ignores_is_scored_but_not_stored(keyed, embedded):
    assert send(keyed, ga4(0)) == send(keyed, ga4(5, "scroll"))
    assert len(stored(embedded)) == 1


def test_nothing_personal_is_stored(keyed, embedded, tmp_path):
    private = {"user_data": {"email": "a@b.example"}, "ip_override": "203.0.113.9"}
    send(keyed, ga4(0, page_location=f"{ORIGIN}/tea?to=a@b.example", user_agent=IPHONE, **private))
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"/tea" in content
    assert not any(text.encode() in content for text in (VISITOR, "a@b", "203.0", "iPhone", KEY))


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"value": "19.99", "currency": "eur"}, 19.99),
        ({"value": 20, "currency": "USD"}, None),
        ({"value": "19,99"}, None),
        ({"items": [TEA, TEA]}, 18),
    ],
)
def test_values_are_in_the_shops_currency_or_absent(keyed, embedded, fields, value):
    send(keyed, ga4(0, "add_to_cart", **fields))
    assert stored(embedded)[0].value == value


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"client_id": ""}, 400, "client_id"),
        ({"event_name": None}, 400, "event_name"),
        ({"items": {}}, 400, "items"),
        ({"time": START_MS + 86_400_000}, 400, "time"),
        ({"time": START_MS // 1000}, 400, "time"),
        ({"x-ga-gcs": "G110"}, 403, "x-ga-gcs"),
    ],
)
def test_a_refused_event_is_not_stored(keyed, embedded, fields, status, named):
    response = ask(keyed, ga4(0) | fields, path="/v1/event", x_cartcast_key=KEY)
    assert response.status == status
    assert named in json.loads(response.body)["error"]
    assert not stored(embedded)


def test_with_the_store_down_the_event_is_scored_alone(scorer, keyed, monkeypatch):
    lines = []
    down = HistorySettings(store="dynamodb", place="cartcast-tea", days=30, region="eu-west-1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        reply = send(keyed_app(scorer, down, lines.append, **OFFER), ga4(0))
    assert reply == send(keyed, ga4(0)) | {"history": "unavailable"}
    assert (lines[0]["severity"], lines[0]["cause"]) == ("ERROR", "EndpointConnectionError")
    assert lines[1]["history"] == "unavailable"


def test_a_store_that_comes_back_is_used_again(scorer, embedded, tmp_path):
    app = keyed_app(scorer, replace(embedded, place=str(tmp_path / "later" / "history.sqlite")))
    assert send(app, ga4(0))["history"] == "unavailable"
    (tmp_path / "later").mkdir()
    assert send(app, ga4(1))["history"] == "ok"


def test_an_offer_counts_once_however_often_its_event_is_sent(scorer, embedded):
    app = keyed_app(scorer, embedded, **OFFER)
    first = send(app, ga4(100))
    assert first["offer"]["action"] == "tea"
    assert "offer" not in send(app, ga4(200))
    assert send(app, ga4(100, time=START_MS + 100_500)) == first
    assert "offer" not in send(app, ga4(0))
    assert [record.content for record in Keeper(embedded).read(VISITOR).offers] == ["tea"]


def test_of_events_that_arrive_together_one_gets_the_offer(scorer, embedded):
    app = keyed_app(scorer, embedded, **OFFER)
    with ThreadPoolExecutor(8) as pool:
        for visitor in map(str, range(20)):
            events = [ga4(second, client_id=visitor) for second in range(8)]
            assert sum("offer" in reply for reply in pool.map(send, [app] * 8, events)) == 1
            assert len(Keeper(embedded).read(visitor).offers) == 1
