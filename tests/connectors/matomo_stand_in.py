"""Simulated events as Matomo's visits, and a loopback stand-in for its Live API."""

import hashlib
import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

TOKEN = "0123456789abcdef0123456789abcdef"
SHOP_URL = "https://shop.example.test"
# The simulated shop reports these steps as events. Cart additions match a default rule.
FUNNEL_RULES = "".join(
    f'[[funnel]]\nkind = "{step}"\ncategory = "shop"\naction = "{step}"\n'
    for step in ("checkout", "payment")
)


def matomo_id(visitor_id):
    return hashlib.sha256(visitor_id.encode()).hexdigest()[:16]


def wall_clock(seconds, timezone):
    """A true epoch time as Matomo writes an action's `timestamp`."""
    local = datetime.fromtimestamp(seconds, ZoneInfo(timezone))
    return int(local.replace(tzinfo=UTC).timestamp())


def visit(number, *actions, timezone="UTC", **fields):
    """A visit from actions whose `timestamp` is true UTC."""
    times = [action["timestamp"] for action in actions]
    return {
        "idSite": 1,
        "idVisit": number,
        "visitorId": "00000000000000aa",
        "actionDetails": [
            {**action, "timestamp": wall_clock(action["timestamp"], timezone)} for action in actions
        ],
        "siteCurrency": "EUR",
        "firstActionTimestamp": min(times),
        "lastActionTimestamp": max(times),
        "visitEcommerceStatus": "none",
        **fields,
    }


def to_visits(events, timezone="UTC"):
    """A frame from `simulate_events`, to the second. Visits are not split at midnight."""
    sessions = {}
    for row in events.sort("time", maintain_order=True).iter_rows(named=True):
        sessions.setdefault((row["visitor_id"], row["session_id"]), []).append(row)
    return [_visit(number, rows, timezone) for number, rows in enumerate(sessions.values(), 1)]


def _visit(number, rows, timezone):
    actions, cart, status = [], [], "none"
    for row in rows:
        kind, second = row["kind"], {"timestamp": int(row["time"].timestamp())}
        page = {**second, "url": SHOP_URL + row["page"]}
        if kind == "page_view":
            actions.append({"type": "action", **page})
        elif kind == "product_view":
            actions[-1] |= {
                "productViewSku": row["product_id"],
                "productViewPrice": row["value"],
                "productViewCategories": [row["category"]],
            }
        elif kind == "search":
            actions.append({"type": "search", **second, "siteSearchKeyword": "tea"})
        elif kind == "add_to_cart":
            cart.append(row)
            status = "abandonedCart"
            named = {"eventName": row["product_id"], "eventValue": row["value"]}
            event = {"eventCategory": "cartcast", "eventAction": kind, **named}
            actions.append({"type": "event", **page, **event})
        elif kind in ("checkout", "payment"):
            actions.append({"type": "event", **page, "eventCategory": "shop", "eventAction": kind})
        elif kind == "purchase":
            status = "ordered"
            order = {"orderId": row["order_id"], **_basket(cart), "revenue": row["value"]}
            actions.append({"type": "ecommerceOrder", **second, **order})
    if status == "abandonedCart":
        second = {"timestamp": int(cart[-1]["time"].timestamp())}
        actions.append({"type": "ecommerceAbandonedCart", **second, **_basket(cart)})
    first = rows[0]
    referrers = {
        "organic": {"referrerType": "search", "referrerUrl": "https://www.google.com/"},
        "(none)": {"referrerType": "direct"},
    }
    device = first["device"].replace("mobile", "smartphone")
    return visit(
        number,
        *sorted(actions, key=lambda action: action["timestamp"]),
        timezone=timezone,
        visitorId=matomo_id(first["visitor_id"]),
        visitCount=first["visit_number"],
        visitEcommerceStatus=status,
        deviceTypeIcon=f"plugins/Morpheus/icons/dist/devices/{device}.png",
        browserName=first["browser"],
        **referrers.get(
            first["medium"], {"referrerType": "campaign", "referrerName": first["source"]}
        ),
    )


def _basket(cart):
    items = [
        {"itemSKU": row["product_id"], "itemCategory": row["category"], "price": row["value"]}
        for row in cart
    ]
    return {
        "revenue": sum(item["price"] for item in items),
        "items": len(items),
        "itemDetails": [{**item, "quantity": 1} for item in items],
    }


class StandIn(ThreadingHTTPServer):
    """`interfere(query)` may return `(status, body, headers)` to be sent in place of the visits."""

    def __init__(self, visits, timezone):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.visits, self.zone = visits, ZoneInfo(timezone)
        self.queries, self.interfere = [], lambda query: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The token's variable, MATOMO_TOKEN, must be set to TOKEN.
        self.settings = {"url": self.url, "site_id": 1}

    def toml(self, **settings):
        settings = {"type": "matomo", **self.settings, **settings}
        return "[source]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())

    def select(self, query):
        def is_selected(visit):
            last = visit["lastActionTimestamp"]
            # Both ends are inclusive, so midnight belongs to two days.
            days = {str(datetime.fromtimestamp(t, self.zone).date()) for t in (last - 1, last)}
            return (
                last > int(query.get("minTimestamp", 0))
                and ("date" not in query or query["date"][:10] in days)
                and query.get("segment") in (None, f"visitorId=={visit['visitorId']}")
            )

        return sorted(
            filter(is_selected, self.visits),
            key=lambda visit: (visit["lastActionTimestamp"], visit["idVisit"]),
            reverse=query.get("filter_sort_order") != "asc",
        )[: int(query.get("filter_limit", 100))]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.queries.append(query)
        if form != {"token_auth": TOKEN}:
            error = {"result": "error", "message": "Unable to authenticate with the token."}
            reply = 401, json.dumps(error), {}
        else:
            reply = self.server.interfere(query) or (200, json.dumps(self.server.select(query)), {})
        status, body, headers = reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(visits, timezone="UTC"):
    with StandIn(visits, timezone) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
