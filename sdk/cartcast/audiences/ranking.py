"""One row per visitor, with their band: likeliest buyer of the coming week first.

The live band says whether this visit will end in a purchase. Afterwards that is known, and the
question is whether the person will come back and buy.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

import polars as pl

from cartcast.events.coverage import WEEK, Coverage, add_up, count_days
from cartcast.events.people import SIGNED_IN, with_person
from cartcast.events.returns import return_chance
from cartcast.events.sessions import IS_END, IS_PURCHASE, session_table
from cartcast.events.shards import Shard
from cartcast.model.inputs import MODEL_FIELDS
from cartcast.model.scoring import score_events
from cartcast.workers import Workers
from cartcast_core.bundle import HIGH_SHARE, MEDIUM_SHARE, OUTPUTS, Bundle
from cartcast_core.schema import SESSION, SESSION_TIMEOUT
from cartcast_core.scorer import Scorer

LAPSED = "lapsed"
BANDS = ("high", "medium", "low", LAPSED, "bought")
_FACTS = {"log_odds": 1.0, "has_bought": 0.0}


def rank_visitors(bundle: Bundle, shards: Sequence[Shard], workers: Workers) -> pl.DataFrame:
    """Each visitor's last scores, but `p_purchase_7d` and `band` as of the end of the data.

    A person's visitor ids share one band, and the latest of them has the person's chance.
    """
    parts, days = zip(*workers.map(partial(_visits, bundle), shards, "Scoring"), strict=True)
    coverage = add_up(days, shards[0].config.timezone)
    visits = _with_what_followed(pl.concat(parts).filter(pl.col("time") <= coverage.end + WEEK))
    people = visits.filter(pl.col("person").is_last_distinct())
    quiet = max(WEEK, timedelta(days=shards[0].config.experiment.days_after_purchase))
    people = _with_bands(_with_chances(people, visits, coverage), coverage, quiet)
    visitors = visits.filter(pl.col("visitor_id").is_last_distinct()).drop("band", "last_purchase")
    ranked = visitors.join(
        people.select("person", "band", "chance", "rank", "last_purchase", latest="visitor_id"),
        on="person",
    )
    is_latest = pl.col("visitor_id") == pl.col("latest")
    return (
        ranked.with_columns(p_purchase_7d=(pl.col("chance") * is_latest).cast(pl.Float32))
        .sort(
            pl.col("rank") * is_latest,
            "last_purchase",
            "visitor_id",
            descending=[True, False, False],
        )
        .select(
            *SESSION, "time", "kind", OUTPUTS[0], "band", *OUTPUTS[1:], "last_purchase", "user_id"
        )
    )


def _visits(bundle: Bundle, shard: Shard) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The scores at each session's last event, and the shard's part of the coverage."""
    events = shard.events([*MODEL_FIELDS, "user_id"])
    is_last = ~IS_END & pl.struct(*SESSION, IS_END.alias("end")).is_last_distinct()
    users = events.filter(
        pl.col("visitor_id").is_in(events.drop_nulls("user_id")["visitor_id"].implode())
    )
    users = users.select(*SESSION, SIGNED_IN).unique(SESSION, keep="last")
    facts = session_table(
        events, "start", "bought_at", last_order=pl.when(IS_PURCHASE).then("time").max()
    )
    scores = score_events(Scorer(bundle), events, is_last).join(facts, on=SESSION)
    return scores.join(users, on=SESSION, how="left"), count_days(events, shard.config.timezone)


def _with_what_followed(visits: pl.DataFrame) -> pl.DataFrame:
    """Each visit as a pause of its person's, in their order."""
    now, week = pl.col("p_purchase"), pl.col("p_purchase_7d")
    # A model with no view of the week ahead still knows how near the visit came to a purchase.
    later = pl.when(week > now).then((week - now) / (1 - now)).otherwise(now).clip(1e-5, 0.5)
    has_bought = pl.col("bought_at").is_not_null()

    def own(name: str, rows: int, fill: str) -> pl.Expr:
        """The nearest value among the person's own visits. A window for each is far slower."""
        pair = pl.when(pl.col(name).is_not_null()).then(pl.struct("person", value=name)).shift(rows)
        nearest = pair.fill_null(strategy="forward" if fill == "forward" else "backward").struct
        return pl.when(nearest["person"] == pl.col("person")).then(nearest["value"])

    return (
        with_person(visits)
        .sort("person", "time", *SESSION)
        .with_columns(
            log_odds=pl.when(has_bought).then(0).otherwise((later / (1 - later)).log() + 5),
            has_bought=has_bought,
            last_seen="time",
            back_at=own("start", -1, "backward"),
            bought_at=own("bought_at", -1, "backward"),
            last_purchase=own("last_order", 0, "forward"),
        )
    )


def _with_chances(people: pl.DataFrame, visits: pl.DataFrame, coverage: Coverage) -> pl.DataFrame:
    idle = (coverage.end - pl.col("time")).clip(timedelta(0))
    people = people.with_columns(idle_hours=idle / timedelta(hours=1))
    # In steps, so that many visits share a cell of the fit.
    pauses = visits.select(
        "has_bought",
        "last_seen",
        "back_at",
        "bought_at",
        (pl.col("log_odds") * 4).round() / 4,
        due_from=pl.col("last_purchase") + WEEK,
    )
    later = pl.lit(return_chance(pauses, people, _FACTS, coverage))
    in_visit = pl.when(idle <= SESSION_TIMEOUT).then("p_purchase").otherwise(0)
    may_buy = (coverage.end - pl.col("last_purchase") >= WEEK).fill_null(True)
    chance = (in_visit + (1 - in_visit) * later) * may_buy
    return people.with_columns(chance=chance, rank=chance.fill_null(pl.col("p_purchase") * may_buy))


def _with_bands(people: pl.DataFrame, coverage: Coverage, quiet: timedelta) -> pl.DataFrame:
    has_bought = (coverage.end - pl.col("last_purchase") < quiet).fill_null(False)
    ranked = pl.when(~has_bought, coverage.end - pl.col("time") <= WEEK).then("rank")
    # Equal chances share a band, so a model that cannot tell visitors apart calls none high.
    place = ranked.rank("max", descending=True) / ranked.count()
    return people.with_columns(
        band=pl.when(has_bought)
        .then(pl.lit("bought"))
        .when(place.is_null())
        .then(pl.lit(LAPSED))
        .when(place <= HIGH_SHARE)
        .then(pl.lit("high"))
        .when(place <= HIGH_SHARE + MEDIUM_SHARE)
        .then(pl.lit("medium"))
        .otherwise(pl.lit("low"))
    )
