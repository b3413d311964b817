from datetime import UTC, datetime

import pytest
from sklearn.metrics import roc_auc_score

import cartcast
from benchmarks.studies.forest import COLUMNS
from cartcast.baselines.classifiers import SESSION_MODELS
from cartcast.baselines.starts import read_starts, settled_before
from cartcast.events.coverage import read_coverage
from cartcast.workers import Workers
from tests.support import SHARED

UCI = SHARED / "data/online_shoppers_intention.csv"


def test_the_lightgbm_recipe_gives_the_published_auc(tmp_path):
    shop = cartcast.init(tmp_path / "shop", timezone="UTC", currency="USD")
    shop.load(SHARED / "data/ua-shop-sessions")
    shards = shop.shards()
    sessions = read_starts(shards, read_coverage(shards, Workers()), Workers())
    june = datetime(2017, 6, 1, tzinfo=UTC)
    assert (sessions.height, sessions["bought"].sum()) == (392_892, 5_277)
    training, test = settled_before(sessions, june), sessions.filter(sessions["time"] >= june)
    plain, with_history = (
        roc_auc_score(test["bought"], SESSION_MODELS[name](training, 0).predict(test))
        for name in ("LightGBM", "LightGBM with history")
    )
    assert with_history == pytest.approx(0.878, abs=0.01)
    assert plain < with_history


def test_the_forest_study_on_what_is_known_at_the_start():
    found = cartcast.compare(UCI, target="Revenue", columns=COLUMNS, categorical=COLUMNS, splits=1)
    assert (found.rows, found.positives, found.alarms) == (12_330, 1_908, [])
    assert found.models["random forest with SMOTE"]["f1"] == pytest.approx(0.28, abs=0.04)
    assert found.models["naive Bayes"]["auc"] == pytest.approx(0.69, abs=0.02)


def test_page_values_raise_the_alarm():
    found = cartcast.compare(UCI, target="Revenue", columns=["PageValues", "Month"], splits=1)
    assert [alarm.input for alarm in found.alarms] == ["PageValues"]
