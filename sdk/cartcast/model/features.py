"""Everything derived from events, in torch, so that it is part of the exported graph.

A row's features depend on that row and on earlier rows of its visitor, never on later ones.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cartcast_core.encoding import COLUMN, FIRST_ID, VOCABULARIES
from cartcast_core.schema import ARRIVAL, KIND_TABLE, KINDS, STAGES

COUNTED_KINDS = tuple(
    dict.fromkeys([*STAGES, "purchase", *(k.name for k in KIND_TABLE if k.tally)])
)
TALLIES = (*COUNTED_KINDS, "pages", "page_changes", "hits", "seconds", "cart_value", "spent")
# These count for the present session only.
VIEWS = ("different_pages", "product_repeats", "product_returns", "viewed_value")
CLOCK = ("hour_sin", "hour_cos", "weekend")

NUMBER_NAMES = (
    *(f"session_{tally}" for tally in (*TALLIES, *VIEWS)),
    *("pause", "since_cart", "since_purchase"),
    *("earlier_sessions", "visit_number", "value", "page_depth", "same_page"),
    *(f"{span}_{tally}" for span in ("last_session", "earlier") for tally in TALLIES),
    "away",
    *CLOCK,
)
# Each id but the kind, and the vocabulary behind it.
ID_VOCABULARIES = {
    **{name: name for name in VOCABULARIES},
    "landing_page": "page",
    **{f"{which}_{name}": name for which in ("last", "first") for name in ARRIVAL[:2]},
}

# The columns that are read as amounts, and the kinds that are told apart, in `forward`'s order.
_AMOUNTS = ("time", "page_hash", "seen_at", "page_views", "hits", "duration_s", "value")
_MARKED = ("page_view", "product_view", "add_to_cart", "purchase")

SECOND = 1_000_000
_HOUR = 3600 * SECOND


def divided(numbers: Tensor, by: int) -> Tensor:
    """Rounds toward zero, which is one ONNX operator where flooring is seven."""
    return torch.div(numbers, by, rounding_mode="trunc")


class Features(NamedTuple):
    """One row per event. `session` numbers the runs of one session's events, from 0."""

    numbers: Tensor
    ids: Tensor
    new_visitor: Tensor
    new_session: Tensor
    session: Tensor
    session_starts: Tensor
    has_reached: Tensor  # STAGES and purchase, in this session so far


class Featurizer(nn.Module):
    """Has nothing to learn.

    Args:
        utc_offset_h: It places the shop's weekend.
        vocabularies: Those to give ids from. With none, the kind is the only id.
        left_out: Those of them whose ids are always to be missing.
    """

    columns: Tensor
    kind_marks: Tensor
    counts: Tensor
    own_ids: Tensor
    arrival_ids: Tensor
    is_kept: Tensor
    scale: Tensor
    clock: Tensor

    def __init__(
        self,
        utc_offset_h: int,
        vocabularies: Mapping[str, Sequence[str]] = {},
        left_out: Collection[str] = (),
    ) -> None:
        super().__init__()
        used = {name: of for name, of in ID_VOCABULARIES.items() if vocabularies.get(of)}
        self.id_names, self._lands = ("kind", *used), "landing_page" in used
        self.id_counts = [len(KINDS), *(FIRST_ID + len(vocabularies[of]) for of in used.values())]
        buffers = {
            "columns": [COLUMN[name] for name in (*_AMOUNTS, "visit_number", "page_depth", "page")],
            "kind_marks": [
                [*(kind == marked for marked in _MARKED), kind != "session_end"] for kind in KINDS
            ],
            # By kind, and by the steps that a session's end lists.
            "counts": [
                [(kind == counted) + (bits >> n & 1) for n, counted in enumerate(COUNTED_KINDS)]
                for kind in KINDS
                for bits in range(8)
            ],
            "own_ids": [COLUMN[name] for name in self.id_names if name in COLUMN],
            "arrival_ids": [COLUMN[name] for name in ARRIVAL[:2] if name in used],
            "is_kept": [of not in left_out for of in ("kind", *used.values())],
        }
        for name, numbers in buffers.items():
            self.register_buffer(name, torch.tensor(numbers, dtype=torch.int64))
        # Seconds and money span many more powers of ten than counts do.
        wide = ("seconds", "value", "spent", "pause", "away", "since_cart", "since_purchase")
        scale = [0.2 if name.endswith(wide) else 0.6 for name in NUMBER_NAMES[: -len(CLOCK)]]
        self.register_buffer("scale", torch.tensor(scale + [1.0] * len(CLOCK)))
        self.register_buffer("clock", torch.tensor(_week(utc_offset_h)))

    def forward(self, events: Tensor) -> Features:
        """Each operator costs a request more than its arithmetic does, so there are few."""
        columns = events.index_select(1, self.columns).split([1] * (len(_AMOUNTS) + 3), dim=1)
        time, page_hash, seen_at, page_views, hits, duration_s, cents, number, depth, page = columns
        kind, stages, new_visitor, new_session = (
            events[:, COLUMN[name]] for name in ("kind", "stages", "new_visitor", "new_session")
        )
        marks = self.kind_marks[kind].split([1] * (len(_MARKED) + 1), dim=1)
        is_page, is_product, is_cart, is_purchase, is_live = marks
        session, session_starts = _runs(new_session)
        visitor, visitor_starts = _runs(new_visitor)
        start, visitor_start = session_starts[session], visitor_starts[visitor]
        last_start = torch.maximum(previous(session_starts)[session], visitor_start)
        began, came = time[start], time[visitor_start]

        # Times are differenced as integers: floats cannot hold epoch microseconds.
        gap_s = divided(time - previous(time), SECOND) * (1 - new_visitor)[:, None]
        pause_s = gap_s * (1 - new_session)[:, None] * is_live
        value, counts = divided(cents, 100), self.counts[kind * 8 + stages]
        # A page view that is fired twice, or a reload, is no new page.
        last_page = _latest(page_hash, is_page, start, before=True)
        same_page = (page_hash == last_page).long() * page_hash.sign()
        is_repeat, is_known = (seen_at >= began).long(), (seen_at >= came).long()
        steps = [
            counts,
            is_page + page_views,
            is_page * (1 - same_page) + page_views,
            hits,
            pause_s * (1 - is_purchase) + duration_s,
            value * is_cart,
            value * is_purchase,
            is_page * (1 - is_repeat),
            is_product * is_repeat,
            is_product * (is_known - is_repeat),
            value * is_product,
        ]
        step = torch.cat(steps, dim=1)
        total = step.cumsum(0)
        # What came before is the same for a whole session, and so is worked out once for each.
        before = total[session_starts] - step[session_starts]
        in_session = total - before[session]
        sessions_before = (session - session[visitor_start])[:, None]
        earlier = before[:, : len(TALLIES)]
        bases = (earlier[session[row][session_starts]] for row in (last_start, visitor_start))
        past = torch.cat([*(earlier - base for base in bases), gap_s[session_starts]], dim=1)

        def since(is_marked: Tensor) -> Tensor:
            marked_at = _latest(time, is_marked, visitor_start, before=False)
            return divided(time - marked_at, SECOND) * (marked_at != 0)

        amounts = [
            in_session,
            pause_s,
            since(counts[:, 1:2].sign()),
            since(is_purchase),
            sessions_before,
            *(number, value, depth, same_page),
        ]
        logs = [_log(torch.cat(amounts, dim=1)), _log(past)[session]]
        hour_of_week = torch.fmod(divided(time[:, 0], _HOUR), 7 * 24)
        arrivals = events.index_select(1, self.arrival_ids)
        ids = [events.index_select(1, self.own_ids), *[page[start]] * self._lands]
        if len(self.arrival_ids):
            ids += [arrivals[row] * sessions_before.sign() for row in (last_start, visitor_start)]
        return Features(
            numbers=torch.cat([*logs, self.clock[hour_of_week]], dim=1) * self.scale,
            ids=torch.cat(ids, dim=1) * self.is_kept,
            new_visitor=new_visitor,
            new_session=new_session,
            session=session,
            session_starts=session_starts,
            has_reached=in_session[:, : len(STAGES) + 1] > 0,
        )


def _log(amounts: Tensor) -> Tensor:
    return torch.log(amounts.float() + 1)


def first_ids(id_counts: Sequence[int]) -> Tensor:
    """What to add to each column of `Features.ids` so that all can share one table."""
    return torch.tensor([0, *id_counts[:-1]]).cumsum(0)


def _week(utc_offset_h: int) -> Sequence[Sequence[float]]:
    """The clock features of each hour since a Thursday's UTC midnight, as the epoch was."""
    hours = [hour + utc_offset_h for hour in range(7 * 24)]
    turn = 2 * math.pi / 24
    return [(math.sin(h * turn), math.cos(h * turn), float(h // 24 % 7 in (2, 3))) for h in hours]


def _runs(is_start: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's run, and each run's first row."""
    return is_start.cumsum(0) - 1, is_start.nonzero()[:, 0]


def previous(rows: Tensor) -> Tensor:
    """The first row stands in for the one before it."""
    return torch.cat([rows[:1], rows[:-1]])


def _latest(values: Tensor, is_marked: Tensor, first: Tensor, *, before: bool) -> Tensor:
    """The value on the latest marked row from row `first` on, or 0 if there is none."""
    marks = is_marked[:, 0]
    through = marks.cumsum(0)
    earlier = through - marks
    count = earlier if before else through
    marked_values = torch.cat([values[:1] * 0, values[marks.nonzero()[:, 0]]])
    return marked_values[count * (count > earlier[first])]
