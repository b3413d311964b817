"""An action's `timestamp` is the site's wall clock written as if it were UTC. This undoes that."""

import polars as pl

from cartcast_core.errors import InputError

# Every zone's offset from UTC is a multiple of this.
_ZONE_STEP_S = 900


def with_true_time(actions: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """Add `time` to actions in Matomo's order, which have `visit`, `first` and `last`."""
    # Clocks change on a quarter of an hour, so each quarter's offset is looked up just once.
    quarter = pl.col("timestamp").dt.truncate(f"{_ZONE_STEP_S}s").alias("quarter")
    wall = pl.col("quarter").dt.replace_time_zone(None)
    offsets = actions.select(quarter.unique()).with_columns(
        wall.dt.replace_time_zone(timezone, ambiguous=pl.lit(reading), non_existent="null")
        .dt.convert_time_zone("UTC")
        .sub(pl.col("quarter"))
        .alias(name)
        for name, reading in (("time", "earliest"), ("later", "latest"))
    )
    found = actions.select(quarter).join(offsets, "quarter", "left", maintain_order="left")
    actions = actions.with_columns(
        time=actions["timestamp"] + found["time"], later=actions["timestamp"] + found["later"]
    )
    if not actions["time"].equals(actions["later"]):
        # Clocks went back. The second pass through the hour starts where the first stops fitting.
        time, visit = pl.col("time"), pl.col("visit")
        misfits = (time < pl.col("first")) | ((time < time.shift()) & (visit == visit.shift()))
        turned = pl.when(misfits, time != pl.col("later")).then(visit).forward_fill() == visit
        actions = actions.with_columns(time=pl.when(turned).then("later").otherwise(time))
    _check_zone(actions, timezone)
    return actions.drop("later")


def _check_zone(actions: pl.DataFrame, timezone: str) -> None:
    """A wrong zone moves a visit's actions out of its true span, by whole quarters of an hour."""
    is_outside = ~pl.col("time").is_between("first", "last").fill_null(False)
    if not actions.select(is_outside.any()).item():
        return
    shift_s = (pl.col("time").first() - pl.col("first")).dt.total_seconds()
    is_moved = (shift_s % _ZONE_STEP_S == 0) & (pl.col("time") != pl.col("first")).all()
    wrong = actions.filter(
        (is_outside.any() & (is_moved | pl.col("time").has_nulls())).over("visit")
    )
    if wrong.height:
        action = wrong.row(0, named=True)
        hours = (action["timestamp"] - action["first"]).total_seconds() / 3600
        raise InputError(
            f"the shop's timezone, {timezone}, contradicts Matomo's firstActionTimestamp: on "
            f"{action['first']:%Y-%m-%d} the site's clock was at UTC{hours:+g}. Set timezone in "
            "shop.toml to the site's time zone in Matomo."
        )
