"""Training model versions."""

from datetime import date
from typing import Any

import msgspec

from cartcast.days import Day, day_start
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers


class TrainSummary(msgspec.Struct, frozen=True):
    version: str
    model: str
    first_day: date
    last_day: date
    sessions: int
    buying_sessions: int
    validation: dict[str, Any]

    def __str__(self) -> str:
        lines = [
            f"Trained {self.version} ({self.model}) on {self.sessions:,} sessions, "
            f"{self.buying_sessions:,} with a purchase, from {self.first_day} to {self.last_day}."
        ]
        if "auc" in self.validation:
            lines.append(
                f"On its last days, held out: AUC {self.validation['auc']:.3f}, "
                f"PR-AUC {self.validation['pr_auc']:.3f}."
            )
        return "\n".join(lines)


class Training(ShopFolder):
    def train(
        self,
        *,
        until: Day | None = None,
        model: str = "default",
        seed: int = 0,
        dask: str | None = None,
    ) -> TrainSummary:
        """Train a model version and make it the live one. A killed run changes nothing.

        Args:
            until: Learn only from events before this day.
            model: `default`, `lstm` (the same without trees) or `paper`.
            seed: The same events and seed give the same model.
            dask: The address of a Dask scheduler to prepare the events on.
        """
        end = day_start(until, self.config.timezone) if until else None
        shards = self.shards()
        from cartcast.model.training import train_model

        bundle = train_model(shards, until=end, model=model, seed=seed, workers=Workers(dask))
        with self.locked():
            self.versions.save(bundle)
            self.versions.promote(bundle.info.version)
        return msgspec.convert(bundle.info, TrainSummary, from_attributes=True)
