"""Nothing counts twice, and what was loaded can be taken out again."""

import json
from datetime import date, timedelta

import polars as pl
import pytest

import cartcast
from cartcast import InputError
from cartcast.simulate.ga4_export import to_ga4_rows, write_ga4_export
from cartcast.simulate.visits import simulate_events
from tests.connectors.matomo_stand_in import to_visits
from tests.support import configure, event, frame, run_cli

EVENTS = simulate_events(visitors=150, days=4)
DAY = pl.col("time").dt.day()


def buyers(shop):
    return shop.events().filter(kind="purchase").height


def as_matomo(path, events, **fields):
    path.write_text(json.dumps([visit | fields for visit in to_visits(events)]))
    return path


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_our_own_results_are_never_events(copied, ending):
    before, folder = copied.events(), copied.path / "export"
    scores = copied.score(folder / f"scores.{ending}", every_event=True)
    copied.carts(folder / f"carts.{ending}")
    copied.push(folder / f"audience.{ending}")
    copied.tag("gtm", folder / "tag.html", url="https://scores.example")
    summary = copied.load(folder)
    assert (summary.rows_kept, len(summary.notes)) == (0, 4)
    with pytest.raises(InputError, match="own results"):
        copied.load(pl.read_csv(scores.path) if ending == "csv" else pl.read_parquet(scores.path))
    assert copied.events().equals(before)


def test_the_shops_own_event_table_adds_nothing(shop, tmp_path):
    write_ga4_export(EVENTS, tmp_path / "export")
    shop.load(tmp_path / "export")
    before = shop.events()
    assert shop.load(shop.events(tmp_path / "events.csv").path).rows_kept == 0
    assert shop.events().equals(before)


def test_wall_clock_times_are_not_read_again_in_another_zone(shop, tmp_path):
    file, settings = tmp_path / "events.csv", shop.path / "shop.toml"
    EVENTS.with_columns(pl.col("time").dt.replace_time_zone(None)).write_csv(file)
    shop.load(file)
    before = buyers(shop)
    settings.write_text(settings.read_text().replace('"UTC"', '"Europe/Berlin"'))
    with pytest.raises(InputError, match=r"start over.*unload"):
        shop.load(file)
    assert [oddity.topic for oddity in shop.check().oddities] == ["zone"]
    shop.unload(connector="events", yes=True)
    shop.load(file)
    assert buyers(shop) == before
    assert shop.events()["time"].min() == EVENTS["time"].min() - timedelta(hours=1)


def test_two_tools_may_follow_each_other_but_not_overlap(shop, tmp_path):
    write_ga4_export(EVENTS.filter(DAY < 4), tmp_path / "ga4")
    shop.load(tmp_path / "ga4")
    before = shop.events()
    with pytest.raises(InputError, match=r"ga4 and matomo.*2026-03-02 to 2026-03-03.*sites ="):
        shop.load(whole := as_matomo(tmp_path / "all.json", EVENTS))
    assert shop.events().equals(before)
    shop.load(as_matomo(tmp_path / "later.json", EVENTS.filter(DAY >= 4)))
    assert buyers(shop) == EVENTS.filter(kind="purchase").height

    plain = (shop.path / "shop.toml").read_text()
    configure(shop, 'sites = ["ga4", "matomo"]')
    shop.load(whole)
    assert shop.check().oddities == []
    (shop.path / "shop.toml").write_text(plain)
    assert "2026-03-02 to 2026-03-03: the sources overlap" in str(shop.check())


def test_a_second_site_is_refused_until_one_is_chosen(shop, tmp_path):
    shop.load(as_matomo(tmp_path / "one.json", EVENTS))
    other = as_matomo(tmp_path / "two.json", simulate_events(visitors=20, seed=1), idSite=2)
    with pytest.raises(InputError, match=r'sites = \["matomo:1"\]'):
        shop.load(other)
    configure(shop, 'sites = ["matomo:1"]')
    assert shop.load(other).rows_kept == 0


def test_a_second_web_stream_is_refused_and_an_app_is_not(shop, tmp_path):
    def export(stream, platform):
        rows = to_ga4_rows(simulate_events(visitors=20, days=2, seed=stream))
        rows = rows.with_columns(stream_id=pl.lit(str(stream)), platform=pl.lit(platform))
        rows.write_parquet(path := tmp_path / f"{stream}.parquet")
        return path

    shop.load(export(1, "WEB"), export(2, "ANDROID"))
    with pytest.raises(InputError, match='"ga4:1", "ga4:3"'):
        shop.load(export(3, "WEB"))


@pytest.mark.parametrize("order", [[[0], [1]], [[1], [0]], [[0, 1]]])
def test_the_final_table_replaces_the_intraday_one(shop, tmp_path, order):
    def table(name, *visitors):
        row = {"event_date": "20260302", "event_timestamp": 1772452800000000, "event_params": []}
        rows = (row | {"event_name": "purchase", "user_pseudo_id": v} for v in visitors)
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / name

    files = (
        table("events_intraday_20260302.json", "1.1", "2.2"),
        table("events_20260302.json", "1.1"),
    )
    for numbers in order:
        shop.load(*(files[number] for number in numbers))
    assert shop.events()["visitor_id"].to_list() == ["1.1"]


def test_unload_says_first_what_it_will_remove(shop, tmp_path):
    write_ga4_export(EVENTS, tmp_path / "export")
    shop.load(tmp_path / "export", frame(event(0, "purchase", visitor_id="till")))
    before, days = shop.events(), ("--from", "2026-03-03", "--until", "2026-03-05")
    asked = run_cli("unload", shop.path, *days)
    assert asked.returncode == 1 and "--yes" in asked.stderr
    assert "ga4: 2026-03-03 to 2026-03-04" in asked.stdout
    assert shop.events().equals(before)

    assert shop.unload(since=days[1], until=days[3], yes=True).removed
    assert shop.events().equals(before.filter(~DAY.is_in([3, 4])))
    assert shop.unload(connector="ga4", yes=True).days == {
        "ga4": [date(2026, 3, 2), date(2026, 3, 5)]
    }
    assert shop.events()["visitor_id"].to_list() == ["till"]
    with pytest.raises(InputError, match="It has: events"):
        shop.unload(connector="ga4")


def test_a_row_from_the_future_is_counted_and_left_out(shop):
    summary = shop.load(frame(event(0), event(36 * 365 * 86_400)))
    assert (summary.left_out, summary.last_day) == ({"dated in the future": 1}, date(2026, 3, 2))


def test_a_shop_may_lie_under_folders_that_look_like_partitions(tmp_path):
    shop = cartcast.init(tmp_path / "x=1" / "day=5" / "shop", timezone="UTC", currency="EUR")
    shop.load(EVENTS)
    assert shop.events().height == EVENTS.height
