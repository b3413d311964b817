"""One notion of a person: the visitor ids that share a user id. No model reads it."""

import polars as pl

from cartcast_core.schema import PLACEHOLDER

# A user id on more browsers than this is a shop's word for nobody, or a shared account.
MOST_BROWSERS = 50

_USER = pl.col("user_id")
# The user id, unless it is a placeholder such as `undefined` or `guest`.
STATED_USER = pl.when(~_USER.str.contains(f"(?i){PLACEHOLDER}")).then(_USER)
# For a visitor's events in order: whoever signed in last, and before that, whoever did first.
SIGNED_IN = STATED_USER.forward_fill().backward_fill().over("visitor_id")


def with_person(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `person`, a number, to rows of the whole shop that have `visitor_id` and `user_id`."""
    is_personal = pl.n_unique("visitor_id").over("user_id") <= MOST_BROWSERS
    rows = rows.with_columns(user_id=pl.when(is_personal).then(STATED_USER))
    anonymous = pl.when(_USER.is_null()).then("visitor_id")
    numbered = rows.with_row_index("person").with_columns(anonymous=anonymous)
    return numbered.with_columns(pl.min("person").over("user_id", "anonymous")).drop("anonymous")
