"""The cloud stores' stand-ins under concurrent events. The embedded one is in tests/functions."""

import socket
import time
from datetime import datetime

import pytest
from google.cloud import firestore
from msgspec.structs import replace

from cartcast_functions.settings import HistorySettings, digest
from tests.functions import serving
from tests.real.function_parts import firestore_emulator


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        firestore_emulator(tmp_path_factory.mktemp("firestore"), monkeypatch) as history,
    ):
        yield replace(history, timeout_s=60)


@pytest.fixture
def in_firestore(emulator, request):
    """A database of this test's own."""
    return replace(emulator, place=f"db-{digest(request.node.name)[:8]}")


def test_concurrent_events_in_dynamodb(trained, monkeypatch):
    with serving.moto_dynamodb(monkeypatch) as history:
        serving.check_concurrent_events(trained.scorer(), history)


def test_concurrent_events_in_firestore(trained, in_firestore):
    serving.check_concurrent_events(trained.scorer(), in_firestore)


def test_firestore_is_a_set(in_firestore):
    serving.check_store_is_a_set(in_firestore)


def test_firestore_needs_the_key_and_holds_a_hash_and_a_timestamp(trained, in_firestore):
    serving.check_key_is_needed(trained.scorer(), in_firestore)
    client = firestore.Client(in_firestore.project, database=in_firestore.place)
    [document] = client.collection("history").get()
    assert document.id == digest(serving.VISITOR)
    assert isinstance(expires := document.get("expires"), datetime)
    assert expires.timestamp() == pytest.approx(time.time() + 30 * 86_400, abs=300)


def test_with_firestore_down_the_event_is_scored_alone(trained, monkeypatch):
    down = HistorySettings(store="firestore", place="cartcast-tea", days=30, project="tea-shop")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", f"127.0.0.1:{deaf.getsockname()[1]}")
        reply = serving.send(serving.keyed_app(trained.scorer(), down), serving.ga4(0))
    assert reply["history"] == "unavailable"
