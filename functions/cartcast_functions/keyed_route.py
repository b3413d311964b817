"""`POST /v1/event`: one event in, scored with the history that a store keeps."""

from collections.abc import Sequence
from functools import lru_cache
from hmac import compare_digest
from typing import Any

import msgspec
from msgspec.structs import replace

from cartcast_core.funnel import kind_of
from cartcast_core.own_fields import own_values
from cartcast_core.schema import ARRIVAL, Event
from cartcast_core.scorer import Scorer
from cartcast_core.timeline import Entry, in_order
from cartcast_functions.ga4_event import Ga4Event, to_record
from cartcast_functions.history.keeper import Keeper, StoreError
from cartcast_functions.history.records import Record
from cartcast_functions.logs import Log
from cartcast_functions.messages import RefusalError, Request, decode
from cartcast_functions.offers import choose_offer
from cartcast_functions.settings import Settings, digest

KEY_HEADER = "x-cartcast-key"
# An event from the future would stay a visitor's latest, and outlive the expiry.
LONGEST_LEAD_MS = 600_000

_GA4_EVENT = msgspec.json.Decoder(Ga4Event, strict=False)


class KeyedRoute:
    def __init__(self, scorer: Scorer, settings: Settings, keeper: Keeper, log: Log) -> None:
        self.keeper = keeper
        self._scorer, self._settings, self._log = scorer, settings, log
        self._kind = lru_cache(maxsize=4096)(self._kind_by_rules)

    def __call__(self, request: Request) -> dict[str, Any]:
        key = request.headers.get(KEY_HEADER, "")
        if not compare_digest(digest(key), self._settings.key_hash or ""):
            raise RefusalError(401, f"The header `{KEY_HEADER}` must hold the shop's secret key.")
        sent: Ga4Event = decode(_GA4_EVENT, request.body)
        if sent.lacks_consent():
            raise RefusalError(403, "`x-ga-gcs` says that the visitor refused analytics storage.")
        now_ms = self.keeper.now_ms()
        record = to_record(sent, now_ms, self._settings.currency)
        if not self.keeper.since_ms() < record.time_ms <= now_ms + LONGEST_LEAD_MS:
            raise RefusalError(
                400, "`time` is in the future or has expired. Send epoch milliseconds, or no time."
            )
        try:
            return self._with_history(sent.client_id, record)
        except StoreError as error:
            cause = type(error.__cause__).__name__
            self._log({"severity": "ERROR", "message": "history store failed", "cause": cause})
            # No offer either: its frequency cap is in the store.
            return self._scorer.reply(self._timeline([record])) | {"history": "unavailable"}

    def _with_history(self, visitor_id: str, record: Record) -> dict[str, Any]:
        """The reply is as of the event sent, so a copy of it gets the same one."""
        [event] = self._events([record])
        # Scrolls and the like would only crowd out the events that the model reads.
        is_kept = event.kind != "other" or "other" in self._scorer.info.kinds
        history = self.keeper.add(visitor_id, record) if is_kept else self.keeper.read(visitor_id)
        record = next((r for r in reversed(history.events) if r.has_same_cause(record)), record)
        earlier = [r for r in history.events if r.time_ms <= record.time_ms and r is not record]
        timeline = self._timeline([*earlier, record])
        reply = self._scorer.reply(timeline) | {"history": "ok"}
        if is_kept and (offer := self._offer(visitor_id, record, timeline, reply, history.offers)):
            reply["offer"] = offer
        return reply

    def _offer(
        self,
        visitor_id: str,
        event: Record,
        timeline: Sequence[Entry],
        reply: dict[str, Any],
        offered: list[Record],
    ) -> dict[str, Any] | None:
        def choose(records: list[Record], among: str | None = None) -> dict[str, Any] | None:
            seen: dict[str, list[float]] = {}
            for record in records:
                if not record.has_same_cause(event):
                    seen.setdefault(str(record.content), []).append(record.time_ms)
            offers = [offer for offer in self._settings.offers if among in (None, offer.name)]
            experiment = self._settings.experiment
            return choose_offer(offers, experiment, visitor_id, timeline, reply, seen)

        if own := next((record for record in offered if record.has_same_cause(event)), None):
            return choose([r for r in offered if r.time_ms < own.time_ms], str(own.content))
        if (offer := choose(offered)) is None:
            return None
        # A page's events arrive together. Each claims its offer, then looks for a rival claim.
        claim = replace(event, content=offer["name"])
        if choose(self.keeper.add(visitor_id, claim).offers) == offer:
            return offer
        self.keeper.remove(visitor_id, claim)
        return None

    def _timeline(self, records: Sequence[Record]) -> list[Entry]:
        """With what the GA4 export has and a server container lacks."""
        events = self._events(records)
        # Live events get what the export gives: the channel that first brought the visitor.
        if first := next((event for event in events if event.source), None):
            for record, event in zip(records, events, strict=True):
                if record.mark:
                    event.source, event.medium = first.source, first.medium
        timeline = in_order(events)
        _carry_on(timeline)
        started = {session for _, _, session, event in timeline if event.kind == "session_start"}
        for _, _, session, event in timeline:
            if session not in started:
                started.add(session)
                events.append(replace(event, **_SESSION_START))
        return in_order(events)

    def _events(self, records: Sequence[Record]) -> list[Event]:
        """Rules apply on reading, so a new model's rules also cover what is stored already."""
        return [
            replace(
                event,
                kind=self._kind(event.kind, event.name, event.page) if record.mark else event.kind,
            )
            for record in records
            if isinstance(event := record.content, Event)
        ]

    def _kind_by_rules(self, kind: str, name: str | None, page: str | None) -> str:
        return kind_of(Event(0, kind, name=name, page=page), self._scorer.info.rules)


def _carry_on(timeline: Sequence[Entry]) -> None:
    """A session keeps the arrival of its first page, and own fields keep their last values."""
    arrivals: dict[str, tuple[int, Event]] = {}
    for time, _, session, event in timeline:
        if event.session_source:
            arrivals.setdefault(session, (time, event))
    own: dict[str, Any] = {}
    for time, _, session, event in timeline:
        own = own | own_values(event.fields) if event.fields else own
        event.fields = own or None
        since, first = arrivals.get(session, (time, event))
        for field in ARRIVAL if time >= since and first is not event else ():
            setattr(event, field, getattr(first, field))


_SESSION_START: dict[str, Any] = {
    **dict.fromkeys(("kind", "name"), "session_start"),
    **dict.fromkeys(("product_id", "category", "value", "order_id")),
}
