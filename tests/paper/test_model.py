from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import cartcast
from benchmarks.support.accuracy import ACCURACY_BANDS, band_accuracy
from cartcast.model.inputs import encode_events
from cartcast.paper.attribution import attribute
from cartcast.paper.inputs import SESSION_INPUTS, Reader
from cartcast.paper.network import PaperNetwork, Scaler
from cartcast_connectors.batch import EVENT_SCHEMA
from cartcast_core.bundle import OUTPUTS, PATHS
from cartcast_core.encoding import Encoder
from cartcast_core.schema import KINDS
from tests.support import event

ENCODER = Encoder({"page": ["/"], "device": ["mobile"]})
READER = Reader(torch.tensor([[0.0] * 4] * 2 + [[1, 0, 0, 80]]), torch.zeros(2, 1))


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Tensors this small only wait for a second thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def encoded(*events):
    table = pl.from_dicts(events, schema=EVENT_SCHEMA)
    return torch.from_numpy(encode_events(table, ENCODER))


def untrained():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        scalers = (Scaler(torch.rand(50, width) * 20, "standard") for width in (4, 12, 7))
        return PaperNetwork(READER, *scalers).requires_grad_(False)


@st.composite
def streams(draw):
    step = st.tuples(
        st.sampled_from([*KINDS, *["page_view"] * 8]),
        st.integers(0, 60),
        st.sampled_from("abc"),
        st.integers(0, 15),
    )
    seconds = visitor = session = 0
    events = []
    for kind, gap, page, turn in draw(st.lists(step, min_size=1, max_size=40)):
        seconds, visitor, session = seconds + gap, visitor + (turn == 15), session + (turn > 12)
        ids = {"visitor_id": str(visitor), "session_id": str(session)}
        events.append(event(seconds, kind, page=f"/{page}", value=gap, **ids))
    return encoded(*events)


def shares(flags, attribution):
    return attribute(np.array(flags)[:, None], np.arange(len(flags)) == 0, attribution)[:, 0]


def test_the_worked_examples():
    assert shares([0, 1, 0, 0, 1], "linear") == pytest.approx([0, 1 / 2, 1 / 3, 1 / 4, 2 / 5])
    decayed = [0, 2 / 3, 2 / 7, 2 / 15, 18 / 31]
    assert shares([0, 1, 0, 0, 1], "time decay") == pytest.approx(decayed)
    assert shares([0, 0, 1, 0, 1], "time decay")[-1] == pytest.approx(20 / 31)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=8), min_size=1, max_size=6))
def test_attribution_starts_afresh_with_each_visitor(visitors):
    is_first = [place == 0 for flags in visitors for place in range(len(flags))]
    found = attribute(np.concatenate(visitors)[:, None], is_first, "time decay")[:, 0]
    expected = [
        np.average(flags[: n + 1], weights=2.0 ** np.arange(n + 1))
        for flags in visitors
        for n in range(len(flags))
    ]
    assert found == pytest.approx(expected)


def test_the_wide_band_around_three_transactions_is_from_one_and_a_half_to_six():
    wide, narrow = ACCURACY_BANDS
    assert [band_accuracy([n], [3], wide) for n in (1.49, 1.5, 6, 6.01)] == [0, 1, 1, 0]
    assert band_accuracy([2.3, 2.5, 3.7, 3.8, 0.1], [3, 3, 3, 3, 0], narrow) == 0.5


def test_it_has_the_published_number_of_parameters():
    model = untrained()
    free = [
        sum(int((weights > -1e3).sum()) for weights in layer.parameters())
        for layer in (model.hit_lstm, model.session_lstm, model.hidden, model.logits)
    ]
    assert free == [4320, 9600, 1140, 186]
    assert sum(weights.numel() for weights in model.parameters()) == 15_246 + 240


def test_both_scalings():
    rows = torch.tensor([[0.0, 7], [10, 7], [20, 7]])
    assert Scaler(rows, "min-max")(rows).tolist() == [[0, 0], [0.5, 0], [1, 0]]
    assert Scaler(rows, "standard")(rows)[:, 0] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])


def test_the_inputs_of_a_visit():
    inputs = READER(
        encoded(
            event(0, "session_start", device="mobile"),
            event(0, page="/a"),
            event(1, "list_view"),
            event(9, "list_click"),
            event(10, page="/search"),
            event(10, "search"),
            event(15, page="/search"),
            event(15, "search"),
            event(30, page="/b"),
            event(31, "product_view"),
            event(40, "purchase", value=25.0),
            event(3 * 86_400, "product_view", session_id="t"),
            event(3 * 86_400 + 5, "checkout", session_id="t"),
        )
    )
    assert inputs.hits.tolist() == [
        [10, 1, 1, 0], [5, 0, 0, 0], [15, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1]
    ]  # fmt: skip
    assert inputs.sessions.tolist() == [
        [30, 3, 1, 25, 1, 0, 1, 0, 2, 2, 1, 1], [0, 0, 0, 0, 0, 3, 0, 1, 0, 0, 0, 0]
    ]  # fmt: skip
    assert [PATHS[path] for path in inputs.paths.argmax(1)] == ["purchase", "direct_checkout"]
    assert inputs.visitors.tolist() == [[1, 0, 0, 1, 0, 80, 0], [0, 0, 0, 0, 1, 0, 0]]


def test_a_sources_totals_stand_for_its_events():
    end = event(2000, "session_end", page_views=7, duration_s=90, stages="product_view|add_to_cart")
    inputs = READER(encoded(event(0, "session_start"), end))
    totals = dict(zip(SESSION_INPUTS, inputs.sessions[0].tolist(), strict=True))
    assert (totals["duration"], totals["unique_page_views"]) == (90, 7)
    assert PATHS[inputs.paths.argmax()] == "cart"


@given(streams())
def test_a_score_is_the_published_model_on_the_events_so_far(events):
    model = untrained()
    scores = model.so_far(READER(events), torch.arange(len(events)))
    cut_short = [model.whole_sessions(READER(events[: n + 1]))[-1] for n in range(len(events))]
    assert torch.allclose(scores, torch.stack(cut_short), atol=1e-5)


@given(streams())
def test_whole_sessions_agree_with_plain_lstms_run_one_sequence_at_a_time(events):
    model, inputs = untrained(), READER(events)

    def last_state(stream, rows):
        return stream.lstm(torch.nn.functional.pad(rows, (0, 1)))[0][-1]

    hits = model.scale_hits(inputs.hits).tensor_split(inputs.last_hit[:-1] + 1)
    own = torch.cat([model.scale_sessions(inputs.sessions), inputs.paths], 1)
    rows = []
    for n, found in enumerate(model.whole_sessions(inputs)):
        is_first = inputs.opens_visitor[n]
        before = torch.zeros(18) if is_first else own[n - 1]
        rows = [
            *([] if is_first else rows),
            torch.cat([last_state(model.hit_lstm, hits[n]), before]),
        ]
        state = last_state(model.session_lstm, torch.stack(rows))
        hidden = model.hidden(torch.cat([state, model.scale_visitors(inputs.visitors[n])])).relu()
        assert torch.allclose(found, model.logits(hidden).sigmoid(), atol=1e-5)


@pytest.fixture(scope="module")
def paper_shop(tmp_path_factory, simulated):
    shop = cartcast.init(tmp_path_factory.mktemp("paper") / "shop", timezone="UTC", currency="EUR")
    shop.load(simulated)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cartcast.paper.training.MOST_EPOCHS", 5)
        shop.train(until="2026-03-23", model="paper")
    return shop, shop.score(every_event=True)


def test_it_learns_and_is_marked_uncalibrated(paper_shop):
    shop, scores = paper_shop
    assert not shop.scorer().info.calibrated
    buys = (pl.col("band") == "bought").any().over("visitor_id", "session_id")
    is_unseen = pl.col("time") >= datetime(2026, 3, 23, tzinfo=UTC)
    test = scores.with_columns(buys=buys).filter(is_unseen, pl.col("band") != "bought")
    assert roc_auc_score(test["buys"], test["p_purchase"]) > 0.7
    paths = scores.select(pl.sum_horizontal(OUTPUTS[3:])).to_series().to_numpy()
    assert paths == pytest.approx(1, abs=1e-5)
    assert scores.filter(band="bought")["p_purchase"].max() == 0


def test_a_request_with_no_later_events_gives_the_batch_score(paper_shop):
    shop, scores = paper_shop
    events, scorer = shop.events(), shop.scorer()
    busiest = events["visitor_id"].mode().min()
    events, scores = events.filter(visitor_id=busiest), scores.filter(visitor_id=busiest)
    live = [scorer.score(events.head(n + 1))["p_purchase"] for n in range(events.height)]
    assert len(set(live)) > 5
    assert live == pytest.approx(scores["p_purchase"].to_list(), abs=1e-5)
