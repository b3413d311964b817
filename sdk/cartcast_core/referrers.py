"""A visit's source and medium in GA4's words, from only what a browser tag can also see."""

import re

# Both read alike in Python and JavaScript.
HOST = r"^(?:[a-z][a-z0-9+.-]*://)?(?:www\.)?([^/:?#]*)"
SEARCH_ENGINE = (
    r"^(?:(?:[a-z]{2}\.)?search\.|m\.|cn\.)?"
    r"(google|bing|yahoo|duckduckgo|ecosia|yandex|baidu|qwant|startpage|brave|naver|seznam)"
    r"(?:\.[a-z]{2,3}){0,2}$"
)
# The query keys from which Matomo takes a campaign's name. The first one present counts.
CAMPAIGN_KEYS = (
    *("pk_cpn", "pk_campaign", "piwik_campaign", "mtm_campaign", "matomo_campaign"),
    *("utm_campaign", "utm_source", "utm_medium"),
)


def channel_of(referrer: str | None, campaign: str | None) -> tuple[str, str]:
    """Source and medium, from the URL or host of another site and the campaign's name."""
    if campaign:
        return campaign.lower(), "campaign"
    host: str = re.findall(HOST, (referrer or "").lower())[0]
    if engine := re.match(SEARCH_ENGINE, host):
        return engine[1], "organic"
    return (host, "referral") if host else ("(direct)", "(none)")
