"""Pulls days or one visitor from Matomo, with the one way of paging that loses no visit."""

import re
import time
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from cartcast_connectors.batch import Batch, Locale
from cartcast_connectors.matomo.client import Client, MatomoSettings, PageTooLargeError
from cartcast_connectors.matomo.events import to_batch
from cartcast_connectors.matomo.traits import VISITOR_ID
from cartcast_connectors.matomo.visits import Visit
from cartcast_connectors.source import Sleep, read_settings, with_retries
from cartcast_core.errors import IncompleteDayError, InputError, SourceError

LARGEST_PAGE = 50_000

_Query = dict[str, str | int]


class MatomoSource:
    """A day holds the visits whose last action fell on it, in the site's time zone."""

    # A tracker may backdate a hit by 24 hours.
    settle_days = 1

    def __init__(
        self, settings: Mapping[str, Any], locale: Locale, *, sleep: Sleep = time.sleep
    ) -> None:
        self._settings = read_settings(settings, MatomoSettings)
        self._locale, self._sleep = locale, sleep
        self._client = Client(self._settings, sleep)
        self._page_size = self._settings.page_size
        self.identity = f"matomo {self._settings.base} {self._settings.site_id}"

    def days(self) -> list[date]:
        oldest, newest = (
            self._client.visits({"filter_sort_order": order, "filter_limit": 1})
            for order in ("asc", "desc")
        )
        if not (oldest and newest):
            return []
        # Finds a wrong zone or hidden visitor ids before anything is pulled.
        self._batches(newest)
        zone = ZoneInfo(self._locale.timezone)
        first, last = (
            datetime.fromtimestamp(_last_action(visits[0]), zone).date()
            for visits in (oldest, newest)
        )
        first = max(first, self._settings.first_day or first)
        return [first + timedelta(days=n) for n in range((last - first).days + 1)]

    def fetch(self, day: date) -> list[Batch]:
        # With period=day, today would bring yesterday along.
        return self._batches(list(self._all({"period": "range", "date": f"{day},{day}"})))

    def visitor(self, visitor_id: str) -> list[Batch]:
        """Every visit of one visitor. A segment has no cap, where a profile stops at 100."""
        wanted = visitor_id.strip().lower()
        if not re.fullmatch(VISITOR_ID, wanted):
            raise InputError(
                f"{visitor_id[:40]!r} is not a Matomo visitor id. Give its 16 hexadecimal digits."
            )
        visits = list(self._all({"segment": f"visitorId=={wanted}"}))
        if not visits:
            raise InputError(f"Matomo has no visit of {wanted} on this site. Check the id.")
        return self._batches(visits)

    def _all(self, selection: _Query) -> Iterator[Visit]:
        """Oldest first, each page from the last second of the one before; so some come twice.

        Offsets lose visits, and so does a cursor on ids or one that skips that second.
        """
        query = selection | {"filter_sort_order": "asc"}
        limit, too_few = self._page_size, 0
        while True:
            try:
                call = partial(self._client.visits, query | {"filter_limit": limit})
                page = with_retries(call, sleep=self._sleep)
            except PageTooLargeError as error:
                if limit // 2 <= too_few:
                    raise IncompleteDayError(str(error)) from None
                limit = self._page_size = limit // 2
                continue
            yield from page
            if len(page) < limit:
                return
            cursor = _last_action(page[-1]) - 1
            if cursor > int(query.get("minTimestamp", 0)):
                query["minTimestamp"] = cursor
                limit, too_few = self._page_size, 0
            elif limit < LARGEST_PAGE:
                # The whole page ends in one second, so only a longer one gets past it.
                limit, too_few = limit * 2, limit
            else:
                raise IncompleteDayError(f"Matomo's pages of {limit:,} visits do not advance.")

    def _batches(self, visits: list[Visit]) -> list[Batch]:
        try:
            return [to_batch(visits, self._locale)] if visits else []
        except InputError as error:
            raise InputError(f"Cannot use the visits of {self._settings.base}: {error}") from None


def _last_action(visit: Visit) -> int:
    if not str(visit.last_action_timestamp).isdecimal():
        raise SourceError("A visit came without lastActionTimestamp. Check that url is Matomo's.")
    return int(str(visit.last_action_timestamp))
