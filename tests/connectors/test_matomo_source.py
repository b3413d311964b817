import base64
import json
import os
import random
import subprocess
import sys
from itertools import count

import pytest
import responses
from hypothesis import given
from hypothesis import strategies as st

import cartcast
from cartcast import InputError, Locale, SourceError
from cartcast.simulate.visits import simulate_events
from cartcast_connectors.matomo.source import MatomoSource
from tests.connectors.matomo_stand_in import TOKEN, serving, to_visits, visit
from tests.support import NOON, configure, run_cli

T = int(NOON.timestamp())
LOCALE = Locale("UTC", "EUR")
VISITS = to_visits(simulate_events(visitors=22, days=3))


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("MATOMO_TOKEN", TOKEN)


@pytest.fixture
def server():
    with serving(VISITS) as server:
        yield server


def source_for(server, waits=None, **settings):
    sleep = ([] if waits is None else waits).append
    return MatomoSource({**server.settings, "page_size": 5, **settings}, LOCALE, sleep=sleep)


def new_shop(path):
    return cartcast.init(path, timezone="UTC", currency="EUR")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    shop = new_shop(tmp_path_factory.mktemp("undisturbed"))
    (shop.path / "all.json").write_text(json.dumps(VISITS))
    shop.load(shop.path / "all.json")
    return shop.events()


def one_page(number, second, **fields):
    return visit(number, {"type": "action", "timestamp": second, "url": "/"}, **fields)


def error(status, message, **headers):
    return status, json.dumps({"result": "error", "message": message}), headers


def test_a_pull_gives_what_a_saved_export_gives(shop, server, undisturbed):
    configure(shop, server.toml(page_size=5))
    shop.load()
    assert shop.events().equals(undisturbed)
    assert all("filter_offset" not in query for query in server.queries)
    assert TOKEN not in str(server.queries)


@given(
    seconds=st.lists(st.integers(0, 6), min_size=1, max_size=14),
    page_size=st.integers(1, 5),
    seed=st.integers(0, 99),
)
def test_paging_loses_nothing_through_ties_and_traffic(seconds, page_size, seed):
    rng = random.Random(seed)
    with serving([one_page(n + 1, T + second) for n, second in enumerate(seconds)]) as server:

        def continue_a_visit(query):
            if len(server.queries) < 6:
                rng.choice(server.visits)["lastActionTimestamp"] = T + 9 + len(server.queries)

        server.interfere = continue_a_visit
        [batch] = source_for(server, page_size=page_size).fetch(NOON.date())
    ids = batch.rows.filter(kind="page_view")["session_id"].cast(int)
    assert sorted(ids) == list(range(1, len(seconds) + 1))


def test_a_visit_that_ends_at_midnight_or_crosses_it_is_stored_once(shop):
    midnight = T + 12 * 3600
    crossing = one_page(2, midnight - 9, lastActionTimestamp=midnight + 9)
    with serving([one_page(3, T), one_page(1, midnight), crossing]) as server:
        shop.load(source=source_for(server))
    assert shop.events().filter(kind="page_view")["session_id"].to_list() == ["3", "2", "1"]


def test_visits_whose_actions_were_purged_keep_their_start(shop):
    with serving([one_page(1, T, actionDetails=[])]) as server:
        shop.load(source=source_for(server))
    assert shop.events()["kind"].to_list() == ["session_start"]


def test_a_pull_stopped_at_any_page_ends_the_same_after_a_rerun(server, undisturbed, tmp_path):
    for stop in count(1):
        shop = new_shop(tmp_path / str(stop))
        server.queries.clear()
        server.interfere = lambda _, n=stop: len(server.queries) == n and error(401, "Stopped")
        try:
            shop.load(source=source_for(server))
        except SourceError:
            shop.load(source=source_for(server))
            assert shop.events().equals(undisturbed)
        else:
            break
    assert stop > 8


def test_a_killed_pull_goes_on_from_its_last_whole_day(shop, server, undisturbed):
    configure(shop, server.toml(page_size=5))
    process = subprocess.Popen([sys.executable, "-m", "cartcast", "load", shop.path])

    def kill_within_the_second_day(query):
        if query.get("date", "").startswith("2026-03-03") and "minTimestamp" in query:
            process.kill()

    server.interfere = kill_within_the_second_day
    assert process.wait() != 0
    server.interfere = lambda query: None
    server.queries.clear()
    shop.load()
    assert shop.events().equals(undisturbed)
    assert min(query["date"] for query in server.queries if "date" in query)[:10] == "2026-03-03"


def test_each_page_outlasts_429s_500s_and_broken_replies(shop, server, undisturbed):
    faults = [None, (429, "", {"Retry-After": "40"}), (500, "<html>", {}), (200, '[{"idSi', {})]
    server.interfere = lambda query: "date" in query and faults[(len(server.queries) - 2) % 4]
    waits = []
    shop.load(source=source_for(server, waits))
    assert shop.events().equals(undisturbed)
    assert waits[:6] == [40, 3, 9] * 2


def test_a_lasting_failure_is_tried_five_times(shop, server):
    server.interfere = lambda query: "date" in query and (503, "", {})
    with pytest.raises(SourceError, match=r"2026-03-02.*HTTP 503.*again later"):
        shop.load(source=source_for(server))
    assert sum("date" in query for query in server.queries) == 5


def test_pages_shrink_to_the_servers_memory(shop, server, undisturbed):
    full = error(500, "Allowed memory size of 134217728 bytes exhausted")
    server.interfere = lambda query: int(query["filter_limit"]) > 7 and full
    shop.load(source=source_for(server, page_size=20))
    assert shop.events().equals(undisturbed)
    assert [query["filter_limit"] for query in server.queries[2:6]] == ["20", "10", "5", "5"]


def test_a_second_that_outgrows_the_servers_memory_leaves_its_day_out(shop):
    with serving([one_page(n, T) for n in range(1, 9)]) as server:
        full = error(500, "Allowed memory size")
        server.interfere = lambda query: int(query["filter_limit"]) > 5 and full
        summary = shop.load(source=source_for(server))
    assert summary.rows_kept == 0
    assert "2026-03-02 was left out" in summary.notes[0]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(200, "Visits log is deactivated"), "Switch the visits log on"),
        (error(401, f"Bad &quot;{TOKEN}&quot;"), r'Bad "\*\*\*"'),
        ((200, "<html>Welcome</html>", {}), "no list of visits"),
        ((307, "", {"Location": f"/new/index.php?token_auth={TOKEN}"}), "points to /new/index.php"),
    ],
)
def test_final_errors_are_not_retried_and_hide_the_token(shop, server, reply, cause):
    server.interfere = lambda query: reply
    with pytest.raises(SourceError, match=cause) as failure:
        shop.load(source=source_for(server))
    assert TOKEN not in str(failure.value)
    assert len(server.queries) == 1


def test_one_visitor(shop):
    visits = [one_page(n, T + 3600 * n) for n in range(1, 106)]
    with serving([*visits, one_page(200, T, visitorId="b" * 16)]) as server:
        configure(shop, server.toml(page_size=50))
        assert run_cli("load", shop.path, "--visitor", "00000000000000AA").returncode == 0
        assert shop.events()["session_id"].n_unique() == 105
        with pytest.raises(InputError, match="no visit of"):
            shop.load(visitor="c" * 16)


@pytest.mark.parametrize("visitor", ["", "0", "xyz", "a" * 16 + ",visitId>0"])
def test_a_malformed_visitor_id_is_never_sent(shop, server, visitor):
    with pytest.raises(InputError, match="16 hexadecimal"):
        shop.load(source=source_for(server), visitor=visitor)
    assert not server.queries


def test_first_day_and_a_rate_limit(server):
    waits = []
    source = source_for(server, waits, first_day="2026-03-03", requests_per_minute=2)
    assert list(map(str, source.days())) == ["2026-03-03", "2026-03-04"]
    assert waits == [pytest.approx(30, abs=5)]


@responses.activate
def test_matomo_cloud_is_paced(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 1.0)
    responses.post("https://shop.matomo.cloud/index.php", json=[])
    waits = []
    settings = {"url": "https://shop.matomo.cloud/", "site_id": 1}
    assert MatomoSource(settings, LOCALE, sleep=waits.append).days() == []
    assert waits == [pytest.approx(1 / 3)]


@responses.activate
def test_wordpress():
    route = responses.get("https://blog.test/index.php", json=[one_page(1, T)])
    source = MatomoSource({"url": "https://blog.test", "wordpress_user": "zoé"}, LOCALE)
    assert source.fetch(NOON.date())[0].rows.height == 2
    request = route.calls[0].request
    assert request.params["rest_route"] == "/matomo/v1/live/last_visits_details"
    login = base64.b64encode(f"zoé:{TOKEN}".encode()).decode()
    assert request.headers["Authorization"] == f"Basic {login}"

    refusal = {"code": "incorrect_password", "message": "<strong>Error:</strong> Wrong password."}
    responses.replace("GET", "https://blog.test/index.php", json=refusal, status=401)
    with pytest.raises(SourceError, match=r"Error: Wrong password\. Check wordpress_user"):
        source.days()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "http://matomo.test"}, "in the clear"),
        ({"url": f"https://matomo.test/?token_auth={TOKEN}"}, "no login or query"),
        ({"token_env": "a" + TOKEN[1:]}, "not hold the token"),
        ({"token": TOKEN}, "unknown field `token`"),
        ({"token_env": "NO_SUCH_TOKEN"}, "NO_SUCH_TOKEN is not set"),
        ({"site_id": "1,2"}, "site_id"),
        ({"site_id": None}, "site_id is missing"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(InputError, match=cause) as failure:
        MatomoSource({"url": "https://matomo.test", "site_id": 1, **settings}, LOCALE)
    assert os.environ["MATOMO_TOKEN"][1:] not in str(failure.value)
