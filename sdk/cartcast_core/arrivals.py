"""How a session arrived, in GA4's words, from only what a browser tag can also see."""

import re
from urllib.parse import parse_qsl

from cartcast_core.pages import masked

# The patterns read alike in Python and JavaScript.
HOST = r"^(?:[a-z][a-z0-9+.-]*://)?(?:www\.)?([^/:?#]*)"
SEARCH_ENGINE = (
    r"^(?:(?:[a-z]{2}\.)?search\.|m\.|cn\.)?"
    r"(google|bing|yahoo|duckduckgo|ecosia|yandex|baidu|qwant|startpage|brave|naver|seznam)"
    r"(?:\.[a-z]{2,3}){0,2}$"
)
# The part of a host that its owner registered.
SITE = r"[^.]*(?:\.(?:com?|org|net|ac|gov|ne|or)\.[a-z]{2}|\.[^.]*|)$"
# Whoever comes from one of these was in the checkout, so it would give the purchase away.
PAYMENT_PROVIDER = (
    r"(?:^|\.)(?:paypal|stripe|klarna|adyen(?:payments)?|mollie|sofort|payone|pay1|amazonpay|"
    r"payments\.amazon|pay\.(?:google|shopify)|afterpay|clearpay|affirm|worldpay|"
    r"braintreegateway|saferpay|datatrans|unzer|payu|przelewy24|twint|mercadopago|razorpay|"
    r"arcot|cardinalcommerce|3d-?s(?:ecure)?\d?|acs\d?)\.|^shop\.app$"
)
# An ad's click id names its source, whatever else is said.
CLICK_IDS = {"gclid": "google", "gbraid": "google", "wbraid": "google", "msclkid": "bing"}
UTM_KEYS = ("utm_source", "utm_medium", "utm_campaign")
DIRECT = ("(direct)", "(none)")
# GA4 itself cuts parameters to this length.
LONGEST_WORD = 100
# The query keys from which Matomo takes a campaign's name. The first one present counts.
CAMPAIGN_KEYS = (
    *("pk_cpn", "pk_campaign", "piwik_campaign", "mtm_campaign", "matomo_campaign"),
    *("utm_campaign", "utm_source", "utm_medium"),
)


def channel_of(referrer: str | None, campaign: str | None) -> tuple[str, str]:
    """Source and medium, from the URL or host of another site and the campaign's name."""
    if campaign:
        return campaign.lower(), "campaign"
    host = host_of(referrer)
    if engine := re.match(SEARCH_ENGINE, host):
        return engine[1], "organic"
    return (host, "referral") if host else DIRECT


def arrival_of(
    url: str | None,
    referrer: str | None,
    source: str | None = None,
    medium: str | None = None,
    campaign: str | None = None,
) -> tuple[str, str | None, str | None]:
    """Source, medium and campaign, from a session's first page and what its tool says of that."""
    url = url or ""
    pairs = parse_qsl(url.partition("#")[0].partition("?")[2]) if "?" in url else []
    query = {key.lower(): value for key, value in reversed(pairs)}
    told = (source, medium, campaign) if _word(source) else map(query.get, UTM_KEYS)
    source, medium, campaign = map(_word, told)
    # In brackets, Google says that there was no campaign.
    campaign = None if campaign and campaign.startswith("(") else campaign
    if advertiser := next((name for key, name in CLICK_IDS.items() if key in query), None):
        return advertiser, "cpc", campaign
    if source == DIRECT[0]:
        return *DIRECT, None
    if source and medium != "referral":
        return source, medium, campaign
    host = host_of(source or referrer)
    is_own = bool(url) and _site(host) == _site(host_of(url))
    if is_own or not host or re.search(PAYMENT_PROVIDER, host):
        return *DIRECT, None
    return *channel_of(host, None), campaign


def host_of(url: str | None) -> str:
    host: str = re.findall(HOST, (url or "").lower())[0]
    return host


def _site(host: str) -> str:
    site: str = re.findall(SITE, host[-300:])[0]
    return site


def _word(text: str | None) -> str | None:
    text = masked((text or "").strip().lower())[:LONGEST_WORD]
    return None if text in ("", "(not set)") else text
