"""Getting events in and out."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from cartcast.output import Written, write_table
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers
from cartcast_core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from cartcast.loading import Load, LoadSummary, Part


class Data(ShopFolder):
    def load(self, *inputs: Any, dask: str | None = None) -> "LoadSummary":
        """Add events to the shop. If it fails or is killed, the shop stays as it was.

        Args:
            inputs: Export files, folders of them, or polars or pandas frames in the event schema.
            dask: The address of a Dask scheduler to read the files on.
        """
        parts = self._parts(inputs)
        with self._loading(dask) as load:
            load.commit(parts)
            return load.summary()

    @overload
    def events(self, out: None = None) -> "pl.DataFrame": ...
    @overload
    def events(self, out: str | Path) -> Written: ...
    def events(self, out: str | Path | None = None) -> "pl.DataFrame | Written":
        """The event table by visitor and time: as a frame, or written to a Parquet or CSV file."""
        import polars as pl

        from cartcast.store.shards import Shard, cut_into_shards

        shards = cut_into_shards(self.store, self.config)
        parts = Workers().map(Shard.events, shards, "Reading events")
        return pl.concat(parts) if out is None else write_table(parts, out)

    @contextmanager
    def _loading(self, dask: str | None) -> "Iterator[Load]":
        from cartcast.loading import Load

        with self.locked():
            try:
                yield Load(self.store, Workers(dask))
            finally:
                self.store.vacuum()

    def _parts(self, inputs: Any) -> "list[Part]":
        import polars as pl

        from cartcast_connectors import own_schema
        from cartcast_connectors.files import find_files, read_file

        locale = self.locale
        if isinstance(inputs, list | tuple):
            return [part for one in inputs for part in self._parts(one)]
        if isinstance(inputs, str | Path):
            files = find_files([Path(inputs).expanduser().absolute()])
            return [partial(read_file, file, locale) for file in files]
        if not hasattr(inputs, "columns"):
            raise InputError(f"Cannot load a {type(inputs).__name__}. Pass a path or a data frame.")
        frame = inputs.collect() if isinstance(inputs, pl.LazyFrame) else pl.DataFrame(inputs)
        try:
            return [partial(list, [own_schema.to_batch(frame, locale)])]
        except InputError as error:
            raise InputError(f"Cannot load the frame: {error}") from None
