"""What to paste or import into a tag manager."""

import gzip
from pathlib import Path

import msgspec

from cartcast.config import ShopConfig
from cartcast.deployment.settings import base_url
from cartcast.output import replacing
from cartcast.shop.folder import ShopFolder
from cartcast_core.errors import InputError

_NEXT_STEPS = {
    "gtm": "Paste it into a Custom HTML tag that fires on All Pages; see docs/gtm.md.",
    "gtm-server": "Import it under Templates > Variable Templates; it needs `history` under "
    "[deployment]; see docs/gtm-server.md.",
    "matomo": "Paste it into a Custom HTML tag with a Pageview trigger and priority 1; see "
    "docs/matomo-tag-manager.md.",
}


class Tag(msgspec.Struct, frozen=True):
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


class Tags(ShopFolder):
    def tag(self, manager: str, out: str | Path | None = None, *, url: str | None = None) -> Tag:
        """The shop's tag for `gtm`, `gtm-server` or `matomo`.

        Args:
            out: A file to write it to.
            url: The function's address, if not `url` under `[deployment]` in shop.toml.
        """
        if manager not in _NEXT_STEPS:
            raise InputError(f"There is no tag for {manager!r}. Choose gtm, gtm-server or matomo.")
        config = self.config
        text = _text(manager, config, _endpoint(url or config.deployment.url))
        if out is not None:
            with replacing(Path(out)) as draft:
                draft.write_text(text, "utf-8")
        notes = () if manager == "gtm-server" else self._browser_notes(manager, config)
        path = None if out is None else str(out)
        return Tag(manager, text, len(gzip.compress(text.encode())), path, notes)

    def _browser_notes(self, manager: str, config: ShopConfig) -> tuple[str, ...]:
        is_trained = bool(self.versions.live_history())
        notes = {
            "`origins` in shop.toml is empty, so no page may read a score. List the shop's "
            "addresses there, then package and deploy again.": not config.origins,
            "The funnel rules have changed since the live model was trained. Train again, so that "
            "it has learnt the steps that this tag sends.": is_trained
            and self.versions.read().info.rules != config.rules,
            "A funnel rule names a goal. The tag sees goals sent by trackGoal, not those that "
            "Matomo matches itself: for these, name the page or event instead.": manager == "matomo"
            and any(rule.goal for rule in config.rules),
            "`enabled` under [tag] is false, so this tag scores nobody.": not config.tag.enabled,
        }
        return tuple(note for note, applies in notes.items() if applies)


def _endpoint(url: str | None) -> str:
    if not url:
        raise InputError(
            "The tag needs the function's address. Pass --url, or set `url` under [deployment] "
            "in shop.toml."
        )
    try:
        return base_url(url)
    except ValueError as error:
        raise InputError(f"Cannot use this address: {error}.") from None


def _history_days(config: ShopConfig) -> int:
    days = min(config.tag.history_days, config.retention_days or config.tag.history_days)
    caps = [offer.per_days for offer in config.offers if offer.mode != "off"]
    if caps and (needed := max(*caps, config.experiment.days_after_purchase)) > days:
        raise InputError(
            f"A browser would forget after {days} days what offers need for {needed}. Raise "
            "history_days under [tag] and retention_days, or lower per_days and "
            "days_after_purchase."
        )
    return days


def _text(manager: str, config: ShopConfig, url: str) -> str:
    from cartcast_export.tags.browser import BrowserTag
    from cartcast_export.tags.gtm_server import gtm_server_template

    if manager == "gtm-server":
        return gtm_server_template(url)
    settings = msgspec.structs.replace(config.tag, history_days=_history_days(config))
    tag = BrowserTag(url=url, rules=config.rules, settings=settings)
    if manager == "gtm":
        return tag.for_gtm(currency=config.currency)
    return tag.for_matomo(timezone=config.timezone, site_id=(config.source or {}).get("site_id"))
