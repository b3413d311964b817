"""What a model is given to learn from, as arrays or as a frame."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import torch

from cartcast.days import day_start
from cartcast.events.shards import Shard
from cartcast.model.examples import (
    LABELS,
    NOT_KNOWN,
    WEEK_US,
    Examples,
    batches,
    read_examples,
    to_examples,
)
from cartcast.model.features import NUMBER_NAMES, Featurizer
from cartcast.model.survey import FEWEST_BUYING_SESSIONS, Survey, survey
from cartcast.workers import Workers
from cartcast_core.errors import NotEnoughDataError
from cartcast_core.funnel import Rule
from cartcast_core.schema import SESSION_TIMEOUT

FEATURE = "feature_"
_TIMEOUT = SESSION_TIMEOUT // timedelta(microseconds=1)


@dataclass(frozen=True)
class TrainingData:
    """`examples` has all days. The last ones are the validation days, to make choices on."""

    examples: Examples
    survey: Survey
    rules: tuple[Rule, ...]

    def __repr__(self) -> str:
        return f"TrainingData({len(self.examples):,} events)"

    @cached_property
    def validation_start(self) -> int:
        """In epoch microseconds."""
        start = self.examples.last_days_start()
        # From a midnight, so that a report can test on the same days, unless that takes too many.
        zone = self.survey.coverage.timezone
        day = datetime.fromtimestamp(start / 1e6, ZoneInfo(zone)).date()
        midnights = (round(day_start(day + timedelta(n), zone).timestamp() * 1e6) for n in (0, 1))
        low, high = np.quantile(self.examples.buying_starts(), [0.6, 0.9])
        return min(
            (t for t in midnights if low <= t <= high), key=lambda t: abs(t - start), default=start
        )

    def validation_from(self) -> datetime:
        return datetime.fromtimestamp(self.validation_start / 1e6, UTC)

    def earlier(self) -> Examples:
        """The events before the validation days, with no label that those days settle."""
        time, start = self.examples.column("time"), self.validation_start
        sessions = np.flatnonzero(self.examples.column("new_session"))
        last_seen = np.repeat(
            np.maximum.reduceat(time, sessions), np.diff(sessions, append=len(time))
        )
        examples = self.examples[time < start]
        examples.labels[last_seen[time < start] + _TIMEOUT >= start] = NOT_KNOWN
        examples.label("later_purchase")[examples.column("time") + WEEK_US >= start] = NOT_KNOWN
        return examples

    def validation(self) -> Examples:
        """The visitors of the validation days, with all their history but only those labels."""
        return self.examples.labelled_from(self.validation_start)

    def featurizer(self, left_out: Collection[str] = ()) -> Featurizer:
        return _featurizer(self.survey, left_out)

    def table(self, examples: Examples) -> pl.DataFrame:
        """The features and labels that `Shop.examples` has, and each row's `weight`."""
        return _table(examples, self.featurizer()).with_columns(weight=examples.weight)


def read_training_data(shards: list[Shard], workers: Workers) -> TrainingData:
    found = survey(shards, workers)
    if (buying := found.coverage.total("purchase")) < FEWEST_BUYING_SESSIONS:
        raise NotEnoughDataError(
            f"Training needs {FEWEST_BUYING_SESSIONS} sessions with a purchase, and the shop has "
            f"{buying}{' before that day' if shards[0].until else ''}. Load more days; "
            "`cartcast check` shows whether purchases are tracked."
        )
    examples = read_examples(shards, found, workers)
    outcomes = examples.label("purchase")[examples.position == 1]
    if min((outcomes == 1).sum(), (outcomes == 0).sum()) < FEWEST_BUYING_SESSIONS / 2:
        raise NotEnoughDataError(
            f"Only {(outcomes == 1).sum()} sessions show what came before their purchase, and "
            f"{(outcomes == 0).sum()} ended without one. Load all events, not only orders."
        )
    return TrainingData(examples, found, shards[0].config.rules)


def example_table(shards: Sequence[Shard]) -> pl.DataFrame:
    """Every event that a model would read, with its features and labels."""
    read = partial(_shard_table, survey(shards, Workers()))
    return pl.concat(Workers().map(read, shards, "Preparing examples"))


def _shard_table(found: Survey, shard: Shard) -> pl.DataFrame:
    events = shard.events().filter(pl.col("kind").is_in(found.kinds))
    examples = to_examples(events.with_columns(share=1.0), found)
    return events.hstack(_table(examples, _featurizer(found)))


def _table(examples: Examples, featurize: Featurizer) -> pl.DataFrame:
    parts = [featurize(torch.from_numpy(b.events)).numbers for b in batches(examples, 50_000)]
    numbers = torch.cat([torch.empty(0, len(NUMBER_NAMES)), *parts]).numpy()
    features = pl.DataFrame(numbers, [FEATURE + name for name in NUMBER_NAMES], orient="row")
    labels = pl.DataFrame(examples.labels, [f"label_{name}" for name in LABELS], orient="row")
    return features.hstack(labels.select(pl.all().replace(NOT_KNOWN, None)))


def _featurizer(found: Survey, left_out: Collection[str] = ()) -> Featurizer:
    coverage = found.coverage
    offset = coverage.end.astimezone(ZoneInfo(coverage.timezone)).utcoffset()
    return Featurizer(
        round(offset.total_seconds() / 3600) if offset else 0, found.vocabularies, left_out
    )
