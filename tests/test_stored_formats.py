"""Each archive in tests/stored is a simulated shop as a release wrote it. None may ever change."""

import json
import re
import tarfile
from datetime import date
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cartcast
from cartcast.deployment.history import embedded_history
from cartcast.offers.ledger import open_ledger
from cartcast_functions.history.keeper import Keeper
from tests.support import NOON, REPO, event, frame


@pytest.fixture(params=sorted(REPO.glob("tests/stored/*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    facts = json.loads((tmp_path / "facts.json").read_text())
    return SimpleNamespace(shop=cartcast.Shop(tmp_path / "shop"), folder=tmp_path, **facts)


def test_events_and_model_give_the_scores_that_they_gave(stored):
    scores = stored.shop.score(every_event=True)
    expected = pl.read_parquet(stored.folder / "first_scores.parquet")
    assert scores.height == stored.events
    assert_frame_equal(
        scores.head(expected.height).select(expected.columns), expected, abs_tol=1e-4
    )


def test_it_takes_new_events_and_remembers_pulls_and_erasures(stored):
    days = [date(2026, 3, 2)]
    source = SimpleNamespace(identity="simulated", settle_days=0, days=lambda: days, fetch=list)
    assert stored.shop.load(source=source).notes == ["Nothing new to pull."]
    summary = stored.shop.load(frame(event(0), event(0, visitor_id=stored.erased)))
    assert summary.left_out == {"erased visitor": 1}
    assert stored.shop.events().height == stored.events + 1


def test_history_and_ledger_open(stored):
    (record,) = Keeper(embedded_history(stored.shop), clock=NOON.timestamp).read("seen").events
    assert record.content.page == "/tea"
    with open_ledger(stored.shop.path, create=False) as ledger:
        assert ledger.bands("G-TEST", ["pushed", "other"]) == ["high", None]


@pytest.mark.parametrize("pattern", ["shop.toml", "models/live.json", "models/*/model.json"])
def test_a_newer_format_is_refused(stored, pattern):
    (file,) = stored.shop.path.glob(pattern)
    file.write_text(re.sub(r'(format"?\s*[=:]\s*)1', r"\g<1>99", file.read_text()))
    with pytest.raises(cartcast.InputError, match="newer cartcast"):
        stored.shop.score()
