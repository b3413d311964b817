"""Seeded malformed and hostile request bodies, and what every answer to one must satisfy."""

import json
from collections import Counter
from random import Random

from cartcast_core.schema import KINDS, Event
from tests.functions.serving import KEY, START_MS, VISIT, ask, ga4

# As JSON text, since Python cannot hold all of them as values.
ODD_VALUES = [
    *("null", "true", "[]", "{}", '""', "0", "-0.0", "-1", "1.5", "1e308", "-1e308", "1e999"),
    *("1e-320", "1e12", "1e14", "1e15", "-1e15", str(2**63), str(-(2**64)), "9" * 400, "9" * 5000),
    *("NaN", "Infinity", '"nan"', '"inf"', '"-inf"', '"1e400"', '"12"', '"19,99"', '"(not set)"'),
    *('"0001-01-01T00:00:00+23:59"', '"9999-12-31T23:59:59-23:59"', '"0001-01-01T00:00:00Z"'),
    *('"9999-12-31T23:59:59Z"', '"2026-02-30T00:00:00Z"', '"2026-03-01T12:00:00"', '"2026-03-01"'),
    *(r'"\ud800"', r'"\u0000"', r'"a\r\nb"', '"😀"', '"%ff%fe%"', '"http://["', '"?route=&&="'),
    *(
        '"<script>"',
        '"\'; DROP TABLE history; --"',
        '"../../x"',
        '"__proto__"',
        '"?utm_source=%ff"',
    ),
    *(json.dumps(part * count) for part, count in [("a", 8192), ("/", 8193), ("/checkout", 900)]),
    *("[" * depth + "]" * depth for depth in (3, 5000)),
    '{"a":' * 3000 + "1" + "}" * 3000,
    *(
        '{"tea":[1e99]}',
        '{"tea":[]}',
        f'{{"tea":[{START_MS}]}}',
        '[{"price":1e15,"quantity":1e15}]',
    ),
    *map(json.dumps, KINDS),
]
GA4_KEYS = [
    *ga4(0),
    *("ga_session_number", "page_referrer", "user_agent", "transaction_id", "value", "currency"),
    *("items", "event_id", "x-ga-gcs", "user_data"),
]


def hostile_requests(count, seed=0):
    """Pairs of path and body: good requests with odd values in them, or with damaged bytes."""
    random = Random(seed)

    def spoiled(good, keys, most):
        fields = {key: json.dumps(value) for key, value in good.items()}
        for key in random.sample(keys, random.randint(*most)):
            fields[key] = random.choice(ODD_VALUES)
        if random.random() < 0.03:
            del fields[random.choice(list(fields))]
        return "{" + ",".join(f'"{key}":{value}' for key, value in fields.items()) + "}"

    for number in range(count):
        if number % 3:
            visit = VISIT[: random.randint(1, len(VISIT))]
            odd = random.randrange(len(visit))
            events = ",".join(
                spoiled(event, Event.__struct_fields__, (1, 2) if place == odd else (0, 0))
                for place, event in enumerate(visit)
            )
            rest = spoiled({"visitor_id": "v"}, ["visitor_id", "offers_seen", "events"], (0, 1))
            path, body = "/v1/score", f'{{"events":[{events}],{rest[1:]}'
        else:
            name = random.choice(["page_view", "view_item", "add_to_cart", "purchase", "scroll"])
            event = ga4(number % 3000, name, client_id=f"v{number % 997}")
            path, body = "/v1/event", spoiled(event, GA4_KEYS, (1, 2))
        content = bytearray(body.encode())
        if random.random() < 0.25:
            start = random.randrange(len(content))
            end = start + random.choice([0, 1, 5, len(content)])
            content[start:end] = random.randbytes(random.randint(0, 4))
        yield path, bytes(content)


def answer_hostile_requests(app, count):
    """Checks each answer, and counts them by status."""
    statuses = Counter()
    for path, body in hostile_requests(count):
        response = ask(app, body, path=path, x_cartcast_key=KEY)
        reply = json.loads(response.body)
        statuses[response.status] += 1
        if response.status == 200:
            # NaN would have been written as null, which cannot be compared.
            chances = [reply["p_purchase"], reply["p_leave"], *reply["paths"].values()]
            assert all(0 <= chance <= 1.0001 for chance in chances), body[:500]
            assert reply.get("history", "ok") == "ok", body[:500]
        else:
            assert 400 <= response.status < 500, body[:500]
            assert 0 < len(reply["error"]) < 300, body[:500]
    return statuses
