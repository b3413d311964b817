"""What to paste or import into a tag manager."""

import gzip
from pathlib import Path

import msgspec

from cartcast.config import ShopConfig, base_url
from cartcast.folder import ShopFolder
from cartcast.ingest.outputs import writable
from cartcast.output import Result, write_bytes
from cartcast_core.bundle import ModelInfo
from cartcast_core.errors import InputError
from cartcast_export.tags.browser import BrowserTag
from cartcast_export.tags.gtm_server import gtm_server_template

_NEXT_STEPS = {
    "gtm": "Paste it into a Custom HTML tag that fires on All Pages; see docs/gtm.md.",
    "gtm-server": "Import it under Templates > Variable Templates; it needs `history` under "
    "[deployment]; see docs/gtm-server.md.",
    "matomo": "Paste it into a Custom HTML tag with a Pageview trigger and priority 1; see "
    "docs/matomo-tag-manager.md.",
}


class Tag(Result, frozen=True):
    """As a string it is the tag itself, unless that went to the file `path`."""

    manager: str
    text: str
    gzipped_bytes: int
    path: str | None
    notes: tuple[str, ...]

    def __str__(self) -> str:
        if self.path is None:
            return self.text.rstrip("\n")
        size = f"{self.gzipped_bytes / 1000:.1f} KB gzipped"
        return f"Wrote {self.path} ({size}). {_NEXT_STEPS[self.manager]}"


def write_tag(shop: ShopFolder, manager: str, out: str | Path | None, url: str | None) -> Tag:
    if manager not in _NEXT_STEPS:
        raise InputError(f"There is no tag for {manager!r}. Choose gtm, gtm-server or matomo.")
    config = shop.config
    text = _text(manager, config, _endpoint(url or config.deployment.url))
    if out is not None:
        write_bytes(writable(out, shop), text.encode())
    notes = () if manager == "gtm-server" else _browser_notes(manager, config, shop.versions.live())
    path = None if out is None else str(out)
    return Tag(manager, text, len(gzip.compress(text.encode())), path, notes)


def _browser_notes(manager: str, config: ShopConfig, live: ModelInfo | None) -> tuple[str, ...]:
    notes = {
        "`origins` in shop.toml is empty, so no page may read a score. List the shop's "
        "addresses there, then package and deploy again.": not config.origins,
        "The funnel rules have changed since the live model was trained. Train again, so that "
        "it has learnt the steps that this tag sends.": live and live.rules != config.rules,
        "A funnel rule names a goal. The tag sees goals sent by trackGoal, not those that "
        "Matomo matches itself: for these, name the page or event instead.": manager == "matomo"
        and any(rule.goal for rule in config.rules),
        "`enabled` under [tag] is false, so this tag scores nobody.": not config.tag.enabled,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _endpoint(url: str | None) -> str:
    if not url:
        raise InputError(
            "The tag needs the function's address. Pass `url=`, or set `url` under [deployment] "
            "in shop.toml."
        )
    try:
        return base_url(url)
    except ValueError as error:
        raise InputError(f"Cannot use this address: {error}.") from None


def _history_days(config: ShopConfig) -> int:
    days = min(config.tag.history_days, config.retention_days or config.tag.history_days)
    if (needed := config.offers_look_back_days) > days:
        raise InputError(
            f"A browser would forget after {days} days what offers need for {needed}. Raise "
            "history_days under [tag] and retention_days, or lower per_days and "
            "days_after_purchase."
        )
    return days


def _text(manager: str, config: ShopConfig, url: str) -> str:
    if manager == "gtm-server":
        return gtm_server_template(url, config.fields)
    settings = msgspec.structs.replace(config.tag, history_days=_history_days(config))
    tag = BrowserTag(url=url, rules=config.rules, settings=settings, fields=config.fields)
    if manager == "gtm":
        return tag.for_gtm(currency=config.currency)
    return tag.for_matomo(timezone=config.timezone, site_id=(config.source or {}).get("site_id"))
