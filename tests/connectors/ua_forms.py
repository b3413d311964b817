"""Simulated events in the forms that Universal Analytics left behind."""

import polars as pl

_ACTIONS = {
    "product_view": ("2", "DETAILS_VIEW"),
    "add_to_cart": ("3", "ADD_TO_CART"),
    "checkout": ("5", "CHECKOUT"),
    "purchase": ("6", "PAYMENT"),
}


def _sessions(events):
    for rows in events.partition_by("visitor_id", "session_id"):
        start, *hits = rows.to_dicts()
        yield start, hits


def nested_sessions(events):
    """Rows of `ga_sessions_*`."""
    sessions = []
    for start, hits in _sessions(events):
        second = int(start["time"].timestamp())
        orders = [round(hit["value"] * 1e6) for hit in hits if hit["kind"] == "purchase"]
        totals = {
            "hits": len(hits),
            "pageviews": sum(hit["kind"] == "page_view" for hit in hits),
            "timeOnSite": int(hits[-1]["time"].timestamp()) - second or None,
            "transactions": len(orders) or None,
            "totalTransactionRevenue": sum(orders) or None,
        }
        sessions.append(
            {
                "fullVisitorId": start["visitor_id"],
                "visitNumber": start["visit_number"],
                "visitStartTime": second,
                "date": f"{start['time']:%Y%m%d}",
                "totals": totals,
                "device": {"deviceCategory": start["device"], "browser": start["browser"]},
                "trafficSource": {"source": start["source"], "medium": start["medium"]},
                "hits": [_hit(hit, second) for hit in hits],
            }
        )
    return pl.from_dicts(sessions, infer_schema_length=None)


def _hit(hit, start):
    revenue = round(hit["value"] * 1e6) if hit["kind"] == "purchase" else None
    shown = [{"productSKU": "advert", "isImpression": True}]
    return {
        "time": int((hit["time"].timestamp() - start) * 1000),
        "type": "PAGE" if hit["kind"] == "page_view" else "EVENT",
        "page": {"pagePath": hit["page"]},
        "eCommerceAction": {"action_type": _ACTIONS.get(hit["kind"], "0")[0]},
        "transaction": {"transactionId": hit["order_id"], "transactionRevenue": revenue},
        "product": [*shown, {"productSKU": hit["product_id"], "isImpression": None}],
    }


def user_activity(events):
    """A `userActivity:search` reply for each visitor, newest activity first."""
    replies = {}
    for start, hits in _sessions(events):
        reply = replies.setdefault(start["visitor_id"], {"sessions": [], "sampleRate": 1})
        reply["sessions"].append(
            {
                "sessionId": start["session_id"],
                "sessionDate": f"{start['time']:%Y-%m-%d}",
                "activities": [_activity(hit) for hit in reversed(hits)],
            }
        )
    return replies


def _activity(hit):
    activity = {"activityTime": hit["time"].isoformat(), "activityType": "EVENT"}
    if hit["kind"] == "page_view":
        return activity | {"activityType": "PAGEVIEW", "pageview": {"pagePath": hit["page"]}}
    if hit["kind"] not in _ACTIONS:
        return activity | {"event": {"eventCategory": "shop", "eventAction": hit["kind"]}}
    ecommerce = {
        "actionType": _ACTIONS[hit["kind"]][1],
        "products": [{"productSku": hit["product_id"], "productQuantity": "1"}],
        "transaction": {"transactionId": hit["order_id"], "transactionRevenue": hit["value"]},
    }
    return activity | {"activityType": "ECOMMERCE", "ecommerce": ecommerce}
