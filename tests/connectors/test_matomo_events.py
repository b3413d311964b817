import json
import time
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cartcast import InputError, Locale
from cartcast_connectors.files import read_file
from cartcast_core.arrivals import channel_of
from tests.connectors.matomo_stand_in import visit
from tests.support import NOON

T = int(NOON.timestamp())
BERLIN = "Europe/Berlin"


def page(second, path="/", **fields):
    return {"type": "action", "timestamp": second, "url": f"https://s.test{path}", **fields}


def entry(kind, second, **fields):
    return {"type": kind, "timestamp": second, **fields}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("matomo") / "visits.json"

    def read(*visits, timezone="UTC"):
        file.write_text(json.dumps(visits))
        [batch] = read_file(file, Locale(timezone, "EUR"))
        return batch.rows

    return read


@pytest.fixture
def load(shop, tmp_path):
    def load(*visits):
        (tmp_path / "visits.json").write_text(json.dumps(visits))
        shop.load(tmp_path / "visits.json")
        return shop.events()

    return load


@given(
    change=st.sampled_from(
        [
            *((BERLIN, 1792890000), (BERLIN, 1774746000)),
            *(("America/New_York", 1793512800), ("Australia/Lord_Howe", 1775314800)),
        ]
    ),
    start=st.integers(-5400, 3700),
    gaps=st.lists(st.integers(1, 1799), max_size=8),
)
def test_times_are_true_through_clock_changes(read, change, start, gaps):
    zone, instant = change
    times = [instant + start + sum(gaps[:n]) for n in range(len(gaps) + 1)]
    rows = read(visit(1, *map(page, times), timezone=zone), timezone=zone)
    assert rows.filter(kind="page_view")["time"].dt.epoch("s").to_list() == times


@pytest.mark.parametrize("zone", ["UTC", "Europe/Athens", "Asia/Kathmandu", "America/Chicago"])
def test_a_zone_that_contradicts_the_visit_is_refused(read, zone):
    with pytest.raises(InputError, match=r"contradicts.*UTC\+1\."):
        read(visit(1, page(T), page(T + 5), timezone=BERLIN), timezone=zone)


def test_a_backdated_hit_or_an_overwritten_first_hit_is_no_contradiction(read):
    backdated = visit(1, page(T - 900), page(T), firstActionTimestamp=T)
    began_with_a_cart = visit(2, page(T), firstActionTimestamp=T - 900)
    assert read(backdated, began_with_a_cart).filter(kind="page_view").height == 3


def test_a_visit_is_stored_under_the_local_day_of_its_first_action(read):
    midnight = T + 11 * 3600
    rows = read(visit(1, page(midnight - 5), page(midnight + 5), timezone=BERLIN), timezone=BERLIN)
    assert set(rows["day"]) == {date(2026, 3, 2)}


def test_nothing_before_the_end_tells_a_buyer_from_one_who_left_a_cart(load):
    seen = [page(T, productViewSku="A"), page(T + 60, "/checkout")]
    items = [{"itemSKU": "A", "itemCategory": "tea"}]
    cart = entry("ecommerceAbandonedCart", T + 30, revenue=9, items=1, itemDetails=items)
    events = load(
        visit(1, seen[0], cart, seen[1], visitEcommerceStatus="abandonedCart"),
        visit(
            2,
            *seen,
            entry("ecommerceOrder", T + 90, orderId=7, revenue="9.5", itemDetails=items),
            visitorId="b" * 16,
            visitEcommerceStatus="ordered",
            visitorType="returningCustomer",
            totalEcommerceRevenue=9.5,
            secondsSinceLastEcommerceOrder=0,
        ),
    )
    left, bought = events.drop("session_id").partition_by("visitor_id", include_key=False)
    assert left[:-1].equals(bought[:-1])
    assert left["kind"].to_list() == [
        *("session_start", "page_view", "product_view", "checkout", "session_end")
    ]
    end = left[-1].select(pl.col("time").dt.epoch("s"), "stages", "value", "products")
    assert end.row(0) == (T + 60 + 1800, "add_to_cart", 9, "A")
    assert bought[-1].select("order_id", "value", "product_id").row(0) == ("7", 9.5, "A")


def test_a_left_cart_falls_between_its_visit_and_the_next(load):
    first = visit(1, entry("ecommerceAbandonedCart", T, revenue=9), page(T + 5))
    events = load(first, visit(2, page(T + 6)))
    assert events["session_id"].to_list() == ["1", "1", "1", "2", "2"]
    assert events["kind"][2] == "session_end"


def test_a_cart_that_is_still_being_filled_is_not_abandoned(read):
    now = int(time.time())
    rows = read(visit(1, page(now - 60), entry("ecommerceAbandonedCart", now - 30)))
    assert rows["kind"].to_list() == ["session_start", "page_view"]


@pytest.mark.parametrize(
    ("status", "cut", "order", "kinds"),
    [
        ("ordered", 28, [], ["purchase"]),
        ("ordered", None, [], []),
        ("ordered", 28, [entry("ecommerceOrder", T + 99, orderId="A")], ["purchase"]),
        ("orderedThenAbandonedCart", "28", [], ["purchase", "session_end"]),
        ("abandonedCart", 28, [], ["session_end"]),
        ("none", 28, [], []),
    ],
)
def test_what_lies_beyond_the_limit_on_actions(read, status, cut, order, kinds):
    fields = {"visitEcommerceStatus": status, "truncatedActionsCount": cut}
    rows = read(visit(1, page(T), *order, lastActionTimestamp=T + 99, **fields))
    assert rows["kind"].to_list()[2:] == kinds
    assert set(rows.filter(kind="purchase")["time"].dt.epoch("s")) <= {T + 99}


def test_actions_of_one_second_stay_apart_unless_identical(load):
    play = {"eventCategory": "video", "eventAction": "play"}
    events = load(
        visit(
            1,
            *(page(T, path) for path in ("/a?p=1", "/a?p=2", "/a?p=1", "/b")),
            *(entry("search", T, siteSearchKeyword=word) for word in ("tea", "cup")),
            *(entry("event", T, eventValue=value, **play) for value in (1, 2, 2)),
            *(entry("download", T, url=f"https://{host}/f.pdf") for host in "ab"),
        )
    )
    assert dict(events["name"].value_counts().iter_rows()) == {
        "session_start": 1,
        "page_view": 3,
        "search": 2,
        "event": 2,
        "download": 2,
    }
    assert set(events["time"].dt.epoch("s")) == {T}


def test_each_type_of_entry(load):
    ours = {"eventCategory": "cartcast", "eventAction": "add_to_cart", "eventName": "007"}
    events = load(
        visit(
            1,
            page(T + 1, "/tea", productViewCategories=["Tea"]),
            page(T + 2, "/p", productViewSku=5000, productViewCategories=["Tea", "Green"]),
            entry("event", T + 3, productViewSku="5000", **ours),
            entry("goal", T + 4, goalId=2, goalName="Signed up", revenue=0),
            entry("outlink", T + 5, url="https://other.test/checkout"),
            entry(13, T + 6),
            entry("media", T + 7),
            entry("event", T + 8, eventName="session_end"),
        )
    )
    assert events.select("kind", "name", "page", "product_id", "category", "goal").rows()[1:] == [
        ("page_view", "page_view", "/tea", None, "Tea", None),
        ("page_view", "page_view", "/p", None, None, None),
        ("product_view", "product_view", "/p", "5000", "Tea", None),
        ("add_to_cart", "007", None, "007", None, None),
        ("other", "Signed up", None, None, None, "2"),
        ("other", "outlink", None, None, None, None),
        ("other", "content", None, None, None, None),
        ("other", "media", None, None, None, None),
        ("other", "event", None, None, None, None),
    ]


def test_numbers_as_text_and_false_for_no_value(read):
    plain = visit(1, page(T, productViewSku="00123", productViewPrice=4.5), visitCount=3)
    quoted = json.loads(json.dumps(plain), parse_int=str, parse_float=str)
    rows = read(quoted | {"userId": False, "referrerUrl": False, "truncatedActionsCount": ""})
    assert rows.equals(read(plain))
    assert rows.select("product_id", "value", "visit_number").row(-1) == ("00123", 4.5, 3)


def test_a_visit_that_grew_and_changed_its_visitor_replaces_the_old_copy(load):
    early = visit(1, page(T), entry("ecommerceAbandonedCart", T + 5))
    late = visit(1, page(T), entry("ecommerceOrder", T + 9, orderId="A"), visitorId="b" * 16)
    load(early)
    events = load(late)
    assert events["kind"].to_list() == ["session_start", "page_view", "purchase"]
    assert load(early).equals(events)


def test_traits_are_in_ga4s_words_in_any_language(read):
    traits = {
        "deviceType": "Планшет",
        "deviceTypeIcon": "plugins/Morpheus/icons/dist/devices/tablet.png",
        "browserName": "Mobile Safari",
        "referrerType": "search",
        "referrerName": "Yahoo!",
    }
    unknown = {"browserName": "Unbekannt", "browserCode": "UNK", "countryCode": "xx"}
    rows = read(visit(1, page(T), **traits), visit(2, page(T), **unknown)).filter(kind="page_view")
    assert rows.select("device", "browser", "source", "medium", "country").rows() == [
        ("tablet", "Safari", "yahoo", "organic", None),
        (None, None, "(direct)", "(none)", None),
    ]


@pytest.mark.parametrize(
    ("referrer", "campaign", "channel"),
    [
        ("https://www.google.co.uk/search?q=a", None, ("google", "organic")),
        ("https://de.search.yahoo.com/", None, ("yahoo", "organic")),
        ("https://mail.google.com/", None, ("mail.google.com", "referral")),
        ("https://WWW.Instagram.com:443/p", None, ("instagram.com", "referral")),
        ("https://www.google.com/", "Autumn", ("autumn", "campaign")),
        ("", None, ("(direct)", "(none)")),
    ],
)
def test_channels(referrer, campaign, channel):
    assert channel_of(referrer, campaign) == channel


def test_values_in_another_currency_are_left_out(read):
    order = entry("ecommerceOrder", T, orderId="A", revenue=900)
    rows = read(visit(1, order, siteCurrency="JPY"))
    assert rows.select("kind", "value").row(-1) == ("purchase", None)


@pytest.mark.parametrize(
    ("visits", "cause"),
    [
        ([visit(1, page(T), visitorId=False)], "anonymous"),
        ([visit(1, page(T), visitorId="1.2E+15")], "is no visitorId"),
        ([visit(1, page(T)), visit(2, page(T), idSite=2)], "mixes the sites 1, 2"),
        ([visit(1, page(T), actionDetails=[])], "doNotFetchActions"),
        ([visit(1, page(T), firstActionTimestamp=None)], "no firstActionTimestamp"),
        ([visit(1, page(T), actionDetails=[{"type": "action"}])], "no timestamp"),
        ([visit(1, page(T), lastActionTimestamp="soon")], "'soon'"),
    ],
)
def test_unusable_visits_are_refused(read, visits, cause):
    with pytest.raises(InputError, match=cause):
        read(*visits)
