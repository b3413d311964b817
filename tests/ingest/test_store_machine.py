"""Any mix of commands leaves the store with what a plain set of rows says that it should hold."""

import shutil
import tempfile
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import cartcast

TODAY = datetime.combine(datetime.now(UTC).date(), time(), UTC)
USERS = {"phone": "zoe", "laptop": "zoe", "office": "max", "kiosk": None}
AGES = st.sampled_from([3, 6, 9, 12])
# A visitor, the day's age, and a second of that day.
ROWS = st.lists(
    st.tuples(st.sampled_from(list(USERS)), AGES, st.integers(0, 2)), min_size=1, max_size=8
)


def as_frame(rows):
    return pl.DataFrame(
        [(v, USERS[v], "search", when(*moment)) for v, *moment in rows],
        ["visitor_id", "user_id", "kind", "time"],
        orient="row",
    )


def when(age, second=0):
    return TODAY - timedelta(days=age) + timedelta(seconds=second)


def seen(events):
    return sorted(events.select("visitor_id", "time").rows())


class StoreMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.shop = cartcast.init(self.folder / "shop", timezone="UTC", currency="EUR")
        self.settings = (self.shop.path / "shop.toml").read_text()
        self.rows, self.erased, self.kept_days, self.last, self.reader = set(), set(), 99, [], None

    def teardown(self):
        shutil.rmtree(self.folder)

    def expected(self):
        return sorted((visitor, when(*moment)) for visitor, *moment in self.rows)

    @rule(rows=ROWS, in_parts=st.booleans())
    def load(self, rows, in_parts):
        parts = [rows[::2], rows[1::2] or rows] if in_parts else [rows]
        self.shop.load(*map(as_frame, parts))
        admitted = {row for row in rows if not {row[0], USERS[row[0]]} & self.erased}
        self.rows = {row for row in self.rows | admitted if row[1] <= self.kept_days}
        self.last = rows

    @precondition(lambda self: self.last)
    @rule()
    def load_again(self):
        self.load(self.last, in_parts=False)

    @rule(rows=ROWS)
    def fail_to_load(self, rows):
        (bad := self.folder / "bad.csv").write_text("visitor_id,time,kind\nv,never,search\n")
        with pytest.raises(cartcast.InputError):
            self.shop.load(as_frame(rows), bad)

    @rule(age=AGES, days=st.sampled_from([1, 4]), yes=st.booleans())
    def unload(self, age, days, yes):
        result = self.shop.unload(since=when(age).date(), until=when(age - days).date(), yes=yes)
        going = {row for row in self.rows if age - days < row[1] <= age}
        assert sum(result.rows.values()) == len(going)
        self.rows -= going if yes else set()
        self.reader = None if yes else self.reader

    @rule(given=st.sampled_from([*USERS, "zoe"]))
    def erase(self, given):
        stored = {row[0] for row in self.rows}
        user = USERS.get(given) if given in stored else given
        self.erased |= {given, user, *(v for v in stored if user and USERS[v] == user)} - {None}
        going = {row for row in self.rows if row[0] in self.erased}
        assert self.shop.erase(given).rows == len(going)
        self.rows -= going
        self.reader = None
        for file in self.shop.path.glob("events/connector=*/*/*.parquet"):
            assert self.erased.isdisjoint(pl.read_parquet(file)["visitor_id"])

    @rule(days=st.sampled_from([7, 10, 99]))
    def set_retention(self, days):
        (self.shop.path / "shop.toml").write_text(f"retention_days = {days}\n{self.settings}")
        self.kept_days, self.reader = days, None

    @precondition(lambda self: all(row[1] <= self.kept_days for row in self.rows))
    @rule()
    def begin_to_read(self):
        self.reader = self.shop.shards(or_empty=True)[0], self.expected()

    @invariant()
    def holds_the_rows(self):
        assert seen(self.shop.events()) == self.expected()
        if self.reader:
            assert seen(self.reader[0].events()) == self.reader[1]


TestStore = StoreMachine.TestCase
TestStore.settings = settings(max_examples=8, stateful_step_count=14)
