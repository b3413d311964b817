"""What is odd about a shop's tracking, what cartcast does about it, and what the shop can do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import msgspec
import polars as pl

from cartcast.days import in_words
from cartcast.events.coverage import Coverage
from cartcast.events.origins import overlaps, sites_of
from cartcast.events.people import MOST_BROWSERS, STATED_USER
from cartcast.events.reading import FUTURE, LeftOut
from cartcast.events.shards import Shard

Topic = Literal[
    "logins", "cookieless", "bots", "orders", "overlap", "future", "zone", "shared user id"
]
_BOTS_NAMED = 5


class Oddity(msgspec.Struct, frozen=True):
    """Three sentences: what was `found`, what cartcast has `done`, and `advice` for the shop.

    `visitor_ids` are the visitors that it is about, if it is about few.
    """

    topic: Topic
    found: str
    done: str
    advice: str
    visitor_ids: Sequence[str] = ()

    def __str__(self) -> str:
        named = f" ({', '.join(one[:80] for one in self.visitor_ids)})" if self.visitor_ids else ""
        return f"{self.found.removesuffix('.')}{named}. {self.done} {self.advice}"


def oddities(shard: Shard, coverage: Coverage, left_out: Sequence[LeftOut]) -> list[Oddity]:
    """`shard` is any of the shop's, and `left_out` has what the reading of each did."""
    stored = shard.store.latest(
        lambda files: list(_of_sources(replace(shard, files=files))), shard.files
    )
    return [*_of_identity(shard, coverage), *stored, *_of_rows(coverage, left_out)]


def _of_identity(shard: Shard, coverage: Coverage) -> Iterator[Oddity]:
    if (logins := shard.logins).visits:
        yield Oddity(
            "logins",
            f"A login changes the visitor: Matomo filed {logins.visits:,} visits under a user id.",
            f"cartcast gave {logins.moves.height:,} of them back to their browser, as one session "
            "each."
            if logins.history_is_sound
            else "They were stored without what tells their browser, so models read no earlier "
            "visit.",
            "Set enable_userid_overwrites_visitorid = 0 under [Tracker] in Matomo's config.ini.php"
            + ("." if logins.history_is_sound else ", and pull or export those days again."),
        )
    if not coverage.sees_returns:
        yield Oddity(
            "cookieless",
            "Next to nobody comes back on a later day: the tracking looks cookieless.",
            "cartcast scores each visit alone, and gives no figure about returning visitors.",
            "Those need the analytics tool's cookies, or a user id.",
        )


def _of_sources(shard: Shard) -> Iterator[Oddity]:
    store, files, config = shard.store, shard.files, shard.config
    unload = (
        "Take one out with `cartcast unload`, or list both under `sites` in shop.toml if they "
        "differ."
    )
    for (one, other), days in overlaps(store, files, config.sites):
        found = f"Both {one} and {other} hold the days {in_words(days)}: the sources overlap."
        yield Oddity("overlap", found, "Their visits count twice.", unload)
    for connector, sites in sites_of(store, files).items():
        if sites[1:] and connector not in config.sites and set(sites) - set(config.sites):
            found = f"The shop holds several sites: {', '.join(sites[:10])}."
            yield Oddity("overlap", found, "They count as one.", unload)
    rows = store.scan(files)
    if zones := sorted(
        set(rows.select(pl.col("zone").unique()).collect()["zone"]) - {None, config.timezone}
    ):
        yield Oddity(
            "zone",
            f"Some times were read in {', '.join(zones)}, and the shop's zone is now "
            f"{config.timezone}.",
            "They stay as they were read.",
            "If that zone was wrong, unload those days and load them again.",
        )
    browsers = (
        rows.select("visitor_id", STATED_USER).drop_nulls().unique().group_by("user_id").len()
    )
    if shared := browsers.filter(pl.col("len") > MOST_BROWSERS).collect().height:
        yield Oddity(
            "shared user id",
            f"User ids that are on more than {MOST_BROWSERS} browsers: {shared:,}.",
            "cartcast takes each of those browsers for a person of its own.",
            "Send a user id only for a customer who has signed in.",
        )


def _of_rows(coverage: Coverage, left_out: Sequence[LeftOut]) -> Iterator[Oddity]:
    if bots := {bot: events for part in left_out for bot, events in part.bots.items()}:
        yield Oddity(
            "bots",
            f"Visitors who did more than any person does: {len(bots):,}, with "
            f"{sum(bots.values()):,} events.",
            "cartcast leaves them out as bots.",
            "Keep them from the analytics tool or, if they are people, raise the limits under "
            "[filters].",
            sorted(bots, key=lambda bot: (-bots[bot], bot))[:_BOTS_NAMED],
        )
    if moved := sum(part.orders_moved for part in left_out):
        yield Oddity(
            "orders",
            f"Orders that arrived in a session of their own: {moved:,}.",
            "cartcast counts each in the session that led to it.",
            "Send the browser's session id with an order, and list payment providers as unwanted "
            "referrals.",
        )
    advice = "Correct the clock or the file that they came from; `cartcast unload` removes them."
    if future := sum(part.rows[FUTURE] for part in left_out):
        yield Oddity(
            "future", f"Rows dated in the future: {future:,}.", "cartcast leaves them out.", advice
        )
    if coverage.stray_days:
        found = f"A few rows lie far from all others, on {in_words(coverage.stray_days)}."
        yield Oddity("future", found, "They do not count as the shop's first or last day.", advice)
