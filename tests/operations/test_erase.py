"""`erase` and retention say what they remove, and succeed only if it is gone."""

import bz2
import gzip
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from cartcast import InputError
from cartcast.simulate.ga4_export import write_ga4_export
from cartcast.simulate.visits import simulate_events
from tests.support import configure, event, frame, run_cli

ID, ZOE = "0123456789abcdef", "zoe@example.test"


def files_holding(folder, text):
    def content(file):
        if file.suffix == ".parquet":
            return file.read_bytes() + pl.read_parquet(file).write_ndjson().encode()
        return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()

    return [f.name for f in folder.rglob("*") if f.is_file() and text.encode() in content(f)]


def test_an_erased_visitor_is_in_no_byte_and_stays_out(copied, simulated, tmp_path):
    visitor = simulated.filter(visit_number=3)["visitor_id"].min()
    theirs = simulated.filter(visitor_id=visitor)
    for folder in (tmp_path / "export", copied.path / "export"):
        write_ga4_export(theirs, folder)
    copied.load(tmp_path / "export")
    copied.score(copied.path / "audience.csv")
    others = copied.events().filter(pl.col("visitor_id") != visitor)
    assert files_holding(copied.path, visitor)

    erasure = copied.erase(visitor)
    assert (erasure.rows > theirs.height, erasure.still_in) == (True, [])
    assert files_holding(copied.path, visitor) == []
    assert copied.load(tmp_path / "export", theirs).rows_kept == 0
    assert files_holding(copied.path, visitor) == []
    assert copied.events().equals(others)


def test_erase_names_a_file_that_it_cannot_edit(shop):
    shop.load(frame(event(0, visitor_id="123.456"), event(0, visitor_id="123.4567")))
    (shop.path / "notes.json.gz").write_bytes(gzip.compress(b'{"id": "123.456"}'))
    (shop.path / "other.txt").write_text("123.4567")
    assert shop.erase("123.456").still_in == [str(shop.path / "notes.json.gz")]
    assert shop.events()["visitor_id"].to_list() == ["123.4567"]


def test_days_past_the_retention_period_go_and_stay_out(shop):
    now = datetime.now(UTC)
    visits = frame(
        *({**event(0, visitor_id=f"seen-{n}"), "time": now - timedelta(days=n)} for n in (5, 40))
    )
    shop.load(visits)
    configure(shop, "retention_days = 30")
    assert shop.load(visits).left_out == {"past the retention period": 1}
    assert shop.events()["visitor_id"].to_list() == ["seen-5"]
    assert files_holding(shop.path, "seen-40") == []


def days_ago(days, **fields):
    return {**event(0, **fields), "time": datetime.now(UTC) - timedelta(days=days)}


def test_a_failed_load_deletes_nothing_and_a_deletion_is_reported(shop, tmp_path):
    shop.load(frame(days_ago(5), days_ago(40)))
    configure(shop, "retention_days = 30")
    (tmp_path / "bad.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError):
        shop.load(tmp_path / "bad.csv")
    assert shop.events().height == 2
    assert "Deleted 1 rows" in str(shop.load(frame(days_ago(5))))


def test_a_retention_shorter_than_the_running_experiment_is_refused(shop):
    shop.load(frame(days_ago(40, kind="other", name="cartcast_holdout_ten")))
    configure(shop, 'retention_days = 30\n[[offers]]\nname = "ten"')
    with pytest.raises(InputError, match="running experiment"):
        shop.load(frame(days_ago(1)))
    assert shop.events().height == 1


@pytest.mark.parametrize("given", [ZOE, ZOE.title(), "phone"])
def test_a_person_goes_with_every_visitor_id(shop, given):
    events = [event(0, visitor_id=name) for name in ("phone", "laptop", "stranger")]
    events += [event(9, visitor_id=name, user_id=ZOE) for name in ("phone", "laptop")]
    shop.load(frame(*events))
    assert shop.erase(given).rows == 4
    shop.load(frame(*events, event(0, visitor_id="tablet", user_id=ZOE)))
    assert shop.events()["visitor_id"].to_list() == ["stranger"]
    assert files_holding(shop.path, ZOE) == []


def test_nobody_else_is_erased_with_them(shop):
    pairs = [("family", "ann"), ("family", "bob"), ("office", "bob"), ("7", None), ("home", "7")]
    pairs += [("one", "undefined"), ("two", "undefined")]
    shop.load(frame(*(event(n, visitor_id=v, user_id=u) for n, (v, u) in enumerate(pairs))))
    with pytest.raises(InputError, match="Say which"):
        shop.erase("7")
    for given, id_type in [("ann", None), ("one", None), ("7", "visitor"), ("7", None)]:
        shop.erase(given, id_type=id_type)
    assert shop.events()["visitor_id"].to_list() == ["home", "office", "two"]


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", content)
    return buffer.getvalue()


def as_parquet(text):
    pl.DataFrame({"params": [[{"value": text}]]}).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.upper().encode("utf-16-be"),
        lambda text: zipped(f"<t>{text}</t>"),
        lambda text: zipped(bz2.compress(text.encode())),
        lambda text: gzip.compress(as_parquet(text)),
    ],
)
def test_it_succeeds_only_when_no_file_names_them(shop, save):
    shop.load(frame(event(0, visitor_id=ID, user_id=ZOE)))
    (hers := shop.path / "export.csv").write_bytes(save(f"visitorId,x\n{ID},1"))
    (shop.path / "other.csv").write_bytes(save("visitorId,x\nsomeone,1"))
    for _ in range(2):
        erasure = shop.erase(ZOE)
        assert erasure.still_in == [str(hers)] and str(hers) in erasure.failure
    hers.unlink()
    assert shop.erase(ZOE).failure is None


def test_a_file_that_cannot_be_searched_is_named(shop):
    (shop.path / "export.7z").write_bytes(b"7z\xbc\xaf\x27\x1c")
    result = run_cli("erase", shop.path, ID)
    assert result.returncode == 1 and "export.7z" in result.stderr


def test_a_rewritten_file_keeps_its_mode(shop):
    (file := shop.path / "list.csv").write_text(f"visitor_id\n{ID}\nother\n")
    file.chmod(0o600)
    shop.erase(ID)
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("visitor_id\nother\n", 0o600)


@pytest.mark.parametrize("change", ["load", "erase"])
def test_a_reader_outlives_a_change_to_the_store(copied, simulated, monkeypatch, change):
    visitor, collect = simulated["visitor_id"][0], pl.LazyFrame.collect
    more = simulate_events(visitors=50, seed=5)
    pending = [lambda: copied.load(more) if change == "load" else copied.erase(visitor)]

    def interrupted(query, **options):
        if pending and "page" in query.collect_schema():
            ThreadPoolExecutor().submit(pending.pop()).result()
        return collect(query, **options)

    monkeypatch.setattr(pl.LazyFrame, "collect", interrupted)
    copied.score(copied.path / "scores.csv", every_event=True)
    assert not pending
    gone = simulated.filter(visitor_id=visitor).height * (change == "erase")
    assert pl.read_csv(copied.path / "scores.csv").height == simulated.height - gone
    assert bool(files_holding(copied.path, visitor)) == (change == "load")


def test_a_table_that_was_being_written_leaves_the_erased_out(shop, monkeypatch):
    shop.load(frame(event(0, visitor_id=ID), event(0)))
    write_csv = pl.DataFrame.write_csv

    def interrupted(*arguments, **options):
        shop.erase(ID)
        write_csv(*arguments, **options)

    monkeypatch.setattr(pl.DataFrame, "write_csv", interrupted)
    assert shop.events(shop.path / "events.csv").rows == 1
    assert files_holding(shop.path, ID) == []
