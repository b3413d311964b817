"""Everything derived from events, in torch, so that it is part of the exported graph.

A row's features depend on that row and on earlier rows of its visitor, never on later ones.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cartcast_core.encoding import COLUMN, VOCABULARIES
from cartcast_core.schema import KIND_TABLE, KINDS, RANK, STAGES

COUNTED_KINDS = tuple(
    dict.fromkeys([*STAGES, "purchase", *(k.name for k in KIND_TABLE if k.tally)])
)
TALLIES = (*COUNTED_KINDS, "pages", "page_changes", "hits", "seconds", "cart_value", "spent")
SPANS = ("session", "last_session", "earlier")
CLOCK = ("hour_sin", "hour_cos", "weekend")

NUMBER_NAMES = (
    *(f"{span}_{tally}" for span in SPANS for tally in TALLIES),
    *("pause", "away", "since_cart", "since_purchase"),
    *("earlier_sessions", "visit_number", "value", "page_depth", "same_page"),
    *CLOCK,
)
ID_NAMES = ("kind", *VOCABULARIES, "landing_page")
# The vocabulary behind each id but the kind.
ID_VOCABULARIES = (*VOCABULARIES, "page")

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
    """Has nothing to learn. `utc_offset_h` places the shop's weekend."""

    kind_counts: Tensor
    stage_counts: Tensor
    id_columns: Tensor
    scale: Tensor
    clock: Tensor

    def __init__(self, utc_offset_h: int) -> None:
        super().__init__()
        kinds = [[kind == counted for counted in COUNTED_KINDS] for kind in KINDS]
        stages = [[bits >> n & 1 for n in range(len(COUNTED_KINDS))] for bits in range(8)]
        self.register_buffer("kind_counts", torch.tensor(kinds, dtype=torch.int64))
        self.register_buffer("stage_counts", torch.tensor(stages))
        self.register_buffer("id_columns", torch.tensor([COLUMN[n] for n in ID_NAMES[:-1]]))
        # Seconds and money span many more powers of ten than counts do.
        wide = ("seconds", "value", "spent", "pause", "away", "since_cart", "since_purchase")
        scale = [0.2 if name.endswith(wide) else 0.6 for name in NUMBER_NAMES[: -len(CLOCK)]]
        self.register_buffer("scale", torch.tensor(scale))
        self.register_buffer("clock", torch.tensor(_week(utc_offset_h)))

    def forward(self, events: Tensor) -> Features:
        column = dict(zip(COLUMN, events.split([1] * len(COLUMN), dim=1), strict=True))
        time, kind = column["time"], column["kind"]
        new_visitor, new_session = column["new_visitor"], column["new_session"]
        session, session_starts = _runs(new_session[:, 0])
        visitor, visitor_starts = _runs(new_visitor[:, 0])
        start, visitor_start = session_starts[session], visitor_starts[visitor]

        # Times are differenced as integers: floats cannot hold epoch microseconds.
        gap_s = divided(time - previous(time), SECOND) * (1 - new_visitor)
        value = divided(column["value"], 100)
        pause_s = gap_s * (1 - new_session) * (kind != RANK["session_end"])
        is_page = (kind == RANK["page_view"]).long()
        is_cart = (kind == RANK["add_to_cart"]).long()
        is_purchase = (kind == RANK["purchase"]).long()
        # A page view that is fired twice, or a reload, is no new page.
        last_page = _latest(column["page_hash"], is_page, start, before=True)
        same_page = (column["page_hash"] == last_page) & (last_page != 0)
        counts = self.kind_counts[kind[:, 0]] + self.stage_counts[column["stages"][:, 0]]
        steps = [
            counts,
            is_page + column["page_views"],
            is_page * ~same_page + column["page_views"],
            column["hits"],
            pause_s * (1 - is_purchase) + column["duration_s"],
            value * is_cart,
            value * is_purchase,
        ]
        step = torch.cat(steps, dim=1)
        total = step.cumsum(0)
        before = total - step
        at_start = before[start]
        last_start = torch.maximum(previous(session_starts)[session], visitor_start)
        in_session = total - at_start

        def since(is_marked: Tensor) -> Tensor:
            marked_at = _latest(time, is_marked, visitor_start, before=False)
            return divided(time - marked_at, SECOND) * (marked_at != 0)

        amounts = [
            in_session,
            at_start - before[last_start],
            at_start - before[visitor_start],
            pause_s,
            gap_s[start],
            since(counts[:, 1:2].clamp(max=1)),
            since(is_purchase),
            (session - session[visitor_start])[:, None],
            column["visit_number"],
            value,
            column["page_depth"],
            same_page.long(),
        ]
        logs = torch.log(torch.cat(amounts, dim=1).float() + 1) * self.scale
        hour_of_week = torch.fmod(divided(time[:, 0], _HOUR), 7 * 24)
        return Features(
            numbers=torch.cat([logs, self.clock[hour_of_week]], dim=1),
            ids=torch.cat([events.index_select(1, self.id_columns), column["page"][start]], dim=1),
            new_visitor=new_visitor[:, 0],
            new_session=new_session[:, 0],
            session=session,
            session_starts=session_starts,
            has_reached=in_session[:, : len(STAGES) + 1] > 0,
        )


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
