import numpy as np
import onnx
import polars as pl
import pytest

import cartcast
from cartcast.baselines.starts import HISTORY_INPUTS, START_INPUTS
from cartcast.evaluation.input_names import NAMES
from cartcast.evaluation.shap import BASE, BlendTrees
from cartcast.model.features import ID_VOCABULARIES, NUMBER_NAMES
from cartcast.model.inputs import MODEL_FIELDS, encode_events
from cartcast.workers import Workers
from cartcast_core.scorer import open_graph
from tests.support import event, frame


@pytest.fixture(scope="module")
def buyer(simulated):
    """The events of a visitor who bought once, at the end of a second session."""
    is_purchase = pl.col("kind") == "purchase"
    fits = (is_purchase.sum() == 1) & is_purchase.last() & (pl.n_unique("session_id") == 2)
    visits = simulated.filter(fits.over("visitor_id"))
    return visits.filter(visitor_id=visits["visitor_id"][0])


def test_every_input_has_a_readable_name():
    assert {*NUMBER_NAMES, *ID_VOCABULARIES, *START_INPUTS, *HISTORY_INPUTS} - NAMES.keys() == set()


def test_a_visitors_effects_are_what_requests_would_show(trained, buyer):
    found, scorer = trained.explain(buyer["visitor_id"][0]), trained.scorer()
    events = buyer.head(-2)  # less the purchase and its thank-you page
    assert found.then_bought and [e.kind for e in found.events] == events["kind"].to_list()
    assert found.p_purchase == pytest.approx(scorer.score(events)["p_purchase"], abs=1e-5)
    for row, each in enumerate(found.events):
        without = scorer.score(events.filter(pl.int_range(pl.len()) != row))["p_purchase"]
        assert each.effect == pytest.approx(found.p_purchase - without, abs=1e-5)
    moved = sum(each.change for each in found.events)
    assert scorer.info.prior[0] + moved == pytest.approx(found.p_purchase)
    assert [s.session_id for s in found.sessions] == buyer["session_id"].unique().sort().to_list()
    assert found.sessions[-1].reasons[0].shap > 0
    assert "They then bought" in str(found)


def test_shap_values_add_up_to_the_served_trees_and_measure_from_the_shops_average(trained):
    bundle, shards = trained.versions.read(), trained.shards()
    model = onnx.load_from_string(bundle.graph)
    (node,) = (node for node in model.graph.node if node.op_type == "TreeEnsembleRegressor")
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(node.output[0], 1, None))
    events = shards[0].events(MODEL_FIELDS).filter(pl.col("kind").is_in(bundle.info.kinds))
    encoded = encode_events(events, trained.scorer().encoder)
    feed = {"events": encoded, "at": np.arange(len(events))}
    served = events.with_columns(
        served=open_graph(model.SerializeToString()).run(None, feed)[0][:, 0]
    ).unique(["visitor_id", "time"], keep="last")

    trees = BlendTrees(bundle, shards, Workers())
    rows, inputs = trees.sessions(shards[0], None)
    rows = rows.head(300).join(served, on=["visitor_id", "time"], maintain_order="left")
    shap = trees.shap(inputs[:300])
    assert shap.sum_horizontal().to_numpy() == pytest.approx(rows["served"].to_numpy(), abs=1e-4)
    assert shap[BASE][0] == pytest.approx(trees.booster.predict(trees.background).mean(), abs=0.01)


@pytest.mark.parametrize("model", ["default", "lightgbm-with-history"])
def test_overall_drivers_and_a_row_for_each_session(trained, simulated, tmp_path, model):
    out = tmp_path / "shap.parquet"
    found = trained.explain(model=model, since="2026-03-29", out=out)
    assert sum(driver.share for driver in found.drivers) == pytest.approx(1)
    assert "Traffic medium" in str(found) or "Traffic source" in str(found)
    last_day = simulated.filter(pl.col("time").dt.day() == 29, kind="session_start")
    table = pl.read_parquet(out)
    assert set(last_day["session_id"]) <= set(table["session_id"])
    assert table.select("visitor_id", "session_id").is_unique().all()
    assert trained.explain(model=model, since="2027-01-01", out=out).written.rows == 0


def test_one_event_can_be_explained_and_a_bare_purchase_cannot(copied):
    late = 40 * 86_400
    copied.load(frame(event(late, page="/"), event(late, "purchase", visitor_id="w")))
    (only,) = copied.explain("v").events
    assert only.effect == pytest.approx(only.change)
    with pytest.raises(cartcast.InputError, match="no score to explain"):
        copied.explain("w")
    with pytest.raises(cartcast.InputError, match="has no visitor 'nobody'"):
        copied.explain("nobody")
    with pytest.raises(cartcast.InputError, match="Choose from default, lightgbm"):
        copied.explain(model="forest")
