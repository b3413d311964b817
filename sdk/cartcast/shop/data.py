"""Getting events in and out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from cartcast.days import Day
from cartcast.output import Written, write_table
from cartcast.shop.folder import ShopFolder
from cartcast.workers import Workers
from cartcast_core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from cartcast.checkup import Checkup
    from cartcast.loading import Load, LoadSummary, Part
    from cartcast_connectors.source import Source


class Data(ShopFolder):
    def load(
        self,
        *inputs: Any,
        source: "Source | None" = None,
        since: Day | None = None,
        until: Day | None = None,
        again: bool = False,
        visitor: str | None = None,
        dask: str | None = None,
        announce: Callable[[str], object] | None = None,
    ) -> "LoadSummary":
        """Add events from files or frames or, given none, pull new days from the shop's source.

        If loading files fails or is killed, the shop stays as it was. A pull keeps the days that
        it finished, and the next one goes on from there.

        Args:
            inputs: Export files, folders of them, or polars or pandas frames in the event schema.
            source: Pull from this rather than from `[source]` in shop.toml.
            since: The first day to pull.
            until: Pull only days before this one.
            again: Also pull the days that an earlier pull finished.
            visitor: Pull this visitor's whole history rather than days.
            dask: The address of a Dask scheduler to read the files on.
            announce: Told what a pull will cost before it starts, if the source bills by use.
        """
        from cartcast import pulling

        picks_days = since is not None or until is not None or again
        if inputs and (picks_days or source is not None or visitor is not None):
            raise InputError(
                "--from, --until, --again, --visitor and `source` are for pulls, and files are "
                "always loaded whole. Leave out either those options or the files."
            )
        if visitor is not None and picks_days:
            raise InputError("--visitor pulls a whole history. Leave out the options about days.")
        parts = self._parts(inputs)
        if not inputs:
            source = pulling.source_of(self, source)
        with self._loading(dask) as load:
            if source is None:
                load.commit(parts)
            elif visitor is not None:
                pulling.pull_visitor(load, source, visitor)
            else:
                pulling.pull(
                    load,
                    source,
                    self.path,
                    since=since,
                    until=until,
                    again=again,
                    announce=announce,
                )
            return load.summary()

    def check(self, url: str | None = None) -> "Checkup":
        """Test access to the source, look over the events, and say what to do next.

        Args:
            url: Also test the deployed function at this address.
        """
        from cartcast.checking import check

        return check(self, url)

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
        from cartcast.store.admission import Admission, read_erased

        with self.locked():
            admission = Admission(read_erased(self.path), self._first_kept_day())
            try:
                load = Load(self.store, Workers(dask), admission)
                load.drop_expired_days()
                yield load
            finally:
                self.store.vacuum()

    def _first_kept_day(self) -> date | None:
        days = self.config.retention_days
        return None if days is None else datetime.now(UTC).date() - timedelta(days=days)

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
