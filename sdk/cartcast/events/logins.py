"""Undoes what a login does to Matomo's visits, so that each stays with its browser.

On its default settings, Matomo files a visit with a user id under a hash of that id. A first login
moves the whole visit there. A later one cuts the visit in two, and moves its second part. Either
way, who the visitor is would tell a model how the visit went on.
"""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha1

import polars as pl

from cartcast.events.sessions import FACTS, IS_END, IS_PURCHASE
from cartcast.events.store import DataFile, Store
from cartcast_core.schema import ARRIVAL, SESSION, SESSION_TIMEOUT

# Of the orders. With more logins than this that cannot be undone, no history can be trusted.
_TOLERATED = 0.02
_NEW = ["new_visitor_id", "new_session_id"]
_OF_A_VISIT = ("visit_number", "source", "medium", "campaign", *ARRIVAL)
_BROWSER = ["device", "browser"]


@dataclass(frozen=True)
class Logins:
    """
    Attributes:
        moves: For each visit that goes back to its browser, its `new_visitor_id` and
            `new_session_id`.
        visits: How many visits Matomo filed under a user id.
        untraced: How many of them were stored without Matomo's fingerprint of the browser.
    """

    moves: pl.DataFrame
    visits: int = 0
    untraced: int = 0
    history_is_sound: bool = True


def hashes_of(user_id: str) -> set[str]:
    """The visitor ids that Matomo may make of a user id. It escapes HTML first."""
    spellings = (user_id, html.escape(user_id).replace("&#x27;", "&#039;"))
    return {sha1(text.encode(), usedforsecurity=False).hexdigest()[:16] for text in spellings}


def read_logins(store: Store, files: Sequence[DataFile]) -> Logins:
    rows = store.scan([file for file in files if file.partition.connector == "matomo"])
    users = rows.select("visitor_id", "user_id").drop_nulls().unique().collect()
    hashed = [visitor for visitor, user in users.rows() if visitor in hashes_of(user)]
    if not hashed:
        return Logins(pl.DataFrame(schema=dict.fromkeys([*SESSION, *_NEW], pl.String)))
    traits = pl.col("fingerprint", "first_visit_at", *_BROWSER).first(ignore_nulls=True)
    visits = (
        rows.group_by(SESSION)
        .agg(traits, start=FACTS["start"], last_seen=FACTS["last_seen"], bought=IS_PURCHASE.any())
        .with_columns(is_moved=pl.col("visitor_id").is_in(hashed))
        .sort("start", *SESSION)
        .collect()
    )
    moved, browsers = visits.filter("is_moved"), visits.filter(~pl.col("is_moved"))
    moves = pl.concat([_second_parts(moved, browsers), _first_logins(moved, browsers)])
    untraced = moved["fingerprint"].null_count()
    is_sound = untraced <= _TOLERATED * int(visits["bought"].sum())
    return Logins(moves.unique(SESSION, keep="first"), moved.height, untraced, is_sound)


def _second_parts(moved: pl.DataFrame, browsers: pl.DataFrame) -> pl.DataFrame:
    """One visit is what Matomo itself would call one: one fingerprint, and no long pause."""
    others = browsers.select(
        "fingerprint", began="start", ended="last_seen", **dict(zip(_NEW, SESSION, strict=True))
    )
    pause = pl.max_horizontal(
        pl.col("start") - pl.col("ended"), pl.col("began") - pl.col("last_seen")
    )
    pairs = moved.join(others, on="fingerprint").filter(pause <= SESSION_TIMEOUT)
    return pairs.sort(pause, *_NEW).select(*SESSION, *_NEW)


def _first_logins(moved: pl.DataFrame, browsers: pl.DataFrame) -> pl.DataFrame:
    """Such a visit still says, to the second, when its browser first came."""
    came = ["first_visit_at", *_BROWSER]
    firsts = moved.unique("visitor_id", keep="first").filter(
        pl.col("first_visit_at") < pl.col("start")
    )
    known = browsers.group_by(came).agg(
        new_visitor_id=pl.col("visitor_id").unique(), since=pl.min("start")
    )
    # Two browsers of one second cannot be told apart.
    known = known.filter(pl.col("new_visitor_id").list.len() == 1).drop_nulls("first_visit_at")
    found = firsts.join(known, on=came, nulls_equal=True).filter(pl.col("since") < pl.col("start"))
    return found.select(
        *SESSION, pl.col("new_visitor_id").list.first(), new_session_id="session_id"
    )


def with_visits_back(rows: pl.DataFrame, moves: pl.DataFrame) -> pl.DataFrame:
    """The rows of visits that were cut in two become one session, as the browser saw it."""
    rows = rows.join(moves, on=SESSION, how="left").with_columns(
        pl.coalesce(_NEW[0], "visitor_id").alias("visitor_id"),
        pl.coalesce(_NEW[1], "session_id").alias("session_id"),
        part="session_id",
    )
    is_joined = pl.n_unique("part").over(SESSION) > 1
    time, is_start = pl.col("time"), pl.col("kind") == "session_start"
    # The first part looks like an abandoned cart, whatever the second did with it.
    is_bought = IS_PURCHASE.any().over(SESSION) & ~IS_PURCHASE.any().over(*SESSION, "part")
    is_spare = (is_start & (time > time.min().over(SESSION))) | (IS_END & is_bought)
    joined = (
        rows.filter(is_joined)
        .sort("time", "part")
        .with_columns(pl.col(name).first().over(SESSION) for name in _OF_A_VISIT if name in rows)
        .filter(~is_spare)
        .with_columns(
            time=pl.when(IS_END)
            .then(FACTS["last_seen"].over(SESSION) + SESSION_TIMEOUT)
            .otherwise(time)
        )
    )
    return pl.concat([rows.filter(~is_joined), joined]).drop("part", *_NEW)
