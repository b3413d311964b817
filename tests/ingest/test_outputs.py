"""No command writes over what a shop needs, and a write that fails says so once."""

import gzip
import resource
import signal
import tracemalloc

import pytest

import cartcast
from cartcast import InputError
from cartcast.simulate.ga4_export import write_ga4_export
from cartcast.simulate.visits import simulate_events
from tests.support import configure, run_cli

URL = "https://scores.example"
EVENTS = simulate_events(visitors=200, days=1)


@pytest.mark.parametrize(
    "name", ["shop.toml", "models/live.json", "events/a.parquet", "erased.json"]
)
def test_a_shops_own_files_are_not_written_over(copied, shop, name):
    (copied.path.parent / "link").symlink_to(copied.path)
    for writer, out in [(copied, copied.path / name), (shop, copied.path.parent / "link" / name)]:
        with pytest.raises(InputError, match="keeps its own data"):
            writer.tag("gtm", out, url=URL)
    with pytest.raises(InputError, match="keeps its own data"):
        copied.package("gcp", copied.path / name)


def test_nor_is_an_export(shop, tmp_path):
    write_ga4_export(EVENTS, tmp_path)
    EVENTS.write_csv(table := tmp_path / "table.csv")
    shop.load(table)
    for out in (table, tmp_path / "events_20260302.parquet"):
        for write in (shop.events, shop.carts, shop.rules):
            with pytest.raises(InputError, match="holds a shop's events"):
                write(out)
    assert shop.events(tmp_path / "out.csv") == shop.events(tmp_path / "out.csv")


def test_nor_the_file_that_is_read(tmp_path):
    (baskets := tmp_path / "baskets.csv").write_text("tea,cup\ntea,cup\n")
    with pytest.raises(InputError, match="this command reads"):
        cartcast.rules(baskets, baskets)


def test_a_full_disk_is_one_message_and_changes_nothing(shop, tmp_path):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    shop.load(EVENTS.head(5))
    EVENTS.write_parquet(tmp_path / "more.parquet")
    result = run_cli("load", shop.path, tmp_path / "more.parquet", preexec_fn=limit)
    assert result.stderr.count("\n") == 1 and "Make room" in result.stderr
    assert shop.events().height == 5


@pytest.mark.parametrize(
    "start", [b"", b'{"event_timestamp": 1, "event_params": [], "event_name": "']
)
def test_one_huge_line_is_refused_before_it_fills_the_memory(shop, tmp_path, start):
    (tmp_path / "a.gz").write_bytes(gzip.compress(start) + gzip.compress(b"a" * 10**7) * 30)
    tracemalloc.start()
    with pytest.raises(InputError, match="line of over"):
        shop.load(tmp_path / "a.gz")
    assert tracemalloc.get_traced_memory()[1] < 100e6
    tracemalloc.stop()


def test_each_new_shop_has_a_secret_salt_and_an_older_one_keeps_its_arms(shop, tmp_path):
    other = cartcast.init(tmp_path / "other", timezone="UTC", currency="EUR")
    salt = shop.config.experiment.salt
    assert len(salt) >= 32 and salt != other.config.experiment.salt
    configure(shop, "[experiment]\nholdout = 0.2")
    assert shop.config.experiment.salt == salt
    assert salt not in shop.tag("gtm", url=URL).text
    (other.path / "shop.toml").write_text(
        'timezone = "UTC"\ncurrency = "EUR"\n[[offers]]\nname = "a"'
    )
    assert other.config.experiment.salt == "cartcast"
    assert "`salt`" in str(other.check())
