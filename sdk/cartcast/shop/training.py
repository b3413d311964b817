"""Training model versions, and choosing the live one."""

from typing import TYPE_CHECKING

import msgspec

from cartcast.days import Day, day_start
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers
from cartcast_core.errors import InputError

if TYPE_CHECKING:
    from cartcast.fleet.retraining import TrainSummary


class Rollback(msgspec.Struct, frozen=True):
    live: str
    was: str

    def __str__(self) -> str:
        return f"{self.live} is live, in place of {self.was}. Package and deploy it to serve it."


class Training(ShopFolder):
    def train(
        self,
        *,
        until: Day | None = None,
        model: str = "default",
        seed: int = 0,
        force: bool = False,
        dask: str | None = None,
    ) -> "TrainSummary":
        """Train a model version. It goes live unless unseen days show it worse than the live one.

        A killed run changes nothing.

        Args:
            until: Learn only from events before this day.
            model: `default`, `lstm` (the same without trees) or `paper`.
            seed: The same events and seed give the same model.
            force: Make it live whatever the comparison says.
            dask: The address of a Dask scheduler to prepare the events on.
        """
        from cartcast.fleet.retraining import train

        end = day_start(until, self.config.timezone) if until else None
        return train(self, until=end, model=model, seed=seed, force=force, workers=Workers(dask))

    def rollback(self, *, to: str | None = None) -> Rollback:
        """Make the version before the live one live again, or the version `to`."""
        with self.locked():
            history = self.versions.live_history()
            if to is None and len(history) < 2:
                raise InputError(f"No version was live before. The shop has: {self.versions}.")
            live = self.versions.read(to or history[-2]).info.version
            # Versions that were rolled back leave the history, so that a second step goes further.
            before = history[: history.index(live)] if live in history else history
            self.versions.set_live_history([*before, live])
        return Rollback(live, history[-1] if history else "none")
