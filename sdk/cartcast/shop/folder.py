"""A shop's folder and what every part of `Shop` needs from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cartcast.config import ShopConfig, read_config
from cartcast.model.versions import Versions
from cartcast_core.errors import CartcastError, NotEnoughDataError

if TYPE_CHECKING:
    from cartcast.store.shards import Shard
    from cartcast.store.table import Store
    from cartcast_connectors.rows import Locale

LOCK_WAIT_S = 3600


class ShopFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        read_config(self.path / "shop.toml")

    def __repr__(self) -> str:
        return f"Shop({str(self.path)!r})"

    @property
    def config(self) -> ShopConfig:
        """shop.toml as it is now."""
        return read_config(self.path / "shop.toml")

    @property
    def locale(self) -> "Locale":
        from cartcast_connectors.rows import Locale

        config = self.config
        return Locale(config.timezone, config.currency)

    @property
    def store(self) -> "Store":
        from cartcast.store.table import Store

        place = self.config.store or "events"
        return Store(place.rstrip("/") if "://" in place else str(self.path / place))

    @property
    def versions(self) -> Versions:
        return Versions(self.path / "models")

    def shards(self) -> "list[Shard]":
        """The shop's events in ranges of visitors. Refuses a shop that has none."""
        from cartcast.store.shards import cut_into_shards

        shards = cut_into_shards(self.store, self.config)
        if not shards[0].files:
            raise NotEnoughDataError(f"{self.path} has no events yet. Run `cartcast load` first.")
        return shards

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One change to the shop at a time; a second waits for the first."""
        from filelock import FileLock, Timeout

        try:
            with FileLock(self.path / ".lock", timeout=LOCK_WAIT_S):
                yield
        except Timeout:
            raise CartcastError(
                f"Another command has been changing {self.path} for an hour. Let it end or stop it."
            ) from None
