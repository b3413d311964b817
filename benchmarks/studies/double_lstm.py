"""The double LSTM paper's Tables 1 and 2: its four models, on each test visitor's last session.

Sessions are read whole, as published. The models are saved in the shop but do not go live.
"""

from itertools import product
from typing import get_args

import numpy as np
import polars as pl
import torch

from benchmarks.studies import print_table, shop_and_test_day
from benchmarks.studies.targeting import VERSION_NAMES, print_targeting
from benchmarks.support.accuracy import ACCURACY_BANDS, band_accuracy
from benchmarks.support.targeting_baselines import RANDOM, STATISTICAL, with_baselines
from cartcast.days import day_start
from cartcast.events.sessions import changes
from cartcast.model.dataset import read_training_data
from cartcast.model.export import to_bundles
from cartcast.model.inputs import MODEL_FIELDS, encode_events
from cartcast.paper.attribution import Attribution, attribute
from cartcast.paper.inputs import TRANSACTION
from cartcast.paper.network import Scaling
from cartcast.paper.training import PaperModel
from cartcast.workers import Workers
from cartcast_core.encoding import Encoder
from cartcast_core.schema import SESSION


def sessions_of(events: pl.DataFrame) -> pl.DataFrame:
    """A row for each run of one session's events, which is what the model takes for a session."""
    is_purchase = pl.col("kind") == "purchase"
    sessions = events.group_by(changes(*SESSION).cum_sum().alias("run"), maintain_order=True).agg(
        pl.first("visitor_id", "time"),
        bought=is_purchase.any(),
        revenue=pl.col("value").filter(is_purchase).sum(),
    )
    return sessions.with_columns(
        earlier_sessions=pl.int_range(pl.len()).over("visitor_id"),
        earlier_purchases=(pl.col("bought").cum_sum() - pl.col("bought")).over("visitor_id"),
    )


def accuracy_cells(predicted: np.ndarray, actual: np.ndarray) -> list[str]:
    pairs = (predicted, actual), (predicted[:, TRANSACTION], actual[:, TRANSACTION])
    return [
        f"{np.square(predicted - actual).mean():.4f}",
        *(f"{band_accuracy(*pair, band):.1%}" for pair in pairs for band in ACCURACY_BANDS),
    ]


def main() -> None:
    shop, test_from = shop_and_test_day(__doc__)
    torch.set_num_threads(1)
    shards, start = shop.shards(), day_start(test_from, shop.config.timezone)
    data = read_training_data(shop.shards(test_from), Workers())

    events = pl.concat(shard.events(MODEL_FIELDS) for shard in shards).filter(
        pl.col("kind").is_in(data.survey.kinds), (pl.max("time") >= start).over("visitor_id")
    )
    encoded = torch.from_numpy(encode_events(events, Encoder(data.survey.vocabularies)))
    sessions = sessions_of(events)
    is_judged = (sessions["visitor_id"].is_last_distinct() & (sessions["time"] >= start)).to_numpy()
    last = with_baselines(sessions.filter(is_judged))

    rows = []
    for attribution, scaling in product(get_args(Attribution), get_args(Scaling)):
        fitted = PaperModel(attribution=attribution, scaling=scaling).fit(data, 0)
        inputs = fitted.module.read(encoded)
        actual = attribute(inputs.paths.numpy(), inputs.opens_visitor.numpy(), attribution)
        predicted = fitted.module.whole_sessions(inputs).numpy()[is_judged]
        rows.append([f"{attribution}, {scaling}", *accuracy_cells(predicted, actual[is_judged])])
        if scaling == "min-max":
            last = last.with_columns(pl.Series(attribution, predicted[:, TRANSACTION]))
            bundle = next(to_bundles(fitted, data, VERSION_NAMES[attribution], 0))
            with shop.locked():
                shop.versions.save(bundle)

    bands = [
        f"{of} {low}/{high}" for of in ("any path", "purchase") for low, high in ACCURACY_BANDS
    ]
    print_table(["model", "MSE", *bands], rows)
    print_targeting(last, [RANDOM, STATISTICAL, *VERSION_NAMES])


if __name__ == "__main__":
    main()
