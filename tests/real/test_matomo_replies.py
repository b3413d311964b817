"""Recorded replies of a real Matomo, against what was sent to it."""

import json
import tarfile
from collections import Counter

import polars as pl
import pytest

import cartcast
from tests.connectors.matomo_stand_in import TOKEN, serving
from tests.support import SHARED, configure

CAUSES = {
    "bad_date": "Date format",
    "bad_format": "format 'json2'",
    "bad_segment": "not a supported segment",
    "bad_token": "Unable to authenticate",
    "bad_visitor_id_segment": "16 hex",
    "bearer_header": "'view' access",
    "missing_idsite": "idSite",
    "no_access": "'view' access",
    "no_token": "'view' access",
    "out_of_memory": "memory size",
    "secure_token_in_get": "POST parameter",
    "unknown_method": "does not exist",
    "unknown_site": "999",
    "visitor_log_disabled": "deactivated",
    "visitor_profile_disabled": "deactivated",
}


@pytest.fixture(scope="module")
def replies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replies")
    with tarfile.open(SHARED / "data" / "matomo-replies.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "matomo-replies"


@pytest.fixture(scope="module")
def events_of(tmp_path_factory, replies):
    def events_of(*names, timezone="Europe/Berlin"):
        shop = cartcast.init(tmp_path_factory.mktemp("shop"), timezone=timezone, currency="EUR")
        shop.load(*(replies / name for name in names))
        return shop.events()

    return events_of


@pytest.fixture(scope="module")
def events(events_of):
    return events_of("visits_all.en.json")


def test_counts(events):
    assert (events["session_id"].n_unique(), events["visitor_id"].n_unique()) == (212, 50)
    orders = events.filter(kind="purchase")
    assert (orders.height, orders["value"].count()) == (15, 14)
    assert orders["value"].sum() == pytest.approx(6921.30)
    cut = orders.filter(pl.col("value").is_null())
    assert cut.equals(events.filter(session_id=cut["session_id"].item()).tail(1))


@pytest.mark.parametrize("language", ["en", "de"])
@pytest.mark.parametrize("form", ["json", "xml", "csv", "tsv"])
def test_every_form_and_language_gives_the_same_events(events, events_of, language, form):
    assert events_of(f"visits_all.{language}.{form}").equals(events)


def test_every_returned_action_is_at_its_true_time(events, replies):
    returned = Counter()
    for visit in json.loads((replies / "visits_all.en.json").read_bytes()):
        kinds = [action["type"] for action in visit["actionDetails"]]
        returned[str(visit["idVisit"])] = len(kinds) - kinds.count("ecommerceAbandonedCart")
    actions = events.filter(
        ~pl.col("name").is_in(["session_start", "session_end", "product_view"]),
        (pl.col("kind") != "purchase") | pl.col("order_id").is_not_null(),
    )
    assert Counter(actions["session_id"]) == returned

    hit_kinds = {
        "page_view": {"page", "product_view", "category_view", "checkout_page"},
        "purchase": {"order"},
        "content": {"content_impression"},
    }
    sent = {
        (str(number), hit["ts"] * 10**6, hit["kind"])
        for visit in json.loads((replies / "ground_truth.json").read_bytes())["visits"]
        for number in visit["matomo_idVisit"]
        for hit in visit["hits"]
    }
    for row in actions.with_columns(pl.col("time").dt.epoch("us")).iter_rows(named=True):
        kinds = hit_kinds.get(row["name"], {"event" if row["event_category"] else row["name"]})
        if row["goal"]:
            kinds = {"goal", "checkout_page"}
        assert any((row["session_id"], row["time"], kind) in sent for kind in kinds), row
    print(f"{actions.height} actions")


def test_a_left_cart_follows_all_of_its_visit(events):
    ends = events.filter(kind="session_end")
    assert ends.height > 20
    assert ends.equals(
        events.unique("session_id", keep="last", maintain_order=True).filter(kind="session_end")
    )


def test_overlapping_pages_and_profiles_add_up(events, events_of):
    pages = [f"paging/cursor_{n}.json" for n in range(3)]
    assert events_of(*pages, "profile_dst.xml", "profile_long_visit.json").equals(events)


def test_ordered_alone_adds_no_purchase(events_of):
    repeated = events_of("odd_input/visits.json").filter(session_id="9217")
    assert repeated["kind"].to_list() == ["session_start", "page_view"]


@pytest.mark.parametrize("zone", ["UTC", "Europe/London", "Africa/Lagos", "Africa/Johannesburg"])
def test_a_contradicting_zone_is_refused(events_of, zone):
    with pytest.raises(cartcast.InputError, match="contradicts"):
        events_of("visits_all.en.json", timezone=zone)


def test_every_recorded_error_gets_its_cause(replies, shop, monkeypatch):
    monkeypatch.setenv("MATOMO_TOKEN", TOKEN)
    manifest = json.loads((replies / "manifest.json").read_bytes())
    statuses = {entry["file"]: entry["status"] for entry in manifest}
    # For a malformed id Matomo sends an empty list; such an id is refused before any call.
    files = [file for file in (replies / "errors").iterdir() if file.stem != "bad_visitor_id"]
    assert len(files) > 20
    with serving([]) as server:
        configure(shop, server.toml())
        for file in files:
            reply = statuses[f"errors/{file.name}"], file.read_text(), {}
            server.interfere = lambda query, reply=reply: reply
            for inputs in ([file], []):
                with pytest.raises(cartcast.CartcastError) as failure:
                    shop.load(*inputs)
                assert CAUSES[file.name.split(".")[0]] in str(failure.value)
                assert TOKEN not in str(failure.value)
    print(f"{len(files)} errors")
